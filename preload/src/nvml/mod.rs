//! NVML's memory queries, so that `nvidia-smi` inside a job shows its quota and its use.

pub mod api;
mod memory;

use self::api::*;
use crate::lookup::hooks;

hooks! {
    library c"libnvidia-ml.so.1", prefix c"nvml", status Status,
    missing FUNCTION_NOT_FOUND, failed UNKNOWN;
    with call, real;
    nvmlDeviceGetMemoryInfo (device: Device, out: *mut Memory) => memory::first(device, call(), out.as_mut());
    nvmlDeviceGetMemoryInfo_v2 (device: Device, out: *mut Memory2) => memory::second(device, call(), out.as_mut());
}
