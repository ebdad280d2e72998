//! Copies and memsets. The driver checks them against our whole segment, so we check them against
//! the program's own block.

pub mod shapes;

use vramkeeper_core::units::{Address, Bytes};

use self::shapes::{Copy2D, Copy3D};
use super::api::*;
use super::context::{self, Context};
use super::device;
use super::driver::{cuStreamGetCtx, cuStreamSynchronize};
use super::memory::Sort;
use super::pointer::{self, Pointer};
use super::staging::{self, Ways};

/// The stream that a call works in.
#[derive(Clone, Copy)]
pub enum Order {
    /// A call without a stream argument, which uses this default stream.
    Blocking(Stream),
    Async(Stream),
}

impl Order {
    #[inline]
    pub fn blocking(per_thread: bool) -> Order {
        Order::Blocking(Stream::default().meant(per_thread))
    }

    #[inline]
    pub fn on(stream: Stream, per_thread: bool) -> Order {
        Order::Async(stream.meant(per_thread))
    }
}

/// The bytes from the first that a call touches to the last.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub start: Address,
    pub length: Bytes,
}

/// A copy between two ranges.
#[inline]
pub fn linear(to: Address, from: Address, length: Bytes, order: Order, call: impl Call) -> Status {
    checked([Reach { start: to, length }, Reach { start: from, length }], order, call)
}

/// A copy between two ranges, one of which may be pageable memory.
///
/// # Safety
/// The arguments must be those of the program's call.
#[inline]
pub unsafe fn hosted(
    to: Address,
    from: Address,
    length: Bytes,
    ways: Ways,
    order: Order,
    call: impl Call,
) -> Status {
    // SAFETY: the caller's promise.
    let staged = || unsafe { staging::linear(to, from, length, ways, order) };
    linear(to, from, length, order, || if staged() { Status::SUCCESS } else { call() })
}

/// `cuMemcpy2D` and its kin.
///
/// # Safety
/// As for [`hosted`].
pub unsafe fn planar(copy: Option<&Copy2D>, order: Order, call: impl Call) -> Status {
    // SAFETY: the caller's promise.
    let staged = || copy.is_some_and(|copy| unsafe { staging::planar(copy, order) });
    let reaches = copy.into_iter().flat_map(Copy2D::reaches);
    checked(reaches, order, || if staged() { Status::SUCCESS } else { call() })
}

/// `cuMemcpy3D` and its kin.
pub fn spatial(copy: Option<&Copy3D>, order: Order, call: impl Call) -> Status {
    checked(copy.into_iter().flat_map(Copy3D::reaches), order, call)
}

/// A memset of `count` elements, or one side of a copy with an array.
#[inline]
pub fn run(start: Address, (count, element): (u64, u64), order: Order, call: impl Call) -> Status {
    checked([Reach { start, length: Bytes(count.saturating_mul(element)) }], order, call)
}

/// A memset of `height` rows.
pub fn rows(
    (start, pitch): (Address, u64),
    (width, element, height): (u64, u64, u64),
    order: Order,
    call: impl Call,
) -> Status {
    checked(
        [Reach::of_box(start, [0; 3], [width.saturating_mul(element), height, 1], [pitch, 0])],
        order,
        call,
    )
}

/// Makes the call if it stays within the blocks of ours that it touches.
#[inline]
pub fn checked(
    reaches: impl IntoIterator<Item = Reach>,
    order: Order,
    call: impl FnOnce() -> Status,
) -> Status {
    let mut must_finish = false;
    let mut other_side = None;
    for Reach { start, length } in reaches.into_iter().filter(|reach| reach.length != Bytes::ZERO) {
        match Pointer::at(start) {
            Pointer::Foreign => {}
            Pointer::Live(live) if live.block.holds(start, length) => {
                must_finish |= live.syncs_memops();
                if live.sort == Sort::Device && device::all().len() > 1 {
                    open_to_copier(live.context, other_side.replace(live.context), order);
                }
            }
            _ => return pointer::invalid(start),
        }
    }
    match (call(), order) {
        (Status::SUCCESS, Order::Blocking(stream)) if must_finish => cuStreamSynchronize(stream),
        (status, _) => status,
    }
}

/// The driver may run a copy on the current card, on the stream's, or on that of either side.
#[cold]
fn open_to_copier(owner: &'static Context, other_side: Option<&'static Context>, order: Order) {
    let (Order::Blocking(stream) | Order::Async(stream)) = order;
    let of_stream = ask(|context| cuStreamGetCtx(stream, context)).ok().and_then(context::find);
    // If a grant fails, the copy itself reports that.
    for visitor in context::current().into_iter().chain(of_stream).chain(other_side) {
        let _ = owner.admit(visitor);
    }
    other_side.inspect(|other| _ = other.admit(owner));
}
