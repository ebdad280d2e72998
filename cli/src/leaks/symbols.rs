//! Turns an address in a module's file into functions, files and lines.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use memmap2::Mmap;
use object::{Object, ObjectSymbol, SymbolKind};
use vramkeeper_core::leaks::report::{Frame, Process};
use vramkeeper_core::say;

const DEBUG_ROOT: &str = "/usr/lib/debug";

#[derive(Default)]
pub struct Symbols {
    /// By path and build id; `None` where the file cannot be used.
    modules: HashMap<(String, String), Option<Module>>,
    resolved: HashMap<Frame, Vec<Frame>>,
}

impl Symbols {
    pub fn resolve(&mut self, process: &mut Process) {
        for stack in process.stacks_mut() {
            *stack = stack.iter().flat_map(|frame| self.expand(frame)).collect();
        }
    }

    /// The functions inlined at this frame, innermost first, and then its own.
    fn expand(&mut self, frame: &Frame) -> Vec<Frame> {
        if !frame.function.is_empty() || !frame.file.is_empty() {
            return vec![frame.clone()];
        }
        let look_up = || {
            let key = (frame.module.clone(), frame.build_id.clone());
            let open = || Module::open(frame);
            let module = self.modules.entry(key).or_insert_with(open).as_ref();
            module.map_or_else(|| vec![frame.clone()], |module| module.frames(frame))
        };
        self.resolved.entry(frame.clone()).or_insert_with(look_up).clone()
    }
}

struct Module {
    dwarf: Option<Loader>,
    /// Sorted. A stripped library names few of its functions, so the nearest name will not do.
    functions: Vec<(Range<u64>, String)>,
}

impl Module {
    fn open(frame: &Frame) -> Option<Module> {
        let (path, build_id) = (Path::new(&frame.module), frame.build_id.as_str());
        let bytes = map(path)?;
        let file = object::File::parse(&*bytes).ok()?;
        if build_id_of(&file) != build_id {
            say!(
                "{} has changed since the program loaded it, so its frames have no names",
                path.display()
            );
            return None;
        }
        let mut functions = functions_of(&file);
        let mut with_dwarf = file.has_debug_symbols().then(|| path.to_owned());
        for candidate in debug_files(path, &file, build_id) {
            // Every stack ends in the C library, whose lines are slow to read and of no interest.
            if with_dwarf.is_none()
                && !frame.is_system()
                && let Some(bytes) = map(&candidate)
                && let Ok(debug) = object::File::parse(&*bytes)
                && build_id_of(&debug) == build_id
            {
                functions.extend(functions_of(&debug));
                with_dwarf = Some(candidate);
            }
        }
        functions.sort_by_key(|(range, _)| range.start);
        Some(Module { dwarf: with_dwarf.and_then(|path| Loader::new(path).ok()), functions })
    }

    fn frames(&self, call: &Frame) -> Vec<Frame> {
        let mut frames = Vec::new();
        let mut found = self.dwarf.as_ref().and_then(|dwarf| dwarf.find_frames(call.offset).ok());
        while let Some(Ok(Some(frame))) = found.as_mut().map(|found| found.next()) {
            let function = frame.function.as_ref().and_then(|function| function.demangle().ok());
            let place = frame.location.as_ref();
            frames.push(Frame {
                function: function.unwrap_or_default().into(),
                file: place.and_then(|place| place.file).unwrap_or_default().into(),
                line: place.and_then(|place| place.line).unwrap_or(0),
                inlined: true,
                ..call.clone()
            });
        }
        let mut outermost = frames.pop().unwrap_or_else(|| call.clone());
        outermost.inlined = false;
        // For a C++ function that is not exported, DWARF has only the name without its scope.
        if !outermost.function.contains("::")
            && let Some(symbol) = self.function_at(call.offset)
            && (outermost.function.is_empty() || symbol.starts_with("_Z"))
        {
            outermost.function = addr2line::demangle_auto(symbol.into(), None).into();
        }
        frames.push(outermost);
        frames
    }

    fn function_at(&self, offset: u64) -> Option<&str> {
        let after = self.functions.partition_point(|(range, _)| range.start <= offset);
        let (range, name) = &self.functions[after.checked_sub(1)?];
        range.contains(&offset).then_some(name)
    }
}

fn map(path: &Path) -> Option<Mmap> {
    let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    // SAFETY: the bytes are only parsed, and linkers replace a library rather than write into it.
    unsafe { Mmap::map(&file) }.ok()
}

fn build_id_of(file: &object::File<'_>) -> String {
    let id = file.build_id().ok().flatten().unwrap_or_default();
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn functions_of(file: &object::File<'_>) -> Vec<(Range<u64>, String)> {
    let code =
        |symbol: &object::Symbol<'_, '_>| symbol.kind() == SymbolKind::Text && symbol.size() > 0;
    let entry = |symbol: object::Symbol<'_, '_>| {
        Some((
            symbol.address()..symbol.address().checked_add(symbol.size())?,
            symbol.name().ok()?.into(),
        ))
    };
    file.symbols().chain(file.dynamic_symbols()).filter(code).filter_map(entry).collect()
}

/// Where gdb would look for debug information that was split off.
fn debug_files(path: &Path, file: &object::File<'_>, build_id: &str) -> Vec<PathBuf> {
    let by_id = build_id
        .split_at_checked(2)
        .map(|(head, rest)| format!("{DEBUG_ROOT}/.build-id/{head}/{rest}.debug"));
    let mut places = Vec::from_iter(by_id.map(PathBuf::from));
    if let (Ok(Some((name, _))), Some(folder)) = (file.gnu_debuglink(), path.parent()) {
        let mirrored = PathBuf::from(format!("{DEBUG_ROOT}{}", folder.display()));
        let folders = [folder.into(), folder.join(".debug"), mirrored];
        places.extend(folders.map(|folder| folder.join(&*String::from_utf8_lossy(name))));
    }
    places
}
