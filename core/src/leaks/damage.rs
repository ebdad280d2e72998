//! Seeded damage to good input, for the fuzz tests of the parsers in this folder.

/// `count` copies of `good`, each with a few bytes changed, removed or cut off.
pub fn copies(good: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> + use<> {
    let good = good.to_vec();
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut below = move |bound: usize| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 16) as usize % bound
    };
    (0..count).map(move |_| {
        let mut copy = good.clone();
        for _ in 0..=below(4) {
            if copy.is_empty() {
                break;
            }
            let place = below(copy.len());
            match below(12) {
                0 => copy.truncate(place),
                1 => _ = copy.remove(place),
                2 | 3 => copy[place..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
                _ => copy[place] = below(256) as u8,
            }
        }
        copy
    })
}
