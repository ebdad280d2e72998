//! Accounts: what a process is charged on each card, and whether it may take more.

mod account;
mod figures;

pub use account::{Account, Refusal, Reservation, Tenant};

use crate::gpu::Gpu;
use crate::units::Bytes;

static ALL: std::sync::Mutex<Vec<&'static Account>> = std::sync::Mutex::new(Vec::new());

pub fn accounts() -> impl Iterator<Item = &'static Account> {
    ALL.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).clone().into_iter()
}

/// This process's account on `gpu`.
pub fn account(gpu: &Gpu) -> &'static Account {
    let mut all = ALL.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    if let Some(account) = all.iter().find(|account| account.gpu().uuid == gpu.uuid) {
        return account;
    }
    let account = Account::new(gpu.clone(), limit_for(gpu));
    all.push(account);
    account
}

/// The smallest limit in force on `gpu`. It makes no record and no thread.
pub fn limit_for(gpu: &Gpu) -> Option<Bytes> {
    crate::settings::get().own.quota?.on(gpu.total)
}

/// Whether this is the child of a fork made after the first account.
#[inline]
pub fn forked() -> bool {
    false
}
