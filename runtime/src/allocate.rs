//! The route of an allocation: from a pool where that makes no difference to the program, and
//! otherwise from the driver, charged and counted.

use vramkeeper_core::backend::Fault;
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::pool::{Cost, Request};
use vramkeeper_core::units::{Address, Bytes};
use vramkeeper_core::{say, settings};

use crate::{Context, Driver, Sort};

/// What the program asks for.
#[derive(Clone, Copy)]
pub struct Allocation {
    pub kind: Kind,
    /// The pool that could serve it, if any could.
    pub sort: Option<Sort>,
    pub request: Request,
    /// What it costs if the driver serves it.
    pub cost: Cost,
    /// Its contents may matter from the start, as those of imported memory do.
    pub has_contents: bool,
}

/// `by_driver` makes the program's own call, and gives the address.
///
/// # Safety
/// What `by_driver` gives must be new memory of the kind and the size that were asked for.
#[inline(always)]
pub unsafe fn allocate<D: Driver>(
    context: &'static Context<D>,
    allocation: Allocation,
    by_driver: impl FnMut() -> Result<Address, Fault>,
) -> Result<Address, Fault> {
    let Allocation { kind, sort, request, .. } = allocation;
    D::vendor().deferred.collect_finished();
    let pool = sort.and_then(|sort| context.pool(sort));
    let pool = pool.filter(|pool| request.size <= pool.backend().largest);
    let start = 'served: {
        if let Some(pool) = pool {
            match pool.allocate(request) {
                Ok(start) => break 'served start,
                Err(Fault::Unsuited | Fault::Other(_)) => {}
                Err(fault) => return Err(fault),
            }
        }
        unpooled(context, (kind, request.size, allocation.cost), by_driver)?
    };
    if let Some(fill) = settings::get().fill.filter(|_| !allocation.has_contents) {
        // SAFETY: the memory is new, and nobody else has it yet.
        unsafe { fill_new(context, kind, start, request.size, fill.byte()) };
    }
    Ok(start)
}

#[cold]
fn unpooled<D: Driver>(
    context: &'static Context<D>,
    (kind, size, cost): (Kind, Bytes, Cost),
    mut by_driver: impl FnMut() -> Result<Address, Fault>,
) -> Result<Address, Fault> {
    let entry = context.entry(kind, size, cost);
    D::vendor().allocations.admit(entry, || by_driver().map(|start| start.0)).map(Address)
}

/// Does what `--fill` asks.
///
/// # Safety
/// The range must be an allocation of that kind, which nobody else uses yet.
#[cold]
unsafe fn fill_new<D: Driver>(
    context: &Context<D>,
    kind: Kind,
    start: Address,
    size: Bytes,
    byte: u8,
) {
    if kind == Kind::Pinned {
        // SAFETY: the caller's promise.
        return unsafe { start.as_ptr::<u8>().write_bytes(byte, size.as_usize()) };
    }
    // SAFETY: the caller's promise.
    if let Some(Err(fault)) = context.run(|| unsafe { D::fill(context, start, size, byte) }) {
        say!("a block of {size} was not filled: the driver answered {fault:?}");
    }
}
