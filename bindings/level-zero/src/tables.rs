//! Where each function lies in the tables that `…Get…ProcAddrTable` fills.

/// One function's place in its table.
pub struct Slot {
    /// The function that fills the table, such as `zeGetMemProcAddrTable`.
    pub table: &'static str,
    pub index: usize,
    pub function: &'static str,
    /// The minor version of the API that added it. Callers of older ones have shorter tables.
    pub since: u32,
}

/// The slots that the table of that name has for a caller that asks for API `version`.
pub fn slots(table: &str, version: u32) -> impl Iterator<Item = &'static Slot> {
    SLOTS.iter().filter(move |slot| slot.table == table && api_version(slot.since) <= version)
}

/// `ZE_MAKE_VERSION(1, minor)`.
pub const fn api_version(minor: u32) -> u32 {
    1 << 16 | minor
}

macro_rules! tables {
    ($($table:ident { $($index:literal $function:ident $(since $since:literal)?,)* })*) => {
        /// Every slot that the preload or the simulated driver uses.
        pub const SLOTS: &[Slot] = &[$($(Slot {
            table: stringify!($table),
            index: $index,
            function: stringify!($function),
            since: 0 $(+ $since)?,
        },)*)*];
    };
}

tables! {
    zeGetGlobalProcAddrTable {
        0 zeInit,
        1 zeInitDrivers since 10,
    }
    zeGetDriverProcAddrTable {
        0 zeDriverGet,
        1 zeDriverGetApiVersion,
        2 zeDriverGetProperties,
        3 zeDriverGetIpcProperties,
        4 zeDriverGetExtensionProperties,
        5 zeDriverGetExtensionFunctionAddress,
        8 zeDriverGetDefaultContext since 14,
    }
    zeGetDeviceProcAddrTable {
        0 zeDeviceGet,
        1 zeDeviceGetSubDevices,
        2 zeDeviceGetProperties,
        3 zeDeviceGetComputeProperties,
        4 zeDeviceGetModuleProperties,
        5 zeDeviceGetCommandQueueGroupProperties,
        6 zeDeviceGetMemoryProperties,
        7 zeDeviceGetMemoryAccessProperties,
        8 zeDeviceGetCacheProperties,
        9 zeDeviceGetImageProperties,
        11 zeDeviceGetP2PProperties,
        12 zeDeviceCanAccessPeer,
        13 zeDeviceGetStatus,
        14 zeDeviceGetGlobalTimestamps since 1,
        17 zeDevicePciGetPropertiesExt since 3,
        18 zeDeviceGetRootDevice since 7,
    }
    zeGetContextProcAddrTable {
        0 zeContextCreate,
        1 zeContextDestroy,
        2 zeContextGetStatus,
        4 zeContextMakeMemoryResident,
        5 zeContextEvictMemory,
        8 zeContextCreateEx since 1,
    }
    zeGetCommandQueueProcAddrTable {
        0 zeCommandQueueCreate,
        1 zeCommandQueueDestroy,
        2 zeCommandQueueExecuteCommandLists,
        3 zeCommandQueueSynchronize,
    }
    zeGetCommandListProcAddrTable {
        0 zeCommandListCreate,
        1 zeCommandListCreateImmediate,
        2 zeCommandListDestroy,
        3 zeCommandListClose,
        4 zeCommandListReset,
        6 zeCommandListAppendBarrier,
        8 zeCommandListAppendMemoryCopy,
        9 zeCommandListAppendMemoryFill,
        16 zeCommandListAppendMemoryPrefetch,
        17 zeCommandListAppendMemAdvise,
        18 zeCommandListAppendSignalEvent,
        19 zeCommandListAppendWaitOnEvents,
        20 zeCommandListAppendEventReset,
        28 zeCommandListHostSynchronize since 6,
    }
    zeGetFenceProcAddrTable {
        0 zeFenceCreate,
        1 zeFenceDestroy,
        2 zeFenceHostSynchronize,
        3 zeFenceQueryStatus,
        4 zeFenceReset,
    }
    zeGetEventPoolProcAddrTable {
        0 zeEventPoolCreate,
        1 zeEventPoolDestroy,
        7 zeEventPoolGetFlags since 9,
    }
    zeGetEventProcAddrTable {
        0 zeEventCreate,
        1 zeEventDestroy,
        2 zeEventHostSignal,
        3 zeEventHostSynchronize,
        4 zeEventQueryStatus,
        5 zeEventHostReset,
        8 zeEventGetEventPool since 9,
        16 zeEventGetCounterBasedFlags since 15,
    }
    zeGetImageProcAddrTable {
        1 zeImageCreate,
        2 zeImageDestroy,
    }
    zeGetImageExpProcAddrTable {
        0 zeImageGetMemoryPropertiesExp since 2,
    }
    zeGetModuleProcAddrTable {
        0 zeModuleCreate,
    }
    zeGetMemProcAddrTable {
        0 zeMemAllocShared,
        1 zeMemAllocDevice,
        2 zeMemAllocHost,
        3 zeMemFree,
        4 zeMemGetAllocProperties,
        5 zeMemGetAddressRange,
        6 zeMemGetIpcHandle,
        7 zeMemOpenIpcHandle,
        8 zeMemCloseIpcHandle,
        9 zeMemFreeExt since 3,
        10 zeMemPutIpcHandle since 6,
        12 zeMemGetIpcHandleWithProperties since 15,
    }
    zeGetPhysicalMemProcAddrTable {
        0 zePhysicalMemCreate,
        1 zePhysicalMemDestroy,
    }
    zeGetVirtualMemProcAddrTable {
        0 zeVirtualMemReserve,
        1 zeVirtualMemFree,
        2 zeVirtualMemQueryPageSize,
        3 zeVirtualMemMap,
        4 zeVirtualMemUnmap,
        5 zeVirtualMemSetAccessAttribute,
        6 zeVirtualMemGetAccessAttribute,
    }
    zesGetGlobalProcAddrTable {
        0 zesInit since 5,
    }
    zesGetDriverProcAddrTable {
        2 zesDriverGet since 5,
    }
    zesGetDriverExpProcAddrTable {
        0 zesDriverGetDeviceByUuidExp since 9,
    }
    zesGetDeviceProcAddrTable {
        0 zesDeviceGetProperties,
        16 zesDeviceEnumMemoryModules,
        29 zesDeviceGet since 5,
    }
    zesGetMemoryProcAddrTable {
        0 zesMemoryGetProperties,
        1 zesMemoryGetState,
    }
}
