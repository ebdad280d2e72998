//! Finding cards, and what they say about themselves.

use std::ffi::{CStr, c_char};

use vramkeeper_sim_card::identity;

use crate::{Error, Outcome, entries, put, put_text, ready};

const FIRST_HANDLE: usize = 0x5100;

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Device(usize);

impl Device {
    pub fn card(self) -> Outcome<usize> {
        let card = self.0.wrapping_sub(FIRST_HANDLE);
        if card < ready()?.0.cards { Ok(card) } else { Err(Error::InvalidArgument) }
    }
}

#[repr(C)]
struct PciInfo {
    legacy_bus_id: [u8; 16],
    domain: u32,
    bus: u32,
    device: u32,
    device_id: u32,
    subsystem_id: u32,
    bus_id: [u8; 32],
}

fn padded<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|index| text.as_bytes().get(index).copied().unwrap_or(0))
}

fn by_index(index: u32, out: *mut Device) -> Outcome {
    let device = Device(FIRST_HANDLE + index as usize);
    device.card().and_then(|_| put(out, device))
}

fn by_text(text: *const c_char, out: *mut Device, is: fn(usize, &str) -> bool) -> Outcome {
    let cards = ready()?.0.cards;
    if text.is_null() {
        return Err(Error::InvalidArgument);
    }
    // SAFETY: the caller of the entry point passed a C string.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    by_index((0..cards).find(|&card| is(card, &text)).ok_or(Error::NotFound)? as u32, out)
}

entries!(
    fn nvmlDeviceGetCount(out: *mut u32) {
        put(out, ready()?.0.cards as u32)
    }
    fn nvmlDeviceGetCount_v2(out: *mut u32) {
        put(out, ready()?.0.cards as u32)
    }
    fn nvmlDeviceGetHandleByIndex(index: u32, out: *mut Device) {
        by_index(index, out)
    }
    fn nvmlDeviceGetHandleByIndex_v2(index: u32, out: *mut Device) {
        by_index(index, out)
    }
    fn nvmlDeviceGetHandleByUUID(uuid: *const c_char, out: *mut Device) {
        by_text(uuid, out, |card, uuid| identity::uuid_text(card) == uuid)
    }
    fn nvmlDeviceGetHandleByPciBusId_v2(address: *const c_char, out: *mut Device) {
        by_text(address, out, identity::has_pci_address)
    }
    fn nvmlDeviceGetIndex(device: Device, out: *mut u32) {
        put(out, device.card()? as u32)
    }
    fn nvmlDeviceGetMinorNumber(device: Device, out: *mut u32) {
        put(out, device.card()? as u32)
    }
    fn nvmlDeviceGetName(device: Device, buffer: *mut c_char, room: u32) {
        device.card().and_then(|_| put_text(identity::NAME, buffer, room))
    }
    fn nvmlDeviceGetUUID(device: Device, buffer: *mut c_char, room: u32) {
        put_text(&identity::uuid_text(device.card()?), buffer, room)
    }
    fn nvmlDeviceGetPciInfo_v3(device: Device, out: *mut PciInfo) {
        let card = device.card()?;
        let text = identity::pci_text(card);
        let info = PciInfo {
            legacy_bus_id: padded(&text),
            domain: 0,
            bus: identity::pci_bus(card),
            device: 0,
            device_id: 0x10de,
            subsystem_id: 0,
            bus_id: padded(&format!("0000{text}")),
        };
        put(out, info)
    }
    fn nvmlDeviceGetCudaComputeCapability(device: Device, major: *mut i32, minor: *mut i32) {
        device.card()?;
        put(major, identity::COMPUTE_CAPABILITY.0)?;
        put(minor, identity::COMPUTE_CAPABILITY.1)
    }
    fn nvmlDeviceIsMigDeviceHandle(device: Device, out: *mut u32) {
        device.card().and_then(|_| put(out, 0))
    }
    fn nvmlDeviceGetMigMode(device: Device, _current: *mut u32, _pending: *mut u32) {
        device.card().and(Err(Error::NotSupported))
    }
    fn nvmlDeviceGetUtilizationRates(device: Device, _out: *mut [u32; 2]) {
        device.card().and(Err(Error::NotSupported))
    }
);
