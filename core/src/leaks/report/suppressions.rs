//! The user's list of sites that are not to count as leaks: one pattern a line.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::Frame;

const MOST_BYTES: u64 = 1 << 20;
const LONGEST_PATTERN: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Suppressions(Vec<String>);

impl Suppressions {
    /// Without a file, nothing is suppressed.
    pub fn load(path: Option<&Path>) -> Result<Suppressions, String> {
        let Some(path) = path else { return Ok(Suppressions::default()) };
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
        let parsed =
            read.map_err(|error| error.to_string()).and_then(|_| Suppressions::parse(&bytes));
        parsed.map_err(|why| format!("cannot use the suppressions in {}: {why}", path.display()))
    }

    pub fn parse(bytes: &[u8]) -> Result<Suppressions, String> {
        if bytes.len() as u64 > MOST_BYTES {
            return Err("the file is larger than 1 MiB".into());
        }
        let text = decode(bytes).ok_or("the file is not UTF-8 text; save it as UTF-8")?;
        let mut patterns = Vec::new();
        for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
            let pattern = pattern_in(line).map_err(|why| format!("line {}: {why}", index + 1))?;
            patterns.extend(pattern.map(String::from));
        }
        Ok(Suppressions(patterns))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first pattern that matches any of the frames.
    pub fn matching(&self, frames: &[Frame]) -> Option<&str> {
        if self.is_empty() {
            return None;
        }
        let names: Vec<String> = frames.iter().flat_map(names_of).collect();
        self.0
            .iter()
            .map(String::as_str)
            .find(|pattern| names.iter().any(|name| ends_like(pattern, name)))
    }
}

fn decode(bytes: &[u8]) -> Option<String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes.into()).ok(),
    }
}

fn pattern_in(line: &str) -> Result<Option<&str>, String> {
    let blank =
        |letter: char| letter.is_whitespace() || matches!(letter, '\u{feff}' | '\u{200b}' | '\x1a');
    // A `#` within a name, as in `{lambda()#1}`, starts no comment.
    let starts_comment =
        |&(at, _): &(usize, &str)| line[..at].chars().next_back().is_none_or(blank);
    let end = line.match_indices('#').find(starts_comment).map_or(line.len(), |(at, _)| at);
    let line = line[..end].trim_matches(blank);
    // LeakSanitizer's files put this before each pattern.
    let pattern =
        line.strip_prefix("leak:").filter(|rest| !rest.starts_with(':')).unwrap_or(line).trim();
    if line.is_empty() {
        Ok(None)
    } else if pattern.chars().any(|letter| letter.is_control() && letter != '\t') {
        Err("it has control characters; save the file as UTF-8 text".into())
    } else if pattern.len() > LONGEST_PATTERN {
        Err(format!("a pattern may have {LONGEST_PATTERN} bytes; shorten it with *"))
    } else if pattern.chars().all(|letter| letter == '*') {
        Err(format!("{line:?} would hide every leak; name a function, a file or a library"))
    } else if matches!(pattern, "{" | "}") {
        Err("this looks like Valgrind's format; write one function, file or library a line".into())
    } else {
        Ok(Some(pattern))
    }
}

fn names_of(frame: &Frame) -> impl Iterator<Item = String> {
    let place =
        if frame.line > 0 { format!("{}:{}", frame.file, frame.line) } else { String::new() };
    let names = [
        frame.function.clone(),
        frame.bare_function(),
        frame.file.clone(),
        place,
        frame.module.clone(),
    ];
    names.into_iter().filter(|name| !name.is_empty())
}

/// Whether `pattern` matches all of `name`, or all of it after a folder, namespace or class.
fn ends_like(pattern: &str, name: &str) -> bool {
    let separator = if name.contains('/') {
        "/"
    } else if name.contains("::") {
        "::"
    } else {
        "."
    };
    let tails = name.match_indices(separator).map(|(at, _)| &name[at + separator.len()..]);
    [name].into_iter().chain(tails).any(|tail| glob(pattern, tail))
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    let skip = |text: &'_ str, part| text.find(part).map(|at| at + str::len(part));
    inner.is_some_and(|inner| {
        middle.split('*').try_fold(0, |at, part| Some(at + skip(&inner[at..], part)?)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::leaks::damage;

    const CLEAN: &str = "# kept for the whole run\nTable::load\nsrc/lut.cu:12\nlibvendor.so*\n";

    fn frame() -> Frame {
        Frame {
            function: "app::Table<float>::load(char const*)".into(),
            file: "/home/user/src/lut.cu".into(),
            line: 123,
            module: "/opt/libvendor.so.2".into(),
            ..Frame::default()
        }
    }

    fn matches(pattern: &str) -> bool {
        Suppressions::parse(pattern.as_bytes()).unwrap().matching(&[frame()]).is_some()
    }

    #[test]
    fn a_pattern_names_a_whole_function_file_line_or_library() {
        for pattern in ["load", "Table::load", "app::*", "lut.cu", "src/lut.cu:123", "lib*dor.so*"]
        {
            assert!(matches(pattern), "{pattern}");
        }
        for pattern in ["oad", "Table", "ut.cu", "cu", "lut.cu:12", "libvendor.so", "l*x*d"] {
            assert!(!matches(pattern), "{pattern}");
        }
    }

    #[test]
    fn ordinary_variants_read_like_the_clean_file() {
        let wide: Vec<u8> =
            format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let variants = [
            format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into_bytes(),
            CLEAN.replace('\n', "\r").into_bytes(),
            CLEAN.replace('\n', " \t# why\n\n\u{a0}").into_bytes(),
            CLEAN.trim_end().replace('\n', "\nleak: ").into_bytes(),
            wide,
        ];
        for variant in variants {
            assert_eq!(Suppressions::parse(&variant), Suppressions::parse(CLEAN.as_bytes()));
        }
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        let huge = vec![b'\n'; 2 << 20];
        for (bytes, cause) in [
            (&b"load\n*\n"[..], "line 2: \"*\" would hide every leak"),
            (b"{\n  name\n}", "line 1: this looks like Valgrind's"),
            (b"caf\xe9", "not UTF-8"),
            (b"l\0o\0", "control characters"),
            (&huge, "larger than 1 MiB"),
        ] {
            let error = Suppressions::parse(bytes).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn damaged_files_are_read_or_refused() {
        let read = damage::copies(CLEAN.as_bytes(), 5000)
            .filter_map(|copy| Suppressions::parse(&copy).ok());
        assert!(
            (1..5000).contains(&read.filter(|list| list.matching(&[frame()]).is_some()).count())
        );
    }
}
