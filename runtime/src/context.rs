//! A context on one device: its pools, its work and its end.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use vramkeeper_core::backend::Fault;
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::lock::{RwLock, rank};
use vramkeeper_core::pool::{Cost, Entry, Pool};
use vramkeeper_core::units::Bytes;
use vramkeeper_core::{leaks, staging};

use crate::{Card, Driver, Memory, Sort};

/// These are never freed. One whose context is gone serves the next context on its device. Where a
/// driver's context spans several devices, there is one of these for each that it uses.
pub struct Context<D: Driver> {
    pub card: &'static Card<D>,
    pub device: D::Device,
    pub own: D::ContextState,
    /// Zero while there is no context.
    handle: AtomicU64,
    is_vacant: AtomicBool,
    life: RwLock<(), rank::ContextLife>,
    pools: [OnceLock<Option<&'static Pool<Memory<D>>>>; Sort::COUNT],
}

impl<D: Driver> Context<D> {
    pub(crate) fn new(card: &'static Card<D>, device: D::Device) -> Context<D> {
        let (own, handle, is_vacant, life, pools) = Default::default();
        Context { card, device, own, handle, is_vacant, life, pools }
    }

    pub(crate) fn is_vacant(&self) -> bool {
        self.is_vacant.load(Acquire)
    }

    pub(crate) fn begin(&self, handle: u64) {
        self.is_vacant.store(false, Relaxed);
        self.handle.store(handle, Release);
    }

    /// The driver's name for it; zero once it is gone.
    #[inline]
    pub fn handle(&self) -> u64 {
        self.handle.load(Acquire)
    }

    /// Names the context in ledgers and leak reports, even while it is being torn down.
    #[inline]
    pub fn owner(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    /// A ledger's entry for something that ends with this context.
    pub fn entry(&self, kind: Kind, size: Bytes, cost: Cost) -> Entry {
        Entry { account: self.card.account(), kind, size, owner: self.owner(), cost }
    }

    /// Nothing if this sort of memory is left to the driver.
    #[inline]
    pub fn pool(&'static self, sort: Sort) -> Option<&'static Pool<Memory<D>>> {
        let slot = &self.pools[sort as usize];
        *slot.get().unwrap_or_else(|| {
            self.card.account();
            slot.get_or_init(|| Memory::pool(self, sort))
        })
    }

    pub fn pools(&self) -> impl Iterator<Item = &'static Pool<Memory<D>>> {
        self.pools.iter().filter_map(|pool| *pool.get()?)
    }

    /// Makes calls of our own in this context, from any thread. Nothing if the context is gone. The
    /// calls must not ask the account for room, which could come back here.
    pub fn run<T>(&self, calls: impl FnOnce() -> Result<T, Fault>) -> Option<Result<T, Fault>> {
        let _life = self.life.read();
        (self.handle() != 0).then(|| D::enter(self, calls))
    }

    /// Whether the work that the context has been given ends soon enough.
    pub fn ends_within(&self, patience: Duration) -> bool {
        let ended = self.run(|| {
            let mut work = D::mark_work(self)?;
            let ended = D::finishes_by(self, &mut work, Instant::now() + patience);
            D::discard(work);
            Ok(ended)
        });
        matches!(ended, None | Some(Ok(true) | Err(Fault::Fatal(_))))
    }

    /// After a fatal error of the device, its pools hand out nothing more.
    #[inline]
    pub(crate) fn poison_if_fatal<T>(&self, outcome: &Result<T, Fault>) {
        if let Err(Fault::Fatal(code)) = outcome {
            self.pools().for_each(|pool| pool.poison(*code));
        }
    }

    /// For a driver that ends a context by a call: makes the call while no thread of ours is inside.
    /// If `has_ended` says so, it frees what the driver would have freed, and runs `forget`.
    pub fn end_by<T>(
        &self,
        call: impl FnOnce() -> T,
        has_ended: impl FnOnce(&T) -> bool,
        forget: impl FnOnce(),
    ) -> T {
        let _no_staging = staging::pause(self.owner());
        let alone = self.life.write();
        let outcome = call();
        if self.handle() != 0 && has_ended(&outcome) {
            self.handle.store(0, Release);
            drop(alone);
            self.tear_down(forget);
        }
        outcome
    }

    /// Frees all that is in the context, and runs `forget` for what the vendor's folder keeps. Where
    /// the context is still alive, it counts as gone afterwards.
    pub fn tear_down(&self, forget: impl FnOnce()) {
        let (vendor, owner) = (D::vendor(), self.owner());
        let pools = || self.pools().filter(|pool| pool.backend().sort != Sort::StreamOrdered);
        leaks::context_destroyed(owner);
        staging::context_ending(owner);
        vendor.deferred.forget(self);
        vendor.imports.close_all(self);
        pools().for_each(Pool::drain);
        let alone = self.life.write();
        self.handle.store(0, Release);
        drop(alone);
        // Again, to write off what the driver would not take back: it goes with the context.
        pools().for_each(Pool::drain);
        self.pools().for_each(|pool| pool.poison(0));
        vendor.physical.forget_locks(self);
        vendor.allocations.drain(owner);
        vendor.arrays.drain(owner);
        forget();
        self.is_vacant.store(true, Release);
    }
}
