//! What each process holds of each card, in one mapped file.
//!
//! A process owns a slot for as long as it holds a POSIX lock on it. The kernel drops that lock on
//! death and on `exec`, and a forked child does not inherit it. Nobody ever waits for a lock, so a
//! stopped process blocks no other.

use std::fs::{File, OpenOptions, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{env, io, mem, process, ptr};

use crate::machine::{MAX_CARDS, complain};

const SLOTS: usize = 1024;

#[repr(C)]
struct Table {
    slots_ever_used: AtomicU64,
    slots: [Slot; SLOTS],
}

#[repr(C)]
pub struct Slot {
    pid: AtomicU64,
    held: [AtomicU64; MAX_CARDS],
    /// Managed memory, which fills the card but which NVML attributes to no process.
    migrated: [AtomicU64; MAX_CARDS],
}

pub struct Ledger {
    /// Never closed, since that would drop this process's locks.
    file: File,
    table: &'static Table,
}

/// The file that `VRAMKEEPER_SIM_CARDS` names if this user can open it, or else the user's own.
pub fn get() -> Option<&'static Ledger> {
    static LEDGER: OnceLock<Option<Ledger>> = OnceLock::new();
    let open = || {
        let named = env::var_os("VRAMKEEPER_SIM_CARDS").map(PathBuf::from);
        // SAFETY: `geteuid` has no preconditions.
        let own = format!("/dev/shm/vramkeeper-simulated-cards-{}", unsafe { libc::geteuid() });
        let shared = named.and_then(|path| Ledger::open(&path, 0o666).ok());
        let ledger = shared.map_or_else(|| Ledger::open(own.as_ref(), 0o600), Ok);
        let advice = "set VRAMKEEPER_SIM_CARDS to a file that you can write";
        ledger.map_err(|error| complain(&format!("cannot use {own}: {error}; {advice}"))).ok()
    };
    LEDGER.get_or_init(open).as_ref()
}

impl Ledger {
    fn open(path: &Path, mode: u32) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).custom_flags(libc::O_NOFOLLOW).mode(mode);
        let file = match options.clone().create_new(true).open(path) {
            Ok(new) => new.set_permissions(Permissions::from_mode(mode)).map(|()| new)?,
            Err(_) => options.open(path)?,
        };
        let size = size_of::<Table>();
        if ![0, size as u64].contains(&file.metadata()?.len()) {
            return Err(io::Error::other("it holds something else"));
        }
        file.set_len(size as u64)?;
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: a new mapping overlaps nothing.
        let table = unsafe { libc::mmap(ptr::null_mut(), size, access, libc::MAP_SHARED, fd, 0) };
        if table == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the mapping is never removed, and any bytes make a valid table of atomics.
        Ok(Self { file, table: unsafe { &*table.cast() } })
    }

    fn lock_call(&self, command: i32, byte: usize) -> Option<libc::flock> {
        // SAFETY: all zeros make a valid `flock`.
        let mut lock: libc::flock = unsafe { mem::zeroed() };
        (lock.l_type, lock.l_start, lock.l_len) = (libc::F_WRLCK as _, byte as _, 1);
        // SAFETY: both commands take a pointer to a `flock`.
        (unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) } == 0).then_some(lock)
    }

    /// Takes a slot for this process. One lock claims it, and a second shows it as live once the
    /// figures of its last owner are gone.
    pub fn join(&self) -> Option<&'static Slot> {
        let index = (0..SLOTS).find(|&index| self.lock_call(libc::F_SETLK, index).is_some())?;
        let slot = &self.table.slots[index];
        slot.held.iter().chain(&slot.migrated).for_each(|bytes| bytes.store(0, SeqCst));
        slot.pid.store(process::id().into(), SeqCst);
        self.table.slots_ever_used.fetch_max(index as u64 + 1, SeqCst);
        self.lock_call(libc::F_SETLK, SLOTS + index).map(|_| slot)
    }

    fn slots(&self) -> &'static [Slot] {
        &self.table.slots[..SLOTS.min(self.table.slots_ever_used.load(SeqCst) as usize)]
    }

    fn live(&self) -> impl Iterator<Item = &'static Slot> {
        // Unlike F_GETLK, this query also sees the locks of the calling process.
        let locked = |index| self.lock_call(libc::F_OFD_GETLK, SLOTS + index).map(|l| l.l_type);
        let live = move |&(index, _): &(usize, _)| locked(index) == Some(libc::F_WRLCK as _);
        self.slots().iter().enumerate().filter(live).map(|(_, slot)| slot)
    }

    /// The pid and the bytes of each process that holds some of the card.
    pub fn processes(&self, card: usize) -> Vec<(u32, u64)> {
        let held = |slot: &Slot| (slot.pid.load(SeqCst) as u32, slot.held[card].load(SeqCst));
        self.live().map(held).filter(|&(_, bytes)| bytes > 0).collect()
    }

    pub fn used(&self, card: usize, card_size: u64) -> u64 {
        let used = |slot: &Slot| slot.held[card].load(SeqCst) + slot.migrated[card].load(SeqCst);
        self.live().map(used).sum::<u64>().min(card_size)
    }

    /// Adds to what `slot` holds, unless the card lacks the room. Managed memory makes way.
    pub fn take(&self, slot: &Slot, card: usize, bytes: u64, card_size: u64) -> bool {
        let held = |slot: &Slot| slot.held[card].load(SeqCst);
        // Counting the dead too saves a system call for each process while there is room anyway.
        let fits = |more: u64| {
            more.saturating_add(self.slots().iter().map(held).sum()) <= card_size
                || more.saturating_add(self.live().map(held).sum()) <= card_size
        };
        if !fits(bytes) {
            return false;
        }
        slot.held[card].fetch_add(bytes, SeqCst);
        // Of two processes that race for the last bytes, at least one sees the other here.
        fits(0) || {
            slot.give(card, bytes);
            false
        }
    }
}

impl Slot {
    pub fn give(&self, card: usize, bytes: u64) {
        self.held[card].fetch_sub(bytes, SeqCst);
    }

    pub fn migrate(&self, card: usize, change: i64) {
        self.migrated[card].fetch_add(change as u64, SeqCst);
    }
}
