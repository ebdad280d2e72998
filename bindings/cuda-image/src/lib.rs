//! What loading a piece of CUDA code will take of a card's memory, read from its image: a cubin,
//! PTX text, or a fat binary that holds several of those.
#![forbid(unsafe_code)]

mod cubin;
mod fat_binary;
mod ptx;
#[cfg(test)]
mod tests;

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    pub globals: u64,
    pub managed: u64,
    /// What the driver adds to every thread's stack for the functions of its own that the code
    /// calls. A context keeps the largest that it has seen, even once the code is unloaded.
    pub call_stack: u64,
    /// Whether its kernels launch others. A context keeps [`LAUNCH_BUFFERS`] from then on.
    pub launches: bool,
}

pub const LAUNCH_BUFFERS: u64 = 20 << 20;

impl Needs {
    fn add_variable(&mut self, size: u64, is_managed: bool) {
        let sum = if is_managed { &mut self.managed } else { &mut self.globals };
        *sum = sum.saturating_add(size);
    }

    /// The sizes were measured on an H100 with driver 580.
    fn add_import(&mut self, function: &[u8]) {
        let launches = function.starts_with(b"__cuda_syscall_cnp");
        let stack = match function {
            b"cudaGraphLaunch" => 144,
            b"vprintf" => 240,
            _ if launches => 304,
            b"__assertfail" => 352,
            b"malloc" | b"free" => 544,
            _ => 0,
        };
        self.call_stack = self.call_stack.max(stack);
        self.launches |= launches;
    }
}

/// Nothing if the image cannot be read. `capability` is the card's, such as 90 for 9.0.
pub fn needs(image: &[u8], capability: u32) -> Option<Needs> {
    if image.starts_with(fat_binary::MAGIC) {
        single(&fat_binary::code_for(image, capability)?)
    } else {
        single(image)
    }
}

fn single(code: &[u8]) -> Option<Needs> {
    if code.starts_with(cubin::MAGIC) { cubin::needs(code) } else { ptx::needs(code) }
}

/// The driver's calls give only the start of an image. This finds its length, asking `read` for no
/// more than must be there: so many bytes from the start. Nothing means text that ends at a zero.
pub fn length<'a>(read: impl Fn(usize) -> &'a [u8]) -> Option<usize> {
    if starts_with(&read, fat_binary::MAGIC) {
        Some(fat_binary::length(read(fat_binary::HEADER)).unwrap_or(0))
    } else if starts_with(&read, cubin::MAGIC) {
        Some(cubin::length(read(cubin::HEADER)).unwrap_or(0))
    } else {
        None
    }
}

/// Asks `read` for a byte only once those before it have matched, since text may end at any of them.
pub fn starts_with<'a>(read: impl Fn(usize) -> &'a [u8], magic: &[u8]) -> bool {
    (1..=magic.len()).all(|count| read(count) == &magic[..count])
}

/// The little-endian number of `size` bytes at `offset`.
fn number(bytes: &[u8], offset: usize, size: usize) -> Option<usize> {
    let digits = slice(bytes, offset, size)?.iter().rev();
    usize::try_from(digits.fold(0, |number, &digit| number << 8 | u64::from(digit))).ok()
}

fn slice(bytes: &[u8], offset: usize, size: usize) -> Option<&[u8]> {
    bytes.get(offset..)?.get(..size)
}
