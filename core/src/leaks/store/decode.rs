//! Turns the bytes of a sites file, which may be damaged, into a process's report.

use std::collections::BTreeMap;

use super::{
    ENTRIES, FIELDS, Field, Head, MAGIC, MOST_SAMPLES, OFFSET_BITS, Role, TIMELINE, Tag, VERSION,
};
use crate::gpu::Kind;
use crate::leaks::report::{
    BadFree, Fault, Frame, Process, Refusal, Sample, Site, State, drop_interpreter,
};

/// A word can name a long text again and again, so the decoded size needs a limit of its own.
const MOST_DECODED_BYTES: usize = 512 << 20;

/// `running` says whether the writer still has the file.
pub fn decode(image: &[u8], running: bool) -> Result<Process, String> {
    let words: Vec<u64> =
        image.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
    if !image.starts_with(&MAGIC) {
        return Err("it is not a sites file".into());
    }
    if let Some(version) = words.get(Head::Version as usize).filter(|&&found| found != VERSION) {
        return Err(format!(
            "it has format version {version}, and this vramkeeper reads version {VERSION}; \
             use the vramkeeper that came with the library"
        ));
    }
    let process = Image::index(&words).and_then(|mut image| image.process(running));
    process.ok_or_else(|| "it is damaged or cut short".into())
}

struct Image<'a> {
    words: &'a [u64],
    entries: BTreeMap<u64, (u8, &'a [u64])>,
    budget: usize,
}

impl<'a> Image<'a> {
    fn index(words: &'a [u64]) -> Option<Image<'a>> {
        let words = words.get(..usize::try_from(*words.get(Head::End as usize)?).ok()?)?;
        let (mut entries, mut rest) = (BTreeMap::new(), words.get(ENTRIES..)?);
        while let Some((&lead, after)) = rest.split_first() {
            let (body, next) = after.split_at_checked((lead >> 8) as usize)?;
            entries.insert((words.len() - after.len()) as u64, (lead as u8, body));
            rest = next;
        }
        Some(Image { words, entries, budget: MOST_DECODED_BYTES })
    }

    fn head(&self, word: Head) -> u64 {
        self.words[word as usize]
    }

    fn entry(&self, id: u64, tag: Tag) -> Option<&'a [u64]> {
        self.entries.get(&id).filter(|(found, _)| *found == tag as u8).map(|(_, body)| *body)
    }

    fn text(&mut self, id: u64) -> Option<String> {
        let (&length, packed) = self.entry(id, Tag::Text)?.split_first()?;
        self.budget = self.budget.checked_sub(8 * packed.len() + size_of::<Frame>())?;
        let bytes: Vec<u8> = packed.iter().flat_map(|word| word.to_le_bytes()).collect();
        Some(String::from_utf8_lossy(bytes.get(..length as usize)?).into_owned())
    }

    fn frame(&mut self, word: u64) -> Option<Frame> {
        let (id, offset) = (word >> OFFSET_BITS, word & ((1 << OFFSET_BITS) - 1));
        if let Some(&[file, function, line]) = self.entry(id, Tag::Line) {
            let (file, function) = (self.text(file)?, self.text(function)?);
            return Some(Frame {
                file,
                function,
                line: line as u32,
                python: true,
                ..Frame::default()
            });
        }
        if id == 0 {
            return Some(Frame::default());
        }
        let &[path, build_id] = self.entry(id, Tag::Module)? else { return None };
        let (module, build_id) = (self.text(path)?, self.text(build_id)?);
        Some(Frame { module, build_id, offset, ..Frame::default() })
    }

    fn frames(&mut self, site: u64) -> Option<Vec<Frame>> {
        let words = self.entry(site, Tag::Site)?.get(FIELDS..)?;
        let mut frames = words.iter().map(|&word| self.frame(word)).collect::<Option<_>>()?;
        drop_interpreter(&mut frames);
        Some(frames)
    }

    /// The frames of a site that a live writer may have added after the header was read.
    fn frames_if_any(&mut self, site: u64) -> Vec<Frame> {
        self.frames(site).unwrap_or_default()
    }

    fn process(&mut self, running: bool) -> Option<Process> {
        let state = match (self.head(Head::Exited), running) {
            (0, true) => State::Running,
            (0, false) => State::Ended,
            _ => State::Exited,
        };
        let samples = self.words[TIMELINE..ENTRIES].as_chunks::<3>().0.iter();
        let samples = samples.take(MOST_SAMPLES.min(self.head(Head::Samples) as usize));
        let mut process = Process {
            pid: self.head(Head::Pid).try_into().ok()?,
            command: self.text(self.head(Head::Command))?,
            state,
            started_unix_ms: self.head(Head::Started),
            elapsed_ms: self.head(Head::Now),
            peak_bytes: self.head(Head::Peak),
            contexts_destroyed: self.head(Head::Contexts),
            timeline: samples
                .map(|&[at_ms, gpu_bytes, pinned_bytes]| Sample { at_ms, gpu_bytes, pinned_bytes })
                .collect(),
            ..Process::default()
        };
        process.timeline.sort_by_key(|sample| sample.at_ms);
        if self.head(Head::Refusals) > 0 {
            process.refusal = Some(Refusal {
                count: self.head(Head::Refusals),
                at_ms: self.head(Head::RefusedAt),
                bytes: self.head(Head::RefusedSize),
                frames: self.frames_if_any(self.head(Head::RefusedSite)),
            });
        }
        let is_site = |(&id, &(tag, _)): (&u64, &(u8, _))| (tag == Tag::Site as u8).then_some(id);
        for id in self.entries.iter().filter_map(is_site).collect::<Vec<_>>() {
            self.add_site(id, &mut process)?;
        }
        Some(process)
    }

    fn add_site(&mut self, id: u64, process: &mut Process) -> Option<()> {
        const FAULTS: [(Role, Fault); 4] = [
            (Role::FreesTwice, Fault::Double),
            (Role::FreesInterior, Fault::Interior),
            (Role::FreesAfterContext, Fault::AfterContext),
            (Role::FreesUnknown, Fault::Unknown),
        ];
        let fields = self.entry(id, Tag::Site)?.get(..FIELDS)?;
        let field = |field: Field| fields[field as usize];
        if let Some(&(_, fault)) =
            FAULTS.iter().find(|(role, _)| *role as u64 == field(Field::Role))
        {
            process.bad_frees.push(BadFree {
                fault,
                count: field(Field::Calls),
                address: field(Field::Address),
                frames: self.frames(id)?,
                allocated_at: self.frames_if_any(field(Field::Origin)),
            });
            return Some(());
        }
        let (holds, lost) =
            (field(Field::Count) | field(Field::BytesAtRefusal), field(Field::LostCount));
        if field(Field::Role) != Role::Allocates as u64 || holds | lost == 0 {
            return Some(());
        }
        let mut site = Site {
            gpu: self.text(field(Field::Gpu))?,
            kind: *Kind::ALL.get(field(Field::Kind) as usize)?,
            largest_bytes: field(Field::Largest),
            frames: self.frames(id)?,
            ..Site::default()
        };
        if self.head(Head::SyclPools) != 0 {
            site.mark_if_sycl_slab();
        }
        if lost > 0 {
            process.sites.push(Site {
                bytes: field(Field::LostBytes),
                count: lost,
                age_ms: field(Field::LostAge),
                context_destroyed: true,
                ..site.clone()
            });
        }
        if holds > 0 {
            let live = process.state == State::Running;
            process.sites.push(Site {
                bytes: field(Field::Bytes),
                count: field(Field::Count),
                age_ms: process.elapsed_ms.saturating_sub(field(Field::OldestBirth)),
                growth_bytes_per_second: field(Field::Rate),
                seconds_to_quota: field(Field::TimeLeft).checked_sub(1).filter(|_| live),
                bytes_at_refusal: field(Field::BytesAtRefusal),
                ..site
            });
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::leaks::damage;
    use crate::leaks::report::text::{self, Detail};
    use crate::leaks::report::{Suppressions, to_json};

    /// A Python program that met a refusal, freed a block twice, and was killed with two leaks.
    const FIXTURE: &[u8] = include_bytes!("../../../../tests/fixtures/leaks/killed-v1.sites");

    #[test]
    fn version_1_is_read() {
        let mut process = decode(FIXTURE, false).unwrap();
        process.judge(&Suppressions::default());
        assert_eq!((process.state, process.command.as_str()), (State::Ended, "python3 killed.py"));
        let leaks: Vec<_> =
            process.leaks().map(|site| (site.kind, site.bytes, site.count)).collect();
        assert_eq!(leaks, [(Kind::Device, 3000, 3), (Kind::Pinned, 500, 1)]);
        assert_eq!(
            process.sites[0].frames.last().unwrap().label(),
            "<module> at /tmp/shop/killed.py:6"
        );
        assert_eq!(process.bad_frees[0].fault, Fault::Double);
        assert_eq!(process.refusal.unwrap().bytes, 1 << 32);
    }

    #[test]
    fn another_version_is_named() {
        let newer = [&MAGIC[..], &2u64.to_le_bytes(), &FIXTURE[16..]].concat();
        assert!(decode(&newer, false).unwrap_err().contains("format version 2"));
    }

    #[test]
    fn damaged_files_are_refused_or_reported() {
        // Most of the file is an empty timeline, so the header and the entries are damaged apart.
        let (head, entries) = (&FIXTURE[..8 * TIMELINE], &FIXTURE[8 * ENTRIES..]);
        let heads =
            damage::copies(head, 500).map(|head| [&head, &FIXTURE[8 * TIMELINE..]].concat());
        let bodies =
            damage::copies(entries, 1500).map(|body| [&FIXTURE[..8 * ENTRIES], &body].concat());
        let mut reported = 0;
        for mut process in heads.chain(bodies).filter_map(|image| decode(&image, true).ok()) {
            process.judge(&Suppressions::default());
            _ = (text::report(&process, Detail::All), to_json(&[process]));
            reported += 1;
        }
        assert!((100..1900).contains(&reported), "{reported}");
    }
}
