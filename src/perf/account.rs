//! A profile in a few lines for a model or a person, and as data for a script.

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::Loaded;
use crate::profile::read::is_runtime;
use crate::profile::symbol::fit;
use crate::profile::table::Row;
use crate::profile::units::{percent, points, time};
use crate::profile::{Cost, FunctionId, Inlined, NodeId, Profile, ROOT, diff, ratio};
use crate::profile::{Line, lines};
use crate::text::{self, file_name, printable};

pub const USUAL_LIMIT: usize = 8;

const NAME_COLUMNS: usize = 70;
const PATH_FRAMES: usize = 6;
const SOURCE_CHARS: usize = 100;
/// A model's context is too small for what takes less.
const NOTABLE_SHARE: f64 = 0.005;

#[derive(Serialize)]
pub struct FunctionCost {
    pub name: String,
    pub library: String,
    /// Wherever it was seen.
    pub inlined: bool,
    /// In samples.
    #[serde(rename = "self")]
    pub own: u64,
    pub total: u64,
    pub self_percent: f64,
    pub total_percent: f64,
    #[serde(flatten)]
    pub before: Option<Before>,
}

#[derive(Serialize)]
pub struct Before {
    self_percent_before: f64,
    total_percent_before: f64,
    /// Of the self share, in points.
    change: f64,
}

#[derive(Serialize)]
pub struct PathCost {
    /// Outermost first.
    frames: Vec<String>,
    samples: u64,
    percent: f64,
}

#[derive(Serialize)]
pub struct LineCost {
    file: String,
    line: u32,
    function: String,
    /// With the kernel and the runtime, where this line calls them.
    percent: f64,
    self_percent: f64,
    total_percent: f64,
    text: Option<String>,
    /// What it waits for, if it mostly waits.
    wait: Option<String>,
}

/// A list for a person, and the same for a script.
pub struct Section<T> {
    pub text: String,
    pub data: Vec<T>,
}

impl<T> Section<T> {
    pub fn new(heading: &str, entries: impl Iterator<Item = (String, T)>) -> Self {
        let (lines, data): (Vec<String>, Vec<T>) = entries.unzip();
        let text =
            if lines.is_empty() { String::new() } else { format!("\n{heading}:\n{}", lines.join("\n")) };
        Self { text, data }
    }
}

pub struct Overview {
    pub text: String,
    pub functions: Vec<FunctionCost>,
    pub paths: Vec<PathCost>,
    pub lines: Vec<LineCost>,
}

pub fn overview(loaded: &Loaded, limit: usize) -> Overview {
    let profile = &loaded.profile;
    let functions = functions(profile, notable(loaded.rows(), profile.total(), limit));
    let (paths, lines) = (paths(profile, limit.div_ceil(2)), hot_lines(loaded, limit.div_ceil(2)));
    let text =
        [heading(loaded), functions.text, paths.text, lines.text, notes(&loaded.stored.notes)].concat();
    Overview { text, functions: functions.data, paths: paths.data, lines: lines.data }
}

pub fn rounded_percent(share: f64) -> f64 {
    (share * 1e4).round() / 100.0
}

pub fn display_name(profile: &Profile, function: FunctionId) -> String {
    fit(&profile.function(function).short_name(), NAME_COLUMNS, "…")
}

/// What was measured. A file from before this run shows its age.
pub fn heading(loaded: &Loaded) -> String {
    let age = match loaded.age {
        None => String::new(),
        Some(seconds @ ..120) => format!(", written {seconds} s before it was opened"),
        Some(seconds @ ..7200) => format!(", written {} minutes ago", seconds / 60),
        Some(seconds @ ..172_800) => format!(", written {} hours ago", seconds / 3600),
        Some(seconds) => format!(", written {} days ago", seconds / 86_400),
    };
    format!("Profile of {}{age}: {}.", loaded.stored.title, loaded.profile.summary(loaded.profile.total()))
}

pub fn notes(notes: &[String]) -> String {
    notes.iter().map(|note| format!("\nNote: {note}")).collect()
}

/// The rows that are worth a model's attention: at least one, and `limit` at most.
pub fn notable(rows: &[Row], whole: Cost, limit: usize) -> &[Row] {
    let count = rows.iter().take_while(|row| row.own.share(whole) >= NOTABLE_SHARE).count();
    &rows[..count.max(1).min(limit).min(rows.len())]
}

pub fn functions(profile: &Profile, rows: &[Row]) -> Section<FunctionCost> {
    let (whole, is_timed) = (profile.total(), profile.is_timed());
    let entry = |row: &Row| {
        let function = profile.function(row.function);
        let (own, total) = (row.own.share(whole), row.total.share(whole));
        let mut name = display_name(profile, row.function);
        if !function.library.is_empty() && !function.lacks_symbol() {
            name += &format!(" ({})", function.home());
        }
        let before = (whole.before > 0).then(|| Before {
            self_percent_before: rounded_percent(row.own.share_before(whole)),
            total_percent_before: rounded_percent(row.total.share_before(whole)),
            change: rounded_percent(row.own.change(whole)),
        });
        let text = if before.is_some() {
            let [was, is] = [row.own.share_before(whole), own].map(percent);
            let times = format!(": {} → {}", time(row.own.before), time(row.own.weight));
            let change = points(row.own.change(whole));
            format!("{change:>6} {was:>6} → {is:>6}  {name}{}", if is_timed { &times } else { "" })
        } else {
            format!("{:>6} {:>6}  {name}", percent(own), percent(total))
        };
        let cost = FunctionCost {
            name: function.name.clone(),
            library: function.library_name().into(),
            inlined: function.inlined.is_some(),
            own: row.own.samples,
            total: row.total.samples,
            self_percent: rounded_percent(own),
            total_percent: rounded_percent(total),
            before,
        };
        (text, cost)
    };
    let heading = match whole.before {
        0 if profile.is_wall_clock() => "Waits and hot functions (self, total)",
        0 => "Hot functions (self, total)",
        _ => "Largest changes of self share (points, before → after)",
    };
    Section::new(heading, rows.iter().map(entry))
}

/// `rows` of a comparison, as an account of what changed.
pub fn changes(profile: &Profile, mut rows: Vec<Row>, limit: usize) -> Section<FunctionCost> {
    let whole = profile.total();
    rows.retain(|row| !row.own.is_zero());
    diff::sort_by_change(&mut rows, whole);
    let Section { text, data } = functions(profile, &rows[..limit.min(rows.len())]);
    Section { text: format!("{}.{text}", diff::overall(whole, profile)), data }
}

fn paths(profile: &Profile, limit: usize) -> Section<PathCost> {
    let whole = profile.total();
    let mut by_leaf = rustc_hash::FxHashMap::<NodeId, Cost>::default();
    let is_inlined_library = |id: FunctionId| profile.function(id).inlined == Some(Inlined::Library);
    for stack in &profile.stacks {
        let mut leaf = stack.leaf;
        while leaf != ROOT && is_inlined_library(profile.nodes[leaf as usize].function) {
            leaf = profile.nodes[leaf as usize].parent;
        }
        *by_leaf.entry(leaf).or_default() += stack.cost;
    }
    let mut leaves: Vec<_> =
        by_leaf.into_iter().filter(|(_, cost)| cost.share(whole) >= NOTABLE_SHARE).collect();
    leaves.sort_by_key(|&(leaf, cost)| (std::cmp::Reverse(cost.weight), leaf));
    let entry = |(leaf, cost): (NodeId, Cost)| {
        let mut chain: Vec<_> = profile.chain(leaf).collect();
        let frames = chain.iter().rev().map(|&id| profile.function(id).name.clone()).collect();
        // What an account has room for is the program's own functions, and the one that they call.
        chain.retain(|&id| !is_inlined_library(id));
        if chain.first().is_some_and(|&id| profile.function(id).is_wait()) {
            let inside =
                chain[1..].iter().take_while(|&&id| is_runtime(&profile.function(id).library)).count();
            chain.drain(1..inside.max(1));
        }
        chain.dedup();
        if let Some(main) = chain.iter().position(|&id| profile.function(id).name == "main") {
            chain.truncate(main + 1);
        }
        let mut names: Vec<_> = chain.iter().take(PATH_FRAMES).map(|&id| display_name(profile, id)).collect();
        names.extend((chain.len() > PATH_FRAMES).then(|| "…".into()));
        names.reverse();
        let share = cost.share(whole);
        let cost = PathCost { frames, samples: cost.samples, percent: rounded_percent(share) };
        (format!("{:>6}  {}", percent(share), names.join(" > ")), cost)
    };
    Section::new("Hot paths", leaves.into_iter().take(limit).map(entry))
}

pub fn hot_lines(loaded: &Loaded, limit: usize) -> Section<LineCost> {
    let whole = loaded.profile.total().weight;
    let notable = lines::hottest(&loaded.profile).into_iter().take(limit);
    let notable = notable.filter(|line| ratio(line.heat.direct(), whole) >= NOTABLE_SHARE);
    let entries = notable.map(|line| line_entry(loaded, line, &[line.heat.direct()]));
    Section::new("Hot lines (with the library and kernel calls that they make)", entries)
}

pub fn lines_of(loaded: &Loaded, function: FunctionId, limit: usize) -> Section<LineCost> {
    let found = lines::of_function(&loaded.profile, function).into_iter().take(limit);
    Section::new(
        "Lines (self, total)",
        found.map(|line| line_entry(loaded, line, &[line.heat.own, line.heat.total])),
    )
}

fn line_entry(loaded: &Loaded, line: &Line, shown: &[u64]) -> (String, LineCost) {
    let whole = loaded.profile.total().weight;
    let source = loaded.texts.get(&line.file).and_then(|text| text.lines().nth(line.line as usize - 1));
    let source = source.map(|text| printable(text.trim()).chars().take(SOURCE_CHARS).collect::<String>());
    let share = |weight| ratio(weight, whole).min(1.0);
    let text = format!(
        "{} {}:{} in {}{}{}",
        shown.iter().map(|&weight| format!("{:>6} ", percent(share(weight)))).collect::<String>(),
        file_name(&line.file),
        line.line,
        display_name(&loaded.profile, line.function),
        line.wait.as_ref().map(|wait| format!(" [{wait}]")).unwrap_or_default(),
        source.as_ref().map(|source| format!(": {source}")).unwrap_or_default(),
    );
    let cost = LineCost {
        file: line.file.clone(),
        line: line.line,
        function: loaded.profile.function(line.function).name.clone(),
        percent: rounded_percent(share(line.heat.direct())),
        self_percent: rounded_percent(share(line.heat.own)),
        total_percent: rounded_percent(share(line.heat.total)),
        text: source,
        wait: line.wait.clone(),
    };
    (text, cost)
}

/// The function that `typed` names in full, in short, or by its last parts. Of several, the busiest.
pub fn find(loaded: &Loaded, typed: &str) -> Result<Row> {
    let named: Vec<_> =
        loaded.rows().iter().map(|row| (*row, loaded.profile.function(row.function).short_name())).collect();
    let short = crate::profile::symbol::shorten(typed.trim());
    type Test<'a> = &'a dyn Fn(&Row, &str) -> bool;
    let tests: [Test; 3] = [
        &|row, _| loaded.profile.function(row.function).name == typed,
        &|_, name| name == short,
        &|_, name| name.strip_suffix(&short).is_some_and(|scope| scope.ends_with("::")),
    ];
    let busiest = |test: &dyn Fn(&Row, &str) -> bool| {
        named
            .iter()
            .filter(|(row, name)| test(row, name))
            .map(|(row, _)| *row)
            .max_by_key(|row| row.total.weight)
    };
    tests.into_iter().find_map(busiest).ok_or_else(|| {
        let hint = text::did_you_mean(&short, named.iter().map(|(_, name)| name.as_str()));
        anyhow!("No sample has `{typed}` on its stack.{hint} perf_top_functions lists the names.")
    })
}
