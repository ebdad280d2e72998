//! Copies that go around the CPU's caches.
//!
//! An ordinary store first reads the line that it overwrites, which is a third of a copy's memory
//! traffic. A streaming store does not. The C library uses them only above the size of the last
//! cache, which a piece never reaches.

/// Copies `size` bytes. Other threads and the device may see them only after [`publish`].
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
pub unsafe fn stream(from: *const u8, to: *mut u8, size: usize) {
    let head = to.align_offset(LINE).min(size);
    let lines = (size - head) / LINE;
    let tail = head + lines * LINE;
    // SAFETY: the three stretches make up the caller's, and the middle one is aligned in `to`.
    unsafe {
        from.copy_to_nonoverlapping(to, head);
        cpu::stream_lines(from.add(head), to.add(head), lines);
        from.add(tail).copy_to_nonoverlapping(to.add(tail), size - tail);
    }
}

pub use cpu::publish;

const LINE: usize = 64;

#[cfg(target_arch = "x86_64")]
mod cpu {
    use std::arch::asm;

    /// The hardware's prefetcher stops at the end of each 4 KiB page; this runs a page ahead.
    const AHEAD: usize = 4096;

    /// Repeats `$line` for each line. It is assembly so that debug builds copy at full speed too.
    macro_rules! each_line {
        ($from:ident, $to:ident, $lines:ident, [$($line:literal),+] $(, $last:literal)?) => {
            asm!(
                "2:",
                "prefetcht1 [rsi + {ahead}]",
                $($line,)+
                "add rsi, 64",
                "add rdi, 64",
                "dec rcx",
                "jnz 2b",
                $($last,)?
                ahead = const AHEAD,
                inout("rsi") $from => _,
                inout("rdi") $to => _,
                inout("rcx") $lines => _,
                clobber_abi("C"),
                options(nostack),
            )
        };
    }

    pub unsafe fn stream_lines(from: *const u8, to: *mut u8, lines: usize) {
        if lines == 0 {
            return;
        }
        // SAFETY: the caller vouches for `lines` lines at both ends, aligned at `to`. A prefetch
        // never faults, and each loop runs only on a CPU that has its instructions.
        unsafe {
            if is_x86_feature_detected!("avx512f") {
                each_line!(from, to, lines, ["vmovdqu64 zmm16, [rsi]", "vmovntdq [rdi], zmm16"]);
            } else if is_x86_feature_detected!("avx") {
                each_line!(
                    from,
                    to,
                    lines,
                    [
                        "vmovdqu ymm0, [rsi]",
                        "vmovdqu ymm1, [rsi + 32]",
                        "vmovntdq [rdi], ymm0",
                        "vmovntdq [rdi + 32], ymm1"
                    ],
                    "vzeroupper"
                );
            } else {
                from.copy_to_nonoverlapping(to, lines * super::LINE);
            }
        }
    }

    /// Orders this thread's streaming stores before its next ordinary one.
    pub fn publish() {
        // SAFETY: every x86-64 CPU has the instruction.
        unsafe { std::arch::x86_64::_mm_sfence() }
    }
}

/// Arm's cores notice a long run of stores and stream it by themselves.
#[cfg(not(target_arch = "x86_64"))]
mod cpu {
    pub unsafe fn stream_lines(from: *const u8, to: *mut u8, lines: usize) {
        // SAFETY: the caller vouches for `lines` lines at both ends.
        unsafe { from.copy_to_nonoverlapping(to, lines * super::LINE) }
    }

    pub fn publish() {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_alignment_and_length_copies_its_bytes_and_no_others() {
        let source: Vec<u8> = (0..400).map(|index| (index % 251) as u8 + 1).collect();
        for offset in 0..LINE {
            for size in 0..300 {
                let mut target = vec![0u8; 400];
                // SAFETY: both vectors are longer than their offset plus `size`.
                unsafe { stream(source.as_ptr().add(3), target.as_mut_ptr().add(offset), size) };
                publish();
                let mut wanted = vec![0u8; 400];
                wanted[offset..][..size].copy_from_slice(&source[3..][..size]);
                assert_eq!(target, wanted, "{size} bytes to offset {offset}");
            }
        }
    }
}
