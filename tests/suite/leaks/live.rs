//! `vramkeeper leaks PID`, and what a process keeps in the state folder.

use vramkeeper_tests::eventually;

use super::*;

fn live(machine: &Machine, pid: &str) -> Value {
    machine.vramkeeper(&["leaks", pid, "--format", "json"]).succeeds().json()
}

fn sites_files(machine: &Machine) -> Vec<PathBuf> {
    let list = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    list(machine.state()).flat_map(|user| list(user.join("leaks"))).collect()
}

#[test]
fn a_growing_site_is_marked_with_its_forecast_and_a_level_one_is_not() {
    let machine = Machine::new();
    let launch = machine.preloaded(&["--leaks", "--quota", "8GiB"], obey());
    let mut running = launch.args(["start", "size=7000", "leak", "drip", "pid"]).start();
    running.wait_for("drip");
    let pid = running.read_line();
    let growing = |site: &&Value| site["seconds_to_quota"].is_u64();
    let report = eventually("a site grows", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        Some(live(&machine, &pid)).filter(|report| sites(report).iter().any(growing))
    });
    let (drip, level) = (sites(&report)[0], site_of(&report, 7000));
    assert!(drip["location"].as_str().unwrap().ends_with(&place("obey.c", "drip")));
    // It adds 10 MiB a second, or less on a busy machine.
    let (rate, left) = (
        drip["growth_bytes_per_second"].as_u64().unwrap(),
        drip["seconds_to_quota"].as_u64().unwrap(),
    );
    assert!(
        (1..12 << 20).contains(&rate) && (6 << 30..8 << 30).contains(&(rate * left)),
        "{drip:#}"
    );
    assert_eq!((&level["verdict"], &level["growth_bytes_per_second"]), (&"held".into(), &0.into()));
    assert!(level["age_ms"].as_u64().unwrap() > 4000);

    // The supervisor's pid, which is the one that a shell knows, does as well.
    let text = eventually("the text shows it", || {
        let text = machine.vramkeeper(&["leaks", &running.pid().to_string()]).succeeds().stdout;
        text.contains("Growing").then_some(text)
    });
    assert_says(
        &text,
        &["growing by ", " left until the quota", &place("obey.c", "drip"), "Held", "7000"],
    );
}

#[test]
fn a_process_without_stacks_gets_the_next_step() {
    let machine = Machine::new();
    let unwatched = machine.vramkeeper(&["leaks", &std::process::id().to_string()]).finish();
    assert_eq!(unwatched.code(), 1);
    assert_says(&unwatched.stderr, &["vramkeeper run --leaks"]);
    assert_says(
        &machine.vramkeeper(&["leaks", "99999999"]).finish().stderr,
        &["there is no process"],
    );
}

#[test]
fn more_allocations_from_the_same_sites_take_no_more_room() {
    let machine = Machine::new();
    let mut running = checked(&machine, obey()).args(["start", "churn=10"]).start();
    running.wait_for("churn");
    let size =
        || sites_files(&machine).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>();
    let before = size();
    running.ask("churn=3000");
    assert_eq!(size(), before);
    assert_clean(&machine, &running.finish());
}

#[test]
fn a_full_table_of_sites_still_counts_every_byte() {
    let machine = Machine::new();
    // A limit on file sizes fills the table as its own limit would, only sooner.
    let words = ["start", "stacks=1", "file_limit=100000", "stacks=499"];
    let finished = checked(&machine, obey()).args(words).finish();
    assert_eq!(finished.code(), FOUND, "{finished:?}");
    assert_eq!(saved(&machine)["leaked_bytes"], 500);
    assert_says(&finished.stderr, &["the table of sites was full"]);
}

#[test]
fn the_files_of_finished_processes_do_not_pile_up_but_a_run_loses_none() {
    let machine = Machine::new();
    let script = r#"for i in $(seq 40); do "$0" start size=1 leak; done"#;
    checked(&machine, "sh").args(["-c", script]).arg(obey()).finish();
    assert_eq!(saved(&machine)["leaked_bytes"], 40);
    assert_eq!(sites_files(&machine).len(), 32);
}
