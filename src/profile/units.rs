//! Figures as people read them.

use super::Cost;

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// `23.1%`, or `90.0% → 23.1%` in a comparison.
pub fn share(part: Cost, whole: Cost) -> String {
    match whole.before {
        0 => percent(part.share(whole)),
        _ => format!("{} → {}", percent(part.share_before(whole)), percent(part.share(whole))),
    }
}

/// A change of share, in percentage points.
pub fn points(change: f64) -> String {
    if change.abs() < 0.0005 { "0.0".into() } else { format!("{:+.1}", change * 100.0) }
}

pub fn time(nanoseconds: u64) -> String {
    match nanoseconds as f64 / 1e6 {
        ms if ms >= 100_000.0 => format!("{:.0} s", ms / 1e3),
        ms if ms >= 999.5 => format!("{:.2} s", ms / 1e3),
        ms if ms >= 10.0 || ms == 0.0 => format!("{ms:.0} ms"),
        ms => format!("{ms:.1} ms"),
    }
}

pub fn size(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}
