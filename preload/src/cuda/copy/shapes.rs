//! The descriptions of copies that are more than two ranges, and what each reaches.

use vramkeeper_core::units::{Address, Bytes};

use super::Reach;

/// `CUmemorytype`.
pub const HOST: u32 = 1;
pub const ARRAY: u32 = 3;

impl Reach {
    /// A box of `extent` at `corner`, each as bytes, rows and layers. `stride` is the bytes in a
    /// row and the rows in a layer.
    pub fn of_box(base: Address, corner: [u64; 3], extent: [u64; 3], stride: [u64; 2]) -> Reach {
        if extent.contains(&0) {
            return Reach::default();
        }
        let distance = |[x, y, z]: [u64; 3]| {
            let rows = z.saturating_mul(stride[1]).saturating_add(y);
            Bytes(rows.saturating_mul(stride[0]).saturating_add(x))
        };
        Reach { start: base + distance(corner), length: distance(extent.map(|n| n - 1)) + Bytes(1) }
    }
}

/// Which memory one side of a copy is in.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Operand {
    pub kind: u32,
    pub host: Address,
    pub device: Address,
    pub array: u64,
}

impl Operand {
    pub fn address(&self) -> Option<Address> {
        (self.kind != ARRAY).then_some(if self.kind == HOST { self.host } else { self.device })
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Side2D {
    pub x: u64,
    pub y: u64,
    pub operand: Operand,
    pub pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy2D {
    pub from: Side2D,
    pub to: Side2D,
    pub width: u64,
    pub height: u64,
}

impl Copy2D {
    pub fn reaches(&self) -> [Reach; 2] {
        [self.to, self.from].map(|Side2D { x, y, operand, pitch }| {
            let reach =
                |base| Reach::of_box(base, [x, y, 0], [self.width, self.height, 1], [pitch, 0]);
            operand.address().map(reach).unwrap_or_default()
        })
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Side3D {
    corner: [u64; 3],
    level: u64,
    operand: Operand,
    context: u64,
    stride: [u64; 2],
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
pub struct Copy3D {
    sides: [Side3D; 2],
    extent: [u64; 3],
}

impl Copy3D {
    pub fn reaches(&self) -> [Reach; 2] {
        self.sides.map(|side| {
            let reach = |base| Reach::of_box(base, side.corner, self.extent, side.stride);
            side.operand.address().map(reach).unwrap_or_default()
        })
    }
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
pub struct MemsetNode {
    start: Address,
    pitch: u64,
    value: u32,
    element: u32,
    width: u64,
    height: u64,
}

impl MemsetNode {
    pub fn reach(&self) -> Reach {
        let width = self.width.saturating_mul(self.element.into());
        Reach::of_box(self.start, [0; 3], [width, self.height, 1], [self.pitch, 0])
    }
}

/// What `cuMemcpyBatchAsync` reaches.
///
/// # Safety
/// Each array must be null or hold `count` elements, for as long as the result is used.
pub unsafe fn batch(
    sides: [*const Address; 2],
    sizes: *const Bytes,
    count: usize,
) -> impl Iterator<Item = Reach> {
    let count = if sides.contains(&std::ptr::null()) || sizes.is_null() { 0 } else { count };
    // SAFETY: the caller's promise.
    let reach = move |side: *const Address, at| unsafe {
        Reach { start: *side.add(at), length: *sizes.add(at) }
    };
    (0..count).flat_map(move |at| sides.map(|side| reach(side, at)))
}
