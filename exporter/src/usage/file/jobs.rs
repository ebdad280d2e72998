//! The table `jobs`: each job's names, times and totals.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::schema;
use crate::usage::figures::Figures;
use crate::usage::slice::{Slice, first};
use crate::usage::time::Millis;

/// A job's lists of names end here.
const MOST_NAMES: usize = 64;

/// A user, and the job's number.
pub type JobKey = (u32, u64);

#[derive(Clone, Debug, Default)]
pub struct Job {
    pub key: JobKey,
    pub started: Millis,
    pub ended: Millis,
    /// Each has a name a line, in order of first use. No group is an empty name.
    pub groups: String,
    pub commands: String,
    pub gpus: String,
    /// Its Slurm job, pod or container.
    pub place: String,
    pub figures: Figures,
}

impl Job {
    /// Takes in a slice's times and names, and says what the slice is the first of.
    pub fn admit(&mut self, slice: &Slice) -> u8 {
        let is_new = self.gpus.is_empty();
        if is_new {
            (self.started, self.ended) = (slice.from, slice.to);
        }
        (self.started, self.ended) = (self.started.min(slice.from), self.ended.max(slice.to));
        let mut firsts = if is_new { first::OF_JOB } else { 0 };
        for (names, name, bit) in [
            (&mut self.groups, &slice.owner.group, first::IN_GROUP),
            (&mut self.commands, &slice.owner.command, first::OF_COMMAND),
            (&mut self.gpus, &slice.owner.gpu, first::ON_GPU),
        ] {
            if names.lines().all(|known| known != name) && names.lines().count() < MOST_NAMES {
                names.extend([name, "\n"]);
                firsts |= bit;
            }
        }
        firsts
    }

    fn of(row: &Row) -> Result<Job> {
        Ok(Job {
            key: (row.get(0)?, schema::id(row, 1)?),
            started: row.get(2)?,
            ended: row.get(3)?,
            groups: row.get(4)?,
            commands: row.get(5)?,
            gpus: row.get(6)?,
            place: row.get(7)?,
            figures: schema::figures(row, 8)?,
        })
    }
}

pub fn get(db: &Connection, (uid, job): JobKey) -> Result<Option<Job>> {
    let mut statement = db.prepare_cached("SELECT * FROM jobs WHERE (uid, job) = (?, ?)")?;
    statement.query_row((uid, job.cast_signed()), Job::of).optional()
}

pub fn put(db: &Connection, job: &Job) -> Result<()> {
    static SQL: LazyLock<String> =
        LazyLock::new(|| format!("REPLACE INTO jobs VALUES ({})", schema::placeholders(8)));
    let Job { key: (uid, job), started, ended, groups, commands, gpus, place, figures } = job;
    let first = params![uid, job.cast_signed(), started, ended, groups, commands, gpus, place];
    schema::put(db, &SQL, first, *figures)
}

#[derive(Clone, Copy)]
pub enum Order {
    ByEnd,
    /// By the charge of their whole lives.
    LargestFirst,
}

/// Gives `take` the jobs that overlap a period, until it has had enough.
pub fn each(
    db: &Connection,
    (since, until): (Millis, Millis),
    (uid, order): (Option<u32>, Order),
    mut take: impl FnMut(Job) -> anyhow::Result<ControlFlow<()>>,
) -> anyhow::Result<()> {
    // The plus keeps SQLite from going by time and sorting afterwards.
    let (index, plus, order) = match order {
        Order::ByEnd => ("INDEXED BY jobs_by_time", "", "ended"),
        Order::LargestFirst => ("", "+", "charged DESC"),
    };
    let mut statement = db.prepare(&format!(
        "SELECT * FROM jobs {index}
         WHERE {plus}ended > ?1 AND started < ?2 AND (?3 IS NULL OR uid = ?3) ORDER BY {order}"
    ))?;
    let mut rows = statement.query((since, until, uid))?;
    while let Some(row) = rows.next()?
        && take(Job::of(row)?)?.is_continue()
    {}
    Ok(())
}
