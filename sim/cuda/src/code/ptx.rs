//! Reads from PTX text what costs memory, and the first instructions of each kernel.

use std::sync::Arc;

use crate::error::{INVALID_IMAGE, INVALID_PTX, Outcome, require};

pub struct Variable {
    pub name: String,
    pub size: u64,
    pub is_managed: bool,
}

/// The memory that a context must set aside to run some kernels.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// Bytes for each thread.
    pub local_size: u64,
    pub heap: bool,
}

impl Needs {
    pub fn include(&mut self, other: Self) {
        self.local_size = self.local_size.max(other.local_size);
        self.heap |= other.heap;
    }
}

pub struct Kernel {
    pub name: String,
    pub parameters: Vec<Variable>,
    pub needs: Needs,
    /// Each as its words.
    pub instructions: Vec<Vec<String>>,
}

#[derive(Default)]
pub struct Program {
    pub globals: Vec<Variable>,
    pub kernels: Vec<Arc<Kernel>>,
    pub call_stack: u64,
}

/// What an H100 adds to each thread's stack for code that imports these.
const IMPORTS: [(&str, u64); 4] =
    [("vprintf", 240), ("__assertfail", 352), ("malloc", 544), ("free", 544)];

pub fn parse(text: &str) -> Outcome<Program> {
    let lines = text.lines().map(|line| line.split("//").next().unwrap_or_default());
    let text = lines.collect::<Vec<_>>().join("\n");
    require(text.contains(".version"), INVALID_IMAGE)?;
    let (mut program, mut rest) = (Program::default(), text.as_str());
    while let Some(end) = rest.find([';', '{']) {
        let head = &rest[..end];
        let (body, after) = if rest[end..].starts_with('{') {
            braces(&rest[end..])?
        } else {
            ("", &rest[end + 1..])
        };
        if let Some((_, signature)) = head.split_once(".entry") {
            program.kernels.push(kernel(signature, body)?.into());
        } else if head.contains(".extern .func") {
            let words: Vec<_> = head.split([' ', '\n', '(', ')']).collect();
            let stacks = IMPORTS.iter().filter(|import| words.contains(&import.0));
            program.call_stack = stacks.fold(program.call_stack, |most, import| most.max(import.1));
        } else if let Some((_, declaration)) =
            head.split_once(".global").or(head.split_once(".const"))
        {
            program.globals.push(variable(declaration)?);
        }
        rest = after;
    }
    Ok(program)
}

/// What lies inside the braces that open `text`, and what follows them.
fn braces(text: &str) -> Outcome<(&str, &str)> {
    let mut depth = 0;
    let close = text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    });
    close.map(|close| (&text[1..close], &text[close + 1..])).ok_or(INVALID_PTX)
}

fn kernel(signature: &str, body: &str) -> Outcome<Kernel> {
    let (name, list) = signature.split_once('(').unwrap_or((signature, ""));
    let list = list.split(')').next().unwrap_or_default().split(',');
    let mut kernel = Kernel {
        name: name.split_whitespace().next().ok_or(INVALID_PTX)?.to_owned(),
        parameters: list.filter(|p| !p.trim().is_empty()).map(variable).collect::<Outcome<_>>()?,
        needs: Needs { local_size: 0, heap: body.contains("malloc") },
        instructions: Vec::new(),
    };
    for statement in body.split(';').map(str::trim) {
        if statement.starts_with(".local") {
            kernel.needs.local_size =
                kernel.needs.local_size.saturating_add(variable(statement)?.size);
        } else if !statement.starts_with('.') {
            let words = statement.split(|c: char| c.is_whitespace() || ",[]".contains(c));
            kernel.instructions.push(words.filter(|w| !w.is_empty()).map(String::from).collect());
        }
    }
    Ok(kernel)
}

/// Reads such as `.align 4 .b8 table[16][4] = ...`.
fn variable(declaration: &str) -> Outcome<Variable> {
    let mut parts = declaration.split('=').next().unwrap_or_default().split('[');
    let words: Vec<_> = parts.next().unwrap_or_default().split_whitespace().collect();
    let bits =
        |word: &&str| word.strip_prefix('.')?.strip_prefix(['b', 'u', 's', 'f'])?.parse().ok();
    let bits: u64 = words.iter().find_map(bits).ok_or(INVALID_PTX)?;
    let size = parts.try_fold(bits / 8, |size, dimension| {
        size.checked_mul(dimension.trim().strip_suffix(']')?.trim().parse().ok()?)
    });
    let (name, size) = (words[words.len() - 1].to_owned(), size.ok_or(INVALID_PTX)?);
    Ok(Variable { name, size, is_managed: declaration.contains(".managed") })
}

#[cfg(test)]
mod tests {
    use super::parse;

    const TEXT: &str = ".version 7.0\r\n.target sm_75\n// .global .b8 unseen[9];\n\
        .visible .global .align 4 .u32 table[16][4] = {{1}, {2}};\n.global .f64 one;\n\
        .visible .entry work(.param .u64 to, .param .align 4 .b8 pair[8]) {\n\
        .local .align 4 .b8 depot[4096]; { ret; } }";

    #[test]
    fn sizes_come_from_types_and_dimensions() {
        let program = parse(TEXT).unwrap();
        let globals: Vec<_> = program.globals.iter().map(|g| (g.name.as_str(), g.size)).collect();
        assert_eq!(globals, [("table", 256), ("one", 8)]);
        let kernel = &program.kernels[0];
        assert_eq!((kernel.name.as_str(), kernel.needs.local_size), ("work", 4096));
        assert_eq!(kernel.parameters.iter().map(|p| p.size).collect::<Vec<_>>(), [8, 8]);
    }

    #[test]
    fn text_with_any_piece_cut_out_is_read_or_refused() {
        let cuts = (0..TEXT.len())
            .flat_map(|from| (from..TEXT.len()).step_by(7).map(move |to| (from, to)));
        let read = cuts.map(|(from, to)| parse(&[&TEXT[..from], &TEXT[to..]].concat()).is_ok());
        let (read, refused): (Vec<_>, Vec<_>) = read.partition(|&read| read);
        assert!(!read.is_empty() && !refused.is_empty());
    }
}
