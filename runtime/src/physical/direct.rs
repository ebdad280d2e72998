//! Copies between the card and page-locked host copies, which the device makes by itself.

use super::transfer::{Span, wait_after_failure};
use crate::parking::Obstacle;
use crate::{Context, Driver};

pub fn download<D: Driver>(context: &Context<D>, spans: &[Span<'_>]) -> Result<(), Obstacle> {
    spans.iter().for_each(|span| span.copy.note_overwritten());
    copy(context, spans, true)
}

pub fn upload<D: Driver>(context: &Context<D>, spans: &[Span<'_>]) -> Result<(), Obstacle> {
    copy(context, spans, false)
}

fn copy<D: Driver>(
    context: &Context<D>,
    spans: &[Span<'_>],
    to_host: bool,
) -> Result<(), Obstacle> {
    let all = || {
        let queue = D::queue(context, true)?;
        let started = spans.iter().try_for_each(|Span { device, copy }| {
            copy.pieces().try_for_each(|(offset, host, size)| {
                // SAFETY: both ranges are mapped, and stay so until the queue has been waited for.
                unsafe { D::copy(&queue, (*device + offset, host), size, to_host) }
            })
        });
        started.and_then(|()| D::wait(&queue)).inspect_err(|_| wait_after_failure::<D>(&queue))
    };
    Ok(context.run(all).ok_or(Obstacle::NoContext)??)
}
