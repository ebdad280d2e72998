//! A set of the numbers below 4,096 that finds a number's neighbours in constant time.

#[derive(Debug)]
pub(super) struct Bits {
    /// Bit `n` says that word `n` is not zero.
    summary: u64,
    words: [u64; 64],
}

impl Default for Bits {
    fn default() -> Bits {
        Bits { summary: 0, words: [0; 64] }
    }
}

impl Bits {
    #[inline]
    pub fn insert(&mut self, number: u16) {
        self.words[usize::from(number / 64)] |= 1 << (number % 64);
        self.summary |= 1 << (number / 64);
    }

    #[inline]
    pub fn remove(&mut self, number: u16) {
        let word = &mut self.words[usize::from(number / 64)];
        *word &= !(1 << (number % 64));
        if *word == 0 {
            self.summary &= !(1 << (number / 64));
        }
    }

    #[inline]
    pub fn contains(&self, number: u16) -> bool {
        self.words
            .get(usize::from(number / 64))
            .is_some_and(|word| (word >> (number % 64)) & 1 == 1)
    }

    /// The smallest member that is at least `number`.
    #[inline]
    pub fn at_least(&self, number: u16) -> Option<u16> {
        let mut index = number / 64;
        let mut word = self.words[usize::from(index)] & (!0 << (number % 64));
        if word == 0 {
            index = (self.summary & (!1 << index)).trailing_zeros() as u16;
            word = *self.words.get(usize::from(index))?;
        }
        Some(index * 64 + word.trailing_zeros() as u16)
    }

    /// The largest member that is at most `number`.
    #[inline]
    pub fn at_most(&self, number: u16) -> Option<u16> {
        let mut index = number / 64;
        let mut word = self.words[usize::from(index)] & (!0 >> (63 - number % 64));
        if word == 0 {
            index = (self.summary & !(!0 << index)).checked_ilog2()? as u16;
            word = self.words[usize::from(index)];
        }
        Some(index * 64 + word.ilog2() as u16)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_agree_with_a_plain_search() {
        let members = [1, 63, 64, 700, 4032, 4094];
        let mut bits = Bits::default();
        members.iter().chain(&[2000]).for_each(|&member| bits.insert(member));
        bits.remove(2000);
        for number in 0..4096 {
            assert_eq!(bits.at_least(number), members.into_iter().find(|&m| m >= number));
            assert_eq!(bits.at_most(number), members.into_iter().rfind(|&m| m <= number));
        }
    }
}
