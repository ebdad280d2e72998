//! What an account counts without deciding anything. None of it takes a lock, but `leaked`.

use std::time::Duration;

use super::Account;
use super::state::holds_a_state_lock;
use crate::gpu::Kind;
use crate::leaks;
use crate::record::counters::bucket;
use crate::record::layout::Lane;
use crate::thread::Part;
use crate::units::Bytes;

impl Account {
    /// The program got `size` bytes. `key` is the address or handle, and `owner` the context.
    #[inline(always)]
    pub fn allocated(&self, kind: Kind, key: u64, size: Bytes, owner: u64) {
        let (part, lane) = self.lane(kind);
        part.add(&lane.allocated.0, size.0);
        part.add(&lane.sizes[bucket(size.0)].0, 1);
        if self.traced {
            leaks::note(self, kind, key, size, owner);
        }
    }

    #[inline]
    pub fn freed(&self, kind: Kind, key: u64, size: Bytes) {
        let (part, lane) = self.lane(kind);
        part.add(&lane.freed.0, size.0);
        if self.traced {
            leaks::forget(kind, key);
        }
    }

    /// The charged bytes that could be given back at once changed by `delta`.
    #[inline]
    pub fn idle_changed(&self, kind: Kind, delta: i64) {
        let (part, lane) = self.lane(kind);
        part.add(&lane.idle.0, delta as u64);
    }

    pub fn idle(&self, kind: Kind) -> Bytes {
        self.page().idle(kind as usize)
    }

    /// NVML lists this process under `pid`.
    pub fn found_in_nvml(&self, pid: u32) {
        self.page().gauges.nvml_pid.set(pid.into());
    }

    /// An allocation needed the driver.
    pub fn missed(&self, kind: Kind) {
        self.page().tallies.misses[kind as usize].add(1);
    }

    /// The bytes that the driver would not take back, and that stay charged, changed by `delta`.
    pub fn quarantined(&self, kind: Kind, delta: i64) {
        self.page().tallies.quarantined[kind as usize].add(delta as u64);
    }

    pub fn leaked(&self, kind: Kind, size: Bytes) {
        self.page().tallies.leaked[kind as usize].add(size.0);
        // Leaks are counted at exit, after the keeper's last sample.
        if !holds_a_state_lock() {
            self.push(&mut self.state.lock());
        }
    }

    pub fn staged(&self, to_device: bool, size: Bytes, took: Duration) {
        let [copies, bytes, nanos] = &self.page().tallies.staged[usize::from(to_device)];
        copies.add(1);
        bytes.add(size.0);
        nanos.add(took.as_nanos() as u64);
    }

    /// A large copy was left to the driver.
    pub fn staging_passed(&self) {
        self.page().tallies.staging_passed.add(1);
    }

    /// The figures as a reader of the record would see them now.
    pub fn snapshot(&self) -> crate::record::Record {
        crate::record::Record::of(self.page(), crate::os::user(), true)
    }

    /// Threads beyond the first few are counted together.
    pub(super) fn allocations_by_this_thread(&self, kind: Kind) -> u64 {
        self.lane(kind).1.sizes.iter().fold(0, |sum, count| sum.wrapping_add(count.get()))
    }

    #[inline]
    fn lane(&self, kind: Kind) -> (Part, &Lane) {
        let part = Part::mine();
        (part, &self.page().lanes[part.index()][kind as usize])
    }
}
