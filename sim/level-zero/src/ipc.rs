//! Sharing an allocation, or one mapped physical handle, with another process.

use std::ffi::c_void;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use vramkeeper_ze::*;

use crate::entry::{Out, Outcome, ensure, required};
use crate::memory::{Origin, Region};
use crate::state::state;
use crate::store::{FILE, SMALL_PAGE, Store};

/// A handle is these words. As in Intel's, the first is a file descriptor and the rest of the 64
/// bytes is not read.
const WORDS: usize = 6;
const MAGIC: usize = 0x7a65_2d73_696d;

fn export(context: Handle, address: usize, out: Out<ze_ipc_mem_handle_t>) -> Outcome {
    let mut state = state();
    state.contexts.get(context)?;
    let region = state.region(context, address).ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
    ensure(region.memory_type != ZE_MEMORY_TYPE_SHARED, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
    let offset = region.store.offset.ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
    let (file, process) = (*FILE as usize, std::process::id() as usize);
    let words = [file, MAGIC, process, offset, region.size, region.memory_type as usize];
    let out = required(out)?;
    out.data.fill(0);
    out.data[..WORDS * 8].copy_from_slice(words.map(usize::to_ne_bytes).as_flattened());
    Ok(())
}

fn words(handle: &ze_ipc_mem_handle_t) -> Outcome<[usize; WORDS]> {
    let (chunks, _) = handle.data.as_chunks::<8>();
    let words: [usize; WORDS] = std::array::from_fn(|index| usize::from_ne_bytes(chunks[index]));
    ensure(words[1] == MAGIC, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
    Ok(words)
}

entries! {
    fn zeMemGetIpcHandle(context: Handle, address: usize, out: Out<ze_ipc_mem_handle_t>) {
        export(context, address, out)
    }

    fn zeMemGetIpcHandleWithProperties(
        context: Handle,
        address: usize,
        _properties: *const c_void,
        out: Out<ze_ipc_mem_handle_t>,
    ) {
        export(context, address, out)
    }

    fn zeMemPutIpcHandle(context: Handle, handle: ze_ipc_mem_handle_t) {
        state().contexts.get(context)?;
        words(&handle).map(drop)
    }

    fn zeMemOpenIpcHandle(
        context: Handle,
        device: Handle,
        handle: ze_ipc_mem_handle_t,
        _flags: u32,
        out: Out<usize>,
    ) {
        let mut state = state();
        let (device, out) = (state.device_in(context, device)?, required(out)?);
        let [file, _, process, offset, size, memory_type] = words(&handle)?;
        let path = format!("/proc/{process}/fd/{file}");
        let file = File::options().read(true).write(true).open(path);
        let file = file.map_err(|_| ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        let store = Store::open(file.as_raw_fd(), offset, size.next_multiple_of(SMALL_PAGE), 0)?;
        let (memory_type, store) = (memory_type as u32, Arc::new(store));
        let mut region = Region::new(context, Some(device), memory_type, store, size);
        region.origin = Origin::Imported;
        *out = state.place(region, 0)?;
        Ok(())
    }

    fn zeMemCloseIpcHandle(context: Handle, start: usize) {
        let mut state = state();
        state.whole(context, start, Origin::Imported)?;
        state.regions.remove(&start);
        Ok(())
    }
}
