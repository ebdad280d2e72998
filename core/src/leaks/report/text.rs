//! A report as text for a terminal.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::phrases::{amount, counted, exact, fate, fault, growth, holding, in_cache, span};
use super::{BadFree, Frame, Process, Site, State, Verdict, own_frame, total};
use crate::log::printable;
use crate::units::Bytes;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Unasked, on the program's stderr: caches get a line each.
    Brief,
    Usual,
    /// Every site and every frame.
    All,
}

const SITES: usize = 20;
const LESSER_SITES: usize = 5;
const CALLERS: usize = 6;

/// All that there is to say about a process; nothing, if it is brief and all was freed.
pub fn report(process: &Process, detail: Detail) -> String {
    let mut page = Page::new(process, detail);
    let with = |wanted: &dyn Fn(&Site) -> bool| -> Vec<&Site> {
        process.sites.iter().filter(|site| site.count > 0 && wanted(site)).collect()
    };
    let grows = |site: &Site| site.growth_bytes_per_second > 0;
    let held = |site: &Site| site.verdict == Verdict::Held;
    let mut growing = with(&|site| grows(site) && (held(site) || site.verdict.name() == "cached"));
    growing.sort_by_key(|site| Reverse(site.growth_bytes_per_second));

    page.section("Growing", &growing, SITES);
    let leaked = match process.state {
        State::Ended => "Leaked, or still in use when it ended",
        State::Running | State::Exited => "Leaked (never freed)",
    };
    page.section(leaked, &with(&|site| site.verdict == Verdict::Leak), SITES);
    page.text += &events(process, detail);
    page.section("Held", &with(&|site| held(site) && !grows(site)), SITES);
    let mut apart = BTreeMap::<String, Vec<&Site>>::new();
    for site in with(&|_| true) {
        let title = match &site.verdict {
            Verdict::Cached(framework) => format!("Cached on purpose by {framework}"),
            Verdict::Suppressed(pattern) => format!("Suppressed by {pattern}"),
            Verdict::Held | Verdict::Leak | Verdict::Freed => continue,
        };
        apart.entry(title).or_default().push(site);
    }
    for (title, sites) in &apart {
        page.section(title, sites, if detail == Detail::Brief { 0 } else { LESSER_SITES });
    }
    if page.text.is_empty() && detail > Detail::Brief {
        page.line("It holds no GPU memory.");
    }
    page.finish()
}

/// The part on bad frees and the refusal.
pub fn events(process: &Process, detail: Detail) -> String {
    let mut page = Page::new(process, detail);
    process.bad_frees.iter().take(page.most(SITES)).for_each(|bad| page.bad_free(bad));
    page.more(process.bad_frees.len(), SITES);
    page.refusal();
    page.text
}

/// What is worth saying at once while a process runs on, of the events since `seen`.
#[derive(Clone, Copy, Default)]
pub struct News {
    contexts: u64,
    lost_bytes: u64,
    refused: bool,
}

impl News {
    /// Whether [`News::tell`] may have anything to say. It needs no symbols or verdicts.
    pub fn awaits(&self, contexts_destroyed: u64, refused: bool) -> bool {
        contexts_destroyed > self.contexts || refused && !self.refused
    }

    /// The first refusal, and leaks in contexts destroyed since the last call.
    pub fn tell(&mut self, process: &Process) -> String {
        let mut page = Page::new(process, Detail::Brief);
        let lost: Vec<_> = process.leaks().filter(|site| site.context_destroyed).collect();
        let lost_bytes = total(lost.iter().map(|site| site.bytes));
        // A program that leaks a context for each request is told each time the loss doubles.
        if lost_bytes / 2 >= self.lost_bytes {
            page.section("Leaked in destroyed contexts so far", &lost, LESSER_SITES);
            self.lost_bytes = lost_bytes;
        }
        if !self.refused {
            page.refusal();
        }
        (self.contexts, self.refused) = (process.contexts_destroyed, process.refusal.is_some());
        page.finish()
    }
}

struct Page<'a> {
    process: &'a Process,
    detail: Detail,
    several_gpus: bool,
    text: String,
}

impl Page<'_> {
    fn new(process: &Process, detail: Detail) -> Page<'_> {
        let several_gpus = process.sites.windows(2).any(|pair| pair[0].gpu != pair[1].gpu);
        Page { process, detail, several_gpus, text: String::new() }
    }

    fn finish(self) -> String {
        if self.text.is_empty() {
            return self.text;
        }
        let command = printable(&self.shorten(&self.process.command, 80));
        format!(
            "vramkeeper: process {} ({command}) {}\n{}",
            self.process.pid,
            fate(self.process),
            self.text
        )
    }

    fn line(&mut self, line: &str) {
        self.text += &printable(line);
        self.text.push('\n');
    }

    fn most(&self, usual: usize) -> usize {
        if self.detail == Detail::All { usize::MAX } else { usual }
    }

    fn shorten(&self, text: &str, letters: usize) -> String {
        match text.char_indices().nth(self.most(letters)) {
            Some((end, _)) => format!("{}...", &text[..end]),
            None => text.into(),
        }
    }

    fn more(&mut self, count: usize, usual: usize) {
        if let hidden @ 1.. = count.saturating_sub(self.most(usual)) {
            self.line(&format!("  and {hidden} more; `vramkeeper leaks --all` lists them"));
        }
    }

    fn section(&mut self, title: &str, sites: &[&Site], usual: usize) {
        if sites.is_empty() {
            return;
        }
        let sum = |figure: fn(&Site) -> u64| total(sites.iter().map(|site| figure(site)));
        let amount = amount(sum(|site| site.bytes), sum(|site| site.count));
        self.line("");
        self.line(&format!("{title}: {amount} from {}", counted(sites.len() as u64, "site")));
        if usual > 0 {
            sites.iter().take(self.most(usual)).for_each(|site| self.site(site));
            self.more(sites.len(), usual);
        }
    }

    fn site(&mut self, site: &Site) {
        self.line("");
        self.line(&format!("  {}", holding(site, self.several_gpus)));
        if site.growth_bytes_per_second > 0 {
            self.line(&format!("  {}", growth(site)));
        }
        self.stack(&site.frames, CALLERS);
    }

    /// The program's own frame, then its callers, then what it called.
    fn stack(&mut self, frames: &[Frame], callers: usize) {
        let (called, callers_too) = frames.split_at(own_frame(frames));
        let Some((own, outer)) = callers_too.split_first() else {
            return self.line("    (no stack: the table of sites was full)");
        };
        self.frame("", own);
        let all = self.detail == Detail::All;
        let telling = |frame: &&Frame| all || frame.is_own() || frame.python && !own.is_own();
        for frame in outer.iter().filter(telling).take(self.most(callers)) {
            self.frame("  from ", frame);
        }
        let named = |frame: &&Frame| all || !frame.function.is_empty() && !frame.is_system();
        let entry = if callers == 0 { 0 } else { self.most(1) };
        for frame in called.iter().rev().filter(named).take(entry) {
            let function = if all { frame.function.clone() } else { frame.bare_function() };
            self.frame("  via ", &Frame { function, ..frame.clone() });
        }
    }

    fn frame(&mut self, lead: &str, frame: &Frame) {
        let function = self.shorten(&frame.function, 120);
        let inlined = if frame.inlined { " (inlined)" } else { "" };
        self.line(&format!("    {lead}{}{inlined}", Frame { function, ..frame.clone() }.label()));
    }

    fn bad_free(&mut self, bad: &BadFree) {
        self.line("");
        self.line(&format!("{}, {}", fault(bad), counted(bad.count, "time")));
        self.stack(&bad.frames, CALLERS);
        if !bad.allocated_at.is_empty() {
            self.line("  The block was allocated by");
            self.stack(&bad.allocated_at, CALLERS);
        }
    }

    fn refusal(&mut self) {
        let Some(refusal) = &self.process.refusal else { return };
        let (size, at) = (Bytes(refusal.bytes), span(refusal.at_ms));
        let others = match refusal.count {
            0 | 1 => String::new(),
            count => format!(" (the last of {count} refusals)"),
        };
        self.line("");
        self.line(&format!("Refused: {size} after {at}{others}, asked for by"));
        self.stack(&refusal.frames, 0);
        let mut holders: Vec<_> =
            self.process.sites.iter().filter(|site| site.bytes_at_refusal > 0).collect();
        holders.sort_by_key(|site| Reverse(site.bytes_at_refusal));
        for site in holders.iter().take(self.most(LESSER_SITES)) {
            let cache = in_cache(site);
            let (held, kind) = (exact(site.bytes_at_refusal), site.kind.name().replace('_', "-"));
            self.line(&format!("  {held} of {kind} memory was then held{cache} by"));
            self.stack(&site.frames, 0);
        }
        self.more(holders.len(), LESSER_SITES);
    }
}
