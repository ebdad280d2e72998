//! What no allocation call shows in CUDA: contexts, code, stacks, streams and the device heap. Its cost
//! is foreseen where that can be done, and measured by NVML.

pub mod code;
pub mod image;
pub mod kernels;
pub mod launch;
pub mod lazy;
pub mod limits;
mod managed;
pub mod old_runtime;
mod read_ahead;
pub mod usage;

use std::sync::OnceLock;
use std::time::Duration;

use vramkeeper_core::gpu::Kind;
use vramkeeper_core::lock::{Latch, Mutex, rank};
use vramkeeper_core::pool::PAGE;
use vramkeeper_core::table::{Table, table};
use vramkeeper_core::{quota, thread};
use vramkeeper_runtime::{Driver, admission, overhead};

pub use self::usage::Monitor;
use super::prelude::*;
use super::{capture, context};

/// A context costs about this much for each thread that the card can run.
const CONTEXT_PER_THREAD: u64 = 2048;

/// What is known of the code that the process has loaded.
pub struct Code {
    pending: Mutex<Table<Library, lazy::Pending>>,
    libraries: kernels::Libraries,
    managed: Mutex<Table<managed::Holder, managed::Charge>>,
    read_ahead: read_ahead::ReadAhead,
    old_runtime: old_runtime::OldRuntime,
}

impl Code {
    pub const fn new() -> Code {
        Code {
            pending: Mutex::new(table()),
            libraries: Mutex::new(table()),
            managed: Mutex::new(table()),
            read_ahead: read_ahead::ReadAhead::new(),
            old_runtime: old_runtime::OldRuntime::new(),
        }
    }
}

/// What is known of one context's overhead.
#[derive(Default)]
pub struct Watch {
    /// Kernels that can be launched without taking memory.
    launched: Latch<Table<Function, ()>>,
    /// Libraries whose data has been loaded.
    loaded: Mutex<Table<Library, ()>>,
    /// Held while a library's data is loaded.
    loading: Mutex<(), rank::Loading>,
    lasting: Mutex<image::Lasting>,
    promises: Mutex<limits::Promises, rank::Overhead>,
}

/// Makes a call that may add to the overhead. `expected` is refused beforehand. If the call takes more
/// and passes a limit, it is undone, and made again if room can be found.
pub fn admit(expected: Bytes, call: impl Call, undo: impl Fn() -> Status) -> Status {
    let Some(Context { card, .. }) = limited() else { return with_room(call) };
    let (stack, before) = (limits::get(limit::STACK), card.gauge.measured());
    let measured = |call: &dyn Fn() -> Status| {
        let _ = overhead::measure(card, || capture::relaxed(call).result());
    };
    let undo = || {
        measured(&undo);
        // A graph may have enlarged every thread's stack, which outlasts it.
        if let Some(size) = stack.ok().filter(|_| card.gauge.measured() > before + PAGE) {
            measured(&|| cuCtxSetLimit(limit::STACK, size));
        }
    };
    overhead::admit_here(card, expected, || call().result(), undo).into()
}

/// As [`admit`], for a call that cannot be undone or that gives memory back.
pub fn watch(expected: Bytes, call: impl Call) -> Status {
    let Some(context) = limited() else { return with_room(call) };
    overhead::watch(context.card, expected, || call().result()).into()
}

/// Makes a call again while it lacks memory and idle memory can be given back.
#[inline]
pub fn with_room(call: impl Call) -> Status {
    let account = || context::current().map(|context| context.card.account());
    admission::with_room(account, || call().result()).into()
}

/// Does what needs the loader's lock, ahead of making a context. A library's constructor holds that
/// lock while it waits for the context that another thread is making. Hold no lock.
pub fn prepare_for_context(card: &'static Card) {
    old_runtime::hook_if_needed();
    if !can_wait(card) {
        usage::start();
    }
}

pub fn admit_context(
    card: &'static Card,
    create: impl Fn() -> Result<&'static Context, Fault>,
    undo: impl Fn(&'static Context),
) -> Result<&'static Context, Fault> {
    let measure = |&context: &&'static Context, expected| {
        if usage::has_started() {
            read_monitor(context);
        } else {
            measure_later(context, context_estimate(card) - expected);
        }
    };
    overhead::admit(card, least_context(card), create, measure, undo)
}

/// Starting NVML holds the driver up for 17 ms. That can wait until the program is under way, unless
/// a limit is so tight, or the context so unusual, that the estimate's error could matter by then.
fn can_wait(card: &'static Card) -> bool {
    let roomy = |limit: Bytes| limit.0 / 8 >= context_estimate(card).0 && !is_eager();
    card.account().limit().is_none_or(roomy)
}

/// Whether the driver loads a library's data into every context, used or not.
fn is_eager() -> bool {
    static EAGER: OnceLock<bool> = OnceLock::new();
    *EAGER.get_or_init(|| {
        let mode = ["CUDA_MODULE_DATA_LOADING", "CUDA_MODULE_LOADING"].map(std::env::var_os);
        mode.into_iter().flatten().next().is_some_and(|mode| mode == "EAGER")
    })
}

/// Without a thread for it, the keeper measures within a second.
fn measure_later(context: &'static Context, unpaid: Bytes) {
    context.card.gauge.assume(context.card.account(), |measured| measured + unpaid);
    let _ = thread::spawn("vramkeeper-nvml", move || {
        std::thread::sleep(Duration::from_millis(50));
        quota::unless_exiting(|| measure(context));
    });
}

pub fn forget_context(gone: &Context) {
    let (card, watch) = (gone.card, &gone.own.watch);
    watch.launched.lock().clear();
    watch.loaded.lock().clear();
    watch.promises.lock().cancel(card);
    *watch.lasting.lock() = Default::default();
    managed::forget(gone);
    let kept = card.contexts().next().map(|_| card.gauge.measured() - context_estimate(card));
    if !card.gauge.refresh(card, None) {
        card.gauge.assume(card.account(), |_| kept.unwrap_or(Bytes::ZERO));
    }
}

/// Starts NVML if need be, and brings the charge up to date. Hold no lock.
pub fn measure(context: &Context) {
    usage::start();
    read_monitor(context);
}

fn read_monitor(context: &Context) {
    let card = context.card;
    card.account();
    context.run(|| {
        card.own.monitor.identify(card);
        Ok(card.gauge.refresh(card, None))
    });
}

/// Brings the charge up to date, given the card's free memory. A context on it must be current.
pub fn reconcile(card: &'static Card, free: Bytes) -> bool {
    let known = card.gauge.refresh(card, Some(free));
    if let Some(context) = card.contexts().find(|context| context.is_current()) {
        context.own.watch.promises.lock().redeem(card);
    }
    known
}

/// Nothing is refused for overhead that has gone since the last reading. Gives how much that is.
pub fn give_back(card: &'static Card, wanted: Bytes) -> Bytes {
    let gauge = &card.gauge;
    let may_matter = card.account().idle(Kind::Device) < wanted && gauge.is_unsure();
    if may_matter { gauge.fall_during(|| gauge.refresh(card, None)) } else { Bytes::ZERO }
}

pub fn tick(card: &'static Card) {
    let Some(context) = card.contexts().next() else { return };
    if card.own.monitor.is_searching() {
        measure(context);
    }
    if card.gauge.is_due() {
        context.run(|| Ok(Cuda::free_memory().map(|free| reconcile(card, free))));
    }
}

/// The current context, if a limit is in force on its card.
#[inline(always)]
fn limited() -> Option<&'static Context> {
    // Asking for the current context costs a launch more than all else that we do.
    (quota::has_seen_a_limit() || VENDOR.own.cards.get().is_none()).then_some(())?;
    context::current().filter(|context| context.card.account().limit().is_some())
}

fn context_estimate(card: &Card) -> Bytes {
    Bytes(card.threads() * CONTEXT_PER_THREAD)
}

/// A little less than the estimate, so that no context is refused that would have fitted.
fn least_context(card: &Card) -> Bytes {
    Bytes(context_estimate(card).0 / 16 * 15)
}
