//! Which kind of store fills the ring in a long upload, learnt from the uploads themselves.
//!
//! Streaming stores send the ring through main memory, whose bandwidth may then be the limit.
//! Ordinary ones let the device read it from the last cache, which saves two thirds of that traffic.
//! But where the device has to take the lines from the cores' own caches, they halve its speed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::plan::{Direction, Request};
use crate::units::Bytes;

/// With less, the workers do not get far enough ahead of the device to leave their own caches.
const SHORTEST: Bytes = Bytes::mib(256);
const FEWEST_THREADS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    Streaming,
    Ordinary,
}

/// The bytes in a microsecond that each kind reached when last used; `u64::MAX` before that.
pub struct Speeds([AtomicU64; 2]);

impl Speeds {
    pub const fn new() -> Speeds {
        Speeds([const { AtomicU64::new(u64::MAX) }; 2])
    }

    /// Nothing if the copy is one for streaming stores in any case. Otherwise each kind is tried
    /// once, and then the faster is used for as long as it stays so.
    pub fn choose(&self, request: &Request, threads: usize) -> Option<Stores> {
        let [streaming, ordinary] = self.0.each_ref().map(|speed| speed.load(Relaxed));
        let is_long = request.direction == Direction::Upload && request.size() >= SHORTEST;
        let faster = if ordinary > streaming { Stores::Ordinary } else { Stores::Streaming };
        (is_long && threads >= FEWEST_THREADS).then_some(faster)
    }

    pub fn note(&self, stores: Stores, size: Bytes, took: Duration) {
        self.0[stores as usize].store(size.0 / (took.as_micros() as u64).max(1), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::Stores::{Ordinary, Streaming};
    use super::*;
    use crate::units::Address;

    #[test]
    fn each_kind_is_tried_and_the_faster_is_kept_until_it_falls_behind() {
        let (speeds, size) = (Speeds::new(), Bytes::gib(1));
        let upload = Request::linear(Direction::Upload, Address(0), size);
        let chosen = [30, 25, 26, 60, 29, 31].map(|milliseconds| {
            let stores = speeds.choose(&upload, 16).unwrap();
            speeds.note(stores, size, Duration::from_millis(milliseconds));
            stores
        });
        assert_eq!(chosen, [Streaming, Ordinary, Ordinary, Ordinary, Streaming, Streaming]);

        let short = Request::linear(Direction::Upload, Address(0), Bytes::mib(16));
        let download = Request { direction: Direction::Download, ..upload };
        for (request, threads) in [(upload, 4), (short, 16), (download, 16)] {
            assert_eq!(speeds.choose(&request, threads), None);
        }
    }
}
