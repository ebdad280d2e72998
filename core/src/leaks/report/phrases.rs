//! The words for a report's figures, which the terminal and the page share.

use super::{BadFree, Fault, Process, Site, State, Verdict};
use crate::gpu::Kind;
use crate::units::Bytes;

pub fn fate(process: &Process) -> String {
    let (time, peak) = (span(process.elapsed_ms), Bytes(process.peak_bytes));
    match process.state {
        State::Running => format!("has run for {time}, peak {peak}"),
        State::Exited => format!("exited after {time}, peak {peak}"),
        State::Ended => format!("ended after {time} without its exit handlers, peak {peak}"),
    }
}

pub(super) fn fault(bad: &BadFree) -> String {
    let address = bad.address;
    match bad.fault {
        Fault::Double => format!("Double free of {address:#x}"),
        Fault::Interior => format!("Invalid free of {address:#x}, which is inside a block"),
        Fault::AfterContext => format!("Invalid free of {address:#x}, whose context was destroyed"),
        Fault::Unknown if bad.allocated_at.is_empty() => {
            format!("Invalid free of {address:#x}, which is no block")
        }
        Fault::Unknown => {
            format!("Invalid free of {address:#x}, which needs another call to free it")
        }
    }
}

pub fn holding(site: &Site, name_gpu: bool) -> String {
    let place = if name_gpu && site.kind != Kind::Pinned {
        format!(" on {}", site.gpu)
    } else {
        String::new()
    };
    let lost = if site.context_destroyed { " when its context was destroyed" } else { "" };
    let (amount, kind) = (amount(site.bytes, site.count), site.kind.name().replace('_', "-"));
    format!("{amount} of {kind} memory{place}, oldest {}{lost}", span(site.age_ms))
}

pub(super) fn in_cache(site: &Site) -> String {
    match &site.verdict {
        Verdict::Cached(framework) => format!(" in {framework}'s cache"),
        _ => String::new(),
    }
}

pub fn growth(site: &Site) -> String {
    let cache = in_cache(site);
    let left = site.seconds_to_quota.map(|left| span(left.saturating_mul(1000)));
    let left = left.map_or(String::new(), |left| format!(", {left} left until the quota"));
    format!("growing by {}/s{cache}{left}", Bytes(site.growth_bytes_per_second))
}

pub(super) fn exact(bytes: u64) -> String {
    if bytes < 1024 { counted(bytes, "byte") } else { format!("{} ({bytes} bytes)", Bytes(bytes)) }
}

pub(super) fn amount(bytes: u64, blocks: u64) -> String {
    format!("{} in {}", exact(bytes), counted(blocks, "block"))
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn span(ms: u64) -> String {
    let (seconds, minutes, hours) = (ms / 1000, ms / 60_000, ms / 3_600_000);
    match seconds {
        0 => format!("{ms} ms"),
        1..60 => format!("{seconds}.{} s", ms % 1000 / 100),
        60..3600 => format!("{minutes} min {} s", seconds % 60),
        3600..172_800 => format!("{hours} h {} min", minutes % 60),
        _ => format!("{} days", hours / 24),
    }
}
