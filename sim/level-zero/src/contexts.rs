//! Contexts, and what is resident on which device.

use std::ffi::c_void;
use std::sync::OnceLock;

use vramkeeper_ze::*;

use crate::devices::{CARDS, Device};
use crate::drivers;
use crate::entry::{Array, Out, Outcome, ensure, required};
use crate::state::{State, state};

pub struct Context {
    cards: Vec<Device>,
}

impl State {
    /// The device, if it is one of the context's.
    pub fn device_in(&mut self, context: Handle, device: Handle) -> Outcome<Device> {
        let cards = &self.contexts.get(context)?.cards;
        let device = Device::of(device)?;
        ensure(cards.contains(&device.root()), ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        Ok(device)
    }
}

fn create(driver: Handle, cards: Vec<Device>) -> Outcome<Handle> {
    drivers::known(driver)?;
    Ok(state().contexts.add(Context { cards }))
}

/// The one entry point that returns a handle and no status.
pub extern "C" fn zeDriverGetDefaultContext(driver: Handle) -> Handle {
    static DEFAULT: OnceLock<Handle> = OnceLock::new();
    *DEFAULT.get_or_init(|| create(driver, CARDS.into()).unwrap_or_default())
}

fn set_resident(context: Handle, device: Handle, start: usize, size: usize, is: bool) -> Outcome {
    let mut state = state();
    let card = state.device_in(context, device)?.card;
    let region = state.region(context, start).filter(|region| size <= region.end() - start);
    region.ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?.resident[card] = is;
    Ok(())
}

entries! {
    fn zeContextCreate(driver: Handle, _desc: *const c_void, context: Out<Handle>) {
        *required(context)? = create(driver, CARDS.into())?;
        Ok(())
    }

    fn zeContextCreateEx(
        driver: Handle,
        _desc: *const c_void,
        count: u32,
        devices: Array<Handle>,
        context: Out<Handle>,
    ) {
        let chosen = devices.to_vec(count as usize)?.into_iter();
        let chosen = chosen.map(|device| Device::of(device).map(Device::root));
        let cards = if count == 0 { CARDS.into() } else { chosen.collect::<Outcome<_>>()? };
        *required(context)? = create(driver, cards)?;
        Ok(())
    }

    /// Memory goes with its context. Command lists and queues must have gone before.
    fn zeContextDestroy(context: Handle) {
        let mut state = state();
        let in_use = state.lists.0.values().any(|list| list.context == context)
            || state.queues.0.values().any(|queue| queue.context == context);
        ensure(!in_use, ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE)?;
        state.contexts.remove(context)?;
        state.regions.retain(|_, region| region.context != context);
        state.reservations.retain(|_, reservation| reservation.context != context);
        state.physical.0.retain(|_, physical| physical.context != context);
        state.images.0.retain(|_, image| image.context != context);
        Ok(())
    }

    fn zeContextGetStatus(context: Handle) {
        let mut state = state();
        state.contexts.get(context)?;
        ensure(!state.lost, ZE_RESULT_ERROR_DEVICE_LOST)
    }

    fn zeContextMakeMemoryResident(context: Handle, device: Handle, start: usize, size: usize) {
        set_resident(context, device, start, size, true)
    }

    fn zeContextEvictMemory(context: Handle, device: Handle, start: usize, size: usize) {
        set_resident(context, device, start, size, false)
    }
}
