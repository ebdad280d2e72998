//! The part of `nvml.h` that we use.

use std::ffi::c_void;

use vramkeeper_core::units::Bytes;

use crate::lookup::imports;

pub type Status = u32;
pub const SUCCESS: Status = 0;
pub const FUNCTION_NOT_FOUND: Status = 13;
pub const UNKNOWN: Status = 999;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Device(*mut c_void);

#[repr(C)]
pub struct Memory {
    pub total: Bytes,
    pub free: Bytes,
    pub used: Bytes,
}

#[derive(Default)]
#[repr(C)]
pub struct Memory2 {
    pub version: u32,
    pub total: Bytes,
    pub reserved: Bytes,
    pub free: Bytes,
    pub used: Bytes,
}

impl Memory2 {
    pub const VERSION: u32 = size_of::<Memory2>() as u32 | 2 << 24;
}

#[derive(Default)]
#[repr(C)]
pub struct PciInfo {
    legacy_bus_id: [u8; 16],
    numbers: [u32; 5],
    pub bus_id: [u8; 32],
}

/// Room for any name or UUID.
pub type Text = [u8; 96];

imports! {
    library crate::nvml::LIBRARY, status Status, missing FUNCTION_NOT_FOUND;
    safe fn nvmlDeviceGetIndex(device: Device, index: &mut u32);
    safe fn nvmlDeviceGetMemoryInfo_v2(device: Device, memory: &mut Memory2);
    safe fn nvmlDeviceGetName(device: Device, name: &mut Text, length: u32);
    safe fn nvmlDeviceGetPciInfo_v3(device: Device, pci: &mut PciInfo);
    safe fn nvmlDeviceGetUUID(device: Device, uuid: &mut Text, length: u32);
}
