//! Arrays and mipmapped arrays.

use crate::abi::{Handle, In, Out};
use crate::driver::{device, lock};
use crate::entry::entries;
use crate::error::{INVALID_VALUE, Outcome, valid};
use crate::memory::array::{ARRAY_ALIGNMENT, DEFERRED_MAPPING, Descriptor};
use crate::work::stream;

#[repr(C)]
#[derive(Clone, Copy)]
struct Descriptor2D {
    width: u64,
    height: u64,
    format: u32,
    channels: u32,
}

fn create(out: Out<Handle>, descriptor: Outcome<Descriptor>, levels: Option<u32>) -> Outcome {
    let mut driver = lock()?;
    driver.current()?;
    driver.unsafe_call().and(out.check())?;
    out.set(driver.create_array(descriptor?, levels)?)
}

fn destroy(handle: Handle) -> Outcome {
    let mut driver = lock()?;
    let context = driver.array(handle)?.context;
    // An array with no memory yet has no work to wait for.
    if driver.array(handle)?.descriptor.flags & DEFERRED_MAPPING != 0 {
        return driver.destroy_array(handle);
    }
    driver.unsafe_call()?;
    stream::drain(driver, context)?;
    lock()?.destroy_array(handle)
}

/// Writes a size, an alignment and the reserved words.
fn requirements(out: Out<[u64; 4]>, handle: Handle, ordinal: i32) -> Outcome {
    device(ordinal)?;
    let driver = lock()?;
    let array = driver.array(handle)?;
    valid(array.descriptor.flags & DEFERRED_MAPPING != 0)?;
    out.set([array.size.next_multiple_of(ARRAY_ALIGNMENT), ARRAY_ALIGNMENT, 0, 0])
}

entries!(
    #[since(3020)]
    fn cuArrayCreate_v2(out: Out<Handle>, descriptor: In<Descriptor2D>) {
        let flat = |Descriptor2D { width, height, format, channels }| Descriptor {
            width,
            height,
            depth: 0,
            format,
            channels,
            flags: 0,
        };
        create(out, descriptor.get().map(flat), None)
    }
    #[since(3020)]
    fn cuArray3DCreate_v2(out: Out<Handle>, descriptor: In<Descriptor>) {
        create(out, descriptor.get(), None)
    }
    #[since(5000)]
    fn cuMipmappedArrayCreate(out: Out<Handle>, descriptor: In<Descriptor>, levels: u32) {
        create(out, descriptor.get(), Some(levels))
    }
    #[since(2000)]
    fn cuArrayDestroy(handle: Handle) {
        destroy(handle)
    }
    #[since(5000)]
    fn cuMipmappedArrayDestroy(handle: Handle) {
        destroy(handle)
    }
    #[since(5000)]
    fn cuMipmappedArrayGetLevel(out: Out<Handle>, handle: Handle, level: u32) {
        out.set(*lock()?.array(handle)?.levels.get(level as usize).ok_or(INVALID_VALUE)?)
    }
    #[since(3020)]
    fn cuArrayGetDescriptor_v2(out: Out<Descriptor2D>, handle: Handle) {
        let Descriptor { width, height, format, channels, .. } = lock()?.array(handle)?.descriptor;
        out.set(Descriptor2D { width, height, format, channels })
    }
    #[since(3020)]
    fn cuArray3DGetDescriptor_v2(out: Out<Descriptor>, handle: Handle) {
        out.set(lock()?.array(handle)?.descriptor)
    }
    #[since(11060)]
    fn cuArrayGetMemoryRequirements(out: Out<[u64; 4]>, handle: Handle, ordinal: i32) {
        requirements(out, handle, ordinal)
    }
    #[since(11060)]
    fn cuMipmappedArrayGetMemoryRequirements(out: Out<[u64; 4]>, handle: Handle, ordinal: i32) {
        requirements(out, handle, ordinal)
    }
);
