//! The measured overhead on one card, kept equal to the account's charge for it.

use vramkeeper_core::gpu::Kind;
use vramkeeper_core::lock::Lock;
use vramkeeper_core::log;
use vramkeeper_core::quota::{Account, Reservation};
use vramkeeper_core::units::Bytes;

use super::usage::{self, Usage};
use crate::cuda::device::Device;
use crate::cuda::ordered;

/// What NVML counts for a process. Managed memory is not among it.
const NAMED: [Kind; 5] = [Kind::Device, Kind::StreamOrdered, Kind::Vmm, Kind::Array, Kind::Graph];

/// The program's own allocations can hide which of NVML's processes it is, so the keeper looks again.
const SEARCHES: u32 = 30;

#[derive(Default)]
pub struct Gauge {
    /// Held while the primary context is retained, released or reset.
    pub creating: Lock<()>,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    usage: Option<Usage>,
    searches: u32,
    measured: Bytes,
    /// The card's free memory plus what is charged by name, at the last sure reading. While this
    /// stays the same, so does the overhead.
    level: Option<Bytes>,
}

fn named(account: &Account) -> Bytes {
    NAMED.into_iter().map(|kind| account.charged(kind)).sum()
}

impl Gauge {
    pub(super) fn measured(&self) -> Bytes {
        self.state.lock().measured
    }

    /// How much a call that is measured gives back.
    pub(super) fn fall_during<T>(&self, call: impl FnOnce() -> T) -> Bytes {
        let before = self.measured();
        call();
        before - self.measured()
    }

    /// Finds this process in NVML. A context on the card must be current.
    pub(super) fn identify(&self, device: &'static Device) {
        let mut state = self.state.lock();
        if state.usage.is_some() || !usage::has_started() {
            return;
        }
        (state.usage, state.searches) = (Usage::find(device), state.searches.saturating_add(1));
        match &state.usage {
            Some(usage) => device.account().found_in_nvml(usage.pid),
            None if state.searches == 1 => {
                log!("NVML does not show this process, so the driver's own memory is estimated");
            }
            None => {}
        }
    }

    /// Whether this process is still worth looking for in NVML.
    pub fn is_searching(&self) -> bool {
        let state = self.state.lock();
        state.usage.is_none() && state.searches < SEARCHES && usage::has_started()
    }

    pub(super) fn absorb(&self, reservation: Reservation<'_>, size: Bytes) {
        let mut state = self.state.lock();
        (state.measured, state.level) = (state.measured + size, None);
        reservation.keep();
    }

    pub(super) fn assume(&self, device: &'static Device, change: impl FnOnce(Bytes) -> Bytes) {
        let mut state = self.state.lock();
        let measured = change(state.measured);
        state.set(device.account(), measured);
    }

    /// Reads NVML, unless `free` shows that nothing has changed. False if it cannot be read.
    pub(super) fn refresh(&self, device: &'static Device, free: Option<Bytes>) -> bool {
        let exact = ordered::settle(device);
        let account = device.account();
        let mut state = self.state.lock();
        let Some(usage) = &state.usage else { return false };
        let level = free.map(|free| free + named(account));
        if level.is_some() && level == state.level {
            return true;
        }
        // Memory that other threads are taking is charged before NVML sees it, and memory that they
        // are giving back is charged after. So a reading can only be too low: one that would lower
        // the charge is believed only if it repeats while the account stands still.
        let epoch = account.settled();
        let read = || {
            let before = named(account);
            usage.read().map(|used| used - before.max(named(account)))
        };
        let Some(mut reading) = read() else { return false };
        if reading > state.measured && epoch.is_none_or(|_| epoch != account.settled()) {
            // The exception is a block that came and went within the query.
            reading = read().map_or(reading, |again| reading.min(again));
        }
        let repeats = reading >= state.measured || read() == Some(reading);
        // The driver's own pools shrink at any synchronisation.
        let exact = ordered::settle(device) && exact;
        let sure = exact && repeats && epoch.is_some() && epoch == account.settled();
        let measured = if sure { reading } else { reading.max(state.measured) };
        state.set(account, measured);
        state.level = level.filter(|_| sure);
        true
    }
}

impl State {
    fn set(&mut self, account: &Account, measured: Bytes) {
        if measured > self.measured {
            account.force(Kind::Overhead, measured - self.measured);
        } else if measured < self.measured {
            account.release(Kind::Overhead, self.measured - measured);
        }
        self.measured = measured;
    }
}
