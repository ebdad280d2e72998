//! One process's charge on one card.

use std::sync::{Mutex, MutexGuard};

use crate::gpu::{Gpu, Kind};
use crate::record::layout::Page;
use crate::record::{Record, writer};
use crate::units::Bytes;

/// A holder of idle memory. It is called with no lock of the account held.
pub trait Tenant: Sync {
    /// Returns idle memory, pinned or the card's, to the driver. Says how much.
    fn give_back(&self, pinned: bool, wanted: Bytes) -> Bytes;
    /// Called by the keeper thread about once a second.
    fn tick(&self);
}

/// The limits leave no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal;

/// A charge that rolls back when dropped.
#[must_use]
pub struct Reservation<'a> {
    account: &'a Account,
    kind: Kind,
    size: Bytes,
}

impl Reservation<'_> {
    pub fn keep(mut self) {
        self.size = Bytes::ZERO;
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.account.release(self.kind, self.size);
        self.account.books().open -= 1;
    }
}

#[derive(Default)]
struct Books {
    open: u32,
    changes: u64,
    tenants: Vec<&'static dyn Tenant>,
}

pub struct Account {
    gpu: Gpu,
    page: Box<Page>,
    pub(super) traced: bool,
    books: Mutex<Books>,
}

impl Account {
    pub(super) fn new(gpu: Gpu, process_limit: Option<Bytes>) -> &'static Account {
        let page = writer::page_of(&Record { process_limit, ..Record::new(gpu.clone()) });
        Box::leak(Box::new(Account {
            traced: gpu != Gpu::default() && crate::settings::get().leaks,
            gpu,
            page,
            books: Mutex::default(),
        }))
    }

    /// An account with no file, thread or output.
    pub fn detached(limit: Option<Bytes>) -> &'static Account {
        Account::new(Gpu::default(), limit)
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub fn reserve(&self, kind: Kind, size: Bytes) -> Result<Reservation<'_>, Refusal> {
        loop {
            if let Some(reservation) = self.try_reserve(kind, size) {
                return Ok(reservation);
            }
            if !self.relieve(kind, size.max(Bytes(1))) {
                self.page.tallies.denials[kind as usize].add(1);
                return Err(Refusal);
            }
        }
    }

    pub fn try_reserve(&self, kind: Kind, size: Bytes) -> Option<Reservation<'_>> {
        let mut books = self.books();
        if kind != Kind::Pinned && self.limit().is_some_and(|limit| self.total() + size > limit) {
            return None;
        }
        self.page.gauges.charged[kind as usize].add(size.0);
        books.open += 1;
        Some(Reservation { account: self, kind, size })
    }

    pub fn force(&self, kind: Kind, size: Bytes) {
        self.books().changes += 1;
        self.page.gauges.charged[kind as usize].add(size.0);
    }

    pub fn release(&self, kind: Kind, size: Bytes) {
        self.books().changes += 1;
        self.page.gauges.charged[kind as usize].add(size.0.wrapping_neg());
    }

    pub fn charged(&self, kind: Kind) -> Bytes {
        Bytes(self.page.gauges.charged[kind as usize].get())
    }

    pub fn settled(&self) -> Option<u64> {
        let books = self.books();
        (books.open == 0).then_some(books.changes)
    }

    #[inline]
    pub fn limit(&self) -> Option<Bytes> {
        self.page.head.process_limit.limit()
    }

    pub fn limit_of(&self, kind: Kind) -> Option<Bytes> {
        self.limit().filter(|_| kind != Kind::Pinned)
    }

    pub fn room(&self, kind: Kind) -> Option<Bytes> {
        Some(self.limit_of(kind)? - (self.total() - self.snapshot().idle()))
    }

    pub fn view(&self, free: Bytes, total: Bytes) -> (Bytes, Bytes) {
        let idle = self.snapshot().idle();
        let total = self.limit().map_or(total, |limit| limit.min(total));
        ((free + idle).min(total - (self.total() - idle)), total)
    }

    pub fn relieve(&self, kind: Kind, wanted: Bytes) -> bool {
        let tenants = self.books().tenants.clone();
        tenants.iter().any(|tenant| tenant.give_back(kind == Kind::Pinned, wanted) > Bytes::ZERO)
    }

    pub fn tend(&self, tenant: &'static dyn Tenant) {
        self.books().tenants.push(tenant);
    }

    fn total(&self) -> Bytes {
        Kind::ALL.map(|kind| self.charged(kind)).into_iter().sum::<Bytes>()
            - self.charged(Kind::Pinned)
    }

    #[inline]
    pub(super) fn page(&self) -> &Page {
        &self.page
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}
