//! Reads a report that was saved as JSON. An error names the field that is wrong.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::leaks::report::{
    BadFree, FORMAT, Fault, Frame, Process, Refusal, Sample, Site, State, VERSION, Verdict,
};

pub fn parse(bytes: &[u8]) -> Result<Vec<Process>> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    let foreign = "it is not a leak report; `vramkeeper run --report FILE` saves one";
    ensure!(!bytes.is_empty(), "it is empty; `vramkeeper run --report FILE` saves a leak report");
    ensure!(!bytes.starts_with(&[0xff, 0xfe]), "it is UTF-16; save it as UTF-8");
    ensure!(bytes.starts_with(b"{"), foreign);
    let report: Value = match serde_json::from_slice(bytes) {
        Ok(report) => report,
        Err(error) if error.is_eof() => bail!("the report is damaged: it is cut short"),
        Err(error) => bail!("the report is damaged: {error}"),
    };
    ensure!(report["format"] == FORMAT, foreign);
    let report = Fields(&report);
    let version = report.number("version").context("the report is damaged")?;
    ensure!(
        version == VERSION,
        "it has format version {version}, and this vramkeeper reads version {VERSION}; use the one that saved it"
    );
    report.list("processes", process).context("the report is damaged")
}

#[derive(Clone, Copy)]
struct Fields<'a>(&'a Value);

impl<'a> Fields<'a> {
    fn get<T>(self, name: &str, sort: &str, read: impl Fn(&'a Value) -> Option<T>) -> Result<T> {
        let value = self.0.get(name).ok_or_else(|| anyhow!("`{name}` is missing"))?;
        read(value).ok_or_else(|| anyhow!("`{name}` is not {sort}"))
    }

    fn number(self, name: &str) -> Result<u64> {
        self.get(name, "a whole number", Value::as_u64)
    }

    fn small_number(self, name: &str) -> Result<u32> {
        self.get(name, "a 32-bit number", |value| value.as_u64()?.try_into().ok())
    }

    fn text(self, name: &str) -> Result<String> {
        self.get(name, "text", Value::as_str).map(String::from)
    }

    fn flag(self, name: &str) -> Result<bool> {
        self.get(name, "true or false", Value::as_bool)
    }

    fn one_of<T: Copy>(self, name: &str, all: &[T], word: fn(T) -> &'static str) -> Result<T> {
        self.get(name, "a known word", |value| all.iter().copied().find(|&one| value == word(one)))
    }

    fn list<T>(self, name: &str, read: fn(Fields<'a>) -> Result<T>) -> Result<Vec<T>> {
        let items = self.get(name, "a list", Value::as_array)?.iter().enumerate();
        items
            .map(|(index, item)| read(Fields(item)).with_context(|| format!("{name}[{index}]")))
            .collect()
    }

    /// For a field that may be missing or null.
    fn maybe<T>(self, name: &str, read: fn(Self, &str) -> Result<T>) -> Result<Option<T>> {
        (!self.0[name].is_null()).then(|| read(self, name)).transpose()
    }
}

fn process(fields: Fields<'_>) -> Result<Process> {
    Ok(Process {
        pid: fields.small_number("pid")?,
        command: fields.text("command")?,
        state: fields.one_of("state", &State::ALL, State::name)?,
        started_unix_ms: fields.number("started_unix_ms")?,
        elapsed_ms: fields.number("elapsed_ms")?,
        peak_bytes: fields.number("peak_bytes")?,
        contexts_destroyed: fields.number("contexts_destroyed")?,
        sites: fields.list("sites", site)?,
        bad_frees: fields.list("bad_frees", bad_free)?,
        refusal: fields
            .maybe("refusal", |fields, name| refusal(Fields(&fields.0[name])).context("refusal"))?,
        timeline: fields.list("timeline", sample)?,
    })
}

fn site(fields: Fields<'_>) -> Result<Site> {
    let reason = fields.text("reason")?;
    let verdicts = [
        Verdict::Held,
        Verdict::Leak,
        Verdict::Freed,
        Verdict::Cached(reason.clone()),
        Verdict::Suppressed(reason),
    ];
    let verdict = |value: &Value| verdicts.iter().find(|verdict| value == verdict.name()).cloned();
    Ok(Site {
        verdict: fields.get("verdict", "a known word", verdict)?,
        gpu: fields.text("gpu")?,
        kind: fields.one_of("kind", &Kind::ALL, Kind::name)?,
        bytes: fields.number("bytes")?,
        count: fields.number("count")?,
        largest_bytes: fields.number("largest_bytes")?,
        age_ms: fields.number("age_ms")?,
        context_destroyed: fields.flag("context_destroyed")?,
        growth_bytes_per_second: fields.number("growth_bytes_per_second")?,
        seconds_to_quota: fields.maybe("seconds_to_quota", Fields::number)?,
        bytes_at_refusal: fields.number("bytes_at_refusal")?,
        frames: fields.list("frames", frame)?,
    })
}

fn bad_free(fields: Fields<'_>) -> Result<BadFree> {
    Ok(BadFree {
        fault: fields.one_of("fault", &Fault::ALL, Fault::name)?,
        count: fields.number("count")?,
        address: fields.number("address")?,
        frames: fields.list("frames", frame)?,
        allocated_at: fields.list("allocated_at", frame)?,
    })
}

fn refusal(fields: Fields<'_>) -> Result<Refusal> {
    Ok(Refusal {
        count: fields.number("count")?,
        at_ms: fields.number("at_ms")?,
        bytes: fields.number("bytes")?,
        frames: fields.list("frames", frame)?,
    })
}

fn sample(Fields(value): Fields<'_>) -> Result<Sample> {
    let number = |index: usize| value[index].as_u64().context("it is not three whole numbers");
    Ok(Sample { at_ms: number(0)?, gpu_bytes: number(1)?, pinned_bytes: number(2)? })
}

fn frame(fields: Fields<'_>) -> Result<Frame> {
    ensure!(fields.0.is_object(), "it is not an object");
    let text = |name| fields.maybe(name, Fields::text).map(Option::unwrap_or_default);
    let flag = |name| fields.maybe(name, Fields::flag).map(Option::unwrap_or_default);
    Ok(Frame {
        function: text("function")?,
        file: text("file")?,
        line: fields.maybe("line", Fields::small_number)?.unwrap_or(0),
        module: text("module")?,
        build_id: text("build_id")?,
        offset: fields.maybe("offset", Fields::number)?.unwrap_or(0),
        inlined: flag("inlined")?,
        python: flag("python")?,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use vramkeeper_core::leaks::report::text::{self, Detail};
    use vramkeeper_core::leaks::report::{Suppressions, to_json};

    use super::*;
    use crate::leaks::{folded, page, pprof};

    const FIXTURE: &str = include_str!("../../../tests/fixtures/leaks/report-v1.json");

    /// The JSON pointer of every value within `value`.
    fn pointers(value: &Value, path: String) -> Vec<String> {
        let children: Vec<_> = match value {
            Value::Object(fields) => fields.iter().map(|(name, it)| (name.clone(), it)).collect(),
            Value::Array(items) => (0..).map(|at: u32| at.to_string()).zip(items).collect(),
            _ => Vec::new(),
        };
        let below =
            children.into_iter().flat_map(|(name, it)| pointers(it, format!("{path}/{name}")));
        below.chain([path.clone()]).collect()
    }

    #[test]
    fn version_1_is_read_and_written_back_unchanged() {
        assert_eq!(to_json(&parse(FIXTURE.as_bytes()).unwrap()), FIXTURE);
    }

    #[test]
    fn any_value_anywhere_is_refused_or_shown_in_every_form() {
        let good: Value = serde_json::from_str(FIXTURE).unwrap();
        let (mut shown, mut refused) = (0, 0);
        for pointer in pointers(&good, String::new()) {
            for odd in [json!(null), json!(0), json!(u64::MAX), json!(""), json!([]), json!({})] {
                let mut report = good.clone();
                *report.pointer_mut(&pointer).unwrap() = odd;
                let Ok(mut processes) = parse(report.to_string().as_bytes()) else {
                    refused += 1;
                    continue;
                };
                for process in &mut processes {
                    process.judge(&Suppressions::default());
                    text::report(process, Detail::Usual);
                }
                _ = (folded::text(&processes), page::html(&processes), pprof::profile(&processes));
                shown += 1;
            }
        }
        assert!(shown > 100 && refused > 100, "{shown} shown, {refused} refused");
    }

    #[test]
    fn a_report_cut_anywhere_is_called_damaged() {
        for length in (1..FIXTURE.len() - 1).step_by(7) {
            let error = parse(&FIXTURE.as_bytes()[..length]).unwrap_err().to_string();
            assert!(error.contains("damaged"), "{length}: {error}");
        }
    }
}
