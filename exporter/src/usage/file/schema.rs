//! The tables, and the columns of figures that most of them end in.

use rusqlite::types::ToSql;
use rusqlite::{Connection, Result, Row};
use vramkeeper_core::units::Bytes;

use crate::usage::figures::Figures;

/// "vkhi", as SQLite's `application_id`.
pub const APPLICATION: i32 = i32::from_be_bytes(*b"vkhi");
/// As SQLite's `user_version`.
pub const VERSION: i32 = 1;

/// In the order of `Figures::sums` and `Figures::highs`.
const SUMS: [&str; 9] = [
    "charged",
    "allocated",
    "idle",
    "parked",
    "spilled",
    "reserved",
    "refusals",
    "waits",
    "waited",
];
const HIGHS: [&str; 5] = ["peak", "process_peak", "need", "quota", "card"];

pub fn create(db: &Connection) -> Result<()> {
    let sums = SUMS.map(|name| format!("{name} REAL NOT NULL"));
    let highs = HIGHS.map(|name| format!("{name} INTEGER NOT NULL"));
    let figures = format!("{},\n    {}", sums.join(", "), highs.join(", "));
    db.execute_batch(&include_str!("schema.sql").replace("FIGURES", &figures))?;
    db.pragma_update(None, "application_id", APPLICATION)?;
    db.pragma_update(None, "user_version", VERSION)
}

/// These only make reports faster, so a file of this version may lack them.
pub fn add_indexes(db: &Connection) -> Result<()> {
    db.execute_batch(
        "CREATE INDEX IF NOT EXISTS jobs_by_charge ON jobs (charged, ended, started, uid)",
    )
}

/// The end of an `INSERT` that adds its figures to those of a row that is there already.
pub fn add_figures() -> String {
    let sums = SUMS.map(|name| format!("{name} = {name} + excluded.{name}"));
    let highs = HIGHS.map(|name| format!("{name} = max({name}, excluded.{name})"));
    format!("{}, {}", sums.join(", "), highs.join(", "))
}

/// A placeholder for each of a table's first columns, and for each figure.
pub fn placeholders(first_columns: usize) -> String {
    vec!["?"; first_columns + SUMS.len() + HIGHS.len()].join(", ")
}

/// Runs a statement that takes `first` and then the figures.
pub fn put(db: &Connection, sql: &str, first: &[&dyn ToSql], mut figures: Figures) -> Result<()> {
    let mut statement = db.prepare_cached(sql)?;
    for (index, value) in (1usize..).zip(first) {
        statement.raw_bind_parameter(index, value)?;
    }
    for (index, sum) in (1 + first.len()..).zip(figures.sums()) {
        statement.raw_bind_parameter(index, *sum)?;
    }
    for (index, high) in (1 + first.len() + SUMS.len()..).zip(figures.highs()) {
        statement.raw_bind_parameter(index, stored(*high))?;
    }
    statement.raw_execute().map(drop)
}

/// The figures of a row, which begin at the column `first`.
pub fn figures(row: &Row, first: usize) -> Result<Figures> {
    let mut figures = Figures::default();
    for (index, sum) in (first..).zip(figures.sums()) {
        *sum = row.get(index)?;
    }
    for (index, high) in (first + SUMS.len()..).zip(figures.highs()) {
        *high = size(row, index)?;
    }
    Ok(figures)
}

pub fn stored(size: Bytes) -> i64 {
    size.0.try_into().unwrap_or(i64::MAX)
}

pub fn size(row: &Row, column: usize) -> Result<Bytes> {
    Ok(Bytes(row.get::<_, i64>(column)?.max(0) as u64))
}

/// An id, whose 64 bits are stored as a signed number.
pub fn id(row: &Row, column: usize) -> Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}
