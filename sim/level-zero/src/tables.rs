//! The driver's only exports: the functions with which the loader has its tables filled.

use vramkeeper_ze::*;

use crate::{
    commands, contexts, devices, drivers, events, faults, images, ipc, memory, sysman,
    virtual_memory,
};

/// The entry point of that name, unless it is to be missing.
pub fn find(name: &str) -> Option<*const ()> {
    if faults::is_hidden(name) {
        return None;
    }
    if name == "zeDriverGetDefaultContext" {
        return Some(contexts::zeDriverGetDefaultContext as *const ());
    }
    let modules = [
        commands::find,
        contexts::find,
        devices::find,
        drivers::find,
        events::find,
        faults::find,
        images::find,
        ipc::find,
        memory::find,
        sysman::find,
        virtual_memory::find,
    ];
    modules.into_iter().find_map(|find| find(name))
}

/// The loader turns down a driver that lacks one of these, even where the table stays empty.
macro_rules! table_fillers {
    ($($name:ident)*) => {$(
        /// # Safety
        /// `table` is null or the table of this name, as API `version` lays it out.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(version: u32, table: *mut *const ()) -> Status {
            if table.is_null() {
                return ZE_RESULT_ERROR_INVALID_NULL_POINTER;
            }
            for slot in slots(stringify!($name), version) {
                // SAFETY: `slots` gives only those that this version's table has.
                unsafe { *table.add(slot.index) = find(slot.function).unwrap_or_default() };
            }
            ZE_RESULT_SUCCESS
        }
    )*};
}

table_fillers! {
    zeGetCommandListProcAddrTable zeGetCommandQueueProcAddrTable zeGetContextProcAddrTable
    zeGetDeviceExpProcAddrTable zeGetDeviceProcAddrTable zeGetDriverProcAddrTable
    zeGetEventExpProcAddrTable zeGetEventPoolProcAddrTable zeGetEventProcAddrTable
    zeGetFabricEdgeExpProcAddrTable zeGetFabricVertexExpProcAddrTable zeGetFenceProcAddrTable
    zeGetGlobalProcAddrTable zeGetImageExpProcAddrTable zeGetImageProcAddrTable
    zeGetKernelExpProcAddrTable zeGetKernelProcAddrTable zeGetMemProcAddrTable
    zeGetModuleBuildLogProcAddrTable zeGetModuleProcAddrTable zeGetPhysicalMemProcAddrTable
    zeGetSamplerProcAddrTable zeGetVirtualMemProcAddrTable zesGetDeviceProcAddrTable
    zesGetDiagnosticsProcAddrTable zesGetDriverExpProcAddrTable zesGetDriverProcAddrTable
    zesGetEngineProcAddrTable zesGetFabricPortProcAddrTable zesGetFanProcAddrTable
    zesGetFirmwareProcAddrTable zesGetFrequencyProcAddrTable zesGetGlobalProcAddrTable
    zesGetLedProcAddrTable zesGetMemoryProcAddrTable zesGetOverclockProcAddrTable
    zesGetPerformanceFactorProcAddrTable zesGetPowerProcAddrTable zesGetPsuProcAddrTable
    zesGetRasProcAddrTable zesGetSchedulerProcAddrTable zesGetStandbyProcAddrTable
    zesGetTemperatureProcAddrTable zetGetCommandListProcAddrTable zetGetContextProcAddrTable
    zetGetDebugProcAddrTable zetGetDeviceProcAddrTable zetGetKernelProcAddrTable
    zetGetMetricGroupExpProcAddrTable zetGetMetricGroupProcAddrTable zetGetMetricProcAddrTable
    zetGetMetricQueryPoolProcAddrTable zetGetMetricQueryProcAddrTable
    zetGetMetricStreamerProcAddrTable zetGetModuleProcAddrTable zetGetTracerExpProcAddrTable
}
