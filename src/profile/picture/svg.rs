//! A flame graph as SVG. Each frame has a tooltip, and the file has no script.

use crate::profile::colour::{self, Rgb};
use crate::profile::symbol::fit;
use crate::profile::tree::CallTree;
use crate::profile::units::percent;
use crate::profile::{Profile, ROOT, diff};
use crate::text::{plural, printable};

const WIDTH: f64 = 1400.0;
const MARGIN: f64 = 10.0;
const HEADER: f64 = 56.0;
const ROW: f64 = 18.0;
/// Of a 12 px monospace font.
const LETTER: f64 = 7.3;
const THINNEST_PIXELS: f64 = 0.3;

pub fn render(profile: &Profile, tree: &CallTree, title: &str) -> String {
    let (whole, room) = (tree.total(), WIDTH - 2.0 * MARGIN);
    let bars = tree.layout(ROOT, THINNEST_PIXELS / room);
    let height = HEADER + MARGIN + ROW * bars.last().map_or(1, |bar| bar.depth + 1) as f64;
    let summary = match whole.before {
        0 => profile.summary(whole),
        _ => format!("{}. Red: its share grew. Blue: it shrank.", diff::overall(whole, profile)),
    };
    let mut svg = format!(
        r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12">
<style>g:hover rect {{ stroke: black }}</style>
<rect width="100%" height="100%" fill="#fafafa"/>
<text x="{MARGIN}" y="24" font-size="17" font-weight="bold">{}</text>
<text x="{MARGIN}" y="43">{}</text>
"##,
        escape(title),
        escape(&summary),
    );
    let largest_change = tree.largest_change();
    for bar in bars {
        let frame = tree.frame(bar.frame);
        let (function, share) = (profile.function(frame.function), percent(frame.cost.share(whole)));
        let (fill, figures) = match whole.before {
            0 => (colour::flame(function), format!("{}, {share}", plural(frame.cost.samples, "sample"))),
            _ => (
                colour::change(frame.cost.change(whole), largest_change),
                format!("{} → {share}", percent(frame.cost.share_before(whole))),
            ),
        };
        let (x, width) = (MARGIN + bar.left * room, (bar.right - bar.left) * room);
        let y = height - MARGIN - ROW * (bar.depth + 1) as f64;
        svg += &format!(
            r#"<g><title>{} ({figures})</title><rect x="{x:.1}" y="{y}" width="{:.1}" height="{}" fill="{}"/>"#,
            escape(&function.name),
            if width > 3.0 { width - 1.0 } else { width },
            ROW - 1.0,
            hex(fill),
        );
        let columns = ((width - 6.0) / LETTER) as usize;
        if columns >= 3 {
            let (label, ink) = (escape(&fit(&function.short_name(), columns, "…")), hex(colour::ink(fill)));
            svg += &format!(r#"<text x="{:.1}" y="{}" fill="{ink}">{label}</text>"#, x + 3.0, y + 13.0);
        }
        svg += "</g>\n";
    }
    svg + "</svg>\n"
}

fn hex([red, green, blue]: Rgb) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

fn escape(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
