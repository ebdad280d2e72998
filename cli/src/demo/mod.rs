//! `vramkeeper demo`: runs the built-in client bare and preloaded, and shows what happened.

mod stage;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use vramkeeper_core::units::Bytes;

use crate::client::{BLOCK, Filled, Session, TIMED_SIZES, Task, Timings};
use stage::Stage;

const QUOTA: &str = "2GiB";
const SHOWN_METRICS: [&str; 5] = [
    "vramkeeper_quota_bytes",
    "vramkeeper_charged_bytes",
    "vramkeeper_allocated_bytes",
    "vramkeeper_allocations_total",
    "vramkeeper_quota_denials_total",
];

#[derive(clap::Args)]
pub struct Args {
    /// Use the simulated driver even if there is a GPU
    #[arg(long)]
    simulate: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let start = Instant::now();
    let (stage, bare) = Stage::choose(args.simulate)?;
    pooling(&stage, &bare)?;
    quota_and_metrics(&stage)?;
    leak(&stage)?;
    let simulate = if stage.simulate { " --simulate" } else { "" };
    println!(
        "\nThat took {:.1} s. Next, try a program of your own:",
        start.elapsed().as_secs_f64()
    );
    println!("   vramkeeper run{simulate} --quota 8GiB -- PROGRAM");
    Ok(ExitCode::SUCCESS)
}

fn pooling(stage: &Stage, bare: &Timings) -> Result<()> {
    println!("\n1. Pooling: vramkeeper run -- PROGRAM");
    let pooled: Timings = Session::ask(stage.preloaded(&[])?, Task::Time)?;
    let driver = if stage.simulate { "simulator" } else { "driver" };
    println!("   {:<20}{driver:>12}{:>12}{:>10}", "allocate and free", "pool", "speed-up");
    for ((size, bare), pooled) in TIMED_SIZES.iter().zip(&bare.micros).zip(&pooled.micros) {
        let ratio = bare / pooled;
        println!("   {:<20}{bare:>9.2} µs{pooled:>9.2} µs{ratio:>9.1}x", size.to_string());
    }
    if stage.simulate {
        println!("   These medians are measured against the simulator, and say nothing of a GPU.");
    }
    Ok(())
}

fn quota_and_metrics(stage: &Stage) -> Result<()> {
    println!("\n2. A quota: vramkeeper run --quota {QUOTA} -- PROGRAM");
    let command = stage.preloaded(&["--quota", QUOTA])?;
    let (session, filled): (_, Filled) = Session::start(command, Task::Fill)?;
    let metrics =
        vramkeeper_exporter::exposition(stage.state()).context("cannot read the figures")?;
    let Some(error) = filled.refusal else {
        bail!("the quota did not hold; `vramkeeper doctor` looks for the cause")
    };
    println!("   The program sees a card of {}.", Bytes(filled.total));
    println!("   It gets {} blocks of {BLOCK}, then CUDA error {error} and this:", filled.blocks);
    quote(session.finish()?.lines());
    println!("   It frees a block, allocates again and carries on.");

    println!("\n3. Metrics at that moment, as `vramkeeper serve` publishes them");
    let is_shown = |line: &&str| {
        let name = line.split(['{', ' ']).next().unwrap_or_default();
        SHOWN_METRICS.contains(&name) && !line.ends_with(" 0")
    };
    quote(metrics.lines().filter(is_shown));
    Ok(())
}

fn leak(stage: &Stage) -> Result<()> {
    println!("\n4. A leak: vramkeeper run --leaks -- PROGRAM");
    let (session, ()) = Session::start(stage.preloaded(&["--leaks"])?, Task::Leak)?;
    let report = session.finish()?;
    ensure!(!report.is_empty(), "no leak was reported; `vramkeeper doctor` looks for the cause");
    quote(report.lines());
    Ok(())
}

fn quote<'a>(lines: impl Iterator<Item = &'a str>) {
    lines.for_each(|line| println!("{}", format!("   | {line}").trim_end()));
}
