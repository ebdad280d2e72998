//! The charge for the managed variables of modules and libraries, which NVML does not count.

use vramkeeper_core::gpu::Kind;
use vramkeeper_core::lock::Lock;
use vramkeeper_core::quota::Account;
use vramkeeper_core::table::{Table, table};
use vramkeeper_core::units::Bytes;

use crate::cuda::api::{Call, Status};
use crate::cuda::context::Context;

/// A module's variables end with its context. A library has one set for all contexts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Holder {
    Module(u64),
    Library(u64),
}

struct Charge {
    account: &'static Account,
    size: Bytes,
    context: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.release(Kind::Managed, self.size);
    }
}

static CHARGES: Lock<Table<Holder, Charge>> = Lock::new(table());

pub(super) fn is_charged(holder: Holder) -> bool {
    CHARGES.lock().contains_key(&holder)
}

/// Reserves `size` for the calls that load code, whose `holder` is known once they have succeeded.
pub(super) fn admit(
    size: Bytes,
    context: &'static Context,
    load: impl FnOnce() -> Status,
    holder: impl FnOnce() -> Holder,
) -> Status {
    if size == Bytes::ZERO {
        return load();
    }
    let account = context.device.account();
    let Ok(reservation) = account.reserve(Kind::Managed, size) else {
        return Status::OUT_OF_MEMORY;
    };
    let status = load();
    if status.is_ok() {
        reservation.keep();
        CHARGES.lock().insert(holder(), Charge { account, size, context: context.owner() });
    }
    status
}

/// The charge leaves first: the driver may give the handle to another thread before it returns.
pub(super) fn unload(holder: Holder, call: impl Call) -> Status {
    let charge = CHARGES.lock().remove(&holder);
    let status = call();
    if !status.is_ok() {
        CHARGES.lock().extend(charge.map(|charge| (holder, charge)));
    }
    status
}

pub(super) fn forget(gone: &Context) {
    let stays = |holder: &Holder, charge: &mut Charge| {
        matches!(holder, Holder::Library(_)) || charge.context != gone.owner()
    };
    CHARGES.lock().retain(stays);
}
