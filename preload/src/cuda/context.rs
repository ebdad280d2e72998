//! Which context is current, and what we keep for each.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use super::prelude::*;
use super::{allocate, capture, card, ordered, overhead, peer, work};

#[derive(Default)]
pub struct State {
    pub peers: peer::Peers,
    pub watch: overhead::Watch,
    pub streams: work::Streams,
    pub freed: ordered::own::Freed,
    pub passes: capture::Passes,
    /// How many `cuCtxAttach` calls no `cuCtxDetach` has answered yet.
    pub attachments: AtomicU32,
    pub is_primary: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Primary,
    Created,
}

/// The context that allocations of this thread belong to now.
#[inline(always)]
pub fn current() -> Option<&'static Context> {
    thread_local!(static LAST: Cell<Option<&'static Context>> = const { Cell::new(None) });
    let handle = current_handle()?;
    LAST.with(|last| {
        last.get().filter(|context| context.ctx() == handle).or_else(|| {
            last.set(find(handle).or_else(|| adopt(handle)));
            last.get()
        })
    })
}

#[inline]
fn current_handle() -> Option<Ctx> {
    ask(cuCtxGetCurrent).ok().filter(|handle| handle.0 != 0)
}

pub fn find(handle: Ctx) -> Option<&'static Context> {
    VENDOR.contexts().find(|context| context.ctx() == handle)
}

/// The context of a stream, if it is one that we keep track of.
pub fn of_stream(stream: Stream) -> Option<&'static Context> {
    find(ask(|context| cuStreamGetCtx(stream, context)).ok()?)
}

pub fn primary(card: &Card) -> Option<&'static Context> {
    card.contexts().find(|context| context.own.is_primary.load(Relaxed))
}

pub fn is_primary_active(ordinal: Ordinal) -> bool {
    ask(|active| cuDevicePrimaryCtxGetState(ordinal, &mut 0, active))
        .is_ok_and(|active| active != 0)
}

/// The current context is one that we did not see created. If the primary context is active, it is
/// that one or a green context, whose memory belongs to the primary.
#[cold]
fn adopt(handle: Ctx) -> Option<&'static Context> {
    let ordinal = ask(cuCtxGetDevice).ok()?;
    let card = card::get(ordinal)?;
    primary(card).or_else(|| {
        let context = if is_primary_active(ordinal) {
            let handle = ask(|handle| cuDevicePrimaryCtxRetain(handle, ordinal)).ok()?;
            cuDevicePrimaryCtxRelease_v2(ordinal);
            enter(handle, card, Role::Primary)
        } else {
            // A context that is gone can still be current.
            capture::relaxed(allocate::permitted).ok()?;
            enter(handle, card, Role::Created)
        };
        overhead::measure(context);
        Some(context)
    })
}

/// Starts to keep track of a context, unless we already do.
pub fn enter(handle: Ctx, card: &'static Card, role: Role) -> &'static Context {
    VENDOR.context(handle.0, (card, card.ordinal()), |own| {
        own.attachments.store(0, Relaxed);
        own.is_primary.store(role == Role::Primary, Relaxed);
    })
}

/// Makes calls with a context current, and then puts the thread's own back.
pub fn with_current<T>(handle: Ctx, calls: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    struct Pushed;
    impl Drop for Pushed {
        fn drop(&mut self) {
            cuCtxPopCurrent_v2(&mut Ctx::default());
        }
    }
    let _pushed = cuCtxPushCurrent_v2(handle).result().map(|()| Pushed)?;
    calls()
}

pub trait CudaContext {
    fn ctx(&self) -> Ctx;

    #[inline]
    fn is_current(&self) -> bool {
        current_handle() == Some(self.ctx())
    }
}

impl CudaContext for Context {
    #[inline]
    fn ctx(&self) -> Ctx {
        Ctx(self.handle())
    }
}
