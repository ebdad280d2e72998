//! Events and fences.

use std::ffi::c_void;

use vramkeeper_ze::*;

use crate::engine::Flag;
use crate::entry::{In, Out, Outcome, ensure, required};
use crate::state::{Guard, state, wait};

pub struct EventPool {
    flags: u32,
    count: u32,
    counter_based: bool,
}

pub struct Event {
    pub flag: Flag,
    pool: Handle,
    /// Set for a counter-based event, which needs no reset: it stands for the last command that
    /// was given it to signal.
    pub counter_flags: Option<u32>,
}

const COUNTER_BASED_EVENT_POOL_DESC: u32 = 0x2_0014;
const COUNTER_ON_IMMEDIATE_LISTS: u32 = 1;

impl Event {
    fn new(pool: Handle, counter_flags: Option<u32>) -> Event {
        let flag = Flag::default();
        flag.set(counter_flags.is_some());
        Event { flag, pool, counter_flags }
    }
}

fn wait_for(state: Guard, flag: Flag, timeout: u64) -> Outcome {
    wait(state, timeout, |_| flag.is_set()).map(drop)
}

fn wait_for_event(event: Handle, timeout: u64) -> Outcome {
    let mut state = state();
    let flag = state.events.get(event)?.flag.clone();
    wait_for(state, flag, timeout)
}

fn wait_for_fence(fence: Handle, timeout: u64) -> Outcome {
    let mut state = state();
    let flag = state.fences.get(fence)?.clone();
    wait_for(state, flag, timeout)
}

fn set_from_host(event: Handle, signalled: bool) -> Outcome {
    let mut state = state();
    let event = state.events.get(event)?;
    ensure(event.counter_flags.is_none(), ZE_RESULT_ERROR_UNSUPPORTED_FEATURE)?;
    event.flag.set(signalled);
    state.advance();
    Ok(())
}

entries! {
    fn zeEventPoolCreate(
        context: Handle,
        desc: In<ze_event_pool_desc_t>,
        _count: u32,
        _devices: *const Handle,
        out: Out<Handle>,
    ) {
        let (mut state, desc) = (state(), required(desc)?);
        state.contexts.get(context)?;
        // SAFETY: the caller's descriptor starts a valid chain.
        let counter_based =
            unsafe { chain(desc.pNext) }.any(|(kind, _)| kind == COUNTER_BASED_EVENT_POOL_DESC);
        let pool = EventPool { flags: desc.flags, count: desc.count, counter_based };
        *required(out)? = state.event_pools.add(pool);
        Ok(())
    }

    fn zeEventPoolDestroy(pool: Handle) {
        state().event_pools.remove(pool).map(drop)
    }

    fn zeEventPoolGetFlags(pool: Handle, flags: Out<u32>) {
        *required(flags)? = state().event_pools.get(pool)?.flags;
        Ok(())
    }

    fn zeEventCreate(pool: Handle, desc: In<ze_event_desc_t>, out: Out<Handle>) {
        let mut state = state();
        let EventPool { count, counter_based, .. } = *state.event_pools.get(pool)?;
        ensure(required(desc)?.index < count, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        let event = Event::new(pool, counter_based.then_some(COUNTER_ON_IMMEDIATE_LISTS));
        *required(out)? = state.events.add(event);
        Ok(())
    }

    /// Its descriptor starts as an event pool's does, with flags.
    fn zexCounterBasedEventCreate2(
        context: Handle,
        device: Handle,
        desc: In<ze_event_pool_desc_t>,
        out: Out<Handle>,
    ) {
        let mut state = state();
        state.device_in(context, device)?;
        *required(out)? = state.events.add(Event::new(Handle::NULL, Some(required(desc)?.flags)));
        Ok(())
    }

    fn zeEventDestroy(event: Handle) {
        state().events.remove(event).map(drop)
    }

    fn zeEventGetEventPool(event: Handle, pool: Out<Handle>) {
        *required(pool)? = state().events.get(event)?.pool;
        Ok(())
    }

    fn zeEventGetCounterBasedFlags(event: Handle, flags: Out<u32>) {
        *required(flags)? = state().events.get(event)?.counter_flags.unwrap_or(0);
        Ok(())
    }

    fn zeEventHostSignal(event: Handle) {
        set_from_host(event, true)
    }

    fn zeEventHostReset(event: Handle) {
        set_from_host(event, false)
    }

    fn zeEventHostSynchronize(event: Handle, timeout: u64) {
        wait_for_event(event, timeout)
    }

    fn zeEventQueryStatus(event: Handle) {
        wait_for_event(event, 0)
    }

    fn zeFenceCreate(queue: Handle, _desc: *const c_void, out: Out<Handle>) {
        let mut state = state();
        state.queues.get(queue)?;
        *required(out)? = state.fences.add(Flag::default());
        Ok(())
    }

    fn zeFenceDestroy(fence: Handle) {
        state().fences.remove(fence).map(drop)
    }

    fn zeFenceHostSynchronize(fence: Handle, timeout: u64) {
        wait_for_fence(fence, timeout)
    }

    fn zeFenceQueryStatus(fence: Handle) {
        wait_for_fence(fence, 0)
    }

    fn zeFenceReset(fence: Handle) {
        state().fences.get(fence).map(|flag| flag.set(false))
    }
}
