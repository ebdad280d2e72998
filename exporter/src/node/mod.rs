//! One look at the machine: the records, NVML's figures, and who each process is.

mod cards;
mod causes;
mod cgroup;
pub(crate) mod labels;
mod limits;
mod procfs;
mod slurm;
mod unmanaged;
mod users;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use vramkeeper_core::gpu::{Kind, Uuid};
use vramkeeper_core::policy::{self, Policy};
use vramkeeper_core::record::{self, Record, Scan, Skip, Total};
use vramkeeper_core::units::Bytes;

use crate::node::labels::Labels;
use cards::CardReader;
pub use cards::{Card, Cards};
pub use causes::Cause;
pub use cgroup::Placement;
pub use limits::{Groups, Pressure, Shared, joint_guarantee, joint_quota, share};
use procfs::Identity;
use slurm::SlurmJobs;
use unmanaged::Claim;
pub use users::Users;
use vramkeeper_core::log::printable;

/// How [`Observation::failure`] begins.
pub const UNREADABLE_FOLDER: &str = "cannot read the state folder";
/// The longest that a driver takes to free a dead process's memory.
const TEARDOWN: Duration = Duration::from_secs(10);

/// One preloaded process on one card.
#[derive(Clone, Debug)]
pub struct Process {
    pub record: Record,
    /// Its pid in our namespace, if it is to be seen there.
    pub visible_pid: Option<u32>,
    /// Without a pid.
    pub labels: Labels,
    pub pressure: Pressure,
    /// If it is orphaned, the children that keep its memory. [`Observation::explain`] finds them.
    pub kept_by: Vec<u32>,
}

impl Process {
    /// The pid to show: ours for it if there is one, else its own.
    pub fn pid(&self) -> u32 {
        self.visible_pid.unwrap_or(self.record.pid)
    }

    /// The labels that it asks for in the metrics. Past the cap it gets others.
    pub(crate) fn job(&self, pid_label: bool) -> Cow<'_, Labels> {
        match pid_label {
            true => Cow::Owned(Labels { pid: Some(self.pid()), ..self.labels.clone() }),
            false => Cow::Borrowed(&self.labels),
        }
    }

    /// Memory that the driver still lists later than this is kept by a forked child.
    fn has_just_ended(&self) -> bool {
        let since_start = self.record.started.elapsed().unwrap_or_default();
        self.record.lasted.is_none_or(|lasted| since_start.saturating_sub(lasted) < TEARDOWN)
    }

    fn claim(&self) -> Claim {
        let charged = |kind| self.record.kinds[kind as usize].charged;
        // A container's own pid means something else to our NVML; a different one is the host's.
        let host_pid = self.record.nvml_pid.filter(|&pid| pid != self.record.pid);
        Claim {
            pids: [host_pid, self.visible_pid],
            // NVML does not count managed memory against a process.
            on_card: self.record.charged() - charged(Kind::Managed),
            whole: charged(Kind::Overhead) > Bytes::ZERO,
        }
    }
}

/// Memory that NVML lists and no record explains.
#[derive(Clone, Debug)]
pub struct Unmanaged {
    /// Only the card, unless the process is to be seen in our namespace.
    pub labels: Labels,
    pub command: String,
    pub size: Bytes,
    /// NVML's pid, if it is also the one in our namespace. The process may have ended.
    pub local_pid: Option<u32>,
    /// [`Observation::explain`] finds out these two.
    pub cause: Option<Cause>,
    pub kept_by: Vec<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub live: Vec<Process>,
    /// Dead, and not yet folded into the totals.
    pub ended: Vec<Process>,
    pub totals: Vec<(Labels, Total)>,
    /// The records that have lately been folded into the totals, by owner and id.
    pub folded: HashSet<(u32, u64)>,
    pub groups: Groups,
    /// Indexed by `Skip as usize`.
    pub skipped: [u64; Skip::ALL.len()],
    /// Why the state folder could not be read.
    pub failure: Option<String>,
    /// What is wrong with the system's policy. New processes are refused all GPU memory meanwhile.
    pub policy_fault: Option<String>,
    pub cards: Cards,
    pub unmanaged: Vec<Unmanaged>,
    pub records_took: Duration,
    pub cards_took: Duration,
}

/// Where a record's process was found. It is looked up once, so a process keeps its labels.
struct Whereabouts {
    pid: Option<u32>,
    place: Placement,
}

pub struct Node {
    state_dir: PathBuf,
    cards: CardReader,
    users: Users,
    slurm_jobs: SlurmJobs,
    /// By owner and record id.
    found: HashMap<(u32, u64), Whereabouts>,
}

impl Node {
    pub fn new(state_dir: &Path) -> Node {
        let (cards, users) = (CardReader::start(), Users::default());
        Node {
            state_dir: state_dir.into(),
            cards,
            users,
            slurm_jobs: SlurmJobs::default(),
            found: HashMap::new(),
        }
    }

    pub fn observe(&mut self) -> Observation {
        // NVML goes first, so that a process that is just starting does not look unmanaged.
        let start = Instant::now();
        let cards = self.cards.read();
        let cards_took = start.elapsed();
        let observation = self.interpret(record::scan(&self.state_dir), cards);
        let records_took = start.elapsed() - cards_took;
        Observation { cards_took, records_took, policy_fault: policy_fault(), ..observation }
    }

    /// Makes an observation of what has been read.
    pub fn interpret(&mut self, scan: io::Result<Scan>, cards: Cards) -> Observation {
        let Scan { records, totals, folded, skipped } = match scan {
            Ok(scan) => scan,
            Err(error) => {
                let failure = format!("{UNREADABLE_FOLDER} {:?}: {error}", self.state_dir);
                return Observation { failure: Some(failure), cards, ..Observation::default() };
            }
        };
        self.slurm_jobs.learn(&records, &totals);
        let mut live = self.identify(records);
        let ended: Vec<_> = live.extract_if(.., |process| !process.record.live).collect();
        let groups = limits::assess(&mut live);
        let unmanaged =
            cards.all().iter().flat_map(|card| self.unmanaged(card, &live, &ended)).collect();
        let labelled = |total: Total| {
            let place = self.slurm_jobs.number(total.user, Placement::of(&total.cgroup), None);
            (self.labels(total.user, total.gpu, total.group.as_deref(), place), total)
        };
        let totals = totals.into_iter().map(labelled).collect();
        Observation {
            live,
            ended,
            totals,
            folded: folded.into_iter().collect(),
            groups,
            skipped,
            cards,
            unmanaged,
            ..Observation::default()
        }
    }

    fn identify(&mut self, records: Vec<Record>) -> Vec<Process> {
        let mut earlier = std::mem::replace(&mut self.found, HashMap::with_capacity(records.len()));
        let (namespace, mut nested) = (procfs::own_namespace(), None);
        let process = |record: Record| {
            let key = (record.user, record.id);
            let found =
                earlier.remove(&key).unwrap_or_else(|| locate(&record, namespace, &mut nested));
            let (visible_pid, place) = (found.pid, found.place.clone());
            self.found.insert(key, found);
            let place = self.slurm_jobs.number(record.user, place, record.slurm_job);
            let labels = self.labels(record.user, record.gpu.uuid, record.group.as_deref(), place);
            let (pressure, kept_by) = Default::default();
            Process { record, visible_pid, labels, pressure, kept_by }
        };
        records.into_iter().map(process).collect()
    }

    fn labels(&mut self, user: u32, gpu: Uuid, group: Option<&str>, place: Placement) -> Labels {
        Labels::of(self.users.name(user), gpu, group, place)
    }

    fn unmanaged(&mut self, card: &Card, live: &[Process], ended: &[Process]) -> Vec<Unmanaged> {
        let on_card = |process: &&Process| process.labels.gpu == card.uuid;
        // The driver can still list a process that has just died.
        let leaving = |process: &Process| Claim { on_card: Bytes::ZERO, ..process.claim() };
        let claims: Vec<_> = (live.iter().filter(on_card).map(Process::claim))
            .chain(
                ended
                    .iter()
                    .filter(on_card)
                    .filter(|process| process.has_just_ended() && !procfs::exists(process.pid()))
                    .map(leaving),
            )
            .collect();
        let unclaimed = unmanaged::unclaimed(&card.processes, &claims);
        let is_orphan =
            |pid| live.iter().any(|it| it.record.orphaned && it.visible_pid == Some(pid));
        let pids_are_ours = procfs::in_host_namespace()
            || card.processes.keys().all(|&pid| procfs::exists(pid) || is_orphan(pid));
        let describe = |(pid, size)| {
            let (mut labels, mut command) = (Labels::of_gpu(&card.uuid), String::new());
            if let Some(uid) = pids_are_ours.then(|| procfs::uid(pid)).flatten() {
                let read = |file| procfs::read(pid, file).unwrap_or_default();
                labels.pid = Some(pid);
                labels.user = self.users.name(uid).into();
                labels.place = self.slurm_jobs.number(uid, Placement::of(&read("cgroup")), None);
                command = printable(read("comm").trim_end());
            }
            let local_pid = Some(pid).filter(|pid| pids_are_ours && procfs::is_pid(*pid));
            Unmanaged { labels, command, size, local_pid, cause: None, kept_by: Vec::new() }
        };
        unclaimed.into_iter().map(describe).collect()
    }
}

fn policy_fault() -> Option<String> {
    let path = Path::new(policy::SYSTEM_PATH);
    let missing =
        |error: io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    if path.symlink_metadata().is_err_and(missing) { None } else { Policy::load(path).err() }
}

/// A container sees its own pids, and often `/` as its cgroup. From outside, `/proc` has both.
fn locate(
    record: &Record,
    namespace: Option<u64>,
    nested: &mut Option<HashMap<Identity, u32>>,
) -> Whereabouts {
    let own_account = || Placement::of(&record.cgroup);
    if namespace.is_none_or(|ours| ours == record.pid_namespace) || record.pid_namespace == 0 {
        return Whereabouts { pid: Some(record.pid), place: own_account() };
    }
    let identity =
        Identity { uid: record.user, inner_pid: record.pid, start_ticks: record.start_ticks };
    let pid = nested.get_or_insert_with(procfs::nested_processes).get(&identity).copied();
    let seen = pid.and_then(|pid| procfs::read(pid, "cgroup")).map(|cgroup| Placement::of(&cgroup));
    let place = seen.filter(|place| *place != Placement::default()).unwrap_or_else(own_account);
    Whereabouts { pid, place }
}
