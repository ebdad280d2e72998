//! Keeps an account's files in the state folder present and up to date.

use std::io::{self, ErrorKind};
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::time::{Duration, Instant};

use super::admission::{OwnStake, Stake};
use super::state::AccountState;
use super::{Account, fork, heartbeat, keeper};
use crate::record::layout::Page;
use crate::record::mirror::Mirror;
use crate::record::{MOST_RECORDS, SharingFault};
use crate::units::Bytes;
use crate::{log, os, state_folder, thread};

/// When our record is deleted, the neighbours' have probably gone too. Those that we cannot see by
/// their segments write theirs again at their keeper's next tick.
const NEIGHBOURS_RETURN: Duration = Duration::from_millis(1500);
/// With no shared limit, a smaller change of the charge waits for the keeper's next sample. A larger
/// one took the driver far longer than writing it takes us.
const WORTH_WRITING: Bytes = Bytes::mib(2);
/// How long a reading of the file's requests stays good. `vramkeeper set` takes longer than this.
const PULL_INTERVAL_NANOS: u64 = 1_000_000;

#[derive(Default)]
pub(super) struct Files {
    mirror: Mirror,
    /// Whether the record file is missing or damaged, and could not be made again.
    is_lost: bool,
    /// What the record file says that the process holds.
    held: Bytes,
    /// Until then, the state folder may lack some neighbours.
    incomplete_until: Option<Instant>,
    /// The keeper has stopped, so each change is written at once.
    pub is_closing: bool,
}

impl Account {
    /// Makes the account visible to other processes.
    pub(super) fn publish(&mut self) {
        heartbeat::beat(&self.page().head);
        self.update_meter(&mut self.state.lock());
        self.storage.share();
        self.mend_files(&mut self.state.lock());
    }

    /// Copies the figures to the files now. The keeper does so at least once a second; call this
    /// after a change that a neighbour is about to be told of.
    pub(super) fn push(&self, state: &mut AccountState) {
        if self.storage.is_shared() {
            state.files.held = state.held;
            if !state.files.mirror.push(self.page()) && !state.files.is_lost {
                self.mend_files(state);
            }
        }
    }

    /// Fetches what `vramkeeper set` has written in the file.
    pub(super) fn pull(&self) {
        if self.storage.is_shared() {
            let now = os::monotonic_nanos();
            if now.saturating_sub(self.pulled.load(Relaxed)) >= PULL_INTERVAL_NANOS {
                self.state.lock().files.mirror.pull(self.page());
                self.pulled.store(now, Relaxed);
            }
        }
    }

    /// Publishes what the account holds, with no claim.
    pub(super) fn publish_holding(&self, state: &mut AccountState) {
        let least = if self.terms().shared.is_empty() { WORTH_WRITING.0 } else { 1 };
        if state.files.is_closing {
            self.page().head.stake.set(Stake::holding(state.held).pack());
            self.push(state);
        } else if state.held.0.abs_diff(state.files.held.0) >= least {
            self.own_stake(&state.files).publish(Stake::holding(state.held));
            state.files.held = state.held;
        } else {
            self.page().head.stake.set(Stake::holding(state.held).pack());
        }
    }

    pub(super) fn own_stake<'a>(&'a self, files: &'a Files) -> impl OwnStake {
        PublishedStake { account: self, mirror: self.storage.is_shared().then_some(&files.mirror) }
    }

    /// Before a claim: makes sure that others can see it, and says how long to wait for them.
    pub(super) fn prepare_claim(&self, state: &mut AccountState) -> Option<Duration> {
        let files = &state.files;
        if self.storage.is_shared() && !files.is_lost && !files.mirror.has_intact_record() {
            self.mend_files(state);
        }
        state.files.incomplete_until?.checked_duration_since(Instant::now())
    }

    /// The futex that neighbours wake, if they can reach one.
    pub(super) fn doorbell(&self) -> Option<usize> {
        self.futex(offset_of!(Page, head.doorbell))
    }

    pub(super) fn futex(&self, offset: usize) -> Option<usize> {
        let files = &self.state.lock().files;
        files.mirror.futex(offset).filter(|_| !files.is_lost)
    }

    /// As [`Self::push`], where only the meter has changed.
    pub(super) fn push_sample(&self, state: &AccountState) {
        if self.storage.is_shared() {
            state.files.mirror.push_sample(self.page());
        }
    }

    /// Writes anew the files that are missing or damaged.
    pub(super) fn mend_files(&self, state: &mut AccountState) {
        let files = &mut state.files;
        if !self.storage.is_shared() || self.storage.is_cut_off() {
            return;
        }
        if !files.is_lost && files.mirror.record_was_deleted() {
            files.incomplete_until = Some(Instant::now() + NEIGHBOURS_RETURN);
        }
        let mut outcome = self.write_files(&mut files.mirror);
        if outcome.as_ref().is_err_and(state_folder::is_full) {
            keeper::fold_own(MOST_RECORDS);
        }
        // The fold may have made room, or somebody was in the middle of deleting the folder.
        if outcome.is_err() {
            outcome = self.write_files(&mut files.mirror);
        }
        let is_found =
            || files.mirror.has_intact_record() && files.mirror.is_named(&self.storage.name.lock());
        let outcome = outcome.or_else(|error| is_found().then_some(()).ok_or(error));
        if let (Err(error), false) = (&outcome, files.is_lost) {
            log!("cannot write a record: {error}");
        }
        files.is_lost = outcome.is_err();
        let is_foreign =
            self.storage.origin.as_ref().is_some_and(|at| at.owner != self.storage.user);
        let cause = outcome.err().or_else(|| is_foreign.then(changed_user));
        self.report_fault(SharingFault::Unpublished, cause.map(|error| error.to_string()));
    }

    fn write_files(&self, mirror: &mut Mirror) -> io::Result<()> {
        let storage = &self.storage;
        let (Some(root), Some(origin)) = (&storage.root, &storage.origin) else { return Ok(()) };
        let name = storage.name.lock().clone();
        if mirror.is_up_to_date(&name, self.page()) {
            return Ok(());
        }
        // Neighbours look for us among that user's files only.
        if os::user() != origin.owner {
            return Err(changed_user());
        }
        let _no_forks = fork::exclude();
        let page = self.page();
        let mended = thread::despite_descriptor_limit(|| mirror.mend(root, &name, page));
        *storage.descriptors.lock() = mirror.uninherited_descriptors().collect();
        mended
    }

    /// The last step of a clean exit.
    pub(super) fn close_files(&self, state: &mut AccountState, has_children: bool) {
        // A child must not keep a share that its parent has given up. It keeps the old file's lock.
        let page = self.page();
        let is_kept = has_children && page.gauges.children_keep_lock.0.swap(0, Relaxed) != 0;
        if is_kept
            && (self.storage.is_cut_off() || self.write_files(&mut state.files.mirror).is_err())
        {
            page.head.stake.set(Stake::default().pack());
            page.gauges.charged.iter().for_each(|charged| charged.set(0));
        }
        self.push(state);
        self.storage.segment.iter().for_each(|segment| segment.remove_at_exit());
    }
}

fn changed_user() -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, "the process has changed its user")
}

/// The stake is in the segment and in the file. Neighbours revoke claims in the file only.
struct PublishedStake<'a> {
    account: &'a Account,
    mirror: Option<&'a Mirror>,
}

impl OwnStake for PublishedStake<'_> {
    fn publish(&self, stake: Stake) {
        let page = self.account.page();
        page.head.stake.0.swap(stake.pack(), SeqCst);
        self.mirror.iter().for_each(|mirror| mirror.push_stake(page));
        fence(SeqCst);
    }

    fn replace(&self, current: Stake, new: Stake) -> bool {
        let (current, new) = (current.pack(), new.pack());
        self.mirror.and_then(|mirror| mirror.swap_stake(current, new)).unwrap_or(true)
            && self
                .account
                .page()
                .head
                .stake
                .0
                .compare_exchange(current, new, SeqCst, SeqCst)
                .is_ok()
    }
}
