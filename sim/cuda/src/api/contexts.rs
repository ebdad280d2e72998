//! Primary and created contexts, their limits, and peer access.

use crate::abi::{Handle, In, Out};
use crate::context::{self, DEFAULT_LIMITS};
use crate::driver::{device, lock};
use crate::entry::entries;
use crate::error::{
    INVALID_CONTEXT, Outcome, PEER_ACCESS_ALREADY_ENABLED, PEER_ACCESS_NOT_ENABLED,
    PEER_ACCESS_UNSUPPORTED, UNSUPPORTED_LIMIT, require, valid,
};
use crate::work::stream;

fn create(out: Out<Handle>, flags: u32, ordinal: i32) -> Outcome {
    let (device, mut driver) = (device(ordinal)?, lock()?);
    out.check()?;
    let handle = driver.unused_context_handle();
    driver.create_context(handle, device, flags)?;
    context::push(handle).and(out.set(handle))
}

fn destroy(handle: Handle) -> Outcome {
    let driver = lock()?;
    valid(handle != 0)?;
    require(driver.contexts.contains_key(&handle) && !driver.is_primary(handle), INVALID_CONTEXT)?;
    drop(driver);
    if context::top() == Some(handle) {
        context::pop();
    }
    context::destroy(handle)
}

pub fn retain(ordinal: i32) -> Outcome<Handle> {
    let (device, mut driver) = (device(ordinal)?, lock()?);
    let primary = &driver.devices[device.index()].primary;
    let (handle, flags) = (primary.handle, primary.flags);
    if !driver.contexts.contains_key(&handle) {
        driver.create_context(handle, device, flags)?;
    }
    driver.devices[device.index()].primary.retains += 1;
    Ok(handle)
}

pub fn release(ordinal: i32) -> Outcome {
    let (device, mut driver) = (device(ordinal)?, lock()?);
    let primary = &mut driver.devices[device.index()].primary;
    primary.retains = primary.retains.checked_sub(1).ok_or(INVALID_CONTEXT)?;
    let last = (primary.retains == 0).then_some(primary.handle);
    drop(driver);
    last.map_or(Ok(()), context::destroy)
}

fn reset(ordinal: i32) -> Outcome {
    let handle = lock()?.devices[device(ordinal)?.index()].primary.handle;
    context::destroy(handle)
}

fn synchronise(handle: Handle) -> Outcome {
    let mut driver = lock()?;
    driver.context(handle)?.healthy()?;
    let handle = if handle == 0 { driver.bound()? } else { handle };
    driver.outside_captures_in(handle)?;
    stream::drain(driver, handle)
}

fn known_limit(limit: u32) -> Outcome<usize> {
    require((limit as usize) < DEFAULT_LIMITS.len(), UNSUPPORTED_LIMIT).map(|()| limit as usize)
}

entries!(
    #[since(7000)]
    fn cuDevicePrimaryCtxRetain(out: Out<Handle>, ordinal: i32) {
        device(ordinal).and(out.check())?;
        out.set(retain(ordinal)?)
    }
    #[since(7000)]
    fn cuDevicePrimaryCtxRelease(ordinal: i32) {
        release(ordinal)
    }
    #[since(11000)]
    fn cuDevicePrimaryCtxRelease_v2(ordinal: i32) {
        release(ordinal)
    }
    #[since(7000)]
    fn cuDevicePrimaryCtxReset(ordinal: i32) {
        reset(ordinal)
    }
    #[since(11000)]
    fn cuDevicePrimaryCtxReset_v2(ordinal: i32) {
        reset(ordinal)
    }
    #[since(11000)]
    fn cuDevicePrimaryCtxSetFlags_v2(ordinal: i32, flags: u32) {
        let device = device(ordinal)?;
        lock().map(|mut driver| driver.devices[device.index()].primary.flags = flags)
    }
    #[since(7000)]
    fn cuDevicePrimaryCtxGetState(ordinal: i32, flags: Out<u32>, active: Out<i32>) {
        let (device, driver) = (device(ordinal)?, lock()?);
        let primary = &driver.devices[device.index()].primary;
        flags
            .set(primary.flags)
            .and(active.set(driver.contexts.contains_key(&primary.handle).into()))
    }
    #[since(3020)]
    fn cuCtxCreate_v2(out: Out<Handle>, flags: u32, ordinal: i32) {
        create(out, flags, ordinal)
    }
    #[since(11040)]
    fn cuCtxCreate_v3(out: Out<Handle>, _affinity: In<u8>, _count: i32, flags: u32, ordinal: i32) {
        create(out, flags, ordinal)
    }
    #[since(12050)]
    fn cuCtxCreate_v4(out: Out<Handle>, _parameters: In<u8>, flags: u32, ordinal: i32) {
        create(out, flags, ordinal)
    }
    #[since(2000)]
    fn cuCtxDestroy(handle: Handle) {
        destroy(handle)
    }
    #[since(4000)]
    fn cuCtxDestroy_v2(handle: Handle) {
        destroy(handle)
    }
    #[since(2000)]
    fn cuCtxAttach(out: Out<Handle>, flags: u32) {
        let (mut driver, handle) = (lock()?, context::top().unwrap_or(0));
        valid(flags == 0).and(out.check())?;
        driver.contexts.get_mut(&handle).ok_or(INVALID_CONTEXT)?.attachments += 1;
        out.set(handle)
    }
    #[since(2000)]
    fn cuCtxDetach(handle: Handle) {
        let mut driver = lock()?;
        require(context::top() == Some(handle), INVALID_CONTEXT)?;
        let context = driver.contexts.get_mut(&handle).ok_or(INVALID_CONTEXT)?;
        if let Some(left) = context.attachments.checked_sub(1) {
            context.attachments = left;
            return Ok(());
        }
        drop(driver);
        destroy(handle)
    }
    #[since(4000)]
    fn cuCtxPushCurrent_v2(handle: Handle) {
        let driver = lock()?;
        valid(handle != 0)?;
        require(
            driver.contexts.contains_key(&handle) || driver.is_primary(handle),
            INVALID_CONTEXT,
        )?;
        context::push(handle)
    }
    #[since(4000)]
    fn cuCtxPopCurrent_v2(out: Out<Handle>) {
        device(0)?;
        context::pop().map(|handle| out.offer(handle)).ok_or(INVALID_CONTEXT)
    }
    #[since(4000)]
    fn cuCtxSetCurrent(handle: Handle) {
        let driver = lock()?;
        let known = driver.contexts.contains_key(&handle) || driver.is_primary(handle);
        require(known || handle == 0, INVALID_CONTEXT)?;
        context::pop();
        if known { context::push(handle) } else { Ok(()) }
    }
    #[since(4000)]
    fn cuCtxGetCurrent(out: Out<Handle>) {
        device(0).and_then(|_| out.set(context::top().unwrap_or(0)))
    }
    #[since(2000)]
    fn cuCtxGetDevice(out: Out<i32>) {
        out.set(lock()?.context(0)?.device.index() as i32)
    }
    #[since(13000)]
    fn cuCtxGetDevice_v2(out: Out<i32>, handle: Handle) {
        out.set(lock()?.context(handle)?.device.index() as i32)
    }
    #[since(7000)]
    fn cuCtxGetFlags(out: Out<u32>) {
        out.set(lock()?.context(0)?.flags)
    }
    #[since(12010)]
    fn cuCtxSetFlags(flags: u32) {
        lock()?.context(0).map(|context| context.flags = flags)
    }
    #[since(12000)]
    fn cuCtxGetId(handle: Handle, out: Out<u64>) {
        out.set(lock()?.context(handle)?.id)
    }
    #[since(3020)]
    fn cuCtxGetApiVersion(handle: Handle, out: Out<u32>) {
        lock()?.context(handle).and_then(|_| out.set(3020))
    }
    #[since(5050)]
    fn cuCtxGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) {
        lock()?.current()?;
        least.offer(0);
        greatest.offer(super::streams::GREATEST_PRIORITY);
        Ok(())
    }
    #[since(2000)]
    fn cuCtxSynchronize() {
        synchronise(0)
    }
    #[since(13000)]
    fn cuCtxSynchronize_v2(handle: Handle) {
        synchronise(handle)
    }
    #[since(3010)]
    fn cuCtxSetLimit(limit: u32, value: u64) {
        let mut driver = lock()?;
        let context = driver.current()?;
        driver.context(context)?.set_limit(known_limit(limit)?, value)
    }
    #[since(3010)]
    fn cuCtxGetLimit(out: Out<u64>, limit: u32) {
        out.set(lock()?.context(0)?.limits[known_limit(limit)?])
    }
    #[since(4000)]
    fn cuCtxEnablePeerAccess(peer: Handle, flags: u32) {
        let mut driver = lock()?;
        let own = driver.current_device()?;
        valid(flags == 0)?;
        let other = driver.contexts.get(&peer).ok_or(INVALID_CONTEXT)?.device;
        require(own != other, PEER_ACCESS_UNSUPPORTED)?;
        require(driver.context(0)?.peers.insert(peer), PEER_ACCESS_ALREADY_ENABLED)
    }
    #[since(4000)]
    fn cuCtxDisablePeerAccess(peer: Handle) {
        require(lock()?.context(0)?.peers.remove(&peer), PEER_ACCESS_NOT_ENABLED)
    }
);
