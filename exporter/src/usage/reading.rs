//! Reads each process's figures so far from the state folder.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use vramkeeper_core::record::{self, Cursor, Finished, Record};
use vramkeeper_core::units::Bytes;

/// One process on one card.
#[derive(Clone, Debug)]
pub struct Reading {
    pub process: Finished,
    pub live: bool,
    /// What it is charged and what it holds at this moment.
    pub charged: Bytes,
    pub allocated: Bytes,
}

impl Reading {
    pub fn of_live(record: &Record) -> Reading {
        let (charged, allocated) = (record.charged(), record.allocated());
        Reading { process: Finished::of(record), live: true, charged, allocated }
    }

    pub fn of_ended(process: Finished) -> Reading {
        Reading { process, live: false, charged: Bytes::ZERO, allocated: Bytes::ZERO }
    }
}

/// Follows a state folder.
#[derive(Clone)]
pub struct Feed {
    state_dir: PathBuf,
    cursor: Cursor,
}

impl Feed {
    pub fn new(state_dir: &Path) -> Feed {
        Feed { state_dir: state_dir.into(), cursor: Cursor::default() }
    }

    /// The processes that run, and those that have ended since the last call; each once.
    pub fn read(&mut self) -> io::Result<Vec<Reading>> {
        // In this order, one that ends in between is found twice rather than not at all.
        let mut readings = Vec::new();
        record::each_live(&self.state_dir, |record| readings.push(Reading::of_live(&record)))?;
        let ended = record::finished(&self.state_dir, &mut self.cursor)?;
        let mut seen: HashSet<_> = ended.iter().map(|process| (process.user, process.id)).collect();
        readings.retain(|it| seen.insert((it.process.user, it.process.id)));
        readings.splice(..0, ended.into_iter().map(Reading::of_ended));
        Ok(readings)
    }
}
