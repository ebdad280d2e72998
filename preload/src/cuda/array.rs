//! Arrays and mipmaps.

use vramkeeper_core::gpu::Kind;
use vramkeeper_core::pool::{Cost, Ledger, PAGE};
use vramkeeper_core::units::Bytes;

use super::api::*;
use super::driver::*;
use super::{allocate, capture, context, overhead};

pub static LEDGER: Ledger = Ledger::new();

const SPARSE: u32 = 0x40;
const DEFERRED_MAPPING: u32 = 0x80;

/// `cuArrayCreate`.
pub fn create_flat(out: Out<Array>, shape: Option<&FlatArrayShape>, call: impl Call) -> Status {
    let shape = shape.map(|&FlatArrayShape { extent: [width, height], format, channels }| {
        ArrayShape { extent: [width, height, 0], format, channels, flags: 0 }
    });
    create(out, shape.as_ref(), None, call)
}

/// `cuArray3DCreate`, or with `levels`, `cuMipmappedArrayCreate`.
pub fn create(
    out: Out<Array>,
    shape: Option<&ArrayShape>,
    levels: Option<u32>,
    call: impl Call,
) -> Status {
    // The other two sorts get their memory from `cuMemCreate`, and are charged there.
    let shape =
        shape.filter(|shape| shape.flags & (SPARSE | DEFERRED_MAPPING) == 0 && !out.is_null());
    let (Some(shape), Some(context)) = (shape, context::current()) else { return call() };
    let device = context.device;
    let Some(size) = capture::relaxed(|| size_of(shape, levels, device.ordinal)) else {
        // Its cost then shows as overhead.
        return overhead::admit(Bytes::ZERO, call, || destroy_unseen(out.get(), levels)).into();
    };
    // Small arrays share pages; what those pages hold besides shows as overhead.
    let cost = if size.0 > PAGE.0 / 2 { size.round_up(PAGE) } else { size };
    let entry = allocate::entry(context, Kind::Array, size, Cost::Exactly(cost));
    LEDGER.admit(entry, || call().result().map(|()| out.get().0)).into()
}

/// `cuArrayDestroy` and `cuMipmappedArrayDestroy`.
pub fn destroy(array: Array, call: impl Call) -> Status {
    LEDGER.free(array.0, || call().result()).into()
}

/// The driver says exactly what an array needs if its mapping is deferred, which takes no memory.
fn size_of(shape: &ArrayShape, levels: Option<u32>, device: Ordinal) -> Option<Bytes> {
    let shape = ArrayShape { flags: shape.flags | DEFERRED_MAPPING, ..*shape };
    let trial = ask(|array| match levels {
        Some(levels) => cuMipmappedArrayCreate(array, &shape, levels),
        None => cuArray3DCreate_v2(array, &shape),
    });
    let trial = trial.ok()?;
    let needs = ask(|needs| match levels {
        Some(_) => cuMipmappedArrayGetMemoryRequirements(needs, trial, device),
        None => cuArrayGetMemoryRequirements(needs, trial, device),
    });
    destroy_unseen(trial, levels);
    Some(needs.ok()?.size)
}

fn destroy_unseen(array: Array, levels: Option<u32>) -> Status {
    if levels.is_some() { cuMipmappedArrayDestroy(array) } else { cuArrayDestroy(array) }
}
