//! A round trip through cudarc, then blocks of 16 MiB until one is refused.

use cudarc::driver::{CudaContext, DriverError, result};

const BLOCK: usize = 16 << 20;

fn main() -> Result<(), DriverError> {
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let data: Vec<u32> = (0..10_000).collect();
    let uploaded = stream.clone_htod(&data)?;
    let mut copied = stream.alloc_zeros::<u32>(data.len())?;
    stream.memcpy_dtod(&uploaded, &mut copied)?;
    assert_eq!(stream.clone_dtoh(&copied)?, data);
    drop((uploaded, copied));

    // SAFETY: nothing reads the blocks.
    let take = || unsafe { stream.alloc::<u8>(BLOCK) };
    let mut blocks = Vec::new();
    let DriverError(refusal) = loop {
        match take() {
            Ok(block) => blocks.push(block),
            Err(error) => break error,
        }
    };
    blocks.pop();
    blocks.push(take()?);
    println!("{} MiB, {} blocks, {refusal:?}", result::mem_get_info()?.1 >> 20, blocks.len());
    Ok(())
}
