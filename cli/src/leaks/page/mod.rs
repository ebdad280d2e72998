//! A report as one HTML page that loads nothing.

mod chart;
mod flame;

use vramkeeper_core::leaks::report::text::{self, Detail};
use vramkeeper_core::leaks::report::{Frame, Process, Site, Verdict, own_frame, phrases, total};
use vramkeeper_core::log::printable;
use vramkeeper_core::units::Bytes;

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
const MOST_SITES: usize = 500;

pub fn html(processes: &[Process]) -> String {
    let leaked = total(processes.iter().flat_map(Process::leaks).map(|site| site.bytes));
    let bad_frees =
        total(processes.iter().flat_map(|process| &process.bad_frees).map(|bad| bad.count));
    let growing = processes
        .iter()
        .flat_map(|process| &process.sites)
        .any(|site| site.growth_bytes_per_second > 0);
    let findings = [
        (leaked > 0).then(|| format!("{} leaked", Bytes(leaked))),
        (bad_frees > 0).then(|| phrases::counted(bad_frees, "bad free")),
        growing.then(|| "memory keeps growing".into()),
    ];
    let findings: Vec<_> = findings.into_iter().flatten().collect();
    let title = if findings.is_empty() { "no leaks".into() } else { findings.join(", ") };
    let (style, script) = (include_str!("page.css"), include_str!("page.js"));
    let body: String = processes.iter().map(section).collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <link rel=\"icon\" href=\"data:,\">\n<title>vramkeeper: {title}</title>\n<style>\n{style}</style>\n\
         <main>\n<h1>GPU memory: {title}</h1>\n{body}</main>\n<script>\n{script}</script>\n</html>\n"
    )
}

fn section(process: &Process) -> String {
    let (pid, command, fate) = (process.pid, escape(&process.command), phrases::fate(process));
    let mut html =
        format!("<section>\n<h2>Process {pid} <code>{command}</code></h2>\n<p>It {fate}.</p>\n");
    let mut sites: Vec<_> = process.sites.iter().filter(|site| site.count > 0).collect();
    sites.sort_by_key(|site| (site.growth_bytes_per_second == 0, site.verdict != Verdict::Leak));
    html += &format!("<h3>Memory over time</h3>\n{}", chart::svg(process));
    if !sites.is_empty() {
        html += &format!("<h3>Who holds it</h3>\n{}<h3>Sites</h3>\n", flame::html(process));
        html.extend(sites.iter().take(MOST_SITES).map(|site| row(site)));
    }
    if let hidden @ 1.. = sites.len().saturating_sub(MOST_SITES) {
        html += &format!("<p>And {hidden} smaller sites.</p>\n");
    }
    let events = text::events(process, Detail::Usual);
    if !events.is_empty() {
        let lines: Vec<_> = events.trim().lines().map(escape).collect();
        html += &format!("<h3>Bad frees and refusals</h3>\n<pre>{}</pre>\n", lines.join("\n"));
    }
    html + "</section>\n"
}

fn row(site: &Site) -> String {
    let own = own_frame(&site.frames);
    let place = escape(&site.frames.get(own).map_or("(no stack)".into(), Frame::label));
    let item = |(index, frame): (usize, &Frame)| {
        let class = if index == own { " class=\"own\"" } else { "" };
        format!(
            "<li{class}>{}{}</li>",
            escape(&frame.label()),
            if frame.inlined { " (inlined)" } else { "" }
        )
    };
    let frames: String = site.frames.iter().enumerate().map(item).collect();
    let (verdict, reason) = (site.verdict.name(), escape(site.verdict.reason()));
    let growth = match site.growth_bytes_per_second {
        0 => String::new(),
        _ => format!(" <strong>{}</strong>", escape(&phrases::growth(site))),
    };
    let holding = escape(&phrases::holding(site, false));
    format!(
        "<details><summary><span class=\"tag {verdict}\">{verdict} {reason}</span> <code>{place}</code>\
         <small>{holding}{growth}</small></summary><ol>{frames}</ol></details>\n"
    )
}

/// Safe in an element and in a quoted attribute.
fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;")];
    entities.iter().fold(printable(text), |text, (letter, entity)| text.replace(*letter, entity))
}
