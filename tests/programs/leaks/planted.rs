//! Leaks through cudarc, or with an argument drops what it took.

use cudarc::driver::{CudaContext, DriverError};

fn main() -> Result<(), DriverError> {
    let stream = CudaContext::new(0)?.default_stream();
    let weights = stream.alloc_zeros::<f32>(25_001)?; // site: weights
    if std::env::args().len() == 1 {
        std::mem::forget(weights);
    }
    Ok(())
}
