//! Saves the ledger, so that a restart carries on from the figures last served.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt::Display;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vramkeeper_core::os;
use vramkeeper_core::state_folder::{self, Folder};

use super::jobs::Job;
use super::{Ledger, Source, SourceId};
use crate::node::labels::Labels;

const VERSION: u32 = 1;
/// How every file that we write begins.
const OPENING: &[u8] = br#"{"version":1,"#;
const USUAL_NAME: &str = "service.json";
/// Room for about 200,000 processes.
const LARGEST_FILE: u64 = 64 << 20;

#[derive(Deserialize)]
struct Heading {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Saved<'a> {
    version: u32,
    jobs: Vec<(Cow<'a, Labels>, Cow<'a, Job>)>,
    sources: Vec<(SourceId, Cow<'a, Source>)>,
}

pub struct Checkpoint {
    state_dir: PathBuf,
    /// By default the file is in our own subfolder of the state folder.
    chosen: Option<PathBuf>,
    held: Option<Held>,
    /// The file could not be read at the start, so the ledger lacks what it holds.
    missed: Cell<bool>,
}

/// The file that we save to.
struct Held {
    path: PathBuf,
    /// Keeps another service from it.
    _lock: File,
    /// As we last wrote it.
    written: Option<Version>,
}

/// A file's inode, length and time of change.
type Version = (u64, u64, i64, i64);

fn version_of(path: &Path) -> Option<Version> {
    path.symlink_metadata()
        .ok()
        .map(|file| (file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
}

impl Checkpoint {
    pub fn new(state_dir: &Path, chosen: Option<PathBuf>) -> Checkpoint {
        Checkpoint { state_dir: state_dir.into(), chosen, held: None, missed: Cell::new(false) }
    }

    /// Fills `ledger` from the file, if there is one.
    pub fn load(&self, ledger: &mut Ledger) -> io::Result<()> {
        let usual = || {
            let folders = Folder::each(&self.state_dir, Some(os::user())).ok()?;
            folders.flatten().map(|folder| folder.path.join(USUAL_NAME)).find(|path| path.exists())
        };
        let Some(path) = self.chosen.clone().or_else(usual) else { return Ok(()) };
        match read(&path) {
            Ok(saved) => {
                let jobs = saved.jobs.into_iter();
                ledger.jobs.table =
                    jobs.map(|(labels, job)| (labels.into_owned(), job.into_owned())).collect();
                ledger.sources = saved
                    .sources
                    .into_iter()
                    .map(|(id, source)| (id, source.into_owned()))
                    .collect();
                Ok(())
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => {
                self.missed.set(true);
                Err(io::Error::new(error.kind(), format!("cannot read {path:?}: {error}")))
            }
        }
    }

    /// Replaces the file in one step, if the ledger has changed or the file has been deleted.
    /// It never replaces a file whose content would be lost.
    pub fn save(&mut self, ledger: &mut Ledger) -> io::Result<()> {
        let changed = self.held.take_if(|held| version_of(&held.path) != held.written).is_some();
        ledger.unsaved |= changed || self.missed.get();
        // Were we to make the state folder, other users might not be able to write in it.
        if !ledger.unsaved || (self.chosen.is_none() && !self.state_dir.exists()) {
            return Ok(());
        }
        let Held { path, written, .. } = match &mut self.held {
            Some(held) => held,
            None => {
                let claimed = self.claim()?;
                self.held.insert(claimed)
            }
        };
        let saved = Saved {
            version: VERSION,
            jobs: ledger
                .jobs
                .iter()
                .map(|(labels, job)| (Cow::Borrowed(labels), Cow::Borrowed(job)))
                .collect(),
            sources: ledger
                .sources
                .iter()
                .map(|(&id, source)| (id, Cow::Borrowed(source)))
                .collect(),
        };
        let draft = beside(path, ".new");
        let mut out = BufWriter::with_capacity(64 << 10, create(&draft, true)?);
        serde_json::to_writer(&mut out, &saved)?;
        out.flush()?;
        fs::rename(draft, &path)?;
        *written = version_of(path);
        ledger.unsaved = false;
        Ok(())
    }

    fn claim(&self) -> io::Result<Held> {
        let path = match &self.chosen {
            // A link stays, and its target is replaced.
            Some(path) if path.is_symlink() => path.canonicalize()?,
            Some(path) => path.clone(),
            None => Folder::mine(&self.state_dir)?.path.join(USUAL_NAME),
        };
        let refusal = |path: &Path, cause: &dyn Display| {
            Err(io::Error::other(format!("{path:?} is left as it is, since {cause}")))
        };
        let is_damaged = match read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            Err(error) if error.kind() == ErrorKind::InvalidData && begins_as_ours(&path) => true,
            Err(error) => return refusal(&path, &format_args!("it cannot be read: {error}")),
            Ok(_) if self.missed.get() => {
                return refusal(&path, &"it could not be read at the start");
            }
            Ok(_) => false,
        };
        let draft = beside(&path, ".new");
        if draft.exists() && !begins_as_ours(&draft) {
            return refusal(&draft, &"it is not ours");
        }
        let lock = create(&beside(&path, ".lock"), false)?;
        state_folder::lock(&lock)
            .map_err(|_| io::Error::other(format!("another service uses {path:?}")))?;
        if is_damaged {
            let mut names = (1..).map(|number| beside(&path, &format!(".damaged-{number}")));
            let kept = names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
            fs::rename(&path, &kept)?;
            tracing::warn!("the damaged {path:?} is kept as {kept:?}");
        }
        self.missed.set(false);
        Ok(Held { written: version_of(&path), path, _lock: lock })
    }
}

/// Whether it is a file of ours that may have been cut short anywhere.
fn begins_as_ours(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = open(path).and_then(|file| file.take(OPENING.len() as u64).read_to_end(&mut start));
    read.is_ok() && OPENING.starts_with(&start)
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

fn read(path: &Path) -> io::Result<Saved<'static>> {
    let file = open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > LARGEST_FILE {
        return Err(io::Error::other(format!(
            "it is not a file of at most {} MiB",
            LARGEST_FILE >> 20
        )));
    }
    let mut text = Vec::new();
    file.take(LARGEST_FILE).read_to_end(&mut text)?;
    let invalid = |error| io::Error::new(ErrorKind::InvalidData, error);
    match serde_json::from_slice::<Heading>(&text).map_err(invalid)?.version {
        VERSION => serde_json::from_slice(&text).map_err(invalid),
        other => {
            Err(io::Error::other(format!("it has version {other}, and this build reads {VERSION}")))
        }
    }
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn create(path: &Path, truncate: bool) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(truncate).mode(0o600);
    let opened = options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    opened.map_err(|error| io::Error::new(error.kind(), format!("{path:?}: {error}")))
}
