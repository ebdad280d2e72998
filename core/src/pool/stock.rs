//! The charge for a pool that the driver keeps, and that grows and shrinks without asking us.

use std::sync::atomic::{
    AtomicU64,
    Ordering::{Relaxed, SeqCst},
};

use crate::gpu::Kind;
use crate::lock::Lock;
use crate::quota::{ABSURD, Account, Reservation};
use crate::units::Bytes;

pub struct Stock {
    pub account: &'static Account,
    pub kind: Kind,
    /// The unit in which the driver reserves, a power of two.
    pub chunk: Bytes,
    charged: AtomicU64,
    drawn: AtomicU64,
    /// The most that was drawn since [`Stock::take_peak`].
    peak: AtomicU64,
    overdrafts: AtomicU64,
    settling: Lock<()>,
}

impl Stock {
    pub fn new(account: &'static Account, kind: Kind, chunk: Bytes) -> Stock {
        let [charged, drawn, peak, overdrafts] = [0; 4].map(AtomicU64::new);
        Stock { account, kind, chunk, charged, drawn, peak, overdrafts, settling: Lock::default() }
    }

    #[inline]
    pub fn charged(&self) -> Bytes {
        Bytes(self.charged.load(SeqCst))
    }

    /// What is charged in whole chunks beyond the allocations.
    pub fn idle(&self) -> Bytes {
        self.charged() - self.needed()
    }

    #[inline]
    fn needed(&self) -> Bytes {
        Bytes(self.whole_chunks(self.drawn.load(SeqCst)))
    }

    #[inline]
    fn whole_chunks(&self, size: u64) -> u64 {
        (size + self.chunk.0 - 1) & !(self.chunk.0 - 1)
    }

    /// Counts an allocation before it is made, so that no other thread relies on the same idle
    /// memory, and the charge for that memory is not released meanwhile.
    #[inline(always)]
    pub fn draw(&'static self, size: Bytes) -> Draw {
        // The sum must not wrap.
        let size = size.min(ABSURD);
        let before = self.drawn.fetch_add(size.0, SeqCst);
        if before + size.0 > self.peak.load(Relaxed) {
            self.peak.fetch_max(before + size.0, Relaxed);
        }
        self.drawn_changed(before, before + size.0);
        Draw { stock: self, size }
    }

    /// How often growth was charged that nobody had paid for. Any thread may be the one to find it,
    /// so each call that could have caused it compares this before and after.
    #[inline]
    pub fn overdrafts(&self) -> u64 {
        self.overdrafts.load(SeqCst)
    }

    /// Makes the charge what `reserved` says now, but keeps what was charged for calls under way.
    /// Says whether the two are equal. If `reserved` gives nothing, `paid` rolls back.
    pub fn settle(
        &self,
        paid: Option<(Reservation<'_>, Bytes)>,
        reserved: impl FnOnce() -> Option<Bytes>,
    ) -> bool {
        let _settling = self.settling.lock();
        let before = self.charged();
        let reserved = reserved();
        let paid = paid.filter(|_| reserved.is_some());
        let reserved = reserved.unwrap_or(before);
        let covered = before + paid.as_ref().map_or(Bytes::ZERO, |&(_, size)| size);
        if reserved > covered {
            self.account.force(self.kind, reserved - covered);
            self.overdrafts.fetch_add(1, SeqCst);
        }
        // Stored twice: a racing draw either sees the first value, or is seen by the second.
        let needed = || reserved.max(self.needed().min(covered));
        let first = needed();
        self.charged.store(first.0, SeqCst);
        let now = first.max(needed());
        self.charged.store(now.0, SeqCst);
        if now < covered {
            self.account.release(self.kind, covered - now);
        }
        if let Some((reservation, _)) = paid {
            reservation.keep();
        }
        self.account.idle_changed(self.kind, now.0 as i64 - before.0 as i64);
        now == reserved
    }

    /// Runs `change` while no thread asks the driver about the pool in [`Stock::settle`].
    pub fn alone<T>(&self, change: impl FnOnce() -> T) -> T {
        let _settling = self.settling.lock();
        change()
    }

    /// The most that was drawn at once since the last call.
    pub fn take_peak(&self) -> Bytes {
        Bytes(self.peak.swap(self.drawn.load(Relaxed), Relaxed))
    }

    #[inline]
    pub(super) fn restore(&self, size: Bytes) {
        let before = self.drawn.fetch_sub(size.0, Relaxed);
        self.drawn_changed(before, before - size.0);
    }

    #[inline]
    fn drawn_changed(&self, before: u64, now: u64) {
        let chunks = |drawn: u64| self.whole_chunks(drawn) as i64;
        if chunks(before) != chunks(now) {
            self.account.idle_changed(self.kind, chunks(before) - chunks(now));
        }
    }
}

/// An allocation from a stock that is about to be made. Dropping it takes it back.
pub struct Draw {
    pub(super) stock: &'static Stock,
    pub size: Bytes,
}

impl Draw {
    /// The least by which the driver must grow the pool for it.
    #[inline]
    pub fn shortfall(&self) -> Bytes {
        // In this order, another thread that draws and pays in between can only raise the answer.
        let charged = self.stock.charged();
        (self.stock.needed() - charged).min(Bytes(self.stock.whole_chunks(self.size.0)))
    }
}

impl Drop for Draw {
    fn drop(&mut self) {
        self.stock.restore(self.size);
    }
}
