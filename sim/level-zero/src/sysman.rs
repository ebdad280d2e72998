//! The management interface: cards and their memory modules, one to a tile.

use vramkeeper_ze::*;

use crate::devices::{CARDS, Device};
use crate::drivers::{self, DRIVER};
use crate::entry::{Array, Out, Outcome, required};

/// A module's handle is its device's with this bit flipped, so neither passes for the other.
const MODULE: usize = 0x8000;

fn device_of(module: Handle) -> Outcome<Device> {
    Device::of(Handle(module.0 ^ MODULE))
}

entries! {
    fn zesInit(_flags: u32) {
        Ok(())
    }

    fn zesDriverGet(count: Out<u32>, drivers: Array<Handle>) {
        drivers.list_handles(count, &[DRIVER])
    }

    fn zesDeviceGet(driver: Handle, count: Out<u32>, devices: Array<Handle>) {
        drivers::known(driver)?;
        devices.list_handles(count, &CARDS.map(Device::handle))
    }

    /// The UUID is a structure passed by value, which takes two registers.
    fn zesDriverGetDeviceByUuidExp(
        driver: Handle,
        low: u64,
        high: u64,
        card: Out<Handle>,
        is_tile: Out<u8>,
        tile: Out<u32>,
    ) {
        drivers::known(driver)?;
        let uuid = (u128::from(high) << 64 | u128::from(low)).to_le_bytes();
        let device = Device::all().find(|device| device.uuid() == uuid);
        let device = device.ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        *required(card)? = device.root().handle();
        *required(is_tile)? = device.tile.is_some().into();
        *required(tile)? = device.tile.unwrap_or(0) as u32;
        Ok(())
    }

    fn zesDeviceGetProperties(device: Handle, properties: Out<zes_device_properties_t>) {
        let (device, properties) = (Device::of(device)?, required(properties)?);
        device.describe(&mut properties.core);
        properties.numSubdevices = device.sub_devices().count() as u32;
        Ok(())
    }

    fn zesDeviceEnumMemoryModules(device: Handle, count: Out<u32>, modules: Array<Handle>) {
        let card = Device::of(device)?.root();
        let mut owners: Vec<_> = card.sub_devices().collect();
        if owners.is_empty() {
            owners.push(card);
        }
        modules.list(count, &owners, |module, owner| *module = Handle(owner.handle().0 ^ MODULE))
    }

    fn zesMemoryGetProperties(module: Handle, properties: Out<zes_mem_properties_t>) {
        let (device, properties) = (device_of(module)?, required(properties)?);
        *properties = zes_mem_properties_t {
            r#type: 0,
            onSubdevice: device.tile.is_some().into(),
            subdeviceId: device.tile.unwrap_or(0) as u32,
            location: ZES_MEM_LOC_DEVICE,
            physicalSize: device.size() as u64,
            busWidth: -1,
            numChannels: -1,
            ..*properties
        };
        Ok(())
    }

    fn zesMemoryGetState(module: Handle, out: Out<zes_mem_state_t>) {
        let (device, out) = (device_of(module)?, required(out)?);
        out.health = ZES_MEM_HEALTH_OK;
        (out.free, out.size) = (device.free() as u64, device.size() as u64);
        Ok(())
    }
}
