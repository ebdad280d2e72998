//! Accounts: what a process is charged on each card, and whether it may take more.

mod account;
mod admission;
pub mod control;
mod exit;
mod explanation;
mod faults;
mod figures;
mod fork;
mod heartbeat;
mod keeper;
mod leak_tracking;
mod limits;
mod meter;
mod neighbour;
mod publishing;
mod reclaim;
mod refusal;
mod registry;
mod request;
pub mod resize;
mod revision;
mod room;
mod search;
mod sharing;
mod sources;
mod state;
mod storage;
mod terms;
mod usage;
mod view;

pub(crate) use account::ABSURD;
pub use account::{Account, Reclaimable, Reservation};
pub use exit::{is_exiting, unless_exiting};
pub use fork::forked;
pub use keeper::pause_reclaim;
pub use limits::has_seen_a_limit;
pub use refusal::Refusal;
pub use registry::accounts;
pub use request::{Poll, Purpose, Request};
pub use sharing::{Command, Demand, Mover, SharingTerms};
pub use terms::shares_a_limit;
pub use view::View;

use self::sources::Sources;
pub use crate::deprecated::quota::*;
use crate::gpu::{Gpu, Uuid};
use crate::units::Bytes;
use crate::{log, settings};

/// How many records a starting process looks at for dead ones. It clears more than it adds, even
/// if it ends before its keeper's first fold.
const FOLD_AT_START: usize = 32;

fn existing(card: Uuid) -> Option<&'static Account> {
    accounts().find(|account| account.gpu().uuid == card)
}

/// This process's account on `gpu`. The first call makes its record and starts the keeper thread.
/// The child of a fork has none of its parent's accounts, and opens its own.
pub fn account(gpu: &Gpu) -> &'static Account {
    account_on(gpu, settings::get().index_of(gpu))
}

/// The same, where `index` is the card's number among all of the machine's.
pub fn account_on(gpu: &Gpu, index: Option<u32>) -> &'static Account {
    existing(gpu.uuid).unwrap_or_else(|| open(gpu, index))
}

/// A process with no account has no keeper thread, so this is where it looks for changes.
fn sources() -> &'static Sources {
    fork::watch();
    let sources = registry::current().sources.get_or_make(|| {
        let sources = Sources::new(settings::get().clone());
        sources.read_overrides();
        sources.watch_policies();
        sources
    });
    if accounts().next().is_none() && sources.watch_policies() {
        sources.read_overrides();
    }
    refusal::report(&sources.current().settings);
    sources
}

#[cold]
fn open(gpu: &Gpu, index: Option<u32>) -> &'static Account {
    let sources = sources();
    let _opening = registry::current().opening.lock();
    if let Some(account) = existing(gpu.uuid) {
        return account;
    }
    let last = accounts().last();
    if last.is_none() {
        keeper::fold_own(FOLD_AT_START);
    }
    let mut account = Account::new(gpu, index, sources, last);
    account.apply_limits();
    account.publish();
    log!(
        "opened {} ({}), limit {}",
        gpu.uuid,
        gpu.name,
        account.limit().map_or("none".into(), |limit| limit.to_string())
    );
    let account = registry::add(account);
    if last.is_none() {
        exit::watch();
        keeper::start();
    } else {
        keeper::request_sample();
    }
    account
}

/// An account that is only looked at: it has no record and no thread.
fn view_only(gpu: &Gpu, index: Option<u32>) -> Account {
    let sources = sources();
    let account = Account::new(gpu, index, sources, accounts().last());
    account.apply_limits();
    account
}

/// The smallest limit in force on `gpu`. It makes no record and no thread.
pub fn limit_for(gpu: &Gpu) -> Option<Bytes> {
    limit_on(gpu, settings::get().index_of(gpu))
}

/// The same, where `index` is the card's number among all of the machine's.
pub fn limit_on(gpu: &Gpu, index: Option<u32>) -> Option<Bytes> {
    match existing(gpu.uuid) {
        Some(account) => account.limit(),
        None => view_only(gpu, index).limit(),
    }
}

/// The card as a monitor inside the job should show it, given the driver's `free` and `total`;
/// `None` if there is no limit. `index` is the card's number among all of the machine's.
/// It makes no record and no thread.
pub fn monitor_view(gpu: &Gpu, index: Option<u32>, free: Bytes, total: Bytes) -> Option<View> {
    match existing(gpu.uuid) {
        Some(account) => account.limit().map(|_| account.view_with(&[], free, total)),
        // Our own `ps`, `top` and `serve` report on the whole card, even where they are preloaded.
        None if settings::get().process.executable.ends_with("vramkeeper") => None,
        None => {
            let account = view_only(gpu, index);
            let view = account.view_of_job(free, total);
            account.limit().map(|_| view)
        }
    }
}

/// As [`Account::view`], for a process that has yet to take memory on the card.
pub fn view_before_use(gpu: &Gpu, index: Option<u32>, free: Bytes, total: Bytes) -> (Bytes, Bytes) {
    let view = monitor_view(gpu, index, free, total);
    view.map_or((free, total), |view| view_only(gpu, index).with_obtainable(view, free))
}

#[cfg(test)]
mod tests;
