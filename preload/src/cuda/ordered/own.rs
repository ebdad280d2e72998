//! Stream-ordered memory from a pool of ours, which unlike the driver's can be parked.
//!
//! A block that is freed in a stream may serve that stream's next request at once. Any other use waits
//! until the stream has got to the free. That is only looked into when the memory is wanted, so an
//! allocation and a free that follow one another make no driver call that does work.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use vramkeeper_core::gpu::Kind;
use vramkeeper_core::lock::{Mutex, rank};
use vramkeeper_core::pool::{Lease, Request};
use vramkeeper_core::quota::Reclaimable;
use vramkeeper_core::{leaks, settings};
use vramkeeper_cuda::pool_attribute::{RESERVED, RESERVED_HIGH, USED, USED_HIGH};
use vramkeeper_runtime::{Driver, Memory, Sort};

use super::driver_pool::{self, CHUNK, Charged};
use crate::cuda::allocate::permitted;
use crate::cuda::prelude::*;
use crate::cuda::work::{self, Work};
use crate::cuda::{capture, context, memory};

/// A block's marks hold the number of its [`Served`] above this many bits.
const MARK_SHIFT: u32 = 16;

/// What we serve in the name of one of the driver's pools.
#[derive(Default)]
pub struct Served {
    /// Zero once the pool is destroyed.
    pool: AtomicU64,
    is_left_to_driver: AtomicBool,
    used: AtomicU64,
    /// The most that was in use since the program reset each of the two high marks.
    high: [AtomicU64; 2],
}

/// The blocks that have been freed in a context's streams, and that those may still be using.
#[derive(Default)]
pub struct Freed(Mutex<Vec<Batch>, rank::Collecting>);

struct Batch {
    /// Nothing where the stream's name may mean another stream by now.
    stream: Option<Stream>,
    blocks: Vec<Lease<Memory<Cuda>>>,
    /// The place in the stream behind all of these frees, once it has been marked.
    end: Option<Work>,
}

fn served(pool: MemPool) -> Option<(usize, &'static Served)> {
    VENDOR
        .own
        .ordered
        .served
        .iter()
        .enumerate()
        .find(|(_, it)| pool.0 != 0 && it.pool.load(Relaxed) == pool.0)
}

fn serve(pool: MemPool) -> Option<(usize, &'static Served)> {
    served(pool).or_else(|| {
        let all = &VENDOR.own.ordered.served;
        let claim = |it: &&Served| {
            it.used.load(Relaxed) == 0
                && it.pool.compare_exchange(0, pool.0, Relaxed, Relaxed).is_ok()
        };
        let _ = all
            .iter()
            .find(claim)
            .unwrap_or_else(|| all.push(Served { pool: pool.0.into(), ..Served::default() }));
        served(pool)
    })
}

fn of_marks(marks: u32) -> Option<&'static Served> {
    VENDOR.own.ordered.served.iter().nth((marks >> MARK_SHIFT) as usize)
}

pub fn pool_of(marks: u32) -> MemPool {
    MemPool(of_marks(marks).map_or(0, |served| served.pool.load(Relaxed)))
}

/// Nothing if the request is the driver's to answer.
pub fn allocate(
    out: Out<Address>,
    size: Bytes,
    (charged, stream): (&Charged, Stream),
) -> Option<Status> {
    let context =
        context::of_stream(stream).filter(|context| std::ptr::eq(context.card, charged.card))?;
    let (number, served) =
        serve(charged.pool()).filter(|(_, it)| !it.is_left_to_driver.load(Relaxed))?;
    let is_ours = charged.charge.kind == Kind::StreamOrdered
        && size <= context.card.gpu.total
        && permitted().is_ok();
    let pool = is_ours.then(|| context.pool(Sort::StreamOrdered))??;
    let request = Request { marks: (number as u32) << MARK_SHIFT, ..Request::of(size) };
    let reuse = |fits: &dyn Fn(Bytes) -> bool| context.own.freed.reuse(stream, request.marks, fits);
    let block = reuse(&|other| other == size).map(Ok).unwrap_or_else(|| {
        context.own.freed.collect(context, Some(stream), Instant::now(), Bytes::MAX);
        // The driver would not have had to wait for the stream, so neither do we if that can be helped.
        let is_tight = || pool.account().room(Kind::StreamOrdered).is_some_and(|room| room < size);
        let larger = context
            .own
            .freed
            .has_any()
            .then(|| is_tight().then(|| reuse(&|other| other > size)))
            .flatten();
        larger.flatten().map_or_else(|| pool.allocate(request).map(|start| (start, size)), Ok)
    });
    let (start, held) = match block {
        Err(Fault::Unsuited | Fault::Other(_)) => return None,
        Err(fault) => return Some((out.set(Address(0)), fault.into()).1),
        Ok(block) => block,
    };
    let used = served.used.fetch_add(held.0, Relaxed) + held.0;
    served
        .high
        .iter()
        .filter(|high| high.load(Relaxed) < used)
        .for_each(|high| _ = high.fetch_max(used, Relaxed));
    if let Some(fill) = settings::get().fill {
        // SAFETY: the block is new, and the stream gets to this after its earlier uses.
        unsafe { cuMemsetD8Async(start, fill.byte(), size.0, stream) };
    }
    out.set(start);
    Some(Status::SUCCESS)
}

/// `cuMemFreeAsync`, outside a capture. Nothing if the address is not in such a pool.
#[inline]
pub fn free(start: Address, stream: Stream) -> Option<Status> {
    VENDOR.own.ordered.served.iter().next().and_then(|_| free_if_served(start, stream))
}

fn free_if_served(start: Address, stream: Stream) -> Option<Status> {
    let place = VENDOR
        .pools
        .find(start)
        .filter(|place| place.pool.backend().sort == Sort::StreamOrdered)?;
    if let Err(fault) = cuMemFreeAsync(Address(0), stream).result().and_then(|()| permitted()) {
        return Some(fault.into());
    }
    let context = context::of_stream(stream)
        .or_else(context::current)
        .unwrap_or(place.pool.backend().context);
    let Some(lease) = place.lease().filter(|_| place.free()) else {
        leaks::bad_free(start.0);
        return Some(Status::INVALID_VALUE);
    };
    of_marks(lease.block.marks)
        .inspect(|served| _ = served.used.fetch_sub(lease.block.size.0, Relaxed));
    let mut batches = context.own.freed.0.lock();
    // Each thread has a per-thread stream of its own under that name, and only it can mark that.
    if stream.is_per_thread() {
        let end = context.run(|| work::of_stream(stream)).and_then(Result::ok);
        batches.push(Batch { stream: None, blocks: vec![lease], end });
    } else if let Some(open) =
        batches.iter_mut().rfind(|it| it.stream == Some(stream) && it.end.is_none())
    {
        open.blocks.push(lease);
    } else {
        batches.push(Batch { stream: Some(stream), blocks: vec![lease], end: None });
    }
    Some(Status::SUCCESS)
}

/// `cuMemFree` is about to free the block at `start`.
pub fn note_free(start: Address) {
    if let Pointer::Live(live) = Pointer::at(start) {
        of_marks(live.block.marks)
            .inspect(|served| _ = served.used.fetch_sub(live.block.size.0, Relaxed));
    }
}

impl Freed {
    fn has_any(&self) -> bool {
        self.0.lock().iter().any(|batch| !batch.blocks.is_empty())
    }

    /// Hands out again a block that was freed in this stream, and gives its start and size.
    fn reuse(
        &self,
        stream: Stream,
        marks: u32,
        fits: &dyn Fn(Bytes) -> bool,
    ) -> Option<(Address, Bytes)> {
        let mut batches = self.0.lock();
        batches.iter_mut().rev().filter(|batch| batch.stream == Some(stream)).find_map(|batch| {
            let is_here = |lease: &Lease<_>| fits(lease.block.size) && lease.revive(marks);
            let lease = batch.blocks.swap_remove(batch.blocks.iter().rposition(is_here)?);
            Some((lease.block.start, lease.block.size))
        })
    }

    /// Returns to their pool the blocks whose streams have got to their frees by `deadline`, and says how
    /// much that was. It stops waiting at `wanted`. The calling thread is giving `own` work anyway.
    fn collect(
        &self,
        context: &Context,
        own: Option<Stream>,
        deadline: Instant,
        wanted: Bytes,
    ) -> Bytes {
        let (mut batches, mut collected) = (self.0.lock(), Bytes::ZERO);
        loop {
            batches.retain_mut(|batch| {
                let has_ended = context
                    .run(|| Ok(batch.has_ended(context, own)))
                    .is_none_or(|ended| ended != Ok(false));
                if has_ended {
                    context.run(|| Ok(batch.end.take().map(Work::discard)));
                    collected += batch.blocks.drain(..).map(|lease| lease.block.size).sum();
                }
                !has_ended
            });
            if batches.is_empty() || collected >= wanted || Instant::now() >= deadline {
                return collected;
            }
            // Other threads must be able to free meanwhile, since the streams may be waiting for them.
            drop(batches);
            std::thread::sleep(Duration::from_micros(100));
            batches = self.0.lock();
        }
    }
}

impl Batch {
    /// The context is current.
    fn has_ended(&mut self, context: &Context, own: Option<Stream>) -> bool {
        if self.blocks.is_empty() {
            return true;
        }
        self.end = self.end.take().or_else(|| self.mark(context, own));
        self.end.as_mut().is_some_and(|end| end.finishes_by(context, Instant::now()))
    }

    /// An event in the legacy stream would order the program's other streams with one another, and one
    /// in a stream that is being captured would become a part of the graph.
    fn mark(&self, context: &Context, own: Option<Stream>) -> Option<Work> {
        match self.stream {
            Some(stream) if own == Some(stream) => work::of_stream(stream).ok(),
            Some(stream) if stream != Stream::default() => {
                capture::none_open(context).and_then(|_pass| work::of_stream(stream).ok())
            }
            Some(legacy)
                if capture::none_open(context)
                    .is_some_and(|_pass| cuStreamQuery(legacy).is_ok()) =>
            {
                Some(Work::default())
            }
            _ => Cuda::mark_work(context).ok(),
        }
    }
}

/// Makes the freed blocks of a card idle, as far as their streams get within `patience`.
pub fn collect(card: &Card, patience: Duration, wanted: Bytes) -> Bytes {
    let deadline = Instant::now() + if capture::any_open() { Duration::ZERO } else { patience };
    card.contexts().map(|context| context.own.freed.collect(context, None, deadline, wanted)).sum()
}

/// The program is about to destroy a stream, whose name a new stream may then get.
pub fn stream_ending(stream: Stream) {
    for context in VENDOR.contexts() {
        for batch in
            context.own.freed.0.lock().iter_mut().filter(|batch| batch.stream == Some(stream))
        {
            let own = (!capture::is_capturing(stream)).then_some(stream);
            batch.end =
                batch.end.take().or_else(|| context.run(|| Ok(batch.mark(context, own)))?.ok()?);
            batch.stream = None;
        }
    }
}

/// The context is gone, and its work with it.
pub fn forget(gone: &Context) {
    gone.own.freed.0.lock().clear();
}

pub fn leave_to_driver(pool: MemPool) {
    serve(pool).inspect(|(_, served)| served.is_left_to_driver.store(true, Relaxed));
}

pub fn pool_destroyed(pool: MemPool) {
    if let Some((_, served)) = served(pool) {
        served.is_left_to_driver.store(false, Relaxed);
        served.high.iter().for_each(|high| high.store(0, Relaxed));
        served.pool.store(0, Relaxed);
    }
}

/// Our pools that serve in the name of `pool`.
fn pools_for(
    pool: MemPool,
) -> impl Iterator<Item = &'static vramkeeper_core::pool::Pool<Memory<Cuda>>> {
    let contexts = served(pool)
        .and(driver_pool::find(pool))
        .into_iter()
        .flat_map(|charged| charged.card.contexts());
    contexts.flat_map(Context::pools).filter(|pool| pool.backend().sort == Sort::StreamOrdered)
}

/// `cuMemPoolTrimTo`.
pub fn trim(pool: MemPool) {
    for ours in pools_for(pool) {
        collect(ours.backend().context.card, Duration::ZERO, Bytes::MAX);
        ours.give_back(false, Bytes::MAX);
    }
}

/// Our part of a pool's attribute. What is reserved is given as the driver would need for the blocks.
pub fn attribute(pool: MemPool, attribute: u32) -> Option<Bytes> {
    let (_, Served { used, high: [used_high, reserved_high], .. }) = served(pool)?;
    let size = |word: &AtomicU64| Bytes(word.load(Relaxed));
    match attribute {
        USED => Some(size(used)),
        USED_HIGH => Some(size(used_high).max(size(used))),
        RESERVED => Some(size(used).round_up(CHUNK)),
        RESERVED_HIGH => Some(size(reserved_high).max(size(used)).round_up(CHUNK)),
        _ => None,
    }
}

pub fn reset_high_mark(pool: MemPool, attribute: u32) {
    let which = [USED_HIGH, RESERVED_HIGH].iter().position(|high| *high == attribute);
    served(pool).zip(which).inspect(|((_, served), which)| served.high[*which].store(0, Relaxed));
}

/// `cuMemPoolSetAccess`. The pool's new blocks come from the driver from then on.
///
/// # Safety
/// If the driver accepts it, `access` must hold `count` elements.
pub unsafe fn set_access(
    pool: MemPool,
    access: *const Access,
    count: usize,
    call: impl Call,
) -> Status {
    let status = call();
    if !status.is_ok() || count == 0 {
        return status;
    }
    // SAFETY: the caller's promise.
    let access = unsafe { std::slice::from_raw_parts(access, count) };
    let owner = driver_pool::find(pool).map(|charged| charged.card.ordinal());
    let others: Vec<Access> = access
        .iter()
        .copied()
        .filter(|it| it.flags != 0 && it.location.ordinal() != owner)
        .collect();
    if others.is_empty() {
        return status;
    }
    leave_to_driver(pool);
    let grant = |&(start, size): &(Address, Bytes)| {
        // A wake would not know to restore this access.
        VENDOR.physical.share_range(start, size);
        memory::set_access(start, size, &others)
    };
    pools_for(pool)
        .try_for_each(|ours| ours.with_ranges(|ranges| ranges.iter().try_for_each(grant)))
        .into()
}
