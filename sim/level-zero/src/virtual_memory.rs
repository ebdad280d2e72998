//! Reserved addresses, physical memory, and mappings of one into the other.

use std::sync::Arc;

use vramkeeper_ze::*;

use crate::devices::Device;
use crate::entry::{In, Out, Outcome, ensure, required};
use crate::memory::{Origin, Region};
use crate::state::{State, state};
use crate::store::{SMALL_PAGE, Span, Store, page_for};

pub struct Reservation {
    pub context: Handle,
    pub span: Span,
}

pub struct Physical {
    pub context: Handle,
    /// `None` for host memory.
    device: Option<Device>,
    store: Arc<Store>,
}

impl Physical {
    fn is_mapped(&self) -> bool {
        Arc::strong_count(&self.store) > 1
    }
}

fn whole_pages(size: usize) -> Outcome {
    ensure(size > 0 && size.is_multiple_of(page_for(size)), ZE_RESULT_ERROR_UNSUPPORTED_SIZE)
}

fn valid_access(access: u32) -> Outcome {
    ensure(access <= ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY, ZE_RESULT_ERROR_INVALID_ENUMERATION)
}

impl State {
    /// The reservation that holds `address`.
    pub fn reservation(&self, address: usize) -> Option<&Reservation> {
        let (start, reservation) = self.reservations.range(..=address).next_back()?;
        (address - start < reservation.span.size).then_some(reservation)
    }

    /// The starts of the mappings that make up the range exactly, with no gap.
    fn mappings(&mut self, context: Handle, start: usize, size: usize) -> Outcome<Vec<usize>> {
        self.contexts.get(context)?;
        ensure(size > 0, ZE_RESULT_ERROR_UNSUPPORTED_SIZE)?;
        let (mut starts, mut next) = (Vec::new(), start);
        while next - start < size {
            let region = self.region(context, next).ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
            let mapped = region.start == next && region.origin == Origin::Mapped;
            ensure(mapped, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
            starts.push(std::mem::replace(&mut next, region.end()));
        }
        ensure(next - start == size, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        Ok(starts)
    }
}

entries! {
    fn zeVirtualMemQueryPageSize(context: Handle, device: Handle, size: usize, page: Out<usize>) {
        state().device_in(context, device)?;
        ensure(size > 0, ZE_RESULT_ERROR_UNSUPPORTED_SIZE)?;
        *required(page)? = page_for(size);
        Ok(())
    }

    fn zeVirtualMemReserve(context: Handle, _hint: usize, size: usize, out: Out<usize>) {
        let mut state = state();
        state.contexts.get(context)?;
        whole_pages(size)?;
        let (out, span) = (required(out)?, Span::new(size, page_for(size))?);
        *out = span.start;
        state.reservations.insert(span.start, Reservation { context, span });
        Ok(())
    }

    /// What is mapped in the range is unmapped; its physical memory lives on.
    fn zeVirtualMemFree(context: Handle, start: usize, size: usize) {
        let mut state = state();
        state.contexts.get(context)?;
        let found = state.reservations.get(&start);
        let exact = found.is_some_and(|found| found.context == context && found.span.size == size);
        ensure(exact, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        ensure(!state.will_touch(start, size), ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE)?;
        state.regions.retain(|at, _| !(start..start + size).contains(at));
        state.reservations.remove(&start);
        Ok(())
    }

    fn zePhysicalMemCreate(
        context: Handle,
        device: Handle,
        desc: In<ze_physical_mem_desc_t>,
        out: Out<Handle>,
    ) {
        let (desc, out) = (required(desc)?, required(out)?);
        let mut state = state();
        state.contexts.get(context)?;
        let on_device = desc.flags & ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST == 0;
        let device = on_device.then(|| state.device_in(context, device)).transpose()?;
        whole_pages(desc.size)?;
        let store = Arc::new(Store::new(desc.size, SMALL_PAGE, device)?);
        *out = state.physical.add(Physical { context, device, store });
        Ok(())
    }

    fn zePhysicalMemDestroy(context: Handle, handle: Handle) {
        let mut state = state();
        let physical = state.physical.get(handle)?;
        ensure(physical.context == context, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        ensure(!physical.is_mapped(), ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE)?;
        state.physical.remove(handle).map(drop)
    }

    /// A handle is mapped whole, and at one place at a time.
    fn zeVirtualMemMap(
        context: Handle,
        start: usize,
        size: usize,
        handle: Handle,
        offset: usize,
        access: u32,
    ) {
        let mut state = state();
        valid_access(access)?;
        whole_pages(size)?;
        ensure(start.is_multiple_of(page_for(size)), ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT)?;
        let reserved = state.reservation(start).is_some_and(|Reservation { context: of, span }| {
            *of == context && size <= span.start + span.size - start
        });
        let vacant = reserved
            && state.any_region(start).is_none()
            && state.regions.range(start..start + size).next().is_none();
        let physical = state.physical.get(handle)?;
        let usable = physical.context == context && !physical.is_mapped();
        let whole = offset == 0 && size == physical.store.view.size;
        ensure(vacant && usable && whole, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        let memory_type = physical.device.map_or(ZE_MEMORY_TYPE_HOST, |_| ZE_MEMORY_TYPE_DEVICE);
        let mut region =
            Region::new(context, physical.device, memory_type, physical.store.clone(), size);
        (region.start, region.origin, region.access) = (start, Origin::Mapped, access);
        state.regions.insert(start, region);
        Ok(())
    }

    fn zeVirtualMemUnmap(context: Handle, start: usize, size: usize) {
        let mut state = state();
        let starts = state.mappings(context, start, size)?;
        ensure(!state.will_touch(start, size), ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE)?;
        starts.iter().for_each(|start| drop(state.regions.remove(start)));
        Ok(())
    }

    fn zeVirtualMemSetAccessAttribute(context: Handle, start: usize, size: usize, access: u32) {
        let mut state = state();
        valid_access(access)?;
        for start in state.mappings(context, start, size)? {
            state.regions.entry(start).and_modify(|region| region.access = access);
        }
        Ok(())
    }

    fn zeVirtualMemGetAccessAttribute(
        context: Handle,
        start: usize,
        size: usize,
        access: Out<u32>,
        extent: Out<usize>,
    ) {
        let mut state = state();
        let region = state.region(context, start).ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        *required(access)? = region.access;
        *required(extent)? = size.min(region.end() - start);
        Ok(())
    }
}
