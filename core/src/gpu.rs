//! What identifies a card, and the kinds of memory that a program can hold on it.

use std::ffi::CStr;
use std::fmt;

use crate::units::Bytes;

/// The unit in which pools take memory: a huge page, and the granularity of CUDA's VMM calls.
pub const PAGE: Bytes = Bytes::mib(2);

/// A card's identity. Ordinals differ between processes and libraries; this does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid(pub [u8; 16]);

/// Writes the form that `nvidia-smi -L` uses: `GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx`.
impl fmt::Display for Uuid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut text, mut at) = (*b"GPU-00000000-0000-0000-0000-000000000000", 4);
        for digit in self.0.iter().flat_map(|byte| [byte >> 4, byte & 15]) {
            at += usize::from(text[at] == b'-');
            text[at] = b"0123456789abcdef"[usize::from(digit)];
            at += 1;
        }
        out.write_str(str::from_utf8(&text).unwrap_or_default())
    }
}

/// The text that a driver wrote into a buffer; empty if it does not end there.
pub fn text_in(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy().into_owned()
}

/// A card as its driver describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gpu {
    pub uuid: Uuid,
    /// The number by which this process knows the card.
    pub ordinal: u32,
    pub name: String,
    /// The PCI address, such as `0000:3b:00.0`; empty if the driver does not say.
    pub pci: String,
    pub total: Bytes,
}

/// The route by which memory was taken. The numbers are stored in records: only append.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Kind {
    Device,
    /// Page-locked host memory. It counts against the pinned quota, not the card's.
    Pinned,
    Managed,
    StreamOrdered,
    /// Physical handles that the program creates and maps itself.
    Vmm,
    /// Arrays, mipmaps and images.
    Array,
    /// What allocation nodes of graphs reserve.
    Graph,
    /// What no allocation call shows: contexts, modules, stacks and the device heap.
    Overhead,
}

impl Kind {
    pub const ALL: [Kind; 8] = [
        Kind::Device,
        Kind::Pinned,
        Kind::Managed,
        Kind::StreamOrdered,
        Kind::Vmm,
        Kind::Array,
        Kind::Graph,
        Kind::Overhead,
    ];

    /// The name in metrics, reports and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Device => "device",
            Kind::Pinned => "pinned",
            Kind::Managed => "managed",
            Kind::StreamOrdered => "stream_ordered",
            Kind::Vmm => "vmm",
            Kind::Array => "array",
            Kind::Graph => "graph",
            Kind::Overhead => "overhead",
        }
    }
}
