//! A cubin is an ELF file. Its table of symbols names every variable and every imported function.

use crate::{Needs, number, slice};

/// ELF of 64 bits, little-endian.
pub const MAGIC: &[u8] = b"\x7fELF\x02\x01";
pub const HEADER: usize = 64;

const CUDA_MACHINE: usize = 190;
const SECTION_HEADER: usize = 64;
const SYMBOL_TABLE: usize = 2;

const SYMBOL: usize = 24;
const FUNCTION: u8 = 2;
/// NVIDIA's bit in a symbol's `st_other`.
const MANAGED: u8 = 0x04;

/// Up to the end of the section headers, which follow the sections.
pub fn length(header: &[u8]) -> Option<usize> {
    number(header, 0x28, 8)?.checked_add(number(header, 0x3c, 2)? * SECTION_HEADER)
}

pub fn needs(cubin: &[u8]) -> Option<Needs> {
    number(cubin, 0x12, 2).filter(|&machine| machine == CUDA_MACHINE)?;
    let sections = cubin.get(number(cubin, 0x28, 8)?..length(cubin)?)?;
    let section = |index: usize| slice(sections, index * SECTION_HEADER, SECTION_HEADER);
    let contents = |header| slice(cubin, number(header, 0x18, 8)?, number(header, 0x20, 8)?);
    let name = |of, names: usize| {
        let names = contents(section(names)?)?.get(number(of, 0, 4)?..)?;
        names.split(|&byte| byte == 0).next()
    };
    let is_table = |header: &&[u8]| number(header, 4, 4) == Some(SYMBOL_TABLE);
    let table = sections.chunks_exact(SECTION_HEADER).find(is_table)?;
    let (section_names, symbol_names) = (number(cubin, 0x3e, 2)?, number(table, 0x28, 4)?);

    let mut needs = Needs::default();
    for symbol in contents(table)?.chunks_exact(SYMBOL) {
        let (kind, other, home) = (symbol[4] & 0xf, symbol[5], number(symbol, 6, 2)?);
        let home_name = section(home).and_then(|header| name(header, section_names));
        if kind == FUNCTION && home == 0 {
            needs.add_import(name(symbol, symbol_names)?);
        } else if matches!(home_name, Some(b".nv.global" | b".nv.global.init")) {
            needs.add_variable(number(symbol, 16, 8)? as u64, other & MANAGED != 0);
        }
    }
    Some(needs)
}
