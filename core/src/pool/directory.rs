//! From any address to the pool that has it, without a lock.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use super::place::Place;
use super::{PAGE, Pool};
use crate::backend::Backend;
use crate::units::{Address, Bytes};

/// Pages are told apart by the low 48 bits of their address: 9 bits in each of three levels.
const FAN: usize = 512;

type Level<T> = OnceLock<Box<[T]>>;

struct Entry<B: Backend> {
    pool: AtomicPtr<Pool<B>>,
    /// The free list in the upper half, the segment in the lower.
    position: AtomicU64,
    /// Where the pool's part of the page ends. A segment may be smaller than a page.
    end: AtomicU64,
}

impl<B: Backend> Default for Entry<B> {
    fn default() -> Self {
        Entry { pool: AtomicPtr::default(), position: 0.into(), end: 0.into() }
    }
}

/// The pages of all pools of one vendor.
pub struct Directory<B: Backend> {
    root: Level<Level<Level<Entry<B>>>>,
}

impl<B: Backend> Default for Directory<B> {
    fn default() -> Self {
        Directory::new()
    }
}

impl<B: Backend> Directory<B> {
    pub const fn new() -> Self {
        Directory { root: OnceLock::new() }
    }

    /// Nothing means that the address is the driver's business. A place may hold no live block.
    #[inline]
    pub fn find(&self, address: Address) -> Option<Place<B>> {
        let page = address.0 / PAGE.0;
        let [high, middle, low] = indices(page);
        let entry = &self.root.get()?[high].get()?[middle].get()?[low];
        // SAFETY: only `&'static Pool` is ever stored here.
        let pool = unsafe { entry.pool.load(Ordering::Acquire).as_ref() }?;
        let position = entry.position.load(Ordering::Relaxed);
        let (list, segment) = ((position >> 32) as usize, u64::from(position as u32));
        let ahead = entry.end.load(Ordering::Relaxed).wrapping_sub(address.0);
        (1..=PAGE.0).contains(&ahead).then_some(Place { pool, list, segment, address })
    }

    pub(super) fn enter(
        &self,
        start: Address,
        size: Bytes,
        pool: &'static Pool<B>,
        list: usize,
        segment: u32,
    ) {
        for (page, entry) in self.entries(start, size) {
            entry.end.store((start + size).0.min((page + 1) * PAGE.0), Ordering::Relaxed);
            entry.position.store((list as u64) << 32 | u64::from(segment), Ordering::Relaxed);
            entry.pool.store(std::ptr::from_ref(pool).cast_mut(), Ordering::Release);
        }
    }

    pub(super) fn strike(&self, start: Address, size: Bytes) {
        for (_, entry) in self.entries(start, size) {
            entry.pool.store(std::ptr::null_mut(), Ordering::Release);
        }
    }

    fn entries(&self, start: Address, size: Bytes) -> impl Iterator<Item = (u64, &Entry<B>)> {
        (start.0 / PAGE.0..).take(size.0.div_ceil(PAGE.0) as usize).map(|page| {
            let [high, middle, low] = indices(page);
            (page, &filled(&filled(&filled(&self.root)[high])[middle])[low])
        })
    }
}

#[inline]
fn indices(page: u64) -> [usize; 3] {
    let page = page as usize;
    [page / FAN / FAN % FAN, page / FAN % FAN, page % FAN]
}

fn filled<T: Default>(level: &Level<T>) -> &[T] {
    level.get_or_init(|| std::iter::repeat_with(T::default).take(FAN).collect())
}
