//! The block last handed out from a free list, kept at hand.
//!
//! A scratch buffer is allocated, used and freed again and again. While nothing else happens on its
//! free list, it changes hands here, without being split, merged or indexed each time.

use super::block::{BlockState, Request};
use super::free_list::{FreeList, Taken, Tick};
use crate::units::{Address, Bytes};

#[derive(Debug)]
struct Recent {
    taken: Taken,
    state: BlockState,
    /// Whether that is newer than the free list's own copy.
    changed: bool,
    freed: Tick,
}

#[derive(Debug, Default)]
pub(super) struct Cached<S: ?Sized> {
    recent: Option<Recent>,
    list: S,
}

impl<S: FreeList + ?Sized> Cached<S> {
    /// The free list, brought up to date.
    #[inline]
    pub fn list(&mut self) -> &mut S {
        if let Some(Recent { taken, state, changed: true, freed }) = self.recent.take() {
            *self.list.state(taken.key) = state;
            if state.is_over() {
                // What this makes idle was counted when the block was freed.
                self.list.vacate(taken.key, freed);
            }
        }
        &mut self.list
    }

    /// Hands the recent block out again if it is free and takes as many of `unit`, a power of two.
    /// Otherwise `take` finds one on the free list.
    #[inline(always)]
    pub fn take<E>(
        &mut self,
        request: Request,
        unit: Bytes,
        take: impl FnOnce(&mut S) -> Result<Taken, E>,
    ) -> Result<Taken, E> {
        if let Some(Recent { taken, state, .. }) = &mut self.recent
            && state.is_over()
            && (state.size.0 - 1) ^ (request.size.0 - 1) < unit.0
            && taken.start.0 & (request.alignment.0 - 1) == 0
        {
            *state = BlockState::new(request);
            return Ok(*taken);
        }
        let taken = take(self.list())?;
        let state = BlockState::new(request);
        self.recent = Some(Recent { taken, state, changed: false, freed: 0 });
        Ok(taken)
    }

    /// Whether the recent block is live and starts here.
    #[inline]
    pub fn has(&self, start: Address) -> bool {
        self.recent
            .as_ref()
            .is_some_and(|recent| recent.taken.start == start && recent.state.is_live())
    }

    /// Frees the recent block if it starts here. Gives its size, and how much has become idle.
    #[inline]
    pub fn free(&mut self, start: Address, now: Tick) -> Option<(Bytes, Bytes)> {
        let recent = self.recent.as_mut().filter(|recent| recent.taken.start == start)?;
        let size = recent.state.free()?;
        (recent.freed, recent.changed) = (now, true);
        Some((size, recent.taken.reused))
    }
}
