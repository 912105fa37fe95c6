//! The colours of a profile, the same on the screen and in an exported picture.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::read::is_runtime;
use super::{Function, Inlined};

pub type Rgb = [u8; 3];

pub const NEUTRAL: Rgb = [200, 200, 200];
/// For what is too small to show one by one.
pub const REST: Rgb = [84, 88, 98];
pub const MATCH: Rgb = [215, 95, 255];
/// Two runs of the same program differ by a point or two, which should not look like news.
pub const SMALLEST_FULL_CHANGE: f64 = 0.1;

/// Blue at 0, red at 1.
pub fn heat(level: f64) -> Rgb {
    ramp(&[[49, 84, 170], [100, 170, 215], [245, 225, 140], [244, 140, 70], [205, 35, 35]], level)
}

/// Blue for a share that shrank and red for one that grew. `largest` is the change that gets the full colour.
pub fn change(change: f64, largest: f64) -> Rgb {
    let level = change / largest.max(SMALLEST_FULL_CHANGE);
    ramp(&[[60, 120, 225], NEUTRAL, [225, 55, 50]], 0.5 + level.signum() * level.abs().powf(0.7) / 2.0)
}

/// Warm for the program, green for the runtime, blue for the kernel and for waits. The shade tells neighbours apart.
pub fn flame(function: &Function) -> Rgb {
    const GREENS: [Rgb; 2] = [[125, 190, 130], [185, 220, 140]];
    let shades: [Rgb; 2] = match function.library_name() {
        _ if function.is_wait() => [[90, 190, 215], [130, 215, 230]],
        _ if function.lacks_symbol() => [[165, 165, 165], [195, 195, 195]],
        "kernel" => [[110, 165, 225], [160, 205, 240]],
        _ if function.inlined == Some(Inlined::Library) => GREENS,
        library if !library.is_empty() && is_runtime(&function.library) => GREENS,
        _ => [[240, 125, 70], [250, 210, 90]],
    };
    ramp(&shades, (FxBuildHasher.hash_one(&function.name) % 101) as f64 / 100.0)
}

/// Black or white, whichever is easier to read on `background`.
pub fn ink(background: Rgb) -> Rgb {
    let [red, green, blue] = background.map(f64::from);
    if 0.299 * red + 0.587 * green + 0.114 * blue > 135.0 { [0; 3] } else { [255; 3] }
}

pub fn mix(from: Rgb, to: Rgb, part: f64) -> Rgb {
    [0, 1, 2].map(|i| (f64::from(from[i]) * (1.0 - part) + f64::from(to[i]) * part).round() as u8)
}

fn ramp(stops: &[Rgb], level: f64) -> Rgb {
    let place = if level.is_nan() { 0.0 } else { level.clamp(0.0, 1.0) * (stops.len() - 1) as f64 };
    let below = (place as usize).min(stops.len() - 2);
    mix(stops[below], stops[below + 1], place - below as f64)
}
