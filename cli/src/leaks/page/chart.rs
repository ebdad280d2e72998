//! Memory over time, as an SVG step chart.

use vramkeeper_core::leaks::report::phrases::span;
use vramkeeper_core::leaks::report::{Process, Sample};
use vramkeeper_core::units::Bytes;

const LEFT: f64 = 80.0;
const RIGHT: f64 = 990.0;
const TOP: f64 = 24.0;
const BOTTOM: f64 = 200.0;

pub fn svg(process: &Process) -> String {
    let samples = &process.timeline;
    let end = samples
        .iter()
        .map(|sample| sample.at_ms)
        .fold(process.elapsed_ms, u64::max)
        .saturating_add(1);
    let most =
        samples.iter().map(|sample| sample.gpu_bytes.max(sample.pinned_bytes)).fold(4, u64::max);
    // Four equal steps, each a round number in binary units.
    let unit = 1 << (most / 4).ilog2().saturating_sub(1);
    let step = Bytes(most.div_ceil(4)).round_up(Bytes(unit)).0;
    let x = |ms: u64| LEFT + (RIGHT - LEFT) * ms as f64 / end as f64;
    let y = |bytes: u64| BOTTOM - (BOTTOM - TOP) * bytes as f64 / 4.0 / step as f64;

    let mut svg = String::from(
        "<svg class=\"chart\" viewBox=\"0 0 1000 226\" role=\"img\" aria-label=\"Memory over time\">\n",
    );
    for bytes in (0..=4).map(|line| step.saturating_mul(line)) {
        let (y, label) = (y(bytes), Bytes(bytes));
        svg += &format!(
            "<path class=\"grid\" d=\"M{LEFT} {y:.1}H{RIGHT}\"/>\
             <text x=\"72\" y=\"{y:.1}\" dy=\"4\" text-anchor=\"end\">{label}</text>\n"
        );
    }
    for (ms, anchor) in [(0, "start"), (end / 2, "middle"), (end, "end")] {
        svg += &format!(
            "<text x=\"{:.1}\" y=\"220\" text-anchor=\"{anchor}\">{}</text>\n",
            x(ms),
            span(ms)
        );
    }
    let mut series = |class: &str, name: &str, at: f64, bytes: fn(&Sample) -> u64| {
        if samples.iter().any(|sample| bytes(sample) > 0) {
            let steps = samples
                .iter()
                .map(|sample| format!("H{:.1}V{:.1}", x(sample.at_ms), y(bytes(sample))));
            let line = format!("M{LEFT} {BOTTOM}{}H{RIGHT}", steps.collect::<String>());
            svg += &format!(
                "<g class=\"{class}\"><path class=\"area\" d=\"{line}V{BOTTOM}\"/><path d=\"{line}\"/>\
                 <text x=\"{at}\" y=\"14\">{name}</text></g>\n"
            );
        }
    };
    series("gpu", "GPU memory", LEFT, |sample| sample.gpu_bytes);
    series("pinned", "pinned host memory", LEFT + 110.0, |sample| sample.pinned_bytes);
    svg + "</svg>\n"
}
