//! The simulated cards: the first is one piece, and the second has two tiles.

use std::ffi::c_void;
use std::sync::{LazyLock, Mutex};

use vramkeeper_ze::*;

use crate::drivers;
use crate::entry::{Array, Out, Outcome, c_text, ensure, required};
use crate::state::{bad_handle, state};

const TILE_SIZE: usize = 4 << 30;
/// The largest allocation that needs no relaxed-limits descriptor.
pub const LARGEST_ALLOCATION: usize = 2 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Device {
    pub card: usize,
    pub tile: Option<usize>,
}

const TILES: [usize; 2] = [1, 2];
pub const CARDS: [Device; 2] = [Device { card: 0, tile: None }, Device { card: 1, tile: None }];

/// Bytes in use, by card and tile.
static USED: Mutex<[[usize; 2]; 2]> = Mutex::new([[0; 2]; 2]);

/// As with Intel's driver, tiles are sub-devices only when this variable asks for it.
static COMPOSITE: LazyLock<bool> = LazyLock::new(|| {
    std::env::var_os("ZE_FLAT_DEVICE_HIERARCHY").is_some_and(|value| value == "COMPOSITE")
});

impl Device {
    pub fn handle(self) -> Handle {
        Handle(0x1000 + self.card * 0x100 + self.tile.map_or(0, |tile| tile + 1) * 0x10)
    }

    pub fn all() -> impl Iterator<Item = Device> {
        CARDS.into_iter().flat_map(|card| card.sub_devices().chain([card]))
    }

    pub fn of(handle: Handle) -> Outcome<Device> {
        Device::all().find(|device| device.handle() == handle).ok_or(bad_handle(handle))
    }

    pub fn root(self) -> Device {
        CARDS[self.card]
    }

    pub fn sub_devices(self) -> impl Iterator<Item = Device> {
        let split = *COMPOSITE && self.tiles().len() > 1;
        self.tiles().filter(move |_| split).map(move |tile| Device { tile: Some(tile), ..self })
    }

    fn tiles(self) -> std::ops::Range<usize> {
        self.tile.map_or(0..TILES[self.card], |tile| tile..tile + 1)
    }

    pub fn size(self) -> usize {
        self.tiles().len() * TILE_SIZE
    }

    pub fn free(self) -> usize {
        self.size() - USED.lock().unwrap()[self.card][self.tiles()].iter().sum::<usize>()
    }

    /// A card spreads its memory evenly over its tiles.
    pub fn take(self, size: usize) -> Outcome {
        let share = size / self.tiles().len();
        let mut used = USED.lock().unwrap();
        let tiles = &mut used[self.card][self.tiles()];
        let fits = tiles.iter().all(|used| share <= TILE_SIZE - used);
        ensure(fits, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)?;
        tiles.iter_mut().for_each(|used| *used += share);
        Ok(())
    }

    pub fn give_back(self, size: usize) {
        let share = size / self.tiles().len();
        USED.lock().unwrap()[self.card][self.tiles()].iter_mut().for_each(|used| *used -= share);
    }

    pub fn uuid(self) -> [u8; 16] {
        let mut uuid = *b"\x86\x80simulated-ze\0\0";
        uuid[14] = self.card as u8;
        uuid[15] = self.tile.map_or(0, |tile| tile as u8 + 1);
        uuid
    }

    pub fn describe(self, properties: &mut ze_device_properties_t) {
        *properties = ze_device_properties_t {
            r#type: ZE_DEVICE_TYPE_GPU,
            vendorId: 0x8086,
            // The SYCL runtime picks its defaults by this number, which is a two-tile card's.
            deviceId: 0x0bd5,
            flags: self.tile.map_or(0, |_| ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE),
            subdeviceId: self.tile.unwrap_or(0) as u32,
            coreClockRate: 1000,
            maxMemAllocSize: LARGEST_ALLOCATION as u64,
            maxHardwareContexts: 64,
            maxCommandQueuePriority: 0,
            numThreadsPerEU: 8,
            physicalEUSimdWidth: 16,
            numEUsPerSubslice: 8,
            numSubslicesPerSlice: 4,
            numSlices: self.tiles().len() as u32,
            timerResolution: 1,
            timestampValidBits: 64,
            kernelTimestampValidBits: 64,
            uuid: self.uuid(),
            name: c_text("Simulated Level Zero GPU"),
            ..*properties
        };
    }
}

entries! {
    fn zeDeviceGet(driver: Handle, count: Out<u32>, devices: Array<Handle>) {
        drivers::known(driver)?;
        devices.list_handles(count, &CARDS.map(Device::handle))
    }

    fn zeDeviceGetSubDevices(device: Handle, count: Out<u32>, devices: Array<Handle>) {
        let tiles: Vec<_> = Device::of(device)?.sub_devices().map(Device::handle).collect();
        devices.list_handles(count, &tiles)
    }

    fn zeDeviceGetRootDevice(device: Handle, root: Out<Handle>) {
        let device = Device::of(device)?;
        *required(root)? = device.tile.map_or(Handle::NULL, |_| device.root().handle());
        Ok(())
    }

    fn zeDeviceGetProperties(device: Handle, properties: Out<ze_device_properties_t>) {
        let (device, properties) = (Device::of(device)?, required(properties)?);
        device.describe(properties);
        // SAFETY: the caller's chain is valid, and each member is of the type that it states.
        unsafe {
            for (kind, member) in chain(properties.pNext) {
                if kind == ZE_STRUCTURE_TYPE_DEVICE_USABLEMEM_SIZE_EXT_PROPERTIES {
                    let usable = member.cast::<ze_device_usablemem_size_ext_properties_t>();
                    (*usable).currUsableMemSize = device.free() as u64;
                }
            }
        }
        Ok(())
    }

    fn zeDeviceGetComputeProperties(device: Handle, out: Out<ze_device_compute_properties_t>) {
        Device::of(device)?;
        let out = required(out)?;
        out.maxTotalGroupSize = 1024;
        [out.maxGroupSizeX, out.maxGroupSizeY, out.maxGroupSizeZ] = [1024; 3];
        [out.maxGroupCountX, out.maxGroupCountY, out.maxGroupCountZ] = [u32::MAX; 3];
        out.maxSharedLocalMemory = 64 << 10;
        out.numSubGroupSizes = 2;
        out.subGroupSizes = [16, 32, 0, 0, 0, 0, 0, 0];
        Ok(())
    }

    /// The device runs no modules, so it has no property of theirs to set.
    fn zeDeviceGetModuleProperties(device: Handle, _properties: *mut c_void) {
        Device::of(device).map(drop)
    }

    /// Images take room but cannot be sampled, so there is no property of theirs to set.
    fn zeDeviceGetImageProperties(device: Handle, _properties: *mut c_void) {
        Device::of(device).map(drop)
    }

    fn zeDeviceGetCommandQueueGroupProperties(
        device: Handle,
        count: Out<u32>,
        groups: Array<ze_command_queue_group_properties_t>,
    ) {
        Device::of(device)?;
        let copy = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
        let engines = [ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE | copy, copy];
        groups.list(count, &engines, |group, flags| {
            group.flags = *flags;
            group.maxMemoryFillPatternSize = 128;
            group.numQueues = 1;
        })
    }

    fn zeDeviceGetMemoryProperties(
        device: Handle,
        count: Out<u32>,
        modules: Array<ze_device_memory_properties_t>,
    ) {
        modules.list(count, &[Device::of(device)?.size()], |module, size| {
            (module.flags, module.maxClockRate, module.maxBusWidth) = (0, 1000, 64);
            module.totalSize = *size as u64;
            module.name = c_text("simulated");
        })
    }

    fn zeDeviceGetMemoryAccessProperties(
        device: Handle,
        out: Out<ze_device_memory_access_properties_t>,
    ) {
        const READ_WRITE_AND_ATOMIC: u32 = 3;
        Device::of(device)?;
        let out = required(out)?;
        out.hostAllocCapabilities = READ_WRITE_AND_ATOMIC;
        out.deviceAllocCapabilities = READ_WRITE_AND_ATOMIC;
        out.sharedSingleDeviceAllocCapabilities = READ_WRITE_AND_ATOMIC;
        (out.sharedCrossDeviceAllocCapabilities, out.sharedSystemAllocCapabilities) = (0, 0);
        Ok(())
    }

    fn zeDeviceGetCacheProperties(
        device: Handle,
        count: Out<u32>,
        caches: Array<ze_device_cache_properties_t>,
    ) {
        Device::of(device)?;
        caches.list(count, &[1 << 20], |cache, size| (cache.flags, cache.cacheSize) = (0, *size))
    }

    fn zeDeviceGetP2PProperties(device: Handle, to: Handle, out: Out<ze_device_p2p_properties_t>) {
        Device::of(device).and(Device::of(to))?;
        required(out)?.flags = ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS;
        Ok(())
    }

    fn zeDeviceCanAccessPeer(device: Handle, peer: Handle, can: Out<u8>) {
        Device::of(device).and(Device::of(peer))?;
        *required(can)? = 1;
        Ok(())
    }

    fn zeDeviceGetStatus(device: Handle) {
        Device::of(device)?;
        ensure(!state().lost, ZE_RESULT_ERROR_DEVICE_LOST)
    }

    fn zeDeviceGetGlobalTimestamps(device: Handle, on_host: Out<u64>, on_device: Out<u64>) {
        Device::of(device)?;
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        (*required(on_host)?, *required(on_device)?) = (now, now);
        Ok(())
    }

    fn zeDevicePciGetPropertiesExt(device: Handle, pci: Out<ze_pci_ext_properties_t>) {
        let pci = required(pci)?;
        pci.address = [0, 0xe0 + Device::of(device)?.card as u32, 0, 0];
        // All ones is how the API says that the speed is unknown.
        pci.maxSpeed = [-1; 2];
        Ok(())
    }
}
