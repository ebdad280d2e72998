//! Makes pooled and imported blocks answer as the driver's own allocations do.

use vramkeeper_core::pool::Block;
use vramkeeper_core::units::{Address, Bytes};
use vramkeeper_ze::*;

use super::backend::DIRECTORY;
use super::ipc;

/// What an address is to the program.
pub enum Sight {
    /// The driver's answers are right.
    Drivers,
    Block(Block),
    /// The driver would see our memory here, but the program has nothing.
    Vacant,
}

#[inline]
pub fn sight(address: Address) -> Sight {
    match DIRECTORY.find(address) {
        Some(place) => place.block().map_or(Sight::Vacant, Sight::Block),
        None => ipc::imported(address).map_or(Sight::Drivers, Sight::Block),
    }
}

/// `ask` has the driver answer for an address, and `correct` puts a block's own figures in the
/// answer. These include a fresh id, on which MPI libraries key their caches of IPC mappings.
pub fn describe(
    address: Address,
    ask: impl FnOnce(Address) -> Status,
    correct: impl FnOnce(Block),
) -> Status {
    match sight(address) {
        Sight::Drivers => ask(address),
        Sight::Block(block) => status(check(ask(address)).map(|()| correct(block))),
        Sight::Vacant => ask(nowhere()),
    }
}

/// The address to give the driver for a range, so that it rejects one that leaves its block.
pub fn if_held(start: Address, size: Bytes) -> Address {
    match sight(start) {
        Sight::Drivers => start,
        Sight::Block(block) if block.holds(start, size) => start,
        _ => nowhere(),
    }
}

/// An address that is no allocation's, to get the driver's own error for one.
pub fn nowhere() -> Address {
    static NOWHERE: u8 = 0;
    Address::of(&NOWHERE)
}

/// Evicting a block would evict its neighbours, and whoever gets it next.
pub fn evict(start: Address, size: Bytes, ask: impl FnOnce(Address) -> Status) -> Status {
    match sight(start) {
        Sight::Drivers => ask(start),
        Sight::Block(block) if block.holds(start, size) => ZE_RESULT_SUCCESS,
        _ => ask(nowhere()),
    }
}

/// The virtual memory calls reject a plain allocation, but would act on the mapping under a block.
pub fn unless_pooled(start: Address, call: impl FnOnce() -> Status) -> Status {
    if DIRECTORY.find(start).is_some() { ZE_RESULT_ERROR_INVALID_ARGUMENT } else { call() }
}
