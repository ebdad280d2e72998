//! The device-side `malloc`. The first module that names it costs its context a fixed amount, which
//! unloading the module does not return. So that cost has to be foreseen from the module's image.

use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;

use vramkeeper_core::backend::Fault;
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::units::{Address, Bytes};

use super::limited;
use crate::cuda::api::{Call, Status};
use crate::cuda::device::Device;

/// The first four bytes of the runtime's pointer to a fat binary, of a fat binary, and of a cubin.
const WRAPPER: u32 = 0x4662_43b1;
const FAT_BINARY: u32 = 0xba55_ed50;
const ELF: u32 = u32::from_le_bytes(*b"\x7fELF");

/// The cost is 544 bytes for each thread that the card can run.
pub(super) fn cost(device: &Device) -> Bytes {
    Bytes(device.threads() * 544)
}

/// Does as [`super::admit`] for a call that loads an image, which may be null if it is not in memory.
/// Images can be large, so one is only searched when the answer matters.
///
/// # Safety
/// `image` must be null or what the program gave the driver.
pub(super) unsafe fn admit(
    image: Address,
    load: impl Call,
    undo: impl Fn() -> Status,
) -> Result<Bytes, Fault> {
    let unpaid = limited()
        .filter(|context| image != Address(0) && !context.watch.has_allocator.load(Relaxed));
    let Some(context) = unpaid else { return super::admit(Bytes::ZERO, load, undo) };
    let cost = cost(context.device);
    // SAFETY: the caller's promise.
    let needs_it = || names_malloc(unsafe { bytes_of(image) });
    let is_tight = context.device.account().try_reserve(Kind::Overhead, cost).is_none();
    let is_promised = context.watch.promises.lock().covers_allocator();
    let expected = if is_tight && !is_promised && needs_it() { cost } else { Bytes::ZERO };
    let taken = super::admit(expected, load, undo)?;
    context.watch.has_allocator.fetch_or(taken.0 > cost.0 / 2 && needs_it(), Relaxed);
    Ok(taken)
}

/// Looks for the name in a cubin's table of strings, and for its declaration in PTX. Compressed code
/// hides both.
fn names_malloc(image: &[u8]) -> bool {
    let is_name = |text: &[u8]| {
        matches!(text, [b'\0', .., b'\0'] | [b' ' | b')', .., b'(' | b' ' | b'\n'])
            && &text[1..7] == b"malloc"
    };
    image.windows(8).any(is_name)
}

/// # Safety
/// `image` must be a fat binary, a cubin or PTX, as the driver requires.
unsafe fn bytes_of<'a>(image: Address) -> &'a [u8] {
    // SAFETY: the caller's promise; each format's header gives its size.
    unsafe {
        let word = |offset| (image + Bytes(offset)).as_ptr::<u64>().read_unaligned();
        let half = |offset| u64::from((image + Bytes(offset)).as_ptr::<u16>().read_unaligned());
        let size = match image.as_ptr::<u32>().read_unaligned() {
            WRAPPER if word(8) == 0 => 0,
            WRAPPER => return bytes_of(Address(word(8))),
            FAT_BINARY => half(6) + word(8),
            // The section headers follow the sections.
            ELF => word(0x28),
            _ => return CStr::from_ptr(image.as_ptr()).to_bytes(),
        };
        std::slice::from_raw_parts(image.as_ptr(), size as usize)
    }
}
