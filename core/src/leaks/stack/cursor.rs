//! Bounds-checked reading of the numbers in DWARF call-frame information.

/// The bytes that remain, and the address at which they are loaded.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub address: u64,
}

impl<'a> Cursor<'a> {
    pub fn take(&mut self, count: u64) -> Option<Cursor<'a>> {
        let (bytes, rest) = self.bytes.split_at_checked(usize::try_from(count).ok()?)?;
        let taken = Cursor { bytes, address: self.address };
        *self = Cursor { bytes: rest, address: self.address.wrapping_add(count) };
        Some(taken)
    }

    /// A little-endian number of `width` bytes, at most 8.
    pub fn unsigned(&mut self, width: u64) -> Option<u64> {
        let bytes = self.take(width)?.bytes;
        Some(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    pub fn signed(&mut self, width: u64) -> Option<i64> {
        let spare = 64 - 8 * width;
        Some((self.unsigned(width)? << spare) as i64 >> spare)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.unsigned(1).map(|byte| byte as u8)
    }

    /// A LEB128 number and how many bits it had.
    fn leb(&mut self) -> Option<(u64, u32)> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((value, shift + 7));
            }
        }
        None
    }

    pub fn uleb(&mut self) -> Option<u64> {
        self.leb().map(|(value, _)| value)
    }

    pub fn sleb(&mut self) -> Option<i64> {
        let (value, bits) = self.leb()?;
        let spare = 64u32.saturating_sub(bits);
        Some((value << spare) as i64 >> spare)
    }

    /// Bytes that follow their LEB128 length.
    pub fn block(&mut self) -> Option<Cursor<'a>> {
        let length = self.uleb()?;
        self.take(length)
    }

    /// An address in one of the `DW_EH_PE_*` encodings. An indirect one is not followed.
    pub fn pointer(&mut self, encoding: u8) -> Option<u64> {
        let base = match encoding & 0x70 {
            0x00 => 0,
            0x10 => self.address,
            _ => return None,
        };
        let value = match encoding & 0x0f {
            0x0 | 0x4 | 0xc => self.unsigned(8)?,
            0x1 => self.uleb()?,
            0x2 => self.unsigned(2)?,
            0x3 => self.unsigned(4)?,
            0x9 => self.sleb()? as u64,
            0xa => self.signed(2)? as u64,
            0xb => self.signed(4)? as u64,
            _ => return None,
        };
        Some(base.wrapping_add(value))
    }
}
