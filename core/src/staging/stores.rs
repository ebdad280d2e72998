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

pub struct Speeds {
    /// The bytes in a microsecond that each kind reached when last used.
    last: [AtomicU64; 2],
    uploads: AtomicU64,
}

impl Speeds {
    pub const fn new() -> Speeds {
        Speeds { last: [const { AtomicU64::new(0) }; 2], uploads: AtomicU64::new(0) }
    }

    /// Nothing if the copy is one for streaming stores in any case. Otherwise the faster kind. The
    /// other may have been unlucky, and so gets the 2nd upload, the 8th, the 32nd and so on.
    pub fn choose(&self, request: &Request, threads: usize) -> Option<Stores> {
        let is_long = request.direction == Direction::Upload && request.size() >= SHORTEST;
        (is_long && threads >= FEWEST_THREADS).then(|| {
            let [streaming, ordinary] = self.last.each_ref().map(|speed| speed.load(Relaxed));
            let count = self.uploads.fetch_add(1, Relaxed) + 1;
            let is_trial = count.is_power_of_two() && count.ilog2() % 2 == 1;
            if (ordinary > streaming) != is_trial { Stores::Ordinary } else { Stores::Streaming }
        })
    }

    pub fn note(&self, stores: Stores, size: Bytes, took: Duration) {
        self.last[stores as usize].store(size.0 / (took.as_micros() as u64).max(1), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::Stores::{Ordinary, Streaming};
    use super::*;
    use crate::units::Address;

    /// The kinds that uploads get, if each takes so many milliseconds.
    fn chosen<const N: usize>(times: [u64; N]) -> [Stores; N] {
        let (speeds, size) = (Speeds::new(), Bytes::gib(1));
        times.map(|milliseconds| {
            let upload = Request::linear(Direction::Upload, Address(0), size);
            let stores = speeds.choose(&upload, 16).unwrap();
            speeds.note(stores, size, Duration::from_millis(milliseconds));
            stores
        })
    }

    #[test]
    fn each_kind_is_tried_and_the_faster_is_kept_until_it_falls_behind() {
        let kinds = [Streaming, Ordinary, Ordinary, Ordinary, Streaming, Streaming];
        assert_eq!(chosen([30, 25, 26, 60, 29, 31]), kinds);
    }

    #[test]
    fn a_kind_whose_first_upload_was_unlucky_gets_another() {
        let kinds = chosen([500, 60, 60, 60, 60, 60, 60, 30, 30]);
        assert_eq!(kinds[6..], [Ordinary, Streaming, Streaming]);
    }

    #[test]
    fn other_copies_are_not_in_question() {
        let speeds = Speeds::new();
        let upload = Request::linear(Direction::Upload, Address(0), Bytes::gib(1));
        let short = Request::linear(Direction::Upload, Address(0), Bytes::mib(16));
        let download = Request { direction: Direction::Download, ..upload };
        for (request, threads) in [(upload, 4), (short, 16), (download, 16)] {
            assert_eq!(speeds.choose(&request, threads), None);
        }
    }
}
