//! Our `dlsym`. It runs in every process, often before any constructor, so for a name that we do
//! not hook it allocates nothing and calls nothing that another preload might have replaced.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::LIBRARIES;
use super::library::{Hook, found, look_up};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The version that `dlsym` has had since glibc first ran on this architecture.
const VERSION: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };

pub(super) fn real_dlsym() -> Dlsym {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    let mut real = REAL.load(Ordering::Relaxed);
    if real.is_null() {
        // SAFETY: both arguments are C strings.
        real = unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), VERSION.as_ptr()) };
        REAL.store(real, Ordering::Relaxed);
    }
    // SAFETY: we link to the library that defines this version, so it comes after us and is found.
    unsafe { std::mem::transmute::<*mut c_void, Dlsym>(real) }
}

/// glibc takes the scope of a search from its return address. So the real function is reached by
/// a jump, which leaves the caller's return address in place.
///
/// # Safety
/// As for `dlsym(3)`.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "mov rdx, [rsp]",
        "sub rsp, 24",
        ".cfi_adjust_cfa_offset 24",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "call {decide}",
        "mov rdi, [rsp]",
        "mov rsi, [rsp + 8]",
        "add rsp, 24",
        ".cfi_adjust_cfa_offset -24",
        "test rdx, rdx",
        "jz 2f",
        "jmp rdx",
        "2: ret",
        ".cfi_endproc",
        decide = sym decide,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x29, x30, [sp, #-32]!",
        "stp x0, x1, [sp, #16]",
        "mov x2, x30",
        "bl {decide}",
        "mov x16, x1",
        "cbz x16, 2f",
        "ldp x0, x1, [sp, #16]",
        "ldp x29, x30, [sp], #32",
        "br x16",
        "2: ldp x29, x30, [sp], #32",
        "ret",
        decide = sym decide,
    );
}

/// Comes back in two registers: the answer, or else the function to jump to.
#[repr(C)]
struct Decision {
    answer: *mut c_void,
    pass_to: Option<Dlsym>,
}

unsafe extern "C" fn decide(
    handle: *mut c_void,
    name: *const c_char,
    caller: *const c_void,
) -> Decision {
    // SAFETY: the caller of `dlsym` passed a C string.
    match unsafe { hook_named(name) }.and_then(|hook| answer(hook, handle, caller)) {
        Some(answer) => Decision { answer, pass_to: None },
        None => Decision { answer: null_mut(), pass_to: Some(real_dlsym()) },
    }
}

unsafe fn hook_named(name: *const c_char) -> Option<&'static Hook> {
    // SAFETY: a byte of `name` is read only after those before it matched bytes other than NUL.
    let begins =
        |text: &[u8]| (0..).zip(text).all(|(at, &byte)| unsafe { *name.add(at) as u8 == byte });
    let libraries = LIBRARIES.iter().filter(|library| begins(library.prefix.to_bytes()));
    let mut hooks = libraries.flat_map(|library| library.hooks.iter().copied());
    hooks.find(|hook| begins(hook.real.name.to_bytes_with_nul()))
}

/// Nothing means that the real `dlsym` gives the right answer.
fn answer(hook: &Hook, handle: *mut c_void, caller: *const c_void) -> Option<*mut c_void> {
    let name = hook.real.name;
    // SAFETY: the name is a C string. Nothing after us has it, so this fails and sets `dlerror`.
    let absent = || Some(unsafe { real_dlsym()(libc::RTLD_NEXT, name.as_ptr()) });
    let behind_us = || look_up(libc::RTLD_NEXT, name).is_some();
    if handle == libc::RTLD_NEXT {
        // A library that was loaded privately comes after us, and would find the driver itself. And
        // our own export must not stand in for a driver that is not there.
        return match (behind_us(), in_scope_of(caller, name)) {
            (false, false) => absent(),
            (_, true) if !is_ahead_of_us(caller) => Some(hook.entry.cast_mut()),
            _ => None,
        };
    }
    let result = look_up(handle, name)?.as_ptr();
    if object_of(result).map(|object| object.dli_fbase)
        == object_of(hook.entry).map(|us| us.dli_fbase)
    {
        let visible = behind_us() || handle == libc::RTLD_DEFAULT && in_scope_of(caller, name);
        return if visible { None } else { absent() };
    }
    (hook.real.address()?.as_ptr() == result).then_some(hook.entry.cast_mut())
}

/// Whether a library that the caller's object depends on has the name. Such a library may have
/// been loaded privately, where our own searches do not see it.
fn in_scope_of(caller: *const c_void, name: &CStr) -> bool {
    let Some(object) = object_of(caller) else { return false };
    // SAFETY: `dladdr` gave a C string, and `RTLD_NOLOAD` runs no code.
    let handle = unsafe { libc::dlopen(object.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    let Some(handle) = found(handle) else { return false };
    let owner = look_up(handle.as_ptr(), name).and_then(|result| object_of(result.as_ptr()));
    // SAFETY: this closes the reference that was opened above.
    unsafe { libc::dlclose(handle.as_ptr()) };
    let us = object_of(decide as *const c_void).map(|us| us.dli_fbase);
    owner.is_some_and(|owner| owner.dli_fbase != object.dli_fbase && Some(owner.dli_fbase) != us)
}

/// Whether an object was loaded before ours, as the program and earlier preloads were. A search for
/// the next definition from there must meet the preloads in between.
fn is_ahead_of_us(caller: *const c_void) -> bool {
    unsafe extern "C" fn first_of(
        object: *mut libc::dl_phdr_info,
        _: usize,
        caller: *mut c_void,
    ) -> i32 {
        // SAFETY: the loader describes a loaded object, with that many program headers.
        let (base, headers) = unsafe {
            let object = &*object;
            (
                object.dlpi_addr,
                std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()),
            )
        };
        let holds = |address: u64| {
            let mut loaded = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
            loaded.any(|header| address.wrapping_sub(base + header.p_vaddr) < header.p_memsz)
        };
        if holds(caller as u64) { 1 } else { -i32::from(holds(decide as *const c_void as u64)) }
    }
    // SAFETY: the callback only compares addresses.
    unsafe { libc::dl_iterate_phdr(Some(first_of), caller.cast_mut()) == 1 }
}

fn object_of(address: *const c_void) -> Option<libc::Dl_info> {
    let mut object = MaybeUninit::uninit();
    // SAFETY: `dladdr` takes any address, and fills `object` when it succeeds.
    unsafe { (libc::dladdr(address, object.as_mut_ptr()) != 0).then(|| object.assume_init()) }
}
