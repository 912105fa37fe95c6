//! The user's recordings, and an index of their questions and outcomes.
//!
//! The index has a small file for each recording, so runs need no lock. It is a cache, but for the way to
//! recordings outside the usual folder.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::analysis::Analysis;
use crate::config::Dirs;
use crate::journal::{self, Recording};
use crate::protocol::payload::hex;
use crate::secrets::Originals;
use crate::text::head_and_tail;

/// Of answers and findings, how much is kept for searching.
const MAX_WORDS_BYTES: usize = 32 * 1024;

pub const ORIGINALS: &str = "secrets";

#[derive(Clone)]
pub struct Library {
    sessions: PathBuf,
    index: PathBuf,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    pub name: String,
    pub dir: PathBuf,
    /// RFC 3339.
    pub started: String,
    pub command: String,
    pub target: String,
    pub subject: String,
    pub questions: Vec<String>,
    pub outcome: String,
    pub events: u64,
    pub findings: u64,
    pub bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Entry {
    stamp: String,
    session: Session,
    /// In lower case.
    words: String,
}

impl Session {
    /// Its first question, or else what it ran.
    fn topic(&self) -> String {
        let ran = || super::describe::label(&format!("{} {}", self.command, self.subject));
        self.questions.first().cloned().unwrap_or_else(ran)
    }

    pub fn headline(&self) -> String {
        format!("{}{}{}", self.topic(), if self.outcome.is_empty() { "" } else { " → " }, self.outcome)
    }

    /// In the user's time zone.
    pub fn date(&self) -> String {
        let started = self.started.parse::<jiff::Timestamp>().ok();
        let local = started.map(|it| it.to_zoned_datetime(jiff::tz::TimeZone::system()));
        local.map(|it| it.strftime("%Y-%m-%d %H:%M").to_string()).unwrap_or_default()
    }
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:23}  {}  {:>10}  {}",
            self.name,
            self.date(),
            HumanBytes(self.bytes).to_string(),
            self.topic()
        )?;
        if self.outcome.is_empty() { Ok(()) } else { write!(f, "\n    → {}", self.outcome) }
    }
}

impl Library {
    pub fn new(dirs: &Dirs) -> Self {
        Self { sessions: dirs.data.join("sessions"), index: dirs.data.join("session-index") }
    }

    /// Whether backtrail chose its folder, and not the user.
    pub fn keeps(&self, dir: &Path) -> bool {
        dir.parent() == Some(&self.sessions)
    }

    /// Whether a run of this user made it, as against a copy from elsewhere.
    pub fn made_here(&self, recording: &Recording) -> bool {
        self.origin_path(recording.dir()).is_file()
    }

    /// `name` is a path, a name from the list, or `last`.
    pub fn open(&self, name: &Path) -> Result<Recording> {
        if !name.exists() {
            // A call of a history tool, a verification or a check-up is not what `last` is wanted for.
            let is_last =
                |it: &Session| name == "last" && !["tool", "verify", "doctor"].contains(&&*it.command);
            if let Some(session) = self.list().into_iter().find(|it| *name == *it.name || is_last(it)) {
                return Recording::open(&session.dir);
            }
        }
        Recording::open(name)
    }

    /// A file that only this user may read, and that is deleted with the recording in `dir`. It lies outside the
    /// recording, so no copy, export or pack has it.
    pub fn private_file(&self, dir: &Path, kind: &str) -> PathBuf {
        self.entry_path(dir).with_extension(kind)
    }

    /// The real values of what the recording in `dir` has masked, if it was made here.
    pub fn originals(&self, dir: &Path) -> Originals {
        let json = std::fs::read(self.private_file(dir, ORIGINALS)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    /// At the start of a run, so that it is listed even if it is killed.
    pub fn announce(&self, dir: &Path) {
        self.save(&Entry { session: Session { dir: dir.into(), ..Session::default() }, ..Entry::default() });
        let _ = journal::save_private(&self.origin_path(dir), b"");
    }

    pub(super) fn enter(&self, recording: &Recording, report: &Analysis) {
        self.save(&Entry::of(recording, recording.stamp(), report));
    }

    /// Newest first.
    pub fn list(&self) -> Vec<Session> {
        self.search("")
    }

    /// Those that have each word of `query` in a question, answer, finding, note or name. Newest first.
    pub fn search(&self, query: &str) -> Vec<Session> {
        let query = query.to_lowercase();
        let matches = |entry: &Entry| query.split_whitespace().all(|word| entry.words.contains(word));
        let mut sessions: Vec<_> = self.entries().filter(matches).map(|entry| entry.session).collect();
        sessions.sort_by_cached_key(|it| std::cmp::Reverse(it.started.parse::<jiff::Timestamp>().ok()));
        sessions
    }

    pub fn delete(&self, recording: Recording) -> Result<()> {
        let dir = recording.dir().to_owned();
        recording.delete()?;
        self.forget(&dir);
        Ok(())
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        let paths =
            |dir: &Path| std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut known: BTreeMap<_, _> = paths(&self.sessions).map(|dir| (dir, Entry::default())).collect();
        let saved = paths(&self.index).filter(|path| path.extension().is_some_and(|ending| ending == "json"));
        let saved = saved.filter_map(|path| serde_json::from_slice(&std::fs::read(path).ok()?).ok());
        known.extend(saved.map(|entry: Entry| (entry.session.dir.clone(), entry)));
        known.into_iter().filter_map(|(dir, entry)| self.refresh(&dir, entry))
    }

    fn refresh(&self, dir: &Path, entry: Entry) -> Option<Entry> {
        if !dir.is_dir() {
            self.forget(dir);
            return None;
        }
        let recording = Recording::open(dir).ok()?;
        let stamp = recording.stamp();
        if stamp == entry.stamp {
            return Some(entry);
        }
        let entry = Entry::of(&recording, stamp, &Analysis::of(&recording).ok()?);
        self.save(&entry);
        Some(entry)
    }

    fn save(&self, entry: &Entry) {
        // A recording that is not in the index is read again.
        if let (Ok(()), Ok(json)) = (journal::create_private_dir(&self.index), serde_json::to_vec(entry)) {
            let _ = journal::save_private(&self.entry_path(&entry.session.dir), &json);
        }
    }

    /// Removes its entry and its private files.
    pub fn forget(&self, dir: &Path) {
        let entry = self.entry_path(dir);
        let paths = std::fs::read_dir(&self.index).into_iter().flatten().flatten().map(|file| file.path());
        for path in paths.filter(|path| path.file_stem() == entry.file_stem()) {
            let _ = std::fs::remove_file(path);
        }
    }

    fn entry_path(&self, dir: &Path) -> PathBuf {
        self.index.join(hex(&Sha256::digest(dir.as_os_str().as_encoded_bytes())[..16]) + ".json")
    }

    fn origin_path(&self, dir: &Path) -> PathBuf {
        self.private_file(dir, "own")
    }
}

impl Entry {
    fn of(recording: &Recording, stamp: String, report: &Analysis) -> Self {
        let started = report.started.parse::<jiff::Timestamp>().ok().or_else(|| recording.last_written());
        let session = Session {
            name: recording.dir().file_name().unwrap_or_default().to_string_lossy().into(),
            dir: recording.dir().into(),
            started: started.map(|it| it.to_string()).unwrap_or_default(),
            command: report.command.clone(),
            target: report.target.clone(),
            subject: report.subject.as_ref().map(ToString::to_string).unwrap_or_default(),
            questions: report.turns.iter().map(|turn| super::describe::label(&turn.question)).collect(),
            outcome: super::describe::label(&report.outcome()),
            events: report.counts.events,
            findings: report.counts.findings,
            bytes: recording.bytes(),
        };
        let named = [&session.name, &session.command, &session.target, &session.subject].into_iter();
        let asked = named.chain(report.turns.iter().map(|turn| &turn.question));
        let found = asked.chain(report.findings.iter().map(|it| &it.finding.claim));
        let seen = found.chain(report.last_stop.iter().chain(&report.notes).map(|it| &it.label));
        let all: Vec<_> =
            seen.chain(report.turns.iter().map(|turn| &turn.answer)).map(String::as_str).collect();
        let words = head_and_tail(&all.join("\n"), MAX_WORDS_BYTES).to_lowercase();
        Self { stamp, session, words }
    }
}
