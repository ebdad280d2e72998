//! Images. They take room on the device; no command reads or writes them.

use vramkeeper_ze::*;

use crate::entry::{In, Out, ensure, required};
use crate::state::state;
use crate::store::{SMALL_PAGE, Store};

pub struct Image {
    pub context: Handle,
    store: Store,
}

entries! {
    fn zeImageCreate(context: Handle, device: Handle, desc: In<ze_image_desc_t>, out: Out<Handle>) {
        let mut state = state();
        let (device, out) = (state.device_in(context, device)?, required(out)?);
        let size = required(desc)?.packed_size() as usize;
        ensure((1..=device.size()).contains(&size), ZE_RESULT_ERROR_UNSUPPORTED_SIZE)?;
        let store = Store::new(size.next_multiple_of(SMALL_PAGE), 0, Some(device))?;
        *out = state.images.add(Image { context, store });
        Ok(())
    }

    fn zeImageDestroy(image: Handle) {
        state().images.remove(image).map(drop)
    }

    fn zeImageGetMemoryPropertiesExp(image: Handle, out: Out<ze_image_memory_properties_exp_t>) {
        required(out)?.size = state().images.get(image)?.store.view.size as u64;
        Ok(())
    }
}
