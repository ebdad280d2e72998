//! A hash table for keys that are addresses, handles or offsets.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// The standard hasher costs 20 ns a key, to resist an attacker who cannot choose these keys.
pub type Table<K, V> = HashMap<K, V, BuildHasherDefault<Scatter>>;

pub const fn table<K, V>() -> Table<K, V> {
    HashMap::with_hasher(BuildHasherDefault::new())
}

/// Spreads a number over all 64 bits, even if its low bits are all zero.
#[inline]
pub fn scatter(number: u64) -> u64 {
    let product = u128::from(number) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

#[derive(Default)]
pub struct Scatter(u64);

impl Hasher for Scatter {
    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn write_u16(&mut self, number: u16) {
        self.write_u64(number.into());
    }

    #[inline]
    fn write_u32(&mut self, number: u32) {
        self.write_u64(number.into());
    }

    #[inline]
    fn write_u64(&mut self, number: u64) {
        self.0 = scatter(self.0 ^ number);
    }

    #[inline]
    fn write_usize(&mut self, number: usize) {
        self.write_u64(number as u64);
    }
}
