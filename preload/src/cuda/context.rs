//! What we keep for each context, and which one is current.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{OnceLock, PoisonError, RwLock, RwLockWriteGuard};

use vramkeeper_core::lock::Lock;
use vramkeeper_core::pool::Pool;

use super::api::*;
use super::device::{self, Device};
use super::driver::*;
use super::memory::{Memory, Sort};
use super::overhead::Watch;
use super::peer::Peers;
use super::{allocate, capture};

/// These are never freed. One whose context is gone serves the next context on its card.
pub struct Context {
    pub device: &'static Device,
    pub peers: Peers,
    pub watch: Watch,
    /// A stream of our own, made when it is first needed.
    pub stream: Lock<Option<Stream>>,
    /// How many `cuCtxAttach` calls no `cuCtxDetach` has answered yet.
    pub attachments: AtomicU32,
    /// Zero while there is no context.
    handle: AtomicU64,
    /// Keeps the context from being destroyed while a thread of ours borrows it.
    life: RwLock<()>,
    pools: [OnceLock<Option<&'static Pool<Memory>>>; Sort::COUNT],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Primary,
    Created,
}

/// No role means vacant.
static ALL: Lock<Vec<(&'static Context, Option<Role>)>> = Lock::new(Vec::new());

/// The context that allocations of this thread belong to now.
#[inline]
pub fn current() -> Option<&'static Context> {
    thread_local!(static LAST: Cell<Option<&'static Context>> = const { Cell::new(None) });
    let handle = current_handle()?;
    LAST.with(|last| {
        last.get().filter(|context| context.handle() == handle).or_else(|| {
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
    search(|context, _| context.handle() == handle)
}

pub fn primary(device: &Device) -> Option<&'static Context> {
    search(|context, role| role == Role::Primary && context.device.ordinal == device.ordinal)
}

pub fn any_on(device: &Device) -> Option<&'static Context> {
    search(|context, _| context.device.ordinal == device.ordinal)
}

/// Calls `visit` with each context, holding no lock.
#[inline]
pub fn each(mut visit: impl FnMut(&'static Context)) {
    for index in 0.. {
        let Some((context, _)) = ALL.lock().get(index).copied() else { return };
        if context.handle().0 != 0 {
            visit(context);
        }
    }
}

fn search(wanted: impl Fn(&Context, Role) -> bool) -> Option<&'static Context> {
    let all = ALL.lock();
    let mut live = all.iter().filter(|(context, _)| context.handle().0 != 0);
    live.find(|(context, role)| role.is_some_and(|role| wanted(context, role))).map(|slot| slot.0)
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
    let device = device::get(ordinal)?;
    primary(device).or_else(|| {
        let context = if is_primary_active(ordinal) {
            let handle = ask(|handle| cuDevicePrimaryCtxRetain(handle, ordinal)).ok()?;
            cuDevicePrimaryCtxRelease_v2(ordinal);
            enter(handle, device, Role::Primary)
        } else {
            // A context that is gone can still be current.
            capture::relaxed(allocate::permitted).ok()?;
            enter(handle, device, Role::Created)
        };
        context.measure();
        Some(context)
    })
}

/// Starts to keep track of a context, unless we already do.
pub fn enter(handle: Ctx, device: &'static Device, role: Role) -> &'static Context {
    let mut all = ALL.lock();
    if let Some(&(known, _)) = all.iter().find(|(context, _)| context.handle() == handle) {
        return known;
    }
    let vacant = |(context, role): &(&Context, Option<Role>)| {
        role.is_none() && context.device.ordinal == device.ordinal
    };
    let index = all.iter().position(vacant).unwrap_or_else(|| {
        let (peers, watch, stream, attachments, handle, life, pools) = Default::default();
        let context = Context { device, peers, watch, stream, attachments, handle, life, pools };
        all.push((Box::leak(Box::new(context)), None));
        all.len() - 1
    });
    all[index].1 = Some(role);
    all[index].0.handle.store(handle.0, Ordering::Release);
    all[index].0
}

impl Context {
    #[inline]
    pub fn handle(&self) -> Ctx {
        Ctx(self.handle.load(Ordering::Acquire))
    }

    /// Names the context in ledgers and leak reports, even while it is being torn down.
    #[inline]
    pub fn owner(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    #[inline]
    pub fn is_current(&self) -> bool {
        current_handle() == Some(self.handle())
    }

    /// Nothing if this sort of memory is left to the driver.
    #[inline]
    pub fn pool(&'static self, sort: Sort) -> Option<&'static Pool<Memory>> {
        *self.pools[sort as usize].get_or_init(|| Memory::pool(self, sort))
    }

    pub fn pools(&self) -> impl Iterator<Item = &'static Pool<Memory>> {
        self.pools.iter().filter_map(|pool| *pool.get()?)
    }

    /// Makes calls of our own in this context, from any thread, without disturbing a capture.
    /// They must not ask the account for room, which could come back here.
    pub fn run(&self, calls: impl FnOnce() -> Status) -> Status {
        let _life = self.life.read().unwrap_or_else(PoisonError::into_inner);
        let handle = self.handle();
        if handle.0 == 0 {
            return Status::CONTEXT_IS_DESTROYED;
        }
        let pushed = cuCtxPushCurrent_v2(handle);
        if !pushed.is_ok() {
            return pushed;
        }
        let status = capture::relaxed(calls);
        cuCtxPopCurrent_v2(&mut Ctx::default());
        status
    }

    /// Waits until no thread of ours is in the context, and keeps them out.
    pub fn exclude(&self) -> RwLockWriteGuard<'_, ()> {
        self.life.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// The context is gone. Nothing reaches the driver through it from now on.
    pub fn end(&self) {
        self.handle.store(0, Ordering::Release);
        self.attachments.store(0, Ordering::Relaxed);
        *self.stream.lock() = None;
    }

    /// Lets a later context take this one's place.
    pub fn vacate(&self) {
        for slot in ALL.lock().iter_mut().filter(|slot| std::ptr::eq(slot.0, self)) {
            slot.1 = None;
        }
    }
}
