//! The driver object and its extensions.

use std::ffi::{CStr, c_char, c_void};

use vramkeeper_ze::*;

use crate::entry::{Array, Out, Outcome, c_text, ensure, required};
use crate::state::bad_handle;

pub const DRIVER: Handle = Handle(0x10);

const EXTENSIONS: [&str; 6] = [
    "ZE_extension_memory_free_policies",
    "ZE_extension_pci_properties",
    "ZE_extension_device_usablemem_size_properties",
    "ZE_experimental_relaxed_allocation_limits",
    "ZE_experimental_image_memory_properties",
    "ZE_experimental_event_pool_counter_based",
];

pub fn known(driver: Handle) -> Outcome {
    ensure(driver == DRIVER, bad_handle(driver))
}

entries! {
    fn zeInit(_flags: u32) {
        Ok(())
    }

    fn zeInitDrivers(count: Out<u32>, drivers: Array<Handle>, _wanted: *const c_void) {
        drivers.list_handles(count, &[DRIVER])
    }

    fn zeDriverGet(count: Out<u32>, drivers: Array<Handle>) {
        drivers.list_handles(count, &[DRIVER])
    }

    fn zeDriverGetApiVersion(driver: Handle, version: Out<u32>) {
        known(driver)?;
        *required(version)? = api_version(15);
        Ok(())
    }

    fn zeDriverGetProperties(driver: Handle, properties: Out<ze_driver_properties_t>) {
        known(driver)?;
        let properties = required(properties)?;
        properties.uuid = *b"simulated-driver";
        // 1.6.40000: the SYCL runtime turns features off for builds that it knows to be old.
        properties.driverVersion = 0x0106_0000 | 40_000;
        Ok(())
    }

    fn zeDriverGetIpcProperties(driver: Handle, properties: Out<ze_driver_ipc_properties_t>) {
        known(driver)?;
        required(properties)?.flags = ZE_IPC_PROPERTY_FLAG_MEMORY;
        Ok(())
    }

    fn zeDriverGetExtensionProperties(
        driver: Handle,
        count: Out<u32>,
        extensions: Array<ze_driver_extension_properties_t>,
    ) {
        known(driver)?;
        extensions.list(count, &EXTENSIONS, |extension, name| {
            extension.name = c_text(name);
            extension.version = api_version(0);
        })
    }

    fn zeDriverGetExtensionFunctionAddress(
        driver: Handle,
        name: *const c_char,
        address: Out<*const ()>,
    ) {
        known(driver)?;
        ensure(!name.is_null(), ZE_RESULT_ERROR_INVALID_NULL_POINTER)?;
        // SAFETY: the caller passes a C string.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        *required(address)? = crate::tables::find(&name).ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        Ok(())
    }
}
