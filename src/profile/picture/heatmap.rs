//! The heatmap: a treemap of functions, whose area is self time and whose colour runs from blue to red.

use image::RgbImage;

use super::canvas::{Canvas, Font};
use crate::profile::colour::{self, Rgb};
use crate::profile::symbol::fit;
use crate::profile::table::Row;
use crate::profile::treemap::{Tile, squarify};
use crate::profile::units::{percent, points, share};
use crate::profile::{Cost, Profile, diff};
use crate::text::plural;

pub const DEFAULT_LIMIT: usize = 40;
pub const DEFAULT_SIZE: [u32; 2] = [1400, 900];

const SMALLEST: [u32; 2] = [640, 360];
const LARGEST: [u32; 2] = [3840, 2400];
const MARGIN: u32 = 16;
const HEADER: u32 = 72;
const FOOTER: u32 = 64;
const PADDING: u32 = 6;
const FEWEST_LETTERS: usize = 6;
const BACKGROUND: Rgb = [24, 26, 32];
const TEXT: Rgb = [235, 235, 235];

struct Patch {
    name: String,
    library: String,
    own: Cost,
    colour: Rgb,
}

/// The rows that get a tile of their own, largest first.
pub fn shown(rows: &[Row], limit: usize) -> Vec<Row> {
    let whole: Cost = rows.iter().map(|row| row.own).sum();
    let mut shown: Vec<_> = rows.iter().filter(|row| row.own.extent(whole) > 0.0).copied().collect();
    shown.sort_by(|a, b| b.own.extent(whole).total_cmp(&a.own.extent(whole)));
    shown.truncate(limit);
    shown
}

/// Functions past `limit` share one grey tile, so that every area is a true share.
pub fn render(profile: &Profile, rows: &[Row], title: &str, limit: usize, size: [u32; 2]) -> RgbImage {
    let size = [0, 1].map(|axis| size[axis].clamp(SMALLEST[axis], LARGEST[axis]));
    let whole: Cost = rows.iter().map(|row| row.own).sum();
    let is_comparison = whole.before > 0;
    let all = shown(rows, usize::MAX);
    let (named, rest) = all.split_at(limit.min(all.len()));
    let level = |own: Cost| if is_comparison { own.change(whole) } else { own.share(whole) };
    let peak = named.iter().map(|row| level(row.own).abs()).fold(0.0, f64::max);
    let peak = if is_comparison { peak.max(colour::SMALLEST_FULL_CHANGE) } else { peak };
    let paint =
        |level: f64| if is_comparison { colour::change(level, peak) } else { colour::heat(level / peak) };

    let patch = |row: &Row| {
        let function = profile.function(row.function);
        let (name, library) = (function.short_name(), function.library_name().into());
        Patch { name, library, own: row.own, colour: paint(level(row.own)) }
    };
    let mut patches: Vec<_> = named.iter().map(patch).collect();
    if !rest.is_empty() {
        let (name, own) = (plural(rest.len() as u64, "other"), rest.iter().map(|row| row.own).sum());
        patches.push(Patch { name, library: String::new(), own, colour: colour::REST });
    }

    let mut canvas = Canvas(RgbImage::from_pixel(size[0], size[1], image::Rgb(BACKGROUND)));
    let width = size[0] - 2 * MARGIN;
    canvas.text(MARGIN, 14, &cut(title, Font::LARGE.columns(width)), Font::LARGE, TEXT);
    let summary = if is_comparison { diff::overall(whole, profile) } else { profile.summary(whole) };
    canvas.text(MARGIN, 44, &summary, Font::PLAIN, TEXT);

    let (x, y, height) = (MARGIN.into(), HEADER.into(), (size[1] - HEADER - FOOTER).into());
    let sizes: Vec<_> = patches.iter().map(|patch| patch.own.extent(whole)).collect();
    for (patch, tile) in patches.iter().zip(squarify(&sizes, Tile { x, y, width: width.into(), height })) {
        let figure = share(patch.own, whole);
        draw_patch(&mut canvas, tile.snapped(), patch, &figure.replace('→', "->"));
    }

    if is_comparison {
        let caption = "Area: mean self share. Colour: change, in points.";
        draw_legend(&mut canvas, [-peak, peak], paint, points, caption);
    } else {
        draw_legend(&mut canvas, [0.0, peak], paint, percent, "Area and colour: share of self time.");
    }
    canvas.0
}

fn draw_patch(canvas: &mut Canvas, [left, top, width, height]: [u32; 4], patch: &Patch, figure: &str) {
    let gap = if width.min(height) > 6 { 2 } else { 0 };
    canvas.fill([left, top, width - gap, height - gap], patch.colour);
    let (width, bottom) = (width.saturating_sub(2 * PADDING), top + height.saturating_sub(gap));
    let is_roomy = |font: &Font| font.width(&patch.name) <= width && height >= 3 * font.height();
    let font = [Font::LARGE, Font::MEDIUM].into_iter().find(is_roomy).unwrap_or(Font::SMALL);
    let columns = font.columns(width);
    if columns < patch.name.len().clamp(1, FEWEST_LETTERS) {
        return;
    }
    // A name that does not fit, even without its namespaces, takes the lines that the figure leaves.
    let name_lines = (height.saturating_sub(PADDING) / font.height()).saturating_sub(1).clamp(1, 3) as usize;
    let bare_length = patch.name.rsplit("::").next().unwrap_or_default().len();
    let room = columns * bare_length.div_ceil(columns).clamp(1, name_lines);
    let name: Vec<char> = fit(&patch.name, room, "..").chars().collect();
    let name = name.chunks(columns).map(|line| (String::from_iter(line), font));
    let details = [figure, &patch.library].into_iter().filter(|text| Font::PLAIN.width(text) <= width);
    let mut y = top + PADDING.min(height.saturating_sub(font.height() + gap) / 2);
    for (text, font) in name.chain(details.map(|text| (text.into(), Font::PLAIN))) {
        if y + font.height() > bottom {
            break;
        }
        canvas.text(left + PADDING, y, &text, font, colour::ink(patch.colour));
        y += font.height();
    }
}

fn draw_legend(
    canvas: &mut Canvas,
    [low, high]: [f64; 2],
    paint: impl Fn(f64) -> Rgb,
    label: fn(f64) -> String,
    caption: &str,
) {
    const WIDTH: u32 = 300;
    let top = canvas.0.height() - FOOTER + 14;
    let level = |x: u32| low + (high - low) * f64::from(x) / f64::from(WIDTH);
    for x in 0..WIDTH {
        canvas.fill([MARGIN + x, top, 1, 16], paint(level(x)));
    }
    for x in (0..=WIDTH).step_by(WIDTH as usize / 4) {
        let text = label(level(x));
        canvas.text(MARGIN + x - Font::PLAIN.width(&text) * x / WIDTH, top + 20, &text, Font::PLAIN, TEXT);
    }
    canvas.text(MARGIN + WIDTH + 24, top, caption, Font::PLAIN, TEXT);
}

fn cut(text: &str, columns: usize) -> String {
    match text.char_indices().nth(columns - 2) {
        Some((end, _)) => format!("{}..", &text[..end]),
        None => text.into(),
    }
}
