//! Pointers and structures as they cross the C boundary.
//!
//! Only an entry point's caller can make an [`In`], [`Out`] or [`Text`]. It promises, as `cuda.h`
//! demands, that each is null or valid.

use std::ffi::{CStr, c_char};

use vramkeeper_sim_card::identity::write_text;

use crate::error::{Outcome, valid};

/// An opaque handle of any kind.
pub type Handle = u64;

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub fn get(self) -> Outcome<T> {
        self.at(0)
    }

    pub fn at(self, index: usize) -> Outcome<T> {
        valid(!self.0.is_null())?;
        // SAFETY: see the module's comment.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    pub fn all(self, count: usize) -> Outcome<Vec<T>> {
        (0..count).map(|index| self.at(index)).collect()
    }

    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }
}

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    pub const NOWHERE: Self = Self(std::ptr::null_mut());

    pub fn check(self) -> Outcome {
        valid(!self.0.is_null())
    }

    pub fn set(self, value: T) -> Outcome {
        self.set_at(0, value)
    }

    pub fn set_at(self, index: usize, value: T) -> Outcome {
        self.check()?;
        // SAFETY: see the module's comment.
        unsafe { self.0.add(index).write_unaligned(value) };
        Ok(())
    }

    /// For an output that may be null.
    pub fn offer(self, value: T) {
        _ = self.set(value);
    }

    /// For an argument that goes both ways.
    pub fn get(self) -> Outcome<T> {
        In(self.0.cast_const()).get()
    }

    pub fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }
}

impl Out<c_char> {
    pub fn set_text(self, text: &str, room: i32) -> Outcome {
        self.check().and(valid(room > 0))?;
        // SAFETY: the caller gave the buffer's size.
        unsafe { write_text(text, self.0, room as usize) };
        Ok(())
    }
}

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(self) -> Outcome<String> {
        valid(!self.0.is_null())?;
        // SAFETY: see the module's comment.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned())
    }
}

pub const POSIX_FILE_DESCRIPTOR: u32 = 1;
pub const READ_WRITE: u32 = 3;

#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

impl Location {
    pub const DEVICE: u32 = 1;
    pub const HOST: u32 = 2;
    pub const HOST_NUMA: u32 = 3;
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct AccessDescription {
    pub location: Location,
    pub flags: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct AllocationProperties {
    pub kind: u32,
    pub handle_types: u32,
    pub location: Location,
    pub windows_only: u64,
    pub compression: u8,
    pub rdma_capable: u8,
    pub usage: u16,
    pub reserved: [u8; 4],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PoolProperties {
    pub kind: u32,
    pub handle_types: u32,
    pub location: Location,
    pub windows_only: u64,
    pub max_size: u64,
    pub reserved: [u8; 56],
}
