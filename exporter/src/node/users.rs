//! User names by uid.

use std::collections::HashMap;
use std::ffi::CStr;
use std::mem::MaybeUninit;

/// Each name is looked up once: the directory may be slow, and labels must not flap with it.
#[derive(Default)]
pub struct Users(HashMap<u32, String>);

impl Users {
    /// The login name, or the number if it has none here.
    pub fn name(&mut self, uid: u32) -> &str {
        self.0.entry(uid).or_insert_with(|| look_up(uid).unwrap_or_else(|| uid.to_string()))
    }
}

fn look_up(uid: u32) -> Option<String> {
    let mut entry = MaybeUninit::<libc::passwd>::uninit();
    let mut strings = vec![0; 16 << 10];
    let mut found = std::ptr::null_mut();
    // SAFETY: the buffers are as large as stated. `found` is null or points at `entry`, filled in,
    // whose name is a C string inside `strings`.
    let name = unsafe {
        libc::getpwuid_r(uid, entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found);
        CStr::from_ptr(found.as_ref()?.pw_name)
    };
    Some(vramkeeper_core::log::printable(&name.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uid_without_a_name_is_its_number() {
        let mut users = Users::default();
        assert_eq!(users.name(0), "root");
        assert_eq!(users.name(3_999_999_999), "3999999999");
    }
}
