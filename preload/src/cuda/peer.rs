//! Access to a context's pooled memory from other cards.
//!
//! For plain memory the driver maps every block to a peer by itself. Mapped memory has to be
//! granted to each card, also to one that only copies to or from it.

use std::sync::atomic::{AtomicBool, Ordering};

use vramkeeper_core::backend::Fault;
use vramkeeper_core::lock::Lock;
use vramkeeper_core::units::{Address, Bytes};

use super::api::*;
use super::context::{self, Context};
use super::ipc;
use super::memory::{Sort, set_access};

/// The contexts on other cards that may reach a context's memory.
#[derive(Default)]
pub struct Peers {
    any: AtomicBool,
    all: Lock<Vec<&'static Context>>,
}

impl Peers {
    #[inline]
    pub fn each(&self, visit: impl FnMut(&Context)) {
        if self.any.load(Ordering::Relaxed) {
            let all = self.all.lock().clone();
            all.into_iter().for_each(visit);
        }
    }

    fn has(&self, peer: &Context) -> bool {
        self.all.lock().iter().any(|&known| std::ptr::eq(known, peer))
    }

    fn set(&self, peer: &'static Context, allowed: bool) {
        let mut all = self.all.lock();
        all.retain(|&known| !std::ptr::eq(known, peer));
        all.extend(allowed.then_some(peer));
        self.any.store(!all.is_empty(), Ordering::Relaxed);
    }
}

impl Context {
    /// The cards that get access to memory newly mapped in this context.
    pub fn access(&self) -> Vec<Access> {
        let mut cards = vec![self.device.ordinal];
        self.peers.each(|peer| cards.push(peer.device.ordinal));
        cards.sort_unstable();
        cards.dedup();
        cards.into_iter().map(|card| Access::of(card, true)).collect()
    }

    /// Lets `visitor` reach this context's pooled memory, present and future.
    pub fn admit(&'static self, visitor: &'static Context) -> Result<(), Fault> {
        if visitor.device.ordinal == self.device.ordinal || self.peers.has(visitor) {
            return Ok(());
        }
        self.change_access(visitor, true)
    }

    fn change_access(&'static self, peer: &'static Context, allowed: bool) -> Result<(), Fault> {
        let card = peer.device.ordinal;
        let change = |pooled: &[(Address, Bytes)]| {
            ipc::with_windows(self, |opened| {
                let mut needed = allowed;
                self.peers.each(|other| {
                    needed |= !std::ptr::eq(other, peer) && other.device.ordinal == card;
                });
                for &(start, size) in pooled.iter().chain(opened) {
                    set_access(start, size, &[Access::of(card, needed)])?;
                }
                self.peers.set(peer, allowed);
                Ok(())
            })
        };
        match self.pool(Sort::Device) {
            Some(pool) => pool.with_ranges(change),
            None => change(&[]),
        }
    }
}

/// `cuCtxEnablePeerAccess`.
pub fn enable(owner: Ctx, call: impl Call) -> Status {
    match (call(), context::find(owner), context::current()) {
        (Status::SUCCESS, Some(owner), Some(visitor)) => owner.admit(visitor).into(),
        (status, ..) => status,
    }
}

/// `cuCtxDisablePeerAccess`.
pub fn disable(owner: Ctx, call: impl Call) -> Status {
    match (call(), context::find(owner), context::current()) {
        (Status::SUCCESS, Some(owner), Some(visitor)) if owner.peers.has(visitor) => {
            owner.change_access(visitor, false).into()
        }
        (status, ..) => status,
    }
}

/// A context is gone: it is nobody's peer, and has none.
pub fn forget(gone: &'static Context) {
    context::each(|owner| {
        if owner.peers.has(gone) && owner.change_access(gone, false).is_err() {
            owner.peers.set(gone, false);
        }
    });
    gone.peers.all.lock().clear();
    gone.peers.any.store(false, Ordering::Relaxed);
}
