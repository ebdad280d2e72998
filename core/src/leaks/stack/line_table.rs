//! Finds an instruction's line in a CPython code object's `co_linetable`.

/// How many lines below the code's first line the instruction at `index` is, in CPython 3.10.
/// Each entry is a length in bytes and a signed step in lines.
pub fn lines_down_310(table: &[u8], index: u64) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let (mut end, mut line) = (0, 0);
    for &[length, step] in table.as_chunks::<2>().0 {
        end += u64::from(length);
        line += if step as i8 == NO_LINE { 0 } else { i64::from(step as i8) };
        if end / 2 > index {
            return Some(line);
        }
    }
    None
}

/// The same from CPython 3.11 on. Only an entry's first byte has its top bit set; that byte holds
/// the entry's form and its length in instructions.
pub fn lines_down(table: &[u8], index: u64) -> Option<i64> {
    let (mut end, mut line) = (0, 0i64);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        end += u64::from(entry[0] & 7) + 1;
        line += match entry[0] >> 3 & 15 {
            form @ 10..=12 => i64::from(form) - 10,
            13 | 14 => signed_varint(&entry[1..])?,
            _ => 0,
        };
        if end > index {
            return Some(line);
        }
    }
    None
}

/// Six bits a byte, lowest first, with the sign in the lowest bit of all.
fn signed_varint(bytes: &[u8]) -> Option<i64> {
    let last = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)?;
    let value = bytes[..=last].iter().rev().fold(0, |sum, byte| sum << 6 | i64::from(byte & 0x3f));
    Some(if value & 1 == 1 { -(value >> 1) } else { value >> 1 })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::leaks::damage;

    /// Two instructions one line down, one 100 lines further, then three 2 lines back.
    const TABLE: &[u8] = &[0xd9, 4, 9, 0xe8, 0x48, 3, 0xf2, 5, 0, 1, 1];

    #[test]
    fn lines_step_forwards_and_backwards() {
        let expected = [Some(1), Some(1), Some(101), Some(99), Some(99), None];
        assert_eq!([0, 1, 2, 3, 5, 6].map(|index| lines_down(TABLE, index)), expected);
        let old = [4, 1, 2, 100, 2, 0xfe, 4, 0x80];
        assert_eq!([0, 1, 2, 3, 5, 6].map(|index| lines_down_310(&old, index)), expected);
    }

    #[test]
    fn damaged_tables_give_a_line_or_none() {
        for decode in [lines_down, lines_down_310] {
            let found = damage::copies(TABLE, 5000).filter_map(|copy| decode(&copy, 5));
            assert!((1..5000).contains(&found.count()));
        }
    }
}
