//! Runs commands. Each runs as soon as those before it on its queue have and its events are
//! signalled, so a test holds work back for as long as it likes by withholding an event.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use vramkeeper_ze::*;

use crate::devices::Device;
use crate::memory::Origin;
use crate::state::{PROGRESS, State};

/// Whether an event or a fence is signalled.
#[derive(Clone, Default)]
pub struct Flag(Arc<AtomicBool>);

impl Flag {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, signalled: bool) {
        self.0.store(signalled, Ordering::Relaxed);
    }
}

#[derive(Clone)]
pub enum Action {
    Nothing,
    Copy { to: usize, from: usize, size: usize },
    Fill { to: usize, pattern: Vec<u8>, size: usize },
    Reset(Flag),
}

#[derive(Clone)]
pub struct Command {
    pub waits: Vec<Flag>,
    pub action: Action,
    pub signal: Option<Flag>,
}

/// A command queue, or the one inside an immediate command list.
pub struct Queue {
    pub context: Handle,
    pub device: Device,
    pub synchronous: bool,
    pub pending: VecDeque<Command>,
}

/// With `VRAMKEEPER_SIM_ZE_RESIDENCY=explicit`, commands reach mapped memory only if it was made
/// resident, as a kernel does that follows a pointer stored in other memory.
static EXPLICIT_RESIDENCY: LazyLock<bool> = LazyLock::new(|| {
    std::env::var_os("VRAMKEEPER_SIM_ZE_RESIDENCY").is_some_and(|value| value == "explicit")
});

/// Where a command runs.
#[derive(Clone, Copy)]
struct Site {
    context: Handle,
    card: usize,
}

impl State {
    /// Whether a command that has yet to run touches the range.
    pub fn will_touch(&self, start: usize, length: usize) -> bool {
        let overlaps = |at: usize, size: usize| at < start + length && start < at + size;
        let mut pending = self.queues.0.values().flat_map(|queue| &queue.pending);
        pending.any(|command| match command.action {
            Action::Copy { to, from, size } => overlaps(to, size) || overlaps(from, size),
            Action::Fill { to, size, .. } => overlaps(to, size),
            Action::Nothing | Action::Reset(_) => false,
        })
    }

    /// Runs whatever can run.
    pub fn advance(&mut self) {
        while let Some((site, command)) = self.next_command() {
            if let Err(fault) = self.perform(site, &command.action) {
                eprintln!("simulated Level Zero driver: device lost: {fault}");
                self.lost = true;
                self.queues.0.values_mut().for_each(|queue| queue.pending.clear());
            } else if let Some(signal) = command.signal {
                signal.set(true);
            }
        }
        for start in std::mem::take(&mut self.deferred) {
            if self.regions.contains_key(&start) {
                self.free_deferred(start);
            }
        }
        PROGRESS.notify_all();
    }

    fn next_command(&mut self) -> Option<(Site, Command)> {
        self.queues.0.values_mut().find_map(|queue| {
            let ready = queue.pending.front()?.waits.iter().all(Flag::is_set);
            let site = Site { context: queue.context, card: queue.device.card };
            ready.then(|| queue.pending.pop_front().map(|command| (site, command)))?
        })
    }

    fn perform(&self, site: Site, action: &Action) -> Result<(), String> {
        let mut done = 0;
        match action {
            Action::Nothing => {}
            Action::Reset(flag) => flag.set(false),
            Action::Copy { to, from, size } => {
                while done < *size {
                    let (source, readable) = self.reach(site, from + done, size - done, false)?;
                    let (target, length) = self.reach(site, to + done, readable, true)?;
                    // SAFETY: each is a store's view, or host memory that the program vouches for.
                    unsafe { std::ptr::copy(source, target, length) };
                    done += length;
                }
            }
            Action::Fill { to, pattern, size } => {
                while done < *size {
                    let (target, length) = self.reach(site, to + done, size - done, true)?;
                    // SAFETY: as above.
                    let target = unsafe { std::slice::from_raw_parts_mut(target, length) };
                    fill(target, pattern, done);
                    done += length;
                }
            }
        }
        Ok(())
    }

    /// Where the bytes at `address` really are, and how many of `size` lie together there.
    fn reach(
        &self,
        site: Site,
        address: usize,
        size: usize,
        write: bool,
    ) -> Result<(*mut u8, usize), String> {
        let fault = |why: &str| Err(format!("{size} bytes at {address:#x} {why}"));
        let Some(region) = self.any_region(address) else {
            return match self.reservation(address) {
                Some(_) => fault("are not mapped"),
                None => Ok((address as *mut u8, size)),
            };
        };
        let (mapped, room) = (region.origin == Origin::Mapped, region.end() - address);
        let allowed = region.access == ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE
            || (region.access == ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY && !write);
        if region.context != site.context {
            fault("belong to another context")
        } else if !allowed {
            fault("are mapped without that access")
        } else if mapped && *EXPLICIT_RESIDENCY && !region.resident[site.card] {
            fault("are not resident")
        } else if !mapped && size > room {
            fault("pass the end of their allocation")
        } else {
            Ok(((region.store.view.start + address - region.start) as *mut u8, size.min(room)))
        }
    }
}

/// Repeats `pattern`, of which `skipped` bytes came before. Doubling keeps debug builds quick.
fn fill(target: &mut [u8], pattern: &[u8], skipped: usize) {
    let mut filled = pattern.len().min(target.len());
    for (index, byte) in target[..filled].iter_mut().enumerate() {
        *byte = pattern[(skipped + index) % pattern.len()];
    }
    while filled < target.len() {
        let step = filled.min(target.len() - filled);
        target.copy_within(..step, filled);
        filled += step;
    }
}
