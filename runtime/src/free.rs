//! The route of a free: back to its pool once the device is done with it, or else to the driver.

use vramkeeper_core::backend::Fault;
use vramkeeper_core::leaks;
use vramkeeper_core::pool::{Entry, Ledger, Place};
use vramkeeper_core::units::{Address, Bytes};

use crate::deferred::Hold;
use crate::{Context, Driver, Memory};

/// Work of a context that may still use a block after its free has returned.
pub type Pending<D> = Option<(&'static Context<D>, <D as Driver>::Work)>;

/// Frees the block at `start`.
///
/// For a pooled block, `fits` says whether this call is one that frees such memory. Then `wait` does
/// whatever waiting the call promises, and gives the work that it did not wait for. Anything else is
/// freed by `by_driver`.
#[inline(always)]
pub fn free<D: Driver>(
    start: Address,
    fits: impl FnOnce(&Memory<D>) -> bool,
    wait: impl FnOnce(&'static Memory<D>) -> Result<Pending<D>, Fault>,
    by_driver: impl FnOnce() -> Result<(), Fault>,
) -> Result<(), Fault> {
    let vendor = D::vendor();
    let outcome = match vendor.pools.find(start) {
        Some(place) if fits(place.pool.backend()) && place.is_start() => pooled(&place, wait),
        Some(_) => invalid::<D>(),
        None => unpooled::<D>(&vendor.allocations, start.0, by_driver),
    };
    if outcome == Err(D::INVALID) {
        leaks::bad_free(start.0);
    }
    outcome
}

#[inline(always)]
fn pooled<D: Driver>(
    place: &Place<Memory<D>>,
    wait: impl FnOnce(&'static Memory<D>) -> Result<Pending<D>, Fault>,
) -> Result<(), Fault> {
    let memory = place.pool.backend();
    match wait(memory) {
        Ok(None) if place.free() => Ok(()),
        Ok(None) => invalid::<D>(),
        Ok(Some((context, work))) => behind_work(*place, context, work),
        Err(fault) => {
            memory.context.poison_if_fatal::<()>(&Err(fault));
            if D::is_shut_down(fault) {
                let _ = place.free();
            }
            Err(fault)
        }
    }
}

fn behind_work<D: Driver>(
    place: Place<Memory<D>>,
    context: &'static Context<D>,
    work: D::Work,
) -> Result<(), Fault> {
    let lease = place.lease().filter(|_| place.free());
    let outcome = if lease.is_some() { Ok(()) } else { invalid::<D>() };
    D::vendor().deferred.add(context, work, lease.map_or(Hold::Nothing, Hold::Block));
    outcome
}

#[cold]
fn invalid<D: Driver>() -> Result<(), Fault> {
    D::check_free().and(Err(D::INVALID))
}

/// Has the driver free what a ledger may have under `key`. A free that comes after the driver has
/// shut down fails, but is no leak.
#[inline]
pub fn unpooled<D: Driver>(
    ledger: &Ledger,
    key: u64,
    by_driver: impl FnOnce() -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut outcome = Ok(());
    let _ = ledger.free(key, || {
        outcome = by_driver();
        outcome.or_else(|fault| if D::is_shut_down(fault) { Ok(()) } else { Err(fault) })
    });
    outcome
}

/// The driver keeps `size` of a freed allocation until `work` has ended, so its charge stays too.
pub fn keep_charged<D: Driver>(
    context: &'static Context<D>,
    work: D::Work,
    entry: Entry,
    size: Bytes,
) {
    entry.account.force(entry.kind, size);
    D::vendor().deferred.add(context, work, Hold::Charge(entry.account, entry.kind, size));
}
