//! A flame graph of the bytes held, with callers above the functions that they call.

use vramkeeper_core::leaks::report::{Process, total};
use vramkeeper_core::units::Bytes;

use super::escape;
use crate::leaks::folded;

/// A box narrower than this share of the whole is left out, and with it all below it.
const NARROWEST: f64 = 1e-4;

pub fn html(process: &Process) -> String {
    let mut paths: Vec<_> = folded::paths(process).collect();
    paths.sort_by(|(one, _), (other, _)| one.cmp(other));
    let whole = total(paths.iter().map(|(_, site)| site.bytes)).max(1) as f64;

    let (mut boxes, mut rows) = (String::new(), 0);
    // Each group of paths shares its first `depth` names and starts at `left`.
    let mut groups = vec![(&paths[..], 0, 0.0)];
    while let Some((group, depth, mut left)) = groups.pop() {
        for same in group.chunk_by(|(one, _), (other, _)| one.get(depth) == other.get(depth)) {
            let bytes = total(same.iter().map(|(_, site)| site.bytes));
            let ((path, site), width) = (&same[0], bytes as f64 / whole);
            if let Some(name) = path.get(depth).filter(|_| width >= NARROWEST) {
                let is_own = depth == 0 || site.frames[site.frames.len() - depth].is_own();
                let class =
                    format!("{}{}", site.verdict.name(), if is_own { "" } else { " library" });
                let (name, size) = (escape(name), Bytes(bytes));
                boxes += &format!(
                    "<button class=\"{class}\" style=\"--left:{left:.6};--width:{width:.6};--depth:{depth}\" \
                     title=\"{size}: {name}\">{name}</button>\n"
                );
                rows = rows.max(depth + 1);
                groups.push((same, depth + 1, left));
            }
            left += width;
        }
    }
    format!(
        "<p class=\"hint\">Width is bytes, and library code is paler. Click a box to zoom in, and again to zoom out.</p>\n\
         <div class=\"flame\" style=\"--rows:{rows}\">\n{boxes}</div>\n"
    )
}
