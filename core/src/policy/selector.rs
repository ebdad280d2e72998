//! Which processes and cards a rule is for.

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::ptr;

use crate::gpu::Gpu;
use crate::process::Process;

/// A process must match every list that is not empty, and any one entry of a list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    pub user: Vec<String>,
    pub unix_group: Vec<String>,
    pub cgroup: Vec<String>,
    pub command: Vec<String>,
    pub gpu: Vec<String>,
}

impl Selector {
    pub const KEYS: [&str; 5] = ["user", "unix_group", "cgroup", "command", "gpu"];

    pub fn list(&mut self, key: &str) -> Option<&mut Vec<String>> {
        let Selector { user, unix_group, cgroup, command, gpu } = self;
        let index = Selector::KEYS.iter().position(|known| *known == key)?;
        [user, unix_group, cgroup, command, gpu].into_iter().nth(index)
    }

    /// If the rule is for `process`: the cgroup that a `cgroup_quota` then covers, which is the
    /// outermost one that matches, or else the process's own.
    pub fn select<'a>(&self, process: &'a Process) -> Option<&'a str> {
        let cgroup = if self.cgroup.is_empty() {
            &process.cgroup
        } else {
            let is_named = |path: &str, pattern: &String| {
                glob(pattern.trim_matches('/'), path.trim_matches('/'))
                    && (path != "/" || pattern == "/")
            };
            let mut cgroups = process.cgroups().into_iter();
            cgroups.find(|path| self.cgroup.iter().any(|pattern| is_named(path, pattern)))?
        };
        let path = process.executable.to_string_lossy();
        let file = process.executable.file_name().unwrap_or_default().to_string_lossy();
        let names =
            [&process.program, &*path, &*file, process.script.as_deref().unwrap_or_default()];
        let selected = any(&self.command, |pattern| names.iter().any(|name| glob(pattern, name)))
            && any(&self.user, |name| name == "*" || user_id(name) == Some(process.user))
            && any(&self.unix_group, |name| {
                name == "*" || group_id(name).is_some_and(|id| process.unix_groups.contains(&id))
            });
        selected.then_some(cgroup)
    }

    /// Whether the rule is for `gpu`, by UUID, name or PCI address, or by `index` among the
    /// machine's cards.
    pub fn selects_card(&self, gpu: &Gpu, index: Option<u32>) -> bool {
        let names = [&gpu.uuid.to_string(), &gpu.name].map(|name| name.to_lowercase());
        any(&self.gpu, |pattern| match pattern.parse::<u32>() {
            // Where the card's number is unknown, a limit applies rather than not.
            Ok(wanted) => index.is_none_or(|index| index == wanted),
            Err(_) => {
                same_pci(pattern, &gpu.pci)
                    || names.iter().any(|name| glob(&pattern.to_lowercase(), name))
            }
        })
    }

    /// The users and Unix groups that this machine does not know.
    pub fn strangers(&self) -> impl Iterator<Item = &String> {
        let users = self.user.iter().filter(|name| user_id(name).is_none());
        let groups = self.unix_group.iter().filter(|name| group_id(name).is_none());
        users.chain(groups).filter(|name| *name != "*")
    }
}

fn any(list: &[String], matches: impl Fn(&str) -> bool) -> bool {
    list.is_empty() || list.iter().any(|entry| matches(entry))
}

/// Whether two texts are one PCI address. Drivers write the domain with four digits or eight.
pub(crate) fn same_pci(one: &str, other: &str) -> bool {
    let numbers = |address: &str| -> Option<Vec<u32>> {
        address.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok()).collect()
    };
    numbers(one).is_some_and(|parts| parts.len() == 4 && Some(parts) == numbers(other))
}

/// Whether `text` fits `pattern`, in which `*` stands for any run of characters.
fn glob(pattern: &str, text: &str) -> bool {
    let Some((first, tail)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner.is_some_and(|inner| {
        middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    })
}

fn user_id(name: &str) -> Option<u32> {
    name.parse().ok().or_else(|| Some(look_up(name, libc::getpwnam_r)?.pw_uid))
}

fn group_id(name: &str) -> Option<u32> {
    name.parse().ok().or_else(|| Some(look_up(name, libc::getgrnam_r)?.gr_gid))
}

type LookUp<T> =
    unsafe extern "C" fn(*const libc::c_char, *mut T, *mut libc::c_char, usize, *mut *mut T) -> i32;

/// The entry's pointers dangle; only its numbers may be used.
fn look_up<T>(name: &str, by_name: LookUp<T>) -> Option<T> {
    let name = CString::new(name).ok()?;
    // A group's entry lists all its members.
    for size in [4 << 10, 256 << 10, 16 << 20] {
        let (mut entry, mut buffer, mut found) =
            (MaybeUninit::uninit(), vec![0; size], ptr::null_mut());
        // SAFETY: the arguments are as `getpwnam_r` and `getgrnam_r` require, and `found` is
        // set only if `entry` was filled.
        unsafe {
            if by_name(name.as_ptr(), entry.as_mut_ptr(), buffer.as_mut_ptr(), size, &mut found)
                != libc::ERANGE
            {
                return (!found.is_null()).then(|| entry.assume_init());
            }
        }
    }
    None
}
