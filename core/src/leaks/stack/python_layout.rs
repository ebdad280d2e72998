//! Where CPython keeps what a stack trace needs: `offsetof` over each version's headers, for
//! 64-bit little-endian builds with the GIL.

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
pub enum Position {
    /// `f_lasti`.
    Index(u64),
    /// `prev_instr` or `instr_ptr`, which points into the code object's `co_code_adaptive`.
    Pointer { offset: u64, instructions: u64 },
}

pub struct Layout {
    /// The pointers to follow from a `PyThreadState` to its innermost frame.
    pub top_frame: &'static [u64],
    // In a frame.
    pub previous: u64,
    pub code: u64,
    pub position: Position,
    pub owner: Option<u64>,
    // In a code object.
    pub file: u64,
    /// `co_qualname`, or `co_name` where there is none.
    pub name: u64,
    pub first_line: u64,
    pub line_table: u64,
    // In a compact string.
    pub ascii_data: u64,
    pub wide_data: u64,
}

const V3_10: Layout = Layout {
    top_frame: &[24],
    previous: 24,
    code: 32,
    position: Position::Index(96),
    owner: None,
    file: 104,
    name: 112,
    first_line: 40,
    line_table: 120,
    ascii_data: 48,
    wide_data: 72,
};

const V3_11: Layout = Layout {
    top_frame: &[56, 8],
    previous: 48,
    position: Position::Pointer { offset: 56, instructions: 184 },
    file: 112,
    name: 128,
    first_line: 72,
    line_table: 136,
    ..V3_10
};

const V3_12: Layout = Layout {
    top_frame: &[56, 0],
    previous: 8,
    code: 0,
    position: Position::Pointer { offset: 56, instructions: 192 },
    owner: Some(70),
    first_line: 68,
    ascii_data: 40,
    wide_data: 56,
    ..V3_11
};

const V3_13: Layout = Layout {
    top_frame: &[72],
    position: Position::Pointer { offset: 56, instructions: 200 },
    ..V3_12
};

impl Layout {
    pub const TYPE: u64 = 8;
    /// Of bytes and strings alike.
    pub const LENGTH: u64 = 16;
    pub const BYTES_DATA: u64 = 32;
    pub const STRING_STATE: u64 = 32;

    /// The layout for a text such as `3.12.1 (main, …)`.
    pub fn of(version: &str) -> Option<&'static Layout> {
        match version.strip_prefix("3.")?.split('.').next()? {
            "10" => Some(&V3_10),
            "11" => Some(&V3_11),
            "12" => Some(&V3_12),
            "13" => Some(&V3_13),
            _ => None,
        }
    }
}
