//! What the user has picked in a profile: the thread, the direction, the search and the function.

use regex::RegexBuilder;

use crate::profile::table::{self, Row};
use crate::profile::tree::CallTree;
use crate::profile::{Cost, FunctionId, NodeId, Profile, ROOT, ThreadId, diff};
use crate::profile::{Line, lines};
use crate::program::own::is_own_file;
use crate::protocol::event::Seq;
use crate::protocol::perf::StoredProfile;
use crate::state::perf::Phase;
use crate::ui::cx::Cx;

#[derive(Default)]
pub struct Session {
    /// The event that the explorer was opened for.
    followed: Option<Seq>,
    pub is_comparing: bool,
    /// Whether the explorer was opened as a comparison.
    opened_comparing: bool,
    explorer: Option<Explorer>,
    revision: u64,
}

pub struct Explorer {
    pub stored: StoredProfile,
    /// The title of the older profile, in a comparison.
    pub baseline: Option<String>,
    pub profile: Profile,
    pub is_timed: bool,
    pub summary: String,
    /// Changes whenever `rows` does.
    pub revision: u64,
    pub rows: Vec<Row>,
    pub thread: Option<ThreadId>,
    pub search: Option<Search>,
    /// Both in `tree()`.
    pub frame: NodeId,
    pub zoom: NodeId,
    /// In the treemap.
    pub library: Option<String>,
    pub largest_change: f64,
    function: FunctionId,
    top_down: CallTree,
    inverted: Option<CallTree>,
}

pub struct Search {
    pub text: String,
    /// Of the samples that have a match anywhere on their stack.
    pub cost: Cost,
    is_match: Vec<bool>,
}

impl Session {
    /// The explorer of the profile that the state names, if there is one.
    pub fn follow(&mut self, cx: &Cx) -> Option<&mut Explorer> {
        let perf = &cx.state.perf;
        let is_new = self.followed.replace(perf.phase_seq) != Some(perf.phase_seq);
        if is_new {
            self.is_comparing = perf.phase == Phase::Compared;
        }
        if is_new || self.is_comparing != self.opened_comparing {
            self.opened_comparing = self.is_comparing;
            self.revision = self.explorer.take().map_or(self.revision, |old| old.revision) + 1;
            let baseline = perf.earlier.as_ref().filter(|_| self.is_comparing);
            self.explorer = Explorer::open(perf.current()?, baseline, self.revision, cx);
        }
        self.explorer.as_mut()
    }

    /// Ends the search, or else the zoom.
    pub fn dismiss(&mut self) {
        if let Some(explorer) = &mut self.explorer
            && explorer.search.take().is_none()
        {
            explorer.zoom_out_fully();
        }
    }
}

impl Explorer {
    fn open(
        stored: &StoredProfile,
        baseline: Option<&StoredProfile>,
        revision: u64,
        cx: &Cx,
    ) -> Option<Self> {
        let load = |stored: &StoredProfile| Profile::from_blob(&cx.host.blob(&stored.blob)?);
        let profile = match baseline {
            Some(baseline) => diff::compare(&load(baseline)?, &load(stored)?),
            None => load(stored)?,
        };
        let mut explorer = Self {
            stored: stored.clone(),
            baseline: baseline.map(|baseline| baseline.title.clone()),
            top_down: CallTree::top_down(&profile, None),
            is_timed: profile.is_timed(),
            profile,
            summary: String::new(),
            revision,
            rows: Vec::new(),
            thread: None,
            search: None,
            frame: ROOT,
            zoom: ROOT,
            library: None,
            largest_change: 0.0,
            function: 0,
            inverted: None,
        };
        explorer.measure();
        Some(explorer)
    }

    pub fn tree(&self) -> &CallTree {
        self.inverted.as_ref().unwrap_or(&self.top_down)
    }

    pub fn whole(&self) -> Cost {
        self.top_down.total()
    }

    pub fn is_inverted(&self) -> bool {
        self.inverted.is_some()
    }

    pub fn function(&self) -> FunctionId {
        self.function
    }

    pub fn row(&self) -> Option<&Row> {
        self.rows.iter().find(|row| row.function == self.function)
    }

    pub fn set_thread(&mut self, thread: Option<ThreadId>) {
        self.thread = thread;
        self.top_down = CallTree::top_down(&self.profile, thread);
        self.inverted = self.is_inverted().then(|| CallTree::inverted(&self.profile, thread));
        self.measure();
    }

    pub fn zoom_out_fully(&mut self) {
        (self.zoom, self.library) = (ROOT, None);
    }

    pub fn invert(&mut self) {
        self.inverted =
            self.inverted.take().is_none().then(|| CallTree::inverted(&self.profile, self.thread));
        (self.frame, self.zoom, self.largest_change) = (ROOT, ROOT, self.tree().largest_change());
        self.select_function(self.function);
    }

    /// Starts on the widest path, at its wait, or else at its innermost frame with source, by preference the user's.
    fn measure(&mut self) {
        self.revision += 1;
        self.rows = table::rows(&self.profile, &self.top_down);
        self.summary = match self.baseline {
            Some(_) => diff::overall(self.whole(), &self.profile),
            None => self.profile.summary(self.whole()),
        };
        (self.zoom, self.library, self.largest_change) = (ROOT, None, self.tree().largest_change());
        if let Some(search) = self.search.take() {
            self.set_search(&search.text);
        }
        let (tree, whole) = (self.tree(), self.whole());
        let heavier_child = |&id: &NodeId| {
            let outweighs =
                |child: &NodeId| tree.frame(*child).cost.extent(whole) > tree.own(id).extent(whole);
            tree.children(id).first().copied().filter(outweighs).filter(|_| id == ROOT || !self.is_inverted())
        };
        let path: Vec<_> = std::iter::successors(Some(ROOT), heavier_child).collect();
        let with = |is_wanted: fn(&str) -> bool| {
            path.iter().rfind(|&&id| self.has_lines(tree.frame(id).function, is_wanted))
        };
        let wait = path.last().filter(|&&id| self.profile.function(tree.frame(id).function).is_wait());
        let start = wait
            .or_else(|| with(is_own_file))
            .or_else(|| with(|_| true))
            .or(path.last())
            .copied()
            .unwrap_or(ROOT);
        self.select_frame(start);
    }

    pub fn select_frame(&mut self, frame: NodeId) {
        (self.frame, self.function) = (frame, self.tree().frame(frame).function);
        let is_above = |outer: NodeId, inner: NodeId| self.tree().path(inner).contains(&outer);
        if !is_above(self.zoom, frame) && !is_above(frame, self.zoom) {
            self.zoom = ROOT;
        }
    }

    /// The flame graph goes to the function's widest frame.
    pub fn select_function(&mut self, function: FunctionId) {
        if self.tree().frame(self.frame).function != function {
            self.select_frame(self.tree().outermost(|it| it == function).first().copied().unwrap_or(ROOT));
        }
        self.function = function;
    }

    /// Plain text if that matches anything, and else a regular expression. In any case, unless it has a capital.
    pub fn set_search(&mut self, text: &str) {
        let matches = |pattern: &str| {
            let regex = RegexBuilder::new(pattern)
                .case_insensitive(!text.contains(char::is_uppercase))
                .build()
                .ok()?;
            let functions = self.profile.functions.iter().enumerate();
            let is_match: Vec<_> = functions
                .map(|(id, it)| id > 0 && (regex.is_match(&it.name) || regex.is_match(&it.short_name())))
                .collect();
            is_match.contains(&true).then_some(is_match)
        };
        self.search = (!text.is_empty()).then(|| {
            let is_match = matches(&regex::escape(text)).or_else(|| matches(text)).unwrap_or_default();
            let frames = self.top_down.outermost(|function| is_match.get(function as usize) == Some(&true));
            let cost = frames.into_iter().map(|frame| self.top_down.frame(frame).cost).sum();
            Search { text: text.into(), cost, is_match }
        });
    }

    pub fn is_match(&self, function: FunctionId) -> bool {
        self.search.as_ref().is_some_and(|search| search.is_match.get(function as usize) == Some(&true))
    }

    /// The matching functions, the one with the most total time first.
    pub fn matches(&self) -> Vec<FunctionId> {
        let mut rows: Vec<_> = self.rows.iter().filter(|row| self.is_match(row.function)).collect();
        rows.sort_by(|a, b| b.total.extent(self.whole()).total_cmp(&a.total.extent(self.whole())));
        rows.into_iter().map(|row| row.function).collect()
    }

    /// The selected function and then its callers, on the selected path or else on its widest.
    pub fn callers(&self) -> Vec<FunctionId> {
        let widest = || self.top_down.outermost(|it| it == self.function).first().copied().unwrap_or(ROOT);
        self.profile.chain(if self.is_inverted() { widest() } else { self.frame }).collect()
    }

    /// The hottest line of the selected function. For one without source, that of its nearest caller with some, by
    /// preference the user's. For a wait, it is a line that has this wait.
    pub fn source_line(&self) -> Option<&Line> {
        let own = lines::of_function(&self.profile, self.function).first().copied();
        own.or_else(|| {
            let lines =
                self.callers().into_iter().flat_map(|caller| lines::of_function(&self.profile, caller));
            let wait = self.profile.function(self.function).wait();
            lines
                .min_by_key(|line| (!is_own_file(&line.file), wait.is_some() && line.wait.as_deref() != wait))
        })
    }

    fn has_lines(&self, function: FunctionId, is_wanted: fn(&str) -> bool) -> bool {
        self.profile.lines.iter().any(|line| line.function == function && is_wanted(&line.file))
    }
}
