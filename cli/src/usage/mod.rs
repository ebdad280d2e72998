//! `vramkeeper usage`: who used how much, from the history.

mod table;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::{mem, thread};

use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use vramkeeper_core::settings;
use vramkeeper_exporter::usage::{self, By, Export, Period, Query, Reader, Row};

const ROWS_IN_BATCH: usize = 256;

#[derive(clap::Args)]
pub struct Args {
    /// Start of the period, such as 7d, 12h, monday, March or "2025-03-31 14:00" [default: 7d]
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    since: Option<String>,

    /// End of the period; a day or a month counts whole [default: now]
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    until: Option<String>,

    /// What each row stands for
    #[arg(long, value_name = "WHAT", default_value = "user", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(By::ALL.map(By::name))
        .map(|name| By::named(&name).unwrap_or_default()))]
    by: By,

    /// Count only this user's jobs
    #[arg(long, value_name = "NAME")]
    user: Option<String>,

    /// Show only the rows with the largest charge [default: 100 in a table, else all]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,

    /// How to print the rows
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: Format,

    /// The history to read [default: where `serve` keeps it]
    #[arg(long, value_name = "FILE")]
    history_file: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let bad_value = |cause| clap::Error::raw(clap::error::ErrorKind::InvalidValue, cause + "\n");
    let period = Period::read(args.since.as_deref(), args.until.as_deref()).map_err(bad_value)?;
    let file = find(args.history_file)?;
    let reader = Reader::open(&file, settings::state_dir())?;
    let uid = args.user.map(|user| reader.uid_of(user.trim())).transpose().map_err(bad_value)?;
    let query = Query { period, by: args.by, uid, top: args.top.map(NonZeroUsize::get) };

    let mut out = BufWriter::with_capacity(256 << 10, io::stdout());
    let printed = match args.format {
        Format::Table => table::text(&reader, query, &file)
            .and_then(|text| Ok(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)),
        Format::Csv => export(&reader, &query, usage::Format::Csv, out),
        Format::Json => export(&reader, &query, usage::Format::Json, out),
    };
    match printed.as_ref().map_err(|error| error.downcast_ref::<io::Error>()) {
        Err(Some(error)) if error.kind() == ErrorKind::BrokenPipe => {}
        Err(Some(_)) => printed.context("cannot print the report")?,
        _ => printed.with_context(|| format!("cannot read {file:?}"))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn find(chosen: Option<PathBuf>) -> Result<PathBuf> {
    let found = match chosen {
        Some(file) if file.try_exists().is_ok_and(|exists| !exists) => Err(vec![file]),
        Some(file) => Ok(file),
        None => usage::file_to_read(),
    };
    found.or_else(|places| {
        let places = Vec::from_iter(places.iter().map(|place| format!("{place:?}"))).join(" or ");
        bail!("there is no history in {places}; `vramkeeper serve` keeps one, and --history-file says where")
    })
}

/// There may be millions of rows, so a second thread prints them while this one reads.
fn export(
    reader: &Reader,
    query: &Query,
    format: usage::Format,
    out: impl Write + Send,
) -> Result<()> {
    let mut export = Export::begin(out, format, query.by)?;
    let (sender, batches) = mpsc::sync_channel::<Vec<Row>>(4);
    let (read, printed) = thread::scope(|scope| {
        let printer =
            scope.spawn(|| batches.into_iter().flatten().try_for_each(|row| export.row(&row)));
        let mut batch = Vec::new();
        let read = reader.rows(query, |row| {
            batch.push(row);
            if batch.len() == ROWS_IN_BATCH {
                sender.send(mem::replace(&mut batch, Vec::with_capacity(ROWS_IN_BATCH)))?;
            }
            Ok(())
        });
        let read = read.and_then(|()| Ok(sender.send(batch)?));
        drop(sender);
        (read, printer.join().expect("printing does not panic"))
    });
    // If the printer has failed, that is why the reading ended.
    printed?;
    read?;
    Ok(export.finish().map(drop)?)
}
