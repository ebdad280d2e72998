//! Answers questions about the history.

mod chart;
mod jobs;
mod sums;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::Connection;
use vramkeeper_core::log::printable;
use vramkeeper_core::record::Measure;

use super::dates::Period;
use super::figures::Figures;
use super::file::jobs::JobKey;
use super::file::news::News;
use super::file::{horizon, open};
use super::reading::Feed;
use super::time::{Millis, now};
use crate::node::Users;
pub use chart::Chart;

/// What each row of a report stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum By {
    #[default]
    User,
    Group,
    Command,
    Job,
    Gpu,
}

impl By {
    pub const ALL: [By; 5] = [By::User, By::Group, By::Command, By::Job, By::Gpu];

    pub fn name(self) -> &'static str {
        ["user", "group", "command", "job", "gpu"][self as usize]
    }

    pub fn named(name: &str) -> Option<By> {
        By::ALL.into_iter().find(|by| by.name().eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Query {
    pub period: Period,
    pub by: By,
    /// Only this user's jobs.
    pub uid: Option<u32>,
    /// Only so many rows, those with the largest charge.
    pub top: Option<usize>,
}

/// Every text is printable, and empty if it does not apply. A job may have several groups, commands
/// and cards, which are separated by commas.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub uid: u32,
    pub user: String,
    pub group: String,
    pub command: String,
    pub gpu: String,
    pub gpu_name: String,
    /// The jobs that began in the period, or used a GPU as it began.
    pub jobs: i64,
    /// The next five are set by job only. The times are of its whole life.
    pub job: u64,
    pub place: String,
    pub started: Millis,
    pub ended: Millis,
    pub running: bool,
    pub figures: Figures,
}

/// A job's number, in a form that no spreadsheet takes for one.
pub fn job_name(job: u64) -> String {
    format!("job-{job:016x}")
}

impl Row {
    fn charge(&self) -> f64 {
        self.figures.kib_seconds[Measure::Charged as usize]
    }
}

/// The history as it was at one moment.
pub struct Reader {
    db: Connection,
    /// What the service has not stored yet, and all names.
    news: News,
    running: HashSet<JobKey>,
    horizon: Millis,
    /// The time up to which it is complete, if anything has been written.
    pub complete_until: Option<Millis>,
}

impl Reader {
    /// If the file was written from `state_dir` since this machine started, what it lacks is read
    /// from there. So running jobs count up to now, even while the service is down.
    pub fn open(path: &Path, state_dir: &Path) -> Result<Reader> {
        Reader::try_open(path, state_dir).with_context(|| format!("cannot read {path:?}"))
    }

    fn try_open(path: &Path, state_dir: &Path) -> Result<Reader> {
        let db = open::for_reading(path)?;
        let (written, source) = open::last_write(&db)?.unzip();
        let is_local = source == Some(open::source_of(state_dir));
        let readings = is_local.then(|| Feed::new(state_dir).read().ok()).flatten();
        let complete_until = if readings.is_some() { Some(now()) } else { written };
        let readings = readings.unwrap_or_default();
        let mut news = News::find(&db, &readings, now(), &mut Users::default())?;
        news.names.load(&db)?;
        let live = readings.iter().filter(|reading| reading.live);
        let running = live.map(|reading| (reading.process.user, reading.process.job)).collect();
        let horizon = horizon(complete_until.unwrap_or(0));
        Ok(Reader { db, news, running, horizon, complete_until })
    }

    /// The number of a user who is named by login or by number.
    pub fn uid_of(&self, user: &str) -> Result<u32, String> {
        let known = self.news.names.users.iter().find(|(_, name)| *name == user);
        known.map(|(uid, _)| *uid).or_else(|| user.parse().ok()).ok_or_else(|| {
            format!("the history has no user '{}'; give a login name or a number", printable(user))
        })
    }

    /// Hands over the rows, largest charge first. Jobs without `top` may be too many to sort, and
    /// come in the order in which they ended.
    pub fn rows(&self, query: &Query, take: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let mut rows = match (query.by, query.top) {
            (By::Job, None) => return self.each_job(query, take),
            (By::Job, Some(top)) => self.largest_jobs(query, top)?,
            _ => self.sums(query)?,
        };
        keep_largest(&mut rows, query.top.unwrap_or(usize::MAX));
        rows.into_iter().try_for_each(take)
    }

    pub fn all_rows(&self, query: &Query) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.rows(query, |row| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }

    /// The sum of all rows, even of those that `top` leaves out. Only its jobs and sums mean anything.
    pub fn total(&self, query: &Query) -> Result<Row> {
        let mut total = Row::default();
        for row in self.sums(&Query { by: By::User, ..*query })? {
            total.jobs += row.jobs;
            total.figures.add(row.figures);
        }
        Ok(total)
    }

    /// The part of a period that is still kept.
    fn bounds(&self, period: Period) -> (Millis, Millis) {
        (period.since.max(self.horizon), period.until.unwrap_or(Millis::MAX))
    }

    fn user_name(&self, uid: u32) -> String {
        self.news.names.users.get(&uid).cloned().unwrap_or_else(|| uid.to_string())
    }

    fn gpu_name(&self, gpu: &str) -> String {
        self.news.names.gpus.get(gpu).cloned().unwrap_or_default()
    }
}

fn keep_largest(rows: &mut Vec<Row>, most: usize) {
    fn names(row: &Row) -> impl Ord {
        (&row.user, &row.group, &row.command, &row.gpu, row.job)
    }
    rows.sort_unstable_by(|a, b| {
        b.charge().total_cmp(&a.charge()).then_with(|| names(a).cmp(&names(b)))
    });
    rows.truncate(most);
}
