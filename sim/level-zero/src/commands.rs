//! Command lists and queues.

use std::collections::VecDeque;
use std::ffi::c_void;

use vramkeeper_ze::*;

use crate::engine::{Action, Command, Flag, Queue};
use crate::entry::{Array, In, Out, Outcome, ensure, required};
use crate::state::{Guard, State, state, wait};

pub struct List {
    pub context: Handle,
    /// The queue that an immediate list submits to.
    queue: Option<Handle>,
    recorded: Vec<Command>,
    closed: bool,
    /// An immediate list that records a graph runs nothing.
    capturing: bool,
}

impl State {
    fn add_queue(
        &mut self,
        context: Handle,
        device: Handle,
        desc: In<ze_command_queue_desc_t>,
    ) -> Outcome<Handle> {
        let (device, desc) = (self.device_in(context, device)?, required(desc)?);
        ensure(desc.ordinal < 2 && desc.index == 0, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        let synchronous = desc.mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
        Ok(self.queues.add(Queue { context, device, synchronous, pending: VecDeque::new() }))
    }

    fn add_list(&mut self, context: Handle, queue: Option<Handle>) -> Handle {
        self.lists.add(List { context, queue, recorded: vec![], closed: false, capturing: false })
    }

    fn remove_queue(&mut self, queue: Handle) -> Outcome {
        ensure(self.queues.get(queue)?.pending.is_empty(), ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE)?;
        self.queues.remove(queue).map(drop)
    }
}

fn drain(mut state: Guard, queue: Handle, timeout: u64) -> Outcome {
    state.queues.get(queue)?;
    let idle = |state: &State| state.queues.0.get(&queue).is_none_or(|q| q.pending.is_empty());
    wait(state, timeout, idle).map(drop)
}

fn submit(mut state: Guard, handle: Handle, commands: Vec<Command>) -> Outcome {
    ensure(!state.lost, ZE_RESULT_ERROR_DEVICE_LOST)?;
    let queue = state.queues.get(handle)?;
    queue.pending.extend(commands);
    let synchronous = queue.synchronous;
    state.advance();
    if synchronous { drain(state, handle, u64::MAX) } else { Ok(()) }
}

fn append(list: Handle, action: Action, signal: Handle, waits: &[Handle]) -> Outcome {
    let mut state = state();
    ensure(!state.lists.get(list)?.closed, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
    let waits = waits.iter().map(|event| Ok(state.events.get(*event)?.flag.clone()));
    let mut command = Command { waits: waits.collect::<Outcome<_>>()?, action, signal: None };
    if signal != Handle::NULL {
        let event = state.events.get(signal)?;
        if event.counter_flags.is_some() {
            event.flag = Flag::default();
        }
        command.signal = Some(event.flag.clone());
    }
    let list = state.lists.get(list)?;
    match list.queue {
        Some(queue) if !list.capturing => submit(state, queue, vec![command]),
        _ => {
            list.recorded.push(command);
            Ok(())
        }
    }
}

entries! {
    fn zeCommandQueueCreate(
        context: Handle,
        device: Handle,
        desc: In<ze_command_queue_desc_t>,
        out: Out<Handle>,
    ) {
        *required(out)? = state().add_queue(context, device, desc)?;
        Ok(())
    }

    fn zeCommandQueueDestroy(queue: Handle) {
        state().remove_queue(queue)
    }

    fn zeCommandQueueExecuteCommandLists(
        queue: Handle,
        count: u32,
        lists: Array<Handle>,
        fence: Handle,
    ) {
        let (mut state, mut commands) = (state(), Vec::new());
        for list in lists.to_vec(count as usize)? {
            let list = state.lists.get(list)?;
            ensure(list.closed && list.queue.is_none(), ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
            commands.extend_from_slice(&list.recorded);
        }
        if fence != Handle::NULL {
            let signal = Some(state.fences.get(fence)?.clone());
            commands.push(Command { waits: vec![], action: Action::Nothing, signal });
        }
        submit(state, queue, commands)
    }

    fn zeCommandQueueSynchronize(queue: Handle, timeout: u64) {
        drain(state(), queue, timeout)
    }

    fn zeCommandListCreate(
        context: Handle,
        device: Handle,
        _desc: *const c_void,
        out: Out<Handle>,
    ) {
        let mut state = state();
        state.device_in(context, device)?;
        *required(out)? = state.add_list(context, None);
        Ok(())
    }

    fn zeCommandListCreateImmediate(
        context: Handle,
        device: Handle,
        desc: In<ze_command_queue_desc_t>,
        out: Out<Handle>,
    ) {
        let (mut state, out) = (state(), required(out)?);
        let queue = state.add_queue(context, device, desc)?;
        *out = state.add_list(context, Some(queue));
        Ok(())
    }

    fn zeCommandListDestroy(list: Handle) {
        let mut state = state();
        if let Some(queue) = state.lists.get(list)?.queue {
            state.remove_queue(queue)?;
        }
        state.lists.remove(list).map(drop)
    }

    fn zeCommandListClose(list: Handle) {
        state().lists.get(list).map(|list| list.closed = list.queue.is_none())
    }

    fn zeCommandListReset(list: Handle) {
        state().lists.get(list).map(|list| (list.closed, list.recorded) = (false, vec![]))
    }

    fn zeCommandListHostSynchronize(list: Handle, timeout: u64) {
        let mut state = state();
        let queue = state.lists.get(list)?.queue.ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        drain(state, queue, timeout)
    }

    fn zeCommandListAppendMemoryCopy(
        list: Handle,
        to: usize,
        from: usize,
        size: usize,
        signal: Handle,
        count: u32,
        waits: Array<Handle>,
    ) {
        ensure(to != 0 && from != 0, ZE_RESULT_ERROR_INVALID_NULL_POINTER)?;
        append(list, Action::Copy { to, from, size }, signal, &waits.to_vec(count as usize)?)
    }

    fn zeCommandListAppendMemoryFill(
        list: Handle,
        to: usize,
        pattern: Array<u8>,
        pattern_size: usize,
        size: usize,
        signal: Handle,
        count: u32,
        waits: Array<Handle>,
    ) {
        ensure(to != 0, ZE_RESULT_ERROR_INVALID_NULL_POINTER)?;
        ensure(pattern_size.is_power_of_two(), ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        let pattern = pattern.to_vec(pattern_size)?;
        append(list, Action::Fill { to, pattern, size }, signal, &waits.to_vec(count as usize)?)
    }

    fn zeCommandListAppendBarrier(list: Handle, signal: Handle, count: u32, waits: Array<Handle>) {
        append(list, Action::Nothing, signal, &waits.to_vec(count as usize)?)
    }

    fn zeCommandListAppendSignalEvent(list: Handle, event: Handle) {
        append(list, Action::Nothing, event, &[])
    }

    fn zeCommandListAppendWaitOnEvents(list: Handle, count: u32, waits: Array<Handle>) {
        append(list, Action::Nothing, Handle::NULL, &waits.to_vec(count as usize)?)
    }

    fn zeCommandListAppendEventReset(list: Handle, event: Handle) {
        let flag = state().events.get(event)?.flag.clone();
        append(list, Action::Reset(flag), Handle::NULL, &[])
    }

    fn zeCommandListAppendMemoryPrefetch(list: Handle, _start: usize, _size: usize) {
        append(list, Action::Nothing, Handle::NULL, &[])
    }

    fn zeCommandListAppendMemAdvise(list: Handle, _on: Handle, _at: usize, _len: usize, _how: u32) {
        append(list, Action::Nothing, Handle::NULL, &[])
    }

    /// A capture can be begun and asked about, which is what a layer above must respect. The
    /// graph cannot be taken out or replayed.
    fn zeCommandListBeginGraphCaptureExp(list: Handle, _extensions: *const c_void) {
        state().lists.get(list).map(|list| list.capturing = true)
    }

    fn zeCommandListIsGraphCaptureEnabledExp(list: Handle) {
        let capturing = state().lists.get(list)?.capturing;
        Err(if capturing { ZE_RESULT_QUERY_TRUE_EXP } else { ZE_RESULT_QUERY_FALSE_EXP })
    }
}
