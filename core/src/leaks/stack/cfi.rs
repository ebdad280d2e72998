//! Reduces a library's `.eh_frame` to the one rule that leads from an x86-64 frame to its caller.

use super::cursor::Cursor;

const RBP: u64 = 6;
const RSP: u64 = 7;
const RETURN_ADDRESS: u64 = 16;

/// How to compute the canonical frame address: the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cfa {
    Rsp(i32),
    Rbp(i32),
    /// Stored at this distance from `rbp`, as in functions that realign their stack.
    AtRbp(i32),
    /// The outermost frame, or one that needs registers which we do not follow.
    Unknown,
}

/// Where the caller's `rbp` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    Unchanged,
    AtCfa(i32),
    AtRbp(i32),
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub cfa: Cfa,
    pub rbp: Saved,
}

impl Rule {
    /// The only guess for code without unwind tables, such as a JIT compiler's.
    pub const FRAME_POINTER: Rule = Rule { cfa: Cfa::Rbp(16), rbp: Saved::AtCfa(-16) };
}

/// The rule at `pc`, from the tables whose `.eh_frame_hdr` is at `header`. `memory` gives the
/// readable bytes from an address on.
pub fn rule_at<'a>(
    memory: impl Fn(u64) -> Option<Cursor<'a>>,
    header: u64,
    pc: u64,
) -> Option<Rule> {
    let mut fde = entry(memory(search(memory(header)?, pc)?)?)?;
    let cie = fde.address.checked_sub(fde.unsigned(4)?)?;
    let cie = Cie::parse(entry(memory(cie)?)?)?;
    let start = fde.pointer(cie.encoding)?;
    if pc.checked_sub(start)? >= fde.pointer(cie.encoding & 0x0f)? {
        return None;
    }
    if cie.augmented {
        fde.block()?;
    }
    let blank = Row { base: Base::Other, offset: 0, rbp: Saved::Unchanged, returns: false };
    let initial = cie.run(cie.instructions, blank, u64::MAX)?;
    Some(cie.run(fde, initial, pc - start)?.rule())
}

/// The address of the last description that starts at or before `pc`.
fn search(mut header: Cursor<'_>, pc: u64) -> Option<u64> {
    let base = header.address;
    // Every linker writes the table as 32-bit offsets from the header.
    let &[1, frame_encoding, count_encoding, 0x3b] = header.take(4)?.bytes else { return None };
    header.pointer(frame_encoding)?;
    let count = header.pointer(count_encoding)?;
    let (rows, _) = header.take(count.checked_mul(8)?)?.bytes.as_chunks::<8>();
    let address = |offset: [u8; 4]| base.wrapping_add_signed(i32::from_le_bytes(offset).into());
    let after = rows.partition_point(|&[a, b, c, d, ..]| address([a, b, c, d]) <= pc);
    let [.., a, b, c, d] = rows[after.checked_sub(1)?];
    Some(address([a, b, c, d]))
}

fn entry(mut at: Cursor<'_>) -> Option<Cursor<'_>> {
    let length = at.unsigned(4)?;
    at.take(length)
}

#[derive(Clone, Copy)]
enum Base {
    Register(u64),
    AtRbp,
    Other,
}

/// The part of an unwind table's row that we follow.
#[derive(Clone, Copy)]
struct Row {
    base: Base,
    offset: i64,
    rbp: Saved,
    /// Whether the return address is where `call` left it.
    returns: bool,
}

impl Row {
    fn save(&mut self, register: u64, place: Saved) {
        match register {
            RBP => self.rbp = place,
            RETURN_ADDRESS => self.returns = place == Saved::AtCfa(-8),
            _ => {}
        }
    }

    fn restore(&mut self, register: u64, initial: &Row) {
        match register {
            RBP => self.rbp = initial.rbp,
            RETURN_ADDRESS => self.returns = initial.returns,
            _ => {}
        }
    }

    fn rule(self) -> Rule {
        let cfa = match (self.returns, self.base, i32::try_from(self.offset)) {
            (true, Base::Register(RSP), Ok(offset)) => Cfa::Rsp(offset),
            (true, Base::Register(RBP), Ok(offset)) => Cfa::Rbp(offset),
            (true, Base::AtRbp, Ok(offset)) => Cfa::AtRbp(offset),
            _ => Cfa::Unknown,
        };
        Rule { cfa, rbp: self.rbp }
    }
}

/// What the descriptions of many functions share.
struct Cie<'a> {
    code_unit: u64,
    data_unit: i64,
    encoding: u8,
    augmented: bool,
    instructions: Cursor<'a>,
}

impl<'a> Cie<'a> {
    fn parse(mut cie: Cursor<'a>) -> Option<Cie<'a>> {
        let (0, 1 | 3) = (cie.unsigned(4)?, cie.byte()?) else { return None };
        let length = cie.bytes.iter().position(|&byte| byte == 0)?;
        let letters = &cie.take(length as u64 + 1)?.bytes[..length];
        let (code_unit, data_unit, _return_column) = (cie.uleb()?, cie.sleb()?, cie.uleb()?);
        let mut encoding = 0;
        if let Some((first, rest)) = letters.split_first() {
            let mut data = cie.block().filter(|_| *first == b'z')?;
            for letter in rest {
                match letter {
                    b'R' => encoding = data.byte()?,
                    b'L' => _ = data.byte()?,
                    b'P' => _ = data.byte().and_then(|how| data.pointer(how & 0x0f))?,
                    _ => break,
                }
            }
        }
        Some(Cie { code_unit, data_unit, encoding, augmented: length > 0, instructions: cie })
    }

    /// Applies `DW_CFA_*` instructions until they pass `target` bytes into the function.
    fn run(&self, mut code: Cursor<'_>, initial: Row, target: u64) -> Option<Row> {
        let (mut row, mut remembered, mut location) = (initial, Vec::new(), 0u64);
        let scaled = |units: i64| units.wrapping_mul(self.data_unit);
        let at_cfa = |units: i64| i32::try_from(scaled(units)).map_or(Saved::Lost, Saved::AtCfa);
        while let Some(op) = code.byte() {
            let (operand, mut advance) = (u64::from(op & 0x3f), 0);
            match op {
                0x40..=0x7f => advance = operand,
                0x80..=0xbf => row.save(operand, at_cfa(code.uleb()? as i64)),
                0xc0..=0xff => row.restore(operand, &initial),
                0x00 => {}
                0x02..=0x04 => advance = code.unsigned(1 << (op - 2))?,
                0x05 => row.save(code.uleb()?, at_cfa(code.uleb()? as i64)),
                0x06 => row.restore(code.uleb()?, &initial),
                0x07 => row.save(code.uleb()?, Saved::Lost),
                0x08 => row.save(code.uleb()?, Saved::Unchanged),
                // In another register, or a computed value.
                0x09 | 0x14 | 0x15 => row.save(code.uleb()?, code.uleb().map(|_| Saved::Lost)?),
                0x0a => remembered.push(row),
                0x0b => row = remembered.pop()?,
                0x0c => {
                    (row.base, row.offset) = (Base::Register(code.uleb()?), code.uleb()? as i64)
                }
                0x0d => row.base = Base::Register(code.uleb()?),
                0x0e => row.offset = code.uleb()? as i64,
                0x0f => {
                    (row.base, row.offset) = match from_rbp(code.block()?) {
                        Some((offset, [DEREF])) => (Base::AtRbp, offset.into()),
                        _ => (Base::Other, 0),
                    }
                }
                0x10 => match (code.uleb()?, from_rbp(code.block()?)) {
                    (register, Some((offset, []))) => row.save(register, Saved::AtRbp(offset)),
                    (register, _) => row.save(register, Saved::Lost),
                },
                0x11 => row.save(code.uleb()?, at_cfa(code.sleb()?)),
                0x12 => {
                    (row.base, row.offset) = (Base::Register(code.uleb()?), scaled(code.sleb()?))
                }
                0x13 => row.offset = scaled(code.sleb()?),
                0x16 => row.save(code.uleb()?, code.block().map(|_| Saved::Lost)?),
                0x2e => _ = code.uleb()?,
                _ => return None,
            }
            location = location.saturating_add(advance.saturating_mul(self.code_unit));
            if location > target {
                break;
            }
        }
        Some(row)
    }
}

const BREG_RBP: u8 = 0x76;
const DEREF: u8 = 0x06;

/// For an expression that starts with `rbp + offset`: the offset and the remaining operations.
fn from_rbp(mut expression: Cursor<'_>) -> Option<(i32, &[u8])> {
    expression.byte().filter(|&op| op == BREG_RBP)?;
    Some((expression.sleb()?.try_into().ok()?, expression.bytes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::leaks::damage;

    const HEADER: u64 = 0x1000;
    const FUNCTION: u64 = 0x2000;

    /// Tables for one function of 256 bytes, laid out as a linker does.
    fn tables(instructions: &[u8]) -> Vec<u8> {
        let word = |value: u64| (value as u32).to_le_bytes();
        let cie = [0, 0, 0, 0, 1, b'z', b'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0];
        let header = [[1, 0x1b, 0x03, 0x3b], word(16), word(1), word(FUNCTION - HEADER), word(44)];
        let length = word(13 + instructions.len() as u64);
        let fde = [length, word(28), word(FUNCTION - HEADER - 52), word(256)];
        [&header.concat(), &word(20)[..], &cie, &fde.concat(), &[0], instructions].concat()
    }

    fn rule(tables: &[u8], offset: u64) -> Option<Rule> {
        let memory = |address: u64| {
            Some(Cursor { bytes: tables.get(address.checked_sub(HEADER)? as usize..)?, address })
        };
        rule_at(memory, HEADER, FUNCTION + offset)
    }

    /// `push rbp; mov rbp, rsp`, an early return at 20, and more code after it.
    const PROLOGUE: &[u8] =
        &[0x41, 0x0e, 16, 0x86, 2, 0x43, 0x0d, 6, 0x50, 0x0a, 0x0c, 7, 8, 0xc6, 0x41, 0x0b];

    #[test]
    fn the_rule_follows_prologue_and_epilogue() {
        let tables = tables(PROLOGUE);
        let entry = Rule { cfa: Cfa::Rsp(8), rbp: Saved::Unchanged };
        let pushed = Rule { cfa: Cfa::Rsp(16), rbp: Saved::AtCfa(-16) };
        let expected = [entry, pushed, Rule::FRAME_POINTER, entry, Rule::FRAME_POINTER];
        assert_eq!([0, 1, 4, 20, 21].map(|offset| rule(&tables, offset)), expected.map(Some));
        assert_eq!(rule(&tables, 256), None);
    }

    #[test]
    fn a_realigned_stack_is_found_through_rbp() {
        let tables = tables(&[0x10, 6, 2, BREG_RBP, 0, 0x0f, 3, BREG_RBP, 0x78, DEREF]);
        assert_eq!(rule(&tables, 9), Some(Rule { cfa: Cfa::AtRbp(-8), rbp: Saved::AtRbp(0) }));
    }

    #[test]
    fn the_outermost_frame_has_no_caller() {
        assert_eq!(rule(&tables(&[0x07, 16]), 9).unwrap().cfa, Cfa::Unknown);
    }

    #[test]
    fn damaged_tables_give_a_rule_or_none() {
        let found = damage::copies(&tables(PROLOGUE), 20_000).filter_map(|copy| rule(&copy, 30));
        assert!((1..20_000).contains(&found.count()));
    }
}
