//! Reads the state folder. Any user can put anything there, so reads are bounded and never block.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use super::layout::{MAGIC, Page, SIZE, USAGE_SIZE, VERSION, Words};
use super::name::{self, SUFFIX, USAGE_SUFFIX};
use super::segment::Listed;
use super::snapshot::Record;
use super::totals::{Folded, Total, Totals};
use super::usage_totals::UsageTotals;
use crate::state_folder::{self, Folder};

/// The most records read from one user's subfolder.
pub const MOST_RECORDS: usize = 65_536;

/// Why a file was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Skip {
    Truncated,
    Oversized,
    Garbled,
    NewerVersion,
    /// A link, a FIFO, a folder or a device.
    NotAFile,
    Unreadable,
    /// Past [`MOST_RECORDS`].
    TooMany,
}

impl Skip {
    pub const ALL: [Skip; 7] = [
        Skip::Truncated,
        Skip::Oversized,
        Skip::Garbled,
        Skip::NewerVersion,
        Skip::NotAFile,
        Skip::Unreadable,
        Skip::TooMany,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Skip::Truncated => "truncated",
            Skip::Oversized => "oversized",
            Skip::Garbled => "garbled",
            Skip::NewerVersion => "newer_version",
            Skip::NotAFile => "not_a_file",
            Skip::Unreadable => "unreadable",
            Skip::TooMany => "too_many",
        }
    }
}

/// Why a file could not be read.
#[derive(Debug)]
pub(crate) enum ReadError {
    Gone,
    Skip(Skip),
    /// Nothing is wrong with the file.
    Shortage(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> ReadError {
        match error.kind() {
            ErrorKind::NotFound => ReadError::Gone,
            ErrorKind::InvalidInput => ReadError::Skip(Skip::NotAFile),
            _ if state_folder::is_shortage(&error) => ReadError::Shortage(error),
            _ => ReadError::Skip(Skip::Unreadable),
        }
    }
}

impl From<Skip> for ReadError {
    fn from(skip: Skip) -> ReadError {
        ReadError::Skip(skip)
    }
}

/// The state folder's content. All work ever done is in exactly one of `records` and `totals`,
/// even if processes end and are folded during the scan.
#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// Live records, and dead ones that have not been folded yet.
    pub records: Vec<Record>,
    pub totals: Vec<Total>,
    /// The records that have lately been folded into `totals`, by owner and id.
    pub folded: Vec<(u32, u64)>,
    /// Indexed by `Skip as usize`.
    pub skipped: [u64; Skip::ALL.len()],
}

impl Scan {
    fn sift<T>(&mut self, read: Result<T, ReadError>) -> io::Result<Option<T>> {
        match read {
            Ok(content) => return Ok(Some(content)),
            Err(ReadError::Shortage(error)) => return Err(error),
            Err(ReadError::Skip(skip)) => self.skipped[skip as usize] += 1,
            Err(ReadError::Gone) => {}
        }
        Ok(None)
    }

    /// Gives `take` the records in one user's subfolder, and `has_file` their segments. Returns the names
    /// of the usage files that have no record.
    fn read_folder(
        &mut self,
        folder: &Folder,
        has_file: &mut HashSet<i32>,
        mut take: impl FnMut(&mut Scan, Record),
    ) -> io::Result<HashSet<String>> {
        let mut page = Page::zeroed();
        let names = self.names(folder).map_err(ReadError::from);
        let (names, mut usage_names) = self.sift(names)?.unwrap_or_default();
        let mut read_all = |scan: &mut Scan, names: Vec<String>| {
            let mut gone = Vec::new();
            for name in names {
                match read(folder, &name, &mut page) {
                    Ok(record) => {
                        usage_names.remove(name.trim_end_matches(SUFFIX));
                        has_file.extend(name::segment(&name).filter(|_| record.live));
                        take(scan, record);
                    }
                    Err(ReadError::Gone) => gone.push(name),
                    Err(error) => _ = scan.sift::<()>(Err(error))?,
                }
            }
            io::Result::Ok(gone)
        };
        let renamed = name::renamed(folder, &read_all(self, names)?).map_err(ReadError::from);
        let renamed = self.sift(renamed)?.unwrap_or_default();
        read_all(self, renamed)?;
        Ok(usage_names.into_iter().map(|stem| stem + USAGE_SUFFIX).collect())
    }

    /// Adds one user's subfolder. A record is large, so it is put in its place once and stays there.
    fn add_folder(&mut self, folder: &Folder, has_file: &mut HashSet<i32>) -> io::Result<()> {
        let (first, mut page) = (self.records.len(), Page::zeroed());
        let usage_names = self.read_folder(folder, has_file, |scan, it| scan.records.push(it))?;
        // What is left of a record that an older release has folded, or that was deleted.
        let mut leftovers = Vec::new();
        for name in usage_names {
            leftovers.extend(self.sift(read(folder, &name, &mut page))?.filter(|left| !left.live));
        }
        // The sums come last, in the reverse of the order in which a fold writes them. So what has
        // vanished before we reached it is in them by now.
        let usage = self.sift(UsageTotals::read(folder))?.unwrap_or_default();
        let Totals { mut rows, folded } = self.sift(Totals::read(folder))?.unwrap_or_default();
        for row in &mut rows {
            row.counters.usage = usage.rows.get(&row.id).copied().unwrap_or_default();
        }

        let ids = |folded: &[Folded]| folded.iter().map(|one| one.id).collect::<HashSet<u64>>();
        let (mut counted, mut usage_counted) = (ids(&folded), ids(&usage.folded));
        self.folded.extend(counted.iter().map(|id| (folder.owner, *id)));
        // Of a record and a copy of it, the live one counts.
        let here = &self.records[first..];
        let live: HashSet<u64> = here.iter().filter(|it| it.live).map(|it| it.id).collect();
        let is_left = |record: &mut Record| {
            let is_left = (!record.live && live.contains(&record.id)) || !counted.insert(record.id);
            if !is_left && !usage_counted.insert(record.id) {
                record.counters.usage = Default::default();
            }
            is_left
        };
        leftovers.extend(self.records.extract_if(first.., is_left));
        for left in leftovers.iter().filter(|left| usage_counted.insert(left.id)) {
            if let Some(row) = rows.iter_mut().find(|row| row.takes(left)) {
                row.counters.usage.add(&left.counters.usage);
            }
        }
        self.totals.append(&mut rows);
        Ok(())
    }

    /// The names of the records, and those of the usage files without their suffix.
    fn names(&mut self, folder: &Folder) -> io::Result<(Vec<String>, HashSet<String>)> {
        let (mut seen, mut usage_names) = (0, HashSet::new());
        let names = folder.names(|name| {
            let stem = name.strip_suffix(USAGE_SUFFIX).filter(|_| usage_names.len() < MOST_RECORDS);
            usage_names.extend(stem.map(str::to_owned));
            seen += usize::from(name.ends_with(SUFFIX));
            name.ends_with(SUFFIX) && seen <= MOST_RECORDS
        })?;
        self.skipped[Skip::TooMany as usize] += (seen - names.len()) as u64;
        Ok((names, usage_names))
    }
}

/// Reads every user's records and totals. A missing state folder is an empty one.
pub fn scan(root: &Path) -> io::Result<Scan> {
    let (mut scan, mut has_file) = (Scan::default(), HashSet::new());
    for folder in Folder::each(root, None)? {
        scan.add_folder(&folder?, &mut has_file)?;
    }
    read_segments(root, &has_file, |record| {
        scan.records.retain(|other| (other.user, other.id) != (record.user, record.id));
        scan.records.push(record);
    });
    // No process of ours writes a record outside its user's subfolder.
    if let Ok(top) = Folder::open_root(root) {
        for name in scan.names(&top)?.0 {
            let found = read(&top, &name, &mut Page::zeroed());
            scan.sift::<()>(found.and(Err(Skip::Garbled.into())))?;
        }
    }
    Ok(scan)
}

/// Gives `take` each live record, without holding them all. One may come twice.
pub fn each_live(root: &Path, mut take: impl FnMut(Record)) -> io::Result<()> {
    let mut has_file = HashSet::new();
    for folder in Folder::each(root, None)? {
        let if_live = |_: &mut Scan, record: Record| _ = record.live.then(|| take(record));
        Scan::default().read_folder(&folder?, &mut has_file, if_live)?;
    }
    read_segments(root, &has_file, take);
    Ok(())
}

/// Gives `take` the live processes that have no readable file, from their segments.
fn read_segments(root: &Path, has_file: &HashSet<i32>, mut take: impl FnMut(Record)) {
    let page = Page::zeroed();
    let unseen = |segment: &Listed| !has_file.contains(&segment.id) && segment.is_live();
    for segment in Listed::all(None).into_iter().filter(unseen) {
        if segment.read_if_under(root, &page).is_some() && check(&page).is_ok() {
            take(Record::of(&page, segment.owner, true));
        }
    }
}

/// Reads a record file or a usage file, through `page`.
pub(crate) fn read(folder: &Folder, name: &str, page: &mut Page) -> Result<Record, ReadError> {
    let (file, metadata) = folder.open(name, false)?;
    // Liveness comes first, so that a record called dead has its final figures.
    let live = state_folder::is_locked(&file);
    let size = if name.ends_with(USAGE_SUFFIX) { USAGE_SIZE } else { SIZE };
    // The segment is ahead of the file. An exiting process brings the file up to date first.
    let from_segment = Listed::named_in(name, metadata.uid())
        .is_some_and(|segment| segment.read_record(name, page) && check(page).is_ok());
    if !from_segment {
        let (content, rest) = page.bytes_mut().split_at_mut(size);
        rest.fill(0);
        let length = file.read_at(content, 0).map_err(|_| Skip::Unreadable)?;
        match check(page) {
            Err(skip)
                if length >= 16
                    && (skip == Skip::NewerVersion || page.head.magic.get() != MAGIC) =>
            {
                return Err(skip.into());
            }
            _ if length < size => return Err(Skip::Truncated.into()),
            checked => checked?,
        }
        if metadata.len() > size as u64 {
            return Err(Skip::Oversized.into());
        }
    }
    let orphaned = live && name.ends_with(SUFFIX) && is_orphaned(folder, name, page);
    Ok(Record { orphaned, ..Record::of(page, metadata.uid(), live) })
}

/// Whether only forked children hold the lock on a live record. They never inherit the usage file's.
pub(crate) fn is_orphaned(folder: &Folder, name: &str, page: &Page) -> bool {
    page.gauges.children_keep_lock.get() != 0
        && (folder.open(&name::usage_of(name), false))
            .is_ok_and(|(usage, _)| !state_folder::is_locked(&usage))
}

/// Whether `page` is a record of this version.
pub(crate) fn check(page: &Page) -> Result<(), Skip> {
    let Page { head, identity, .. } = page;
    match (head.magic.get(), head.version.get()) {
        (MAGIC, VERSION) if identity.checksum.get() == identity.expected_checksum() => Ok(()),
        (MAGIC, version) if version > VERSION => Err(Skip::NewerVersion),
        _ => Err(Skip::Garbled),
    }
}
