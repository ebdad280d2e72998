//! A record's bytes. Every field is an atomic word, so any content is a valid value.

use std::ffi::CStr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::counters::{BUCKETS, KINDS, MEASURES, WAKE_BUCKETS};
use super::sharing::{Allowed, Sharing};
use crate::checksum::checksum;
use crate::gpu::Kind;
use crate::options::Quota;
use crate::thread::LANES;
use crate::units::Bytes;

pub const MAGIC: u64 = u64::from_le_bytes(*b"vkrecord");
/// Changes when a field moves or changes meaning; using a spare word does not change it.
pub const VERSION: u64 = 1;
/// A record's length in bytes.
pub const SIZE: usize = size_of::<Page>();
/// The length of a usage file, which is a record without its lanes.
pub const USAGE_SIZE: usize = std::mem::offset_of!(Page, lanes);
/// The most shared limits that one process can be under.
pub const SHARES: usize = 8;

/// Marks a stored quota as a part of the card.
const PART: u64 = 1 << 62;

const _: () = assert!(SIZE == 12 << 10 && USAGE_SIZE == 4 << 10);

#[repr(transparent)]
pub struct Word(pub AtomicU64);

impl Word {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    #[inline]
    pub fn limit(&self) -> Option<Bytes> {
        Some(Bytes(self.get())).filter(|limit| *limit != Bytes::MAX)
    }

    pub fn quota(&self) -> Quota {
        match self.get() {
            u64::MAX => Quota::Unlimited,
            word if word & PART != 0 => Quota::Part(word as u32),
            size => Quota::Size(Bytes(size)),
        }
    }

    pub fn set_quota(&self, quota: Quota) {
        self.set(match quota {
            Quota::Unlimited => u64::MAX,
            Quota::Part(part) => PART | u64::from(part),
            Quota::Size(size) => size.0.min(PART - 1),
        });
    }

    pub fn set_limit(&self, limit: Option<Bytes>) {
        self.set(limit.unwrap_or(Bytes::MAX).0);
    }

    /// It is in the lower half, if the upper half is not zero.
    pub fn priority(&self) -> Option<i32> {
        let word = self.get();
        (word >> 32 != 0).then_some(word as i32)
    }

    pub fn set_priority(&self, priority: Option<i32>) {
        self.set(priority.map_or(0, |priority| 1 << 32 | u64::from(priority as u32)));
    }
}

/// Up to `8 * WORDS` bytes of text, padded with zeros.
#[repr(transparent)]
pub struct Text<const WORDS: usize>([Word; WORDS]);

impl<const WORDS: usize> Text<WORDS> {
    pub fn bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|word| word.get().to_le_bytes()).collect()
    }

    pub fn get(&self) -> String {
        let words = self.0.each_ref().map(|word| word.get().to_le_bytes());
        let bytes = words.as_flattened();
        let text = CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes);
        str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text).into(), String::from)
    }

    pub fn set(&self, text: impl AsRef<[u8]>) {
        let mut bytes = text.as_ref().iter().copied();
        for word in &self.0 {
            word.set(u64::from_le_bytes(std::array::from_fn(|_| bytes.next().unwrap_or(0))));
        }
    }
}

#[repr(C, align(128))]
pub struct Page {
    pub head: Head,
    pub identity: Identity,
    pub gauges: Gauges,
    pub tallies: Tallies,
    pub meter: Meter,
    pub parking: Parking,
    pub sharing: Sharing,
    spare: [Word; 121 - size_of::<Sharing>() / 8],
    pub lanes: [[Lane; KINDS]; LANES],
}

/// All that a neighbour reads to decide on an allocation. The fields up to `pid` keep their place
/// and meaning in every version, so that any release can count any other.
#[repr(C)]
pub struct Head {
    pub magic: Word,
    pub version: Word,
    /// The memory held and the memory claimed, as `quota::admission` packs them.
    pub stake: Word,
    /// The futex on which the keeper thread sleeps.
    pub doorbell: AtomicU32,
    /// Odd while the keeper answers the doorbell.
    pub rounds: AtomicU32,
    /// How much idle memory this process asks its neighbours to give back.
    pub wanting: Word,
    pub pid: Word,
    pub process_limit: Word,
    /// The most that the policy lets `vramkeeper set` give the process, and its group.
    pub process_ceiling: Word,
    pub group_ceiling: Word,
    pub pinned_limit: Word,
    pub process_request: Request,
    pub group_request: Request,
    pub shares: [ShareSlot; SHARES],
    /// The quota that this member was started with for its group; the smallest is in force.
    pub group_quota: Word,
    /// When the keeper last ran, in seconds since 1970; zero once the process is exiting.
    pub heartbeat: Word,
    /// Not zero if the process may have memory to give back that does not show as idle.
    pub releasing: Word,
    /// When the keeper last ran, on the monotonic clock. Zero if its release does not tell.
    pub keeper_ran: Word,
    /// When it began to wait for memory, on the same clock; zero if it is not waiting.
    pub waiting_since: Word,
    /// When the earliest member of its group that it knows of began, in nanoseconds since 1970. Members
    /// hand it on, so it is the same for as long as the group has any. Zero if its release does not tell.
    pub group_began: Word,
    spare: [Word; 2],
}

/// A new value from `vramkeeper set`, or a command. Whatever it is, it is stored as a quota would be.
#[repr(C)]
pub struct Request {
    pub quota: Word,
    /// When it was made, in nanoseconds since 1970; zero if there is none.
    pub stamp: Word,
    /// The stamp of the last request that the process took up.
    pub applied: Word,
}

impl Request {
    /// The stamp and the quota, if there has been a request.
    pub fn get(&self) -> Option<(u64, Quota)> {
        let stamp = self.stamp.0.load(Acquire);
        (stamp != 0).then(|| (stamp, self.quota.quota()))
    }

    pub fn is_waiting(&self) -> bool {
        self.stamp.get() != self.applied.get()
    }

    /// Takes up `other` if it is the later one.
    pub fn follow(&self, other: Option<(u64, Quota)>) {
        if let Some((stamp, quota)) = other.filter(|(stamp, _)| *stamp > self.stamp.get()) {
            self.quota.set_quota(quota);
            self.stamp.0.store(stamp, Release);
        }
    }
}

#[repr(C)]
pub struct ShareSlot {
    /// A `Scope`; zero if the slot is empty.
    pub scope: Word,
    pub key: Word,
    pub limit: Word,
}

/// Written before the file gets its name. Only a policy that gives the process a group or a cgroup's
/// limit changes it later.
#[repr(C)]
pub struct Identity {
    pub checksum: Word,
    pub id: Word,
    pub started: Word,
    pub job: Word,
    pub pid_namespace: Word,
    pub start_ticks: Word,
    pub gpu_total: Word,
    pub gpu_ordinal: Word,
    pub gpu_uuid: Text<2>,
    pub gpu_pci: Text<4>,
    pub gpu_name: Text<16>,
    pub group: Text<16>,
    pub command: Text<32>,
    pub cgroup: Text<128>,
    /// `SLURM_JOB_ID`, or zero.
    pub slurm_job: Word,
    /// A byte for each share, as `Record::cgroup_depths`.
    pub cgroup_depths: Word,
    /// One more than the card's number among the machine's, as the process found it; zero if it could not.
    pub gpu_number: Word,
    spare: [Word; 39],
}

#[repr(C)]
pub struct Gauges {
    pub charged: [Word; KINDS],
    pub peak: Word,
    /// Bytes per second.
    pub growth: Word,
    pub nvml_pid: Word,
    /// One more than the milliseconds for which the process had been idle when the keeper last ran.
    /// Zero if its release does not tell.
    pub idle_millis: Word,
    /// A `SharingFault`, or zero.
    pub sharing_fault: Word,
    /// One if forked children keep the record's lock, as they keep the process's memory.
    pub children_keep_lock: Word,
    /// One more than the allocated bytes that lie unused in a framework's cache. Zero if unknown.
    pub framework_cached: Word,
    spare: [Word; 1],
}

/// Memory over time, up to one moment, and what a reader needs to carry it on from there. Times are
/// nanoseconds on the monotonic clock. The arrays are indexed by `Measure`.
#[repr(C)]
pub struct Meter {
    /// Of the other words. It is wrong while they are being changed.
    pub checksum: Word,
    /// When the process first used the card. Zero if its release has no meter.
    pub opened: Word,
    /// The moment up to which the sums reach.
    pub updated: Word,
    /// When the process meant to update them next. Zero once it has exited.
    pub due: Word,
    pub kib_seconds: [Word; MEASURES],
    /// In bytes.
    pub levels: [Word; MEASURES],
}

/// How the process shares the card, and where its memory is.
#[repr(C)]
pub struct Parking {
    /// A `State`.
    pub state: Word,
    pub parked: Word,
    pub spilled: Word,
    /// One more than the guarantee in bytes; zero if there is none.
    pub guarantee: Word,
    pub priority: Word,
    pub parks: Word,
    pub wakes: [Word; WAKE_BUCKETS],
    pub wake_nanos: Word,
    spare: [Word; 3],
}

impl Parking {
    pub fn guarantee(&self) -> Option<Bytes> {
        self.guarantee.get().checked_sub(1).map(Bytes)
    }

    pub fn set_guarantee(&self, guarantee: Option<Bytes>) {
        self.guarantee.set(guarantee.map_or(0, |size| size.0.saturating_add(1)));
    }

    pub fn priority(&self) -> Option<i32> {
        self.priority.priority()
    }

    pub fn set_priority(&self, priority: Option<i32>) {
        self.priority.set_priority(priority);
    }
}

/// Sums that are added to off the warm path.
#[repr(C)]
pub struct Tallies {
    pub misses: [Word; KINDS],
    pub denials: [Word; KINDS],
    pub leaked: [Word; KINDS],
    pub quarantined: [Word; KINDS],
    pub waits: Word,
    pub wait_nanos: Word,
    /// Copies, bytes and nanoseconds: to the host, then to the device.
    pub staged: [[Word; 3]; 2],
    pub staging_passed: Word,
}

/// The warm path's sums for one kind on one lane. They wrap: only the total over lanes has meaning.
#[repr(C)]
pub struct Lane {
    pub allocated: Word,
    pub freed: Word,
    pub idle: Word,
    pub sizes: [Word; BUCKETS],
}

/// A part of a record, seen as a row of words.
///
/// # Safety
/// The type consists of atomic integers only, has no padding, and is aligned to at least 8.
pub unsafe trait Words: Sized {
    fn words(&self) -> &[Word] {
        // SAFETY: the trait's contract.
        unsafe { std::slice::from_raw_parts((&raw const *self).cast(), size_of::<Self>() / 8) }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the trait's contract; any bytes make a valid value.
        unsafe { std::slice::from_raw_parts_mut((&raw mut *self).cast(), size_of::<Self>()) }
    }

    fn copy_from(&self, other: &Self) {
        self.words().iter().zip(other.words()).for_each(|(word, other)| word.set(other.get()));
    }

    fn zeroed() -> Box<Self> {
        let layout = std::alloc::Layout::new::<Self>();
        // SAFETY: the layout is `Self`'s, and zero is a valid value of each atomic integer.
        unsafe {
            let memory = std::alloc::alloc_zeroed(layout);
            if memory.is_null() {
                std::alloc::handle_alloc_error(layout);
            }
            Box::from_raw(memory.cast())
        }
    }
}

// SAFETY: `repr(C)`, of words and one pair of half-words; the assertion above rules out padding.
unsafe impl Words for Page {}
// SAFETY: a part of `Page`.
unsafe impl Words for Head {}
// SAFETY: a part of `Page`.
unsafe impl Words for Identity {}
// SAFETY: a part of `Page`.
unsafe impl Words for Meter {}
// SAFETY: a part of `Page`.
unsafe impl Words for Sharing {}
// SAFETY: a part of `Page`.
unsafe impl Words for Allowed {}
// SAFETY: a part of `Page`.
unsafe impl Words for Word {}
// SAFETY: an array of words.
unsafe impl<const WORDS: usize> Words for Text<WORDS> {}

impl Identity {
    pub fn expected_checksum(&self) -> u64 {
        checksum(self.words()[1..].iter().map(Word::get))
    }
}

impl Meter {
    pub fn expected_checksum(&self) -> u64 {
        checksum(self.words()[1..].iter().map(Word::get))
    }
}

impl Page {
    /// The total over lanes of a sum that goes both ways. Lanes are not read at one instant, so
    /// it can come out below zero, which reads as zero.
    pub fn balance(&self, kind: usize, of: impl Fn(&Lane) -> u64) -> Bytes {
        let sum = self.lanes.iter().fold(0u64, |sum, lane| sum.wrapping_add(of(&lane[kind])));
        Bytes((sum as i64).max(0) as u64)
    }

    pub fn allocated(&self, kind: usize) -> Bytes {
        self.balance(kind, |lane| lane.allocated.get().wrapping_sub(lane.freed.get()))
    }

    /// The sum over the kinds that lie on the card.
    pub fn on_card(&self, figure: impl Fn(&Page, usize) -> Bytes) -> Bytes {
        (0..KINDS)
            .filter(|kind| *kind != Kind::Pinned as usize)
            .map(|kind| figure(self, kind))
            .sum()
    }

    /// The device memory that the program holds.
    pub fn allocated_on_card(&self) -> Bytes {
        self.on_card(Page::allocated) - self.allocated(Kind::Overhead as usize)
    }

    pub fn idle(&self, kind: usize) -> Bytes {
        self.balance(kind, |lane| lane.idle.get())
    }
}
