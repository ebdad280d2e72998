//! The block last handed out from a shelf, kept at hand.
//!
//! A scratch buffer is allocated, used and freed again and again. While nothing else happens on its
//! shelf, it changes hands here, without being split, merged or indexed each time.

use super::block::{Request, Tenure};
use super::shelf::{Shelf, Taken, Tick};
use crate::units::{Address, Bytes};

#[derive(Debug)]
struct Recent {
    taken: Taken,
    tenure: Tenure,
    /// Whether that is newer than the shelf's own copy.
    changed: bool,
    freed: Tick,
}

#[derive(Debug, Default)]
pub(super) struct Desk<S: ?Sized> {
    recent: Option<Recent>,
    shelf: S,
}

impl<S: Shelf + ?Sized> Desk<S> {
    /// The shelf, brought up to date.
    #[inline]
    pub fn shelf(&mut self) -> &mut S {
        if let Some(Recent { taken, tenure, changed: true, freed }) = self.recent.take() {
            *self.shelf.tenure(taken.key) = tenure;
            if tenure.is_over() {
                // What this makes idle was counted when the block was freed.
                self.shelf.vacate(taken.key, freed);
            }
        }
        &mut self.shelf
    }

    /// Hands the recent block out again if it is free and takes as many of `unit`, a power of two.
    /// Otherwise `take` finds one on the shelf.
    #[inline]
    pub fn take<E>(
        &mut self,
        request: Request,
        unit: Bytes,
        take: impl FnOnce(&mut S) -> Result<Taken, E>,
    ) -> Result<Taken, E> {
        if let Some(Recent { taken, tenure, .. }) = &mut self.recent
            && tenure.is_over()
            && (tenure.size.0 - 1) ^ (request.size.0 - 1) < unit.0
            && taken.start.0 & (request.alignment.0 - 1) == 0
        {
            *tenure = Tenure::new(request);
            return Ok(*taken);
        }
        let taken = take(self.shelf())?;
        let tenure = Tenure::new(request);
        self.recent = Some(Recent { taken, tenure, changed: false, freed: 0 });
        Ok(taken)
    }

    /// Whether the recent block is live and starts here.
    #[inline]
    pub fn has(&self, start: Address) -> bool {
        self.recent
            .as_ref()
            .is_some_and(|recent| recent.taken.start == start && recent.tenure.is_live())
    }

    /// Frees the recent block if it starts here. Gives its size, and how much has become idle.
    #[inline]
    pub fn free(&mut self, start: Address, now: Tick) -> Option<(Bytes, Bytes)> {
        let recent = self.recent.as_mut().filter(|recent| recent.taken.start == start)?;
        let size = recent.tenure.free()?;
        (recent.freed, recent.changed) = (now, true);
        Some((size, recent.taken.woken))
    }
}
