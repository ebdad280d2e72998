//! Green contexts, as far as memory goes: each holds the primary context and shares all of it.

use super::contexts::{release, retain};
use crate::abi::{Handle, In, Out};
use crate::driver::{self, device, lock};
use crate::entry::entries;
use crate::error::INVALID_CONTEXT;

entries!(
    #[since(12040)]
    fn cuDeviceGetDevResource(ordinal: i32, resource: Out<u32>, kind: u32) {
        device(ordinal).and(resource.set(kind))
    }
    #[since(12040)]
    fn cuDevResourceGenerateDesc(out: Out<Handle>, resources: In<u32>, _count: u32) {
        resources.get().and(out.set(driver::new_handle()))
    }
    #[since(12040)]
    fn cuGreenCtxCreate(out: Out<Handle>, _resources: Handle, ordinal: i32, _flags: u32) {
        out.check()?;
        let primary = retain(ordinal)?;
        out.set(driver::register(&mut lock()?.green_contexts, (ordinal, primary)))
    }
    #[since(12040)]
    fn cuCtxFromGreenCtx(out: Out<Handle>, green: Handle) {
        out.set(lock()?.green_contexts.get(&green).ok_or(INVALID_CONTEXT)?.1)
    }
    #[since(12040)]
    fn cuGreenCtxDestroy(green: Handle) {
        let (ordinal, _) = lock()?.green_contexts.remove(&green).ok_or(INVALID_CONTEXT)?;
        release(ordinal)
    }
);
