//! Events.

use crate::abi::{Handle, Out};
use crate::driver::{self, Driver, lock};
use crate::entry::entries;
use crate::error::{CAPTURED_EVENT, INVALID_HANDLE, NOT_READY, Outcome, require, valid};
use crate::work::nothing;
use crate::work::stream::{self, Event, NON_BLOCKING, Stream};
use crate::work::ticket::Pending;

const DISABLE_TIMING: u32 = 2;

fn event(driver: &mut Driver, handle: Handle) -> Outcome<&mut Event> {
    driver.events.get_mut(&handle).ok_or(INVALID_HANDLE)
}

fn record(handle: Handle, stream: Handle) -> Outcome {
    let mut driver = lock()?;
    let stream = driver.stream(stream)?;
    require(
        event(&mut driver, handle)?.context == driver.streams[&stream].context,
        INVALID_HANDLE,
    )?;
    let captured = driver.capture_of(stream)?.is_some();
    let recorded =
        (!captured).then(|| driver.queue(stream, nothing(), Pending::default())).transpose()?;
    let capture = driver.streams[&stream].capture;
    let event = event(&mut driver, handle)?;
    (event.recorded, event.capture) = (recorded, capture);
    Ok(())
}

/// The event's context, and what the event waits for.
fn pending(driver: &mut Driver, handle: Handle) -> Outcome<(Handle, Pending)> {
    let event = event(driver, handle)?;
    require(event.capture.is_none(), CAPTURED_EVENT)?;
    let (context, pending) = (event.context, event.recorded.clone().into_iter().collect());
    driver.unsafe_call()?;
    driver.context(context)?.healthy().map(|()| (context, pending))
}

fn elapsed(out: Out<f32>, first: Handle, second: Handle) -> Outcome {
    let mut driver = lock()?;
    let mut time = |handle| {
        let event = event(&mut driver, handle)?;
        let ticket = event.recorded.as_ref().filter(|_| event.flags & DISABLE_TIMING == 0);
        ticket.ok_or(INVALID_HANDLE)?.finished_at().ok_or(NOT_READY)
    };
    let (first, second) = (time(first)?, time(second)?);
    out.set(((second - first).as_secs_f32() - (first - second).as_secs_f32()) * 1000.0)
}

entries!(
    #[since(2000)]
    fn cuEventCreate(out: Out<Handle>, flags: u32) {
        let mut driver = lock()?;
        let event = Event { context: driver.current()?, flags, recorded: None, capture: None };
        out.check().and(valid(flags < 8))?;
        out.set(driver::register(&mut driver.events, event))
    }
    #[since(4000)]
    fn cuEventDestroy_v2(handle: Handle) {
        lock()?.events.remove(&handle).map(drop).ok_or(INVALID_HANDLE)
    }
    #[since(2000, cuEventRecord_ptsz)]
    fn cuEventRecord(handle: Handle, stream: Handle) {
        record(handle, stream)
    }
    #[since(11010, cuEventRecordWithFlags_ptsz)]
    fn cuEventRecordWithFlags(handle: Handle, stream: Handle, _flags: u32) {
        record(handle, stream)
    }
    #[since(12050)]
    fn cuCtxRecordEvent(context: Handle, handle: Handle) {
        let mut driver = lock()?;
        driver.context(context)?.healthy()?;
        require(event(&mut driver, handle)?.context == context, INVALID_HANDLE)?;
        driver.outside_captures_in(context)?;
        // A stream of its own, so that no later work waits for the event.
        let (marker, pending) = (Stream::new(context, NON_BLOCKING, 0), driver.pending_in(context));
        let marker = driver::register(&mut driver.streams, marker);
        let recorded = driver.queue(marker, nothing(), pending);
        driver.streams.remove(&marker);
        let event = event(&mut driver, handle)?;
        (event.recorded, event.capture) = (Some(recorded?), None);
        Ok(())
    }
    #[since(2000)]
    fn cuEventQuery(handle: Handle) {
        require(pending(&mut *lock()?, handle)?.1.is_done(), NOT_READY)
    }
    #[since(2000)]
    fn cuEventSynchronize(handle: Handle) {
        let mut driver = lock()?;
        let (context, pending) = pending(&mut driver, handle)?;
        stream::synchronise(driver, context, None, pending)
    }
    #[since(2000)]
    fn cuEventElapsedTime(out: Out<f32>, first: Handle, second: Handle) {
        elapsed(out, first, second)
    }
    #[since(12080)]
    fn cuEventElapsedTime_v2(out: Out<f32>, first: Handle, second: Handle) {
        elapsed(out, first, second)
    }
    #[since(3020, cuStreamWaitEvent_ptsz)]
    fn cuStreamWaitEvent(stream: Handle, handle: Handle, _flags: u32) {
        let mut driver = lock()?;
        let stream = driver.stream(stream)?;
        let Event { recorded, capture, .. } = event(&mut driver, handle)?;
        let (recorded, capture) = (recorded.clone(), *capture);
        if capture.is_some() {
            driver.stream_mut(stream).capture = capture;
        } else if driver.capture_of(stream)?.is_none() {
            driver.queue(stream, nothing(), recorded.into_iter().collect())?;
        }
        Ok(())
    }
);
