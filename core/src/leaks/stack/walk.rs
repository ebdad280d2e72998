//! Walks an x86-64 stack with rules that are looked up once per return address.
//!
//! libgcc's unwinder parses the tables again for every frame, at about 1 µs each. It also trusts
//! them, whereas this one reads only memory that it knows to be readable.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::cfi::{self, Cfa, Rule, Saved};
use super::modules;
use crate::leaks::hash::QuickMap;

/// A JIT compiler can produce new return addresses for ever.
const MOST_RULES: usize = 1 << 16;
const PAGE: u64 = 4096;

#[derive(Default)]
pub struct Walker {
    rules: QuickMap<u64, Rule>,
}

impl Walker {
    /// Gives `visit` an address within each call instruction, innermost first, until it says no.
    #[inline(never)]
    pub fn walk(&mut self, mut visit: impl FnMut(u64) -> bool) {
        let (mut pc, mut sp, mut bp): (u64, u64, u64);
        // SAFETY: this only copies registers.
        unsafe {
            std::arch::asm!(
                "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") pc, out("rcx") sp, out("rdx") bp,
                options(nomem, nostack, preserves_flags),
            );
        }
        let mut stack = Stack::above(sp);
        while let Some(caller) = step(self.rule(pc), sp, bp, &mut stack) {
            (pc, sp, bp) = caller;
            if !visit(pc) {
                break;
            }
        }
    }

    #[inline]
    fn rule(&mut self, pc: u64) -> Rule {
        self.rules.get(&pc).copied().unwrap_or_else(|| self.learn(pc))
    }

    #[cold]
    fn learn(&mut self, pc: u64) -> Rule {
        let described = modules::with_module_at(pc, |module| {
            let (header, _) = module.segments(libc::PT_GNU_EH_FRAME).next()?;
            cfi::rule_at(|address| module.memory(address), header, pc)
        });
        let rule = described.flatten().unwrap_or(Rule::FRAME_POINTER);
        if self.rules.len() >= MOST_RULES {
            self.rules.clear();
        }
        self.rules.insert(pc, rule);
        rule
    }
}

/// The caller's `rip`, `rsp` and `rbp`.
#[inline]
fn step(rule: Rule, sp: u64, bp: u64, stack: &mut Stack) -> Option<(u64, u64, u64)> {
    let plus = |base: u64, offset: i32| base.wrapping_add_signed(offset.into());
    let cfa = match rule.cfa {
        Cfa::Rsp(offset) => plus(sp, offset),
        Cfa::Rbp(offset) => plus(bp, offset),
        Cfa::AtRbp(offset) => stack.read(plus(bp, offset))?,
        Cfa::Unknown => return None,
    };
    if cfa <= sp {
        return None;
    }
    let bp = match rule.rbp {
        Saved::Unchanged => bp,
        Saved::AtCfa(offset) => stack.read(plus(cfa, offset))?,
        Saved::AtRbp(offset) => stack.read(plus(bp, offset))?,
        Saved::Lost => 0,
    };
    Some((stack.read(cfa.wrapping_sub(8))?.checked_sub(1)?, cfa, bp))
}

/// The part of the stack above the walker's own frame.
struct Stack {
    readable: Range<u64>,
    /// A coroutine's stack has no known end, so `readable` grows by probing, up to here.
    furthest: u64,
}

impl Stack {
    fn above(sp: u64) -> Stack {
        thread_local!(static BOUNDS: Cell<Option<(u64, u64)>> = const { Cell::new(None) });
        let (low, high) = BOUNDS.get().unwrap_or_else(thread_stack);
        BOUNDS.set(Some((low, high)));
        // Without a stack limit, the main thread's bounds take in the heap below it.
        if (low..high).contains(&sp) && high - sp < 1 << 30 {
            Stack { readable: sp..high, furthest: high }
        } else {
            Stack { readable: sp..sp.next_multiple_of(PAGE), furthest: sp + (1 << 20) }
        }
    }

    #[inline]
    fn read(&mut self, address: u64) -> Option<u64> {
        let end = address.checked_add(8)?;
        if address < self.readable.start || end > self.furthest {
            return None;
        }
        while end > self.readable.end {
            self.readable.end += is_readable(self.readable.end).then_some(PAGE)?;
        }
        // SAFETY: the word lies in this thread's stack, or in pages that were just probed.
        Some(unsafe { (address as *const u64).read_unaligned() })
    }
}

#[cold]
fn thread_stack() -> (u64, u64) {
    let mut attributes = MaybeUninit::uninit();
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used and destroyed only once they are initialised.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    (low as u64, low as u64 + size as u64)
}

/// The kernel copies a new signal mask before it looks at the operation, so an invalid operation
/// fails with `EFAULT` or `EINVAL` and changes nothing. Every sandbox allows this call.
fn is_readable(address: u64) -> bool {
    // SAFETY: the kernel checks the address, and writes nothing.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0usize, 8usize) };
    std::io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::leaks::stack::libgcc;

    fn both_walks(depth: u32) -> [Vec<u64>; 2] {
        if depth > 0 {
            return std::hint::black_box(both_walks(depth - 1));
        }
        let [mut ours, mut theirs] = [Vec::new(), Vec::new()];
        Walker::default().walk(|pc| (ours.push(pc), true).1);
        libgcc::Walker::default().walk(|pc| (theirs.push(pc), true).1);
        [ours, theirs]
    }

    #[test]
    fn it_finds_the_same_callers_as_libgcc() {
        let [ours, theirs] = both_walks(20);
        assert!(ours.len() > 22);
        assert!(theirs.ends_with(&ours[1..]), "{ours:x?} against {theirs:x?}");
    }

    #[test]
    fn a_wild_frame_pointer_ends_the_walk() {
        let here = 0u64;
        let sp = &raw const here as u64;
        for bp in [0, 8, sp - 64, sp + (1 << 40), u64::MAX - 20] {
            assert_eq!(step(Rule::FRAME_POINTER, sp, bp, &mut Stack::above(sp)), None);
        }
    }

    #[test]
    fn a_foreign_stack_is_read_up_to_its_guard_page() {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a fresh mapping, of which only the last page is changed.
        let base = unsafe {
            let base = libc::mmap(std::ptr::null_mut(), 3 * 4096, libc::PROT_READ, flags, -1, 0);
            assert_eq!(libc::mprotect(base.add(2 * 4096), 4096, libc::PROT_NONE), 0);
            base as u64
        };
        let mut stack = Stack::above(base + 64);
        assert_eq!(stack.read(base + 2 * PAGE - 8), Some(0));
        assert_eq!(stack.read(base + 2 * PAGE - 4), None);
    }
}
