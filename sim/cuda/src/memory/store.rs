//! The bytes behind an allocation. They take host memory only once written, and a file descriptor
//! only once shared.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::sync::{OnceLock, RwLock, RwLockReadGuard};

use super::space::{PRIVATE, Span, WRITABLE, map};
use crate::card::Charge;
use crate::driver::new_handle;
use crate::error::{OPERATING_SYSTEM, Outcome};

/// Guards the move of a store's bytes into a file against copies in progress.
static MOVING: RwLock<()> = RwLock::new(());

pub fn hold_in_place() -> RwLockReadGuard<'static, ()> {
    MOVING.read().unwrap()
}

enum Place {
    /// Mapped on first use, where the program cannot see it.
    Hidden(OnceLock<Outcome<u64>>),
    /// At the address that the program knows.
    Open(Span),
    /// The program's own memory.
    Borrowed(u64),
}

pub struct Store {
    pub size: u64,
    pub id: u64,
    place: Place,
    file: OnceLock<File>,
    _charge: Option<Charge>,
}

impl Store {
    fn new(size: u64, place: Place, charge: Option<Charge>) -> Self {
        Self { size, id: new_handle(), place, file: OnceLock::new(), _charge: charge }
    }

    pub fn hidden(size: u64, charge: Option<Charge>) -> Self {
        Self::new(size, Place::Hidden(OnceLock::new()), charge)
    }

    pub fn open(mut span: Span) -> Outcome<Self> {
        span.open()?;
        Ok(Self::new(span.size, Place::Open(span), None))
    }

    pub fn borrowed(start: u64, size: u64) -> Self {
        Self::new(size, Place::Borrowed(start), None)
    }

    /// The first `size` bytes of a file that [`Store::share`] made in some process.
    pub fn imported(file: File, size: u64) -> Self {
        let mut store = Self::hidden(size, None);
        store.file = file.into();
        store
    }

    /// Where the host finds the first byte.
    pub fn base(&self) -> Outcome<u64> {
        match &self.place {
            Place::Open(span) => Ok(span.start),
            Place::Borrowed(start) => Ok(*start),
            Place::Hidden(base) => *base.get_or_init(|| {
                let shared = self.file.get().map(|file| (libc::MAP_SHARED, file.as_raw_fd()));
                let (flags, fd) = shared.unwrap_or((PRIVATE, -1));
                // SAFETY: a new mapping overlaps nothing.
                unsafe { map(0, self.size, WRITABLE, flags, fd) }
            }),
        }
    }

    pub fn file(&self) -> Option<&File> {
        self.file.get()
    }

    /// Moves a hidden store's bytes into a file that other processes can map.
    pub fn share(&self) -> Outcome<&File> {
        let _alone = MOVING.write().unwrap();
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let name = c"simulated-gpu".as_ptr();
        // SAFETY: the name is a C string.
        let file = match unsafe { libc::syscall(libc::SYS_memfd_create, name, libc::MFD_CLOEXEC) } {
            ..0 => return Err(OPERATING_SYSTEM),
            // SAFETY: the new descriptor has no other owner.
            fd => unsafe { File::from_raw_fd(fd as i32) },
        };
        file.set_len(self.size).map_err(|_| OPERATING_SYSTEM)?;
        if let Some(base) = self.hidden_mapping() {
            const PIECE: usize = 64 << 10;
            static ZEROS: [u8; PIECE] = [0; PIECE];
            // SAFETY: the store owns the mapping, and no copy runs.
            let bytes =
                unsafe { std::slice::from_raw_parts(base as *const u8, self.size as usize) };
            for (index, piece) in bytes.chunks(PIECE).enumerate().filter(|(_, p)| **p != ZEROS) {
                file.write_all_at(piece, (index * PIECE) as u64).map_err(|_| OPERATING_SYSTEM)?;
            }
            let flags = libc::MAP_SHARED | libc::MAP_FIXED;
            // SAFETY: the store owns the addresses.
            unsafe { map(base, self.size, WRITABLE, flags, file.as_raw_fd()) }?;
        }
        Ok(self.file.get_or_init(|| file))
    }

    fn hidden_mapping(&self) -> Option<u64> {
        let Place::Hidden(base) = &self.place else { return None };
        base.get()?.ok()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Some(base) = self.hidden_mapping() {
            // SAFETY: the store owns the mapping, and whoever copies holds the store.
            unsafe { libc::munmap(base as _, self.size as usize) };
        }
    }
}
