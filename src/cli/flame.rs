//! `backtrail flame`: opens or exports a profile that is already in a file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::{Exit, ide, output};
use crate::app::{App, Launch};
use crate::bus::Scope;
use crate::config::Settings;
use crate::exec::Executor;
use crate::overwrite::FileKind;
use crate::perf::{account, export, load, notes};
use crate::profile::picture::heatmap;
use crate::profile::read::{Detail, Folding};
use crate::profile::tree::CallTree;
use crate::profile::{Profile, diff, table};
use crate::protocol::event::Actor;
use crate::protocol::perf::{PerfEvent, StoredProfile};
use crate::protocol::run::Level;
use crate::text::file_name;

const USUAL_TOP: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  backtrail flame perf.data
  backtrail flame after.data --diff before.data
  perf script | backtrail flame - --svg flame.svg --png heatmap.png")]
pub struct FlameArgs {
    /// perf.data, `perf script` text or folded stacks; - for standard input
    file: String,
    /// Compare with this older profile
    #[arg(long, value_name = "OLD")]
    diff: Option<String>,
    #[command(flatten)]
    exports: Exports,
}

/// With any of these, a command opens no screen.
#[derive(clap::Args, Default, PartialEq)]
pub struct Exports {
    /// Write the heatmap, a treemap of self time
    #[arg(long, value_name = "FILE")]
    png: Option<PathBuf>,
    /// Write the flame graph
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Write folded stacks; - for standard output
    #[arg(long, value_name = "FILE")]
    folded: Option<PathBuf>,
    /// Print the N functions with the most self time
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

/// Text on this machine is folded at once. The rest needs perf, or the target.
struct Input {
    path: String,
    is_on_host: bool,
    folding: Option<Folding>,
}

pub async fn run(args: FlameArgs, settings: Settings) -> Result<Exit> {
    let names: Vec<_> = std::iter::once(&args.file).chain(&args.diff).collect();
    args.exports.spare(&names)?;
    args.exports.check(&settings)?;
    let is_shown = args.exports.is_empty() && ide::has_terminal();
    let detail = if is_shown { Detail::Addresses } else { Detail::Functions };
    let mut inputs =
        names.iter().map(|name| Input::read(name, detail, &settings)).collect::<Result<Vec<_>>>()?;
    if is_shown {
        let launch = Launch { layout: "profile", ..Launch::plain("flame", None) };
        return ide::open(settings, launch, async |app, scope| show(inputs, &app, &scope).await).await;
    }
    if inputs.iter().any(|input| input.folding.is_none()) {
        let app = App::start(settings, Launch::plain("flame", None))?;
        let (printer, scope) = (app.print_progress(Default::default()), app.scope(Actor::User));
        let outcome = fold_the_rest(&mut inputs, &app, &scope).await;
        app.shut_down().await;
        printer.finish().await;
        outcome?;
    }
    let mut profiles = Vec::new();
    for (Folding { profile, warnings, .. }, name) in
        inputs.into_iter().filter_map(|it| it.folding).zip(&names)
    {
        let advice = if args.exports.lists() { notes::about(&profile) } else { Vec::new() };
        warnings.iter().chain(&advice).for_each(|note| output::warn(&format!("{name}: {note}")));
        profiles.push(profile);
    }
    let title = names.iter().rev().map(|name| file_name(name)).collect::<Vec<_>>().join(" → ");
    match &profiles[..] {
        [new, old] => args.exports.write(&diff::compare(old, new), &title)?,
        only => args.exports.write(&only[0], &title)?,
    }
    Ok(Exit::Success)
}

async fn show(inputs: Vec<Input>, app: &App, scope: &Scope) -> Result<()> {
    let profiler = &app.services().profiler;
    let mut opened = Vec::new();
    scope.emit(PerfEvent::Recording { title: file_name(&inputs[0].path).into() });
    for mut input in inputs {
        let loaded = match input.folding.take() {
            Some(folding) => profiler.adopt(folding, &input.path, scope).await,
            None => profiler.open(&input.path, input.machine(app), scope).await,
        };
        opened.push(
            loaded.inspect_err(|error| scope.emit(PerfEvent::Failed { reason: format!("{error:#}") }))?,
        );
    }
    profiler.show(&opened[0], opened.get(1), scope).await;
    for StoredProfile { title, notes, .. } in opened.iter().map(|loaded| &loaded.stored) {
        notes.iter().for_each(|note| scope.notice(Level::Info, format!("{title}: {note}")));
    }
    Ok(())
}

async fn fold_the_rest(inputs: &mut [Input], app: &App, scope: &Scope) -> Result<()> {
    for input in inputs.iter_mut().filter(|input| input.folding.is_none()) {
        input.folding = Some(app.services().profiler.fold(&input.path, input.machine(app), scope).await?);
    }
    Ok(())
}

impl Input {
    fn read(path: &str, detail: Detail, settings: &Settings) -> Result<Self> {
        let is_on_host = settings.target.host == "local" || path == "-" || Path::new(path).exists();
        let folding = if is_on_host { load::from_host(Path::new(path), detail)? } else { None };
        // Like perf.data, a wall-clock profile leaves its inlined frames to the binaries.
        let lacks_frames = |it: &Folding| it.profile.is_wall_clock() && detail == Detail::Functions;
        let folding = folding.filter(|it| !(lacks_frames(it) && Path::new(path).is_file()));
        Ok(Self { path: path.into(), is_on_host, folding })
    }

    fn machine(&self, app: &App) -> Arc<Executor> {
        let targets = &app.services().targets;
        if self.is_on_host { targets.host() } else { targets.current() }
    }
}

impl Exports {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn files(&self) -> impl Iterator<Item = (&PathBuf, FileKind)> {
        let kinds = [FileKind::Heatmap, FileKind::FlameGraph, FileKind::FoldedStacks];
        [&self.png, &self.svg, &self.folded]
            .into_iter()
            .zip(kinds)
            .filter_map(|(path, kind)| Some((path.as_ref()?, kind)))
    }

    /// Before the work, so that none is wasted.
    pub fn check(&self, settings: &Settings) -> Result<()> {
        self.files().try_for_each(|(path, kind)| kind.check(path, settings.force))
    }

    fn lists(&self) -> bool {
        self.top.is_some() || self.json || self.is_empty()
    }

    fn spare(&self, inputs: &[&String]) -> Result<()> {
        for input in inputs {
            self.files()
                .try_for_each(|(file, _)| output::spare(Path::new(input.as_str()), "profile", file))?;
        }
        Ok(())
    }

    pub fn write(&self, profile: &Profile, title: &str) -> Result<()> {
        if let Some(path) = &self.folded {
            export::folded(profile, path)?;
        }
        if self.png.is_none() && self.svg.is_none() && !self.lists() {
            return Ok(());
        }
        let tree = CallTree::top_down(profile, None);
        let rows = table::rows(profile, &tree);
        if let Some(path) = &self.svg {
            export::svg(profile, &tree, title, path)?;
        }
        if let Some(path) = &self.png {
            export::png(profile, &rows, title, heatmap::DEFAULT_LIMIT, path)?;
        }
        if self.lists() { self.list(profile, rows, title) } else { Ok(()) }
    }

    fn list(&self, profile: &Profile, mut rows: Vec<table::Row>, title: &str) -> Result<()> {
        let (whole, top) = (profile.total(), self.top.unwrap_or(USUAL_TOP));
        if self.json {
            // The published shape counts samples, which need not be in the order of their periods.
            rows.sort_by_key(|row| std::cmp::Reverse(row.own.samples));
        }
        let (summary, list) = match whole.before {
            0 => (
                format!("{}.", profile.summary(whole)),
                account::functions(profile, &rows[..top.min(rows.len())]),
            ),
            _ => (String::new(), account::changes(profile, rows, top)),
        };
        if self.json {
            return output::json(&json!({ "total": whole.samples, "functions": list.data }));
        }
        output::line(&format!("{title}: {summary}{}", list.text));
        Ok(())
    }
}
