//! A fat binary holds the same code for several generations of card, perhaps compressed.
//!
//! NVIDIA does not document the layout. It was read off what `nvcc` writes; see `fixtures/`.

use std::borrow::Cow;

use crate::{number, slice};

pub const MAGIC: &[u8] = b"\x50\xed\x55\xba";
pub const HEADER: usize = 16;

const PTX: usize = 1;
const CUBIN: usize = 2;
const LZ4: usize = 0x2000;
const ZSTD: usize = 0x8000;

/// Code that unpacks to more than this is left unread.
const LARGEST_UNPACKED: usize = 128 << 20;

pub fn length(header: &[u8]) -> Option<usize> {
    number(header, 6, 2)?.checked_add(number(header, 8, 8)?)
}

struct Entry<'a> {
    kind: usize,
    capability: u32,
    header: &'a [u8],
    payload: &'a [u8],
}

/// The code that the driver will choose: the newest cubin of the card's generation that the card
/// can run, or else the newest such PTX.
pub fn code_for(image: &[u8], capability: u32) -> Option<Cow<'_, [u8]>> {
    let mut rest = image.get(number(image, 6, 2)?..length(image)?)?;
    let runs = |entry: &Entry| {
        let is_native = entry.kind == CUBIN && entry.capability / 10 == capability / 10;
        (is_native || entry.kind == PTX) && entry.capability <= capability
    };
    let entries = std::iter::from_fn(|| Entry::take(&mut rest));
    entries.filter(runs).max_by_key(|entry| (entry.kind == CUBIN, entry.capability))?.unpack()
}

impl<'a> Entry<'a> {
    fn take(rest: &mut &'a [u8]) -> Option<Entry<'a>> {
        let header = rest.get(..number(rest, 4, 4)?)?;
        let payload = slice(rest, header.len(), number(header, 8, 8)?)?;
        *rest = &rest[header.len() + payload.len()..];
        let (kind, capability) = (number(header, 0, 2)?, number(header, 0x1c, 4)? as u32);
        Some(Entry { kind, capability, header, payload })
    }

    fn unpack(&self) -> Option<Cow<'a, [u8]>> {
        let method = number(self.header, 0x28, 8)? & (LZ4 | ZSTD);
        if method == 0 {
            return Some(self.payload.into());
        }
        let packed = self.payload.get(..number(self.header, 0x10, 4)?)?;
        let size = number(self.header, 0x38, 8).filter(|&size| size <= LARGEST_UNPACKED)?;
        let mut code = vec![0; size];
        let written = match method {
            LZ4 => lz4_flex::decompress_into(packed, &mut code).ok()?,
            _ => zstd_safe::decompress(&mut code[..], packed).ok()?,
        };
        code.truncate(written);
        Some(code.into())
    }
}
