//! A report as a heap profile. The field numbers are those of pprof's `profile.proto`.

use std::collections::HashMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use vramkeeper_core::leaks::report::{Frame, Process, Site};

pub fn profile(processes: &[Process]) -> io::Result<Vec<u8>> {
    let mut profile = Profile::default();
    profile.string("");
    for (name, unit) in [("inuse_objects", "count"), ("inuse_space", "bytes")] {
        let sample_type = Message::of(&[(1, profile.string(name)), (2, profile.string(unit))]);
        profile.message.nested(1, &sample_type.0);
    }
    for process in processes {
        let holding = process.sites.iter().filter(|site| site.count > 0);
        holding.for_each(|site| profile.sample(process, site));
    }
    let taken_ms =
        processes.iter().map(|it| it.started_unix_ms.saturating_add(it.elapsed_ms)).max();
    profile.message.number(9, taken_ms.unwrap_or(0).saturating_mul(1_000_000));
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(&profile.message.0)?;
    packed.finish()
}

/// A protocol buffer. Repeated fields may come in any order, so tables grow as they are needed.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn of(numbers: &[(u64, u64)]) -> Message {
        let mut message = Message::default();
        numbers.iter().for_each(|&(field, value)| message.number(field, value));
        message
    }

    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    fn number(&mut self, field: u64, value: u64) {
        self.varint(field << 3);
        self.varint(value.min(i64::MAX as u64));
    }

    fn nested(&mut self, field: u64, bytes: &[u8]) {
        self.varint(field << 3 | 2);
        self.varint(bytes.len() as u64);
        self.0.extend(bytes);
    }
}

#[derive(Default)]
struct Profile<'a> {
    message: Message,
    strings: HashMap<String, u64>,
    /// These three tables count from 1.
    mappings: HashMap<(u64, u64), u64>,
    functions: HashMap<(u64, u64), u64>,
    locations: HashMap<&'a [Frame], u64>,
}

impl<'a> Profile<'a> {
    fn string(&mut self, text: &str) -> u64 {
        let next = self.strings.len() as u64;
        *self.strings.entry(text.into()).or_insert_with(|| {
            self.message.nested(6, text.as_bytes());
            next
        })
    }

    fn sample(&mut self, process: &Process, site: &'a Site) {
        let mut sample = Message::default();
        for call in site.frames.split_inclusive(|frame| !frame.inlined) {
            sample.number(1, self.location(call));
        }
        sample.number(2, site.count);
        sample.number(2, site.bytes);
        let pid = process.pid.to_string();
        let labels = [
            ("verdict", site.verdict.name()),
            ("kind", site.kind.name()),
            ("gpu", &site.gpu),
            ("pid", &pid),
        ];
        for (key, value) in labels {
            sample.nested(3, &Message::of(&[(1, self.string(key)), (2, self.string(value))]).0);
        }
        self.message.nested(2, &sample.0);
    }

    /// `call` is one machine frame: what was inlined into it, and then its own function.
    fn location(&mut self, call: &'a [Frame]) -> u64 {
        if let Some(&id) = self.locations.get(call) {
            return id;
        }
        let id = self.locations.len() as u64 + 1;
        let mut location =
            Message::of(&[(1, id), (2, self.mapping(&call[0])), (3, call[0].offset)]);
        for frame in call {
            location
                .nested(4, &Message::of(&[(1, self.function(frame)), (2, frame.line.into())]).0);
        }
        self.message.nested(4, &location.0);
        self.locations.insert(call, id);
        id
    }

    fn mapping(&mut self, frame: &Frame) -> u64 {
        let (file, build_id) = (self.string(&frame.module), self.string(&frame.build_id));
        let next = self.mappings.len() as u64 + 1;
        *self.mappings.entry((file, build_id)).or_insert_with(|| {
            // Fields 7 to 10 tell the reader that it need not look for symbols.
            let fields = [(1, next), (5, file), (6, build_id), (7, 1), (8, 1), (9, 1), (10, 1)];
            self.message.nested(3, &Message::of(&fields).0);
            next
        })
    }

    fn function(&mut self, frame: &Frame) -> u64 {
        let (name, file) = (self.string(&frame.name()), self.string(&frame.file));
        let next = self.functions.len() as u64 + 1;
        *self.functions.entry((name, file)).or_insert_with(|| {
            self.message.nested(5, &Message::of(&[(1, next), (2, name), (4, file)]).0);
            next
        })
    }
}
