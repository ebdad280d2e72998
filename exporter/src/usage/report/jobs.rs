//! Rows by job: its totals if it lies within the period, and else its slices that do.

use std::ops::ControlFlow::{self, Break, Continue};

use anyhow::Result;
use vramkeeper_core::record::Measure;

use super::{Query, Reader, Row, keep_largest};
use crate::usage::figures::Figures;
use crate::usage::file::jobs::{self, Job, Order};
use crate::usage::file::slices;
use crate::usage::slice::Slice;
use crate::usage::tally::Grouping;
use crate::usage::time::{Millis, day_of};

impl Reader {
    pub(super) fn each_job(
        &self,
        query: &Query,
        mut take: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let mut offer = |job| self.row_within(job, query)?.map_or(Ok(()), &mut take);
        self.each_stored(query, Order::ByEnd, |job| offer(job).map(Continue))?;
        self.newer_jobs(query).into_iter().try_for_each(offer)
    }

    /// Some jobs, among which are the `top` largest.
    pub(super) fn largest_jobs(&self, query: &Query, top: usize) -> Result<Vec<Row>> {
        let (mut rows, mut least_charge) = (Vec::new(), 0.0);
        self.each_stored(query, Order::LargestFirst, |job| {
            // No part of a job is larger than the whole.
            if job.figures.kib_seconds[Measure::Charged as usize] < least_charge {
                return Ok(Break(()));
            }
            rows.extend(self.row_within(job, query)?);
            if rows.len() / 2 > top {
                keep_largest(&mut rows, top);
                least_charge = rows.last().map_or(f64::MAX, Row::charge);
            }
            Ok(Continue(()))
        })?;
        for job in self.newer_jobs(query) {
            rows.extend(self.row_within(job, query)?);
        }
        Ok(rows)
    }

    /// The jobs of which the file has all that is known.
    fn each_stored(
        &self,
        query: &Query,
        order: Order,
        mut take: impl FnMut(Job) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        jobs::each(&self.db, self.bounds(query.period), (query.uid, order), |job| {
            if self.news.jobs.contains_key(&job.key) { Ok(Continue(())) } else { take(job) }
        })
    }

    /// The others, in the order in which they ended.
    fn newer_jobs(&self, query: &Query) -> Vec<Job> {
        let (since, until) = self.bounds(query.period);
        let is_wanted = |job: &&Job| {
            job.ended > since && job.started < until && query.uid.is_none_or(|uid| uid == job.key.0)
        };
        let mut newer = Vec::from_iter(self.news.jobs.values().filter(is_wanted).cloned());
        newer.sort_by_key(|job| job.ended);
        newer
    }

    fn row_within(&self, job: Job, query: &Query) -> Result<Option<Row>> {
        let bounds @ (since, until) = self.bounds(query.period);
        let is_inside = since <= job.started && job.ended <= until;
        let figures = if is_inside { Some(job.figures) } else { self.part_of(&job, bounds)? };
        Ok(figures.map(|figures| self.job_row(job, figures)))
    }

    /// `None` if none of its processes ran then.
    fn part_of(&self, job: &Job, (since, until): (Millis, Millis)) -> Result<Option<Figures>> {
        let is_its = |slice: &&Slice| (slice.owner.uid, slice.owner.job) == job.key;
        let newer = self.news.slices.iter().filter(is_its).cloned().collect();
        let days = day_of(job.started.max(since))..=day_of(job.ended.min(until) - 1);
        let mut figures = None::<Figures>;
        for slices in days.map(|day| slices::of_job(&self.db, job.key, day)).chain([Ok(newer)]) {
            let parts = Vec::from_iter(slices?.iter().flat_map(|slice| slice.within(since, until)));
            for (_, sum) in Grouping::Job.tally(&parts) {
                figures.get_or_insert_default().add(sum.figures);
            }
        }
        Ok(figures)
    }

    fn job_row(&self, job: Job, figures: Figures) -> Row {
        let Job { key: key @ (uid, job), started, ended, groups, commands, gpus, place, .. } = job;
        Row {
            uid,
            user: self.user_name(uid),
            group: with_commas(groups),
            command: with_commas(commands),
            gpu_name: self.gpu_name(gpus.lines().next().unwrap_or_default()),
            gpu: with_commas(gpus),
            jobs: 1,
            job,
            place,
            started,
            ended,
            running: self.running.contains(&key),
            figures,
        }
    }
}

fn with_commas(mut lines: String) -> String {
    lines.pop();
    if lines.contains('\n') {
        Vec::from_iter(lines.lines().filter(|name| !name.is_empty())).join(", ")
    } else {
        lines
    }
}
