//! How entry points are declared, and how they read and write their arguments.

use vramkeeper_ze::*;

pub type Outcome<T = ()> = Result<T, Status>;

/// Declares entry points, and a `find` that gives their addresses by name. None is exported:
/// callers reach them through the loader's tables. Each is counted, and can be made to fail.
macro_rules! entries {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {
        $(
            $(#[$doc])*
            extern "C" fn $name($($argument: $type),*) -> Status {
                let run = || -> $crate::entry::Outcome {
                    $crate::faults::enter(stringify!($name))?;
                    $body
                };
                status(run())
            }
        )*

        pub fn find(name: &str) -> Option<*const ()> {
            match name {
                $(stringify!($name) => Some($name as *const ()),)*
                _ => None,
            }
        }
    };
}

/// A pointer argument that is read. Null is `None`.
pub type In<'a, T> = Option<&'a T>;

/// A pointer argument that is written. Null is `None`.
pub type Out<'a, T> = Option<&'a mut T>;

pub fn required<T>(pointer: Option<T>) -> Outcome<T> {
    pointer.ok_or(ZE_RESULT_ERROR_INVALID_NULL_POINTER)
}

pub fn ensure(holds: bool, otherwise: Status) -> Outcome {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// An array argument whose length is another argument.
#[repr(transparent)]
pub struct Array<T>(*mut T);

impl<T> Array<T> {
    pub fn to_vec(&self, count: usize) -> Outcome<Vec<T>>
    where
        T: Clone,
    {
        ensure(count == 0 || !self.0.is_null(), ZE_RESULT_ERROR_INVALID_NULL_POINTER)?;
        // SAFETY: an `Array` only ever comes from a C caller, who states its length as `count`.
        Ok((0..count).map(|index| unsafe { (*self.0.add(index)).clone() }).collect())
    }

    /// Level Zero's way of listing: a count of zero or no array asks how many there are.
    pub fn list<S>(self, count: Out<u32>, items: &[S], fill: impl Fn(&mut T, &S)) -> Outcome {
        let count = required(count)?;
        if *count == 0 || self.0.is_null() {
            *count = items.len() as u32;
            return Ok(());
        }
        *count = (*count).min(items.len() as u32);
        for (index, item) in items[..*count as usize].iter().enumerate() {
            // SAFETY: the caller's array has at least `count` elements.
            fill(unsafe { &mut *self.0.add(index) }, item);
        }
        Ok(())
    }
}

impl Array<Handle> {
    pub fn list_handles(self, count: Out<u32>, handles: &[Handle]) -> Outcome {
        self.list(count, handles, |to, from| *to = *from)
    }
}

/// `text` as a C string in a field of `N` bytes.
pub fn c_text<const N: usize>(text: &str) -> [u8; N] {
    let mut field = [0; N];
    field[..text.len()].copy_from_slice(text.as_bytes());
    field
}
