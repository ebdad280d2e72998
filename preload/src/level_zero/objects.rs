//! Memory that the program holds by a handle: physical memory and images.

use vramkeeper_core::backend::{Fault, persist};
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::pool::{Cost, Entry, Ledger};
use vramkeeper_core::units::Bytes;
use vramkeeper_ze::*;

use super::cards;
use super::driver::{self, fault, fetch, refusal};

pub static PHYSICAL: Ledger = Ledger::new();
pub static IMAGES: Ledger = Ledger::new();

/// `call` has the driver create the memory, and gives its handle.
pub fn create_physical(
    context: Handle,
    device: Handle,
    desc: &ze_physical_mem_desc_t,
    call: impl Fn() -> Result<Handle, Status>,
) -> Result<(), Status> {
    let on_host = desc.flags & ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST != 0;
    let (kind, card) = match on_host {
        true => (Kind::Pinned, cards::for_host().map(|device| device.card)),
        false => (Kind::Vmm, Some(cards::device(device)?.card)),
    };
    let Some(card) = card else { return call().map(drop) };
    let (size, owner) = (Bytes::from(desc.size), context.0 as u64);
    let entry = Entry { account: card.account(), kind, size, owner, cost: Cost::Exactly(size) };
    let created = PHYSICAL.admit(entry, || key(call()));
    created.map(drop).map_err(|fault| refusal(kind, fault))
}

/// Only the driver knows how it pads an image, so the image is made first and charged second.
pub fn create_image(
    context: Handle,
    device: Handle,
    desc: &ze_image_desc_t,
    call: impl Fn() -> Result<Handle, Status>,
) -> Result<(), Status> {
    let (account, kind) = (cards::device(device)?.card.account(), Kind::Array);
    let packed = Bytes(desc.packed_size());
    let image = persist(account, kind, packed, || key(call()));
    let image = Handle(image.map_err(|fault| refusal(kind, fault))? as usize);
    let padded = fetch(|properties: &mut ze_image_memory_properties_exp_t| {
        properties.stype = ZE_STRUCTURE_TYPE_IMAGE_MEMORY_EXP_PROPERTIES;
        driver::zeImageGetMemoryPropertiesExp(image, properties)
    });
    let size = padded.map_or(packed, |properties| Bytes(properties.size));
    let entry = Entry { account, kind, size, owner: context.0 as u64, cost: Cost::Exactly(size) };
    IMAGES.admit(entry, || Ok(image.0 as u64)).map(drop).map_err(|fault| {
        driver::zeImageDestroy(image);
        refusal(kind, fault)
    })
}

fn key(created: Result<Handle, Status>) -> Result<u64, Fault> {
    created.map(|handle| handle.0 as u64).map_err(fault)
}

pub fn destroy(ledger: &Ledger, handle: Handle, call: impl FnOnce() -> Status) -> Status {
    status(ledger.free(handle.0 as u64, || check(call())).map(drop))
}

pub fn retire(owner: u64) {
    PHYSICAL.drain(owner);
    IMAGES.drain(owner);
}
