//! Copies between the card and host copies, on many threads.
//!
//! Each thread has two pinned buffers, with a queue for each. While the device fills or empties one, the
//! thread does the same with the other.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use vramkeeper_core::backend::Fault;
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::host_ram::{self, Available};
use vramkeeper_core::process::callers;
use vramkeeper_core::thread;
use vramkeeper_core::units::{Address, Bytes};

use super::host_copy::{CHUNK, HostCopy, cost_of};
use crate::parking::Obstacle;
use crate::{Context, Driver, Sort};

/// The link is saturated beyond this.
const MOST_THREADS: usize = 14;

/// A thread is worth starting for this many chunks.
const CHUNKS_PER_THREAD: usize = 8;

/// Others take host RAM too, so it is looked at again after each this much.
const RAM_INTERVAL: Bytes = Bytes::mib(128);

/// Memory that is mapped at `device`, and its copy.
pub struct Span<'a> {
    pub device: Address,
    pub copy: &'a HostCopy,
}

#[derive(Clone, Copy)]
struct Chunk<'a> {
    span: &'a Span<'a>,
    number: usize,
}

/// Is shown the contents of a chunk.
type Visit<'a> = &'a (dyn Fn(Chunk<'_>, &[u8]) -> Result<(), Obstacle> + Sync);

/// Copies the spans to the host, unless host RAM is short or `is_wanted` says no.
pub fn download<D: Driver>(
    context: &Context<D>,
    spans: &[Span<'_>],
    is_wanted: &(dyn Fn() -> bool + Sync),
) -> Result<(), Obstacle> {
    let chunks = chunks_of(spans, |_| true);
    let (available, needed) = (host_ram::available(), AtomicU64::new(0));
    let size: Bytes = chunks.iter().map(|chunk| chunk.extent().1).sum();
    // The buffers take a sixteenth of the memory at most, but for those of one thread.
    let threads =
        threads_for(chunks.len()).min(1 + (available.size.0 / 16 / (2 * CHUNK.0)) as usize);
    let available =
        Available { size: available.size - Bytes(threads as u64 * 2 * CHUNK.0), ..available };
    let each =
        |visit: Visit<'_>| {
            run(context, &chunks, threads, &|lane: &mut Lane<'_, D>, next| {
                lane.finish(|chunk, data| {
                    if is_wanted() { visit(chunk, data) } else { Err(Obstacle::NotWanted) }
                })?;
                next.map_or(Ok(()), |chunk| lane.start(chunk, true))
            })
        };
    // Only a reading shows how much of it is zeros.
    if size > available.size {
        each(&|_, data| Ok(_ = needed.fetch_add(cost_of(data).0, Relaxed)))?;
        if Bytes(needed.load(Relaxed)) > available.size {
            return Err(Obstacle::HostRam(Bytes(needed.into_inner()), available));
        }
    }
    let stored = AtomicU64::new(0);
    each(&|chunk, data| {
        // SAFETY: each chunk is given to one thread.
        let cost = unsafe { chunk.span.copy.store(chunk.number, data) };
        let before = stored.fetch_add(cost.0, Relaxed);
        let now = (before / RAM_INTERVAL.0 != (before + cost.0) / RAM_INTERVAL.0)
            .then(host_ram::available);
        let left = size - Bytes(before + cost.0);
        match now.filter(|now| now.size == Bytes::ZERO && left > Bytes::ZERO) {
            Some(now) => Err(Obstacle::HostRam(left, now)),
            None => Ok(()),
        }
    })?;
    spans.iter().for_each(|span| span.copy.keep_gaps());
    Ok(())
}

/// Puts the spans' copies back on the device.
pub fn upload<D: Driver>(context: &Context<D>, spans: &[Span<'_>]) -> Result<(), Obstacle> {
    let zeros = chunks_of(spans, |chunk| !chunk.span.copy.has_data(chunk.number));
    let follows = |one: &Chunk<'_>, next: &Chunk<'_>| {
        std::ptr::eq(one.span, next.span) && one.number + 1 == next.number
    };
    for run in zeros.chunk_by(follows) {
        let (start, size) = (run[0].extent().0, run.iter().map(|chunk| chunk.extent().1).sum());
        // SAFETY: the memory is ours until the program is let in again.
        let fill = || unsafe { D::fill(context, start, size, 0) };
        context.run(fill).ok_or(Obstacle::NoContext)??;
    }
    let chunks = chunks_of(spans, |chunk| chunk.span.copy.has_data(chunk.number));
    run(context, &chunks, threads_for(chunks.len()), &|lane: &mut Lane<'_, D>, next| {
        lane.finish(|_, _| Ok(()))?;
        let Some(chunk) = next else { return Ok(()) };
        // SAFETY: the buffer holds a chunk, and is not in transfer. Nothing is stored meanwhile.
        unsafe { chunk.span.copy.load(chunk.number, lane.buffer) };
        lane.start(chunk, false)
    })
}

fn chunks_of<'a>(spans: &'a [Span<'a>], wanted: impl Fn(&Chunk<'_>) -> bool) -> Vec<Chunk<'a>> {
    let of_span =
        |span: &'a Span<'a>| (0..span.copy.chunks()).map(move |number| Chunk { span, number });
    spans.iter().flat_map(of_span).filter(wanted).collect()
}

fn threads_for(chunks: usize) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let wanted = chunks.div_ceil(CHUNKS_PER_THREAD).clamp(1, cores.min(MOST_THREADS));
    // A driver may need the loader's lock for a thread that is new to it.
    if wanted > 1 && callers::is_in_loader() { 1 } else { wanted }
}

impl Chunk<'_> {
    fn extent(&self) -> (Address, Bytes) {
        let (offset, length) = self.span.copy.extent(self.number);
        (self.span.device + offset, length)
    }
}

/// A buffer, its queue, and the chunk that is in transfer there.
struct Lane<'a, D: Driver> {
    buffer: Address,
    queue: D::Queue,
    chunk: Option<Chunk<'a>>,
}

impl<'a, D: Driver> Lane<'a, D> {
    fn start(&mut self, chunk: Chunk<'a>, to_host: bool) -> Result<(), Obstacle> {
        let (device, length) = chunk.extent();
        self.chunk = Some(chunk);
        // SAFETY: the chunk is mapped, and the buffer lasts until the queue has been waited for.
        Ok(unsafe { D::copy(&self.queue, (device, self.buffer), length, to_host) }?)
    }

    /// Waits for the chunk that is in transfer, and shows `then` the buffer.
    fn finish(
        &mut self,
        then: impl FnOnce(Chunk<'a>, &[u8]) -> Result<(), Obstacle>,
    ) -> Result<(), Obstacle> {
        let Some(chunk) = self.chunk else { return Ok(()) };
        D::wait(&self.queue)?;
        self.chunk = None;
        // SAFETY: the buffer is this lane's, holds a chunk, and is no longer in transfer.
        then(chunk, unsafe {
            std::slice::from_raw_parts(self.buffer.as_ptr(), chunk.extent().1.as_usize())
        })
    }
}

impl<D: Driver> Drop for Lane<'_, D> {
    fn drop(&mut self) {
        self.chunk.inspect(|_| wait_after_failure::<D>(&self.queue));
    }
}

/// The device may still be using the host's side of a copy.
pub fn wait_after_failure<D: Driver>(queue: &D::Queue) {
    let _ = (0..3).any(|_| D::wait(queue).is_ok());
}

/// Finishes what is in transfer on a lane, and starts the next chunk on it, if there is one.
type Step<'s, 'a, D> =
    &'s (dyn Fn(&mut Lane<'a, D>, Option<Chunk<'a>>) -> Result<(), Obstacle> + Sync);

fn run<'a, D: Driver>(
    context: &Context<D>,
    chunks: &[Chunk<'a>],
    threads: usize,
    step: Step<'_, 'a, D>,
) -> Result<(), Obstacle> {
    if chunks.is_empty() {
        return Ok(());
    }
    let (next, done, failure) = (AtomicUsize::new(0), AtomicUsize::new(0), OnceLock::new());
    let unstarted = OnceLock::new();
    let work = |number: usize, buffers: Address| -> Result<(), Obstacle> {
        let lane = |buffer, lasting| {
            D::queue(context, lasting).map(|queue| Lane { buffer, queue, chunk: None })
        };
        // A thread without queues leaves its part to the others.
        let lanes = lane(buffers, number == 0)
            .and_then(|first| Ok([first, lane(buffers + CHUNK, threads == 1)?]));
        let Ok(mut lanes) = lanes.map_err(|fault| unstarted.set(fault)) else { return Ok(()) };
        let mut taken = 0;
        for turn in 0.. {
            let chunk =
                failure.get().is_none().then(|| chunks.get(next.fetch_add(1, Relaxed))).flatten();
            step(&mut lanes[turn % 2], chunk.copied())?;
            taken += usize::from(chunk.is_some());
            if chunk.is_none() && lanes.iter().all(|lane| lane.chunk.is_none()) {
                break;
            }
        }
        done.fetch_add(taken, Relaxed);
        Ok(())
    };
    with_buffers(context, Bytes(threads as u64 * 2 * CHUNK.0), |start| {
        thread::in_parallel(threads, &|number| {
            let _own = crate::process().gate.exempt();
            let outcome =
                context.run(|| Ok(work(number, start + Bytes(number as u64 * 2 * CHUNK.0))));
            if let Err(obstacle) = outcome.map_or(Err(Obstacle::NoContext), |entered| entered?) {
                let _ = failure.set(obstacle);
            }
        });
    });
    // Only a count of the chunks that have arrived shows that no thread has failed in silence.
    let lost = || unstarted.into_inner().unwrap_or(Fault::Unsuited).into();
    failure
        .into_inner()
        .or_else(|| (done.into_inner() != chunks.len()).then(lost))
        .map_or(Ok(()), Err)
}

/// The buffers are pinned if the pinned quota and the driver allow that, and are slower otherwise.
fn with_buffers<D: Driver>(context: &Context<D>, size: Bytes, work: impl FnOnce(Address)) {
    let charge =
        context.card.opened_account().and_then(|account| account.try_reserve(Kind::Pinned, size));
    match charge.as_ref().and_then(|_| context.run(|| D::pin(context, Sort::Pinned, size))?.ok()) {
        Some(start) => {
            work(start);
            // SAFETY: every queue that used the buffers has been waited for.
            let _ = unsafe { D::unpin(context, Sort::Pinned, start, size) };
        }
        None => work(Address::of(vec![0u8; size.as_usize()].as_mut_ptr())),
    }
}
