//! Reads ssh_config(5) for one host. No crate does `Match` and `Include` as OpenSSH does.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Address, matches_list, read_text};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_INCLUDE_DEPTH: usize = 16;

/// A line that applies to the host.
pub(super) struct Line {
    key: String,
    /// All that follows the keyword.
    pub text: String,
    pub words: Vec<String>,
    pub place: String,
}

pub(super) struct HostConfig<'a> {
    address: &'a Address,
    home: &'a Path,
    local_user: &'a str,
    lines: Vec<Line>,
    wants_final_pass: bool,
    /// On the second pass that `Match final` asks for, the name that the first one arrived at.
    final_name: Option<String>,
}

impl<'a> HostConfig<'a> {
    /// Each of `files` comes with the folder that its relative `Include`s start from.
    pub fn read(
        files: &[(PathBuf, PathBuf)],
        address: &'a Address,
        home: &'a Path,
        local_user: &'a str,
    ) -> Result<Self> {
        let mut config =
            Self { address, home, local_user, lines: Vec::new(), wants_final_pass: false, final_name: None };
        files.iter().try_for_each(|(file, base)| config.read_file(file, base, 0))?;
        if config.wants_final_pass {
            config.final_name = Some(config.host_name());
            files.iter().try_for_each(|(file, base)| config.read_file(file, base, 0))?;
        }
        Ok(config)
    }

    pub fn all(&self, key: &str) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(move |line| line.key == key)
    }

    /// The first value wins.
    pub fn line(&self, key: &str) -> Option<&Line> {
        self.all(key).next()
    }

    pub fn word(&self, key: &str) -> Option<&str> {
        self.line(key)?.words.first().map(String::as_str)
    }

    pub fn flag(&self, key: &str, default: bool) -> bool {
        self.word(key).map_or(default, |word| !["no", "false"].contains(&&*word.to_lowercase()))
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let parse = |line: &Line| {
            let word = &line.words[0];
            word.parse().map_err(|_| anyhow!("{}: {word:?} is not a number that fits here.", line.place))
        };
        self.line(key).map(parse).transpose()
    }

    /// Such as `90`, `30s` or `1m30s`.
    pub fn seconds(&self, key: &str) -> Result<Option<u64>> {
        let Some(line) = self.line(key).filter(|line| line.words[0] != "none") else { return Ok(None) };
        let part = |part: &str| {
            let digits = part.trim_end_matches(['s', 'm', 'h']);
            let unit = match &part[digits.len()..] {
                "h" => 3600,
                "m" => 60,
                _ => 1,
            };
            digits.parse::<u32>().ok().map(|count| u64::from(count) * unit)
        };
        let total: Option<u64> =
            line.words[0].to_lowercase().split_inclusive(['s', 'm', 'h']).map(part).sum();
        total.map(Some).with_context(|| format!("{}: {:?} is not a time in seconds.", line.place, line.text))
    }

    /// Whichever of `ProxyJump` and `ProxyCommand` comes first, and whether it is the former.
    pub fn proxy(&self) -> Option<(&Line, bool)> {
        let line = self.lines.iter().find(|line| ["proxyjump", "proxycommand"].contains(&&*line.key))?;
        (!line.words[0].eq_ignore_ascii_case("none")).then(|| (line, line.key == "proxyjump"))
    }

    pub fn host_name(&self) -> String {
        let alias = &self.address.host;
        self.word("hostname")
            .map_or_else(|| alias.clone(), |name| name.replace("%h", alias).replace("%%", "%"))
    }

    pub fn user(&self) -> &str {
        self.address.user.as_deref().or(self.word("user")).unwrap_or(self.local_user)
    }

    pub fn port(&self) -> Result<u16> {
        Ok(self.address.port.or(self.number("port")?).unwrap_or(22))
    }

    /// Fills in `%h` and its like.
    pub fn expand(&self, text: &str) -> String {
        let (mut expanded, mut chars) = (String::new(), text.chars());
        while let Some(c) = chars.next() {
            if c != '%' {
                expanded.push(c);
                continue;
            }
            expanded += &match chars.next() {
                Some('h') => self.host_name(),
                Some('k') => self.word("hostkeyalias").unwrap_or(&self.address.host).into(),
                Some('n') => self.address.host.clone(),
                Some('p') => self.port().unwrap_or(22).to_string(),
                Some('r') => self.user().into(),
                Some('u') => self.local_user.into(),
                Some('d') => self.home.display().to_string(),
                Some('i') => nix::unistd::getuid().to_string(),
                Some('l') => nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into(),
                Some('%') | None => "%".into(),
                Some(other) => format!("%{other}"),
            };
        }
        expanded
    }

    /// Also fills in `~` and `${VARIABLE}`.
    pub fn path(&self, word: &str) -> PathBuf {
        let (mut path, expanded) = (String::new(), self.expand(word));
        let mut rest = expanded.as_str();
        while let Some((before, (name, after))) =
            rest.split_once("${").and_then(|(before, after)| Some((before, after.split_once('}')?)))
        {
            path = path + before + &std::env::var(name).unwrap_or_default();
            rest = after;
        }
        in_home(Path::new(&(path + rest)), self.home)
    }

    fn read_file(&mut self, file: &Path, base: &Path, depth: usize) -> Result<()> {
        ensure!(depth <= MAX_INCLUDE_DEPTH, "{}: Include nests over 16 deep. Is it a loop?", file.display());
        let text = read_text(file, MAX_FILE_BYTES)
            .with_context(|| format!("Cannot read the SSH config {}", file.display()))?;
        let mut applies = true;
        for (index, text) in text.lines().enumerate() {
            let Some(line) = Line::parse(text, format!("{}:{}", file.display(), index + 1))? else {
                continue;
            };
            match line.key.as_str() {
                "host" => {
                    let name = self.final_name.as_ref().unwrap_or(&self.address.host);
                    applies = matches_list(name, line.words.iter().map(String::as_str));
                }
                "match" => applies = self.meets(&line)?,
                _ if !applies => {}
                "include" => {
                    for pattern in &line.words {
                        let pattern = base.join(self.path(pattern));
                        let files = glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten();
                        for included in files.filter(|path| path.is_file()) {
                            self.read_file(&included, base, depth + 1)?;
                        }
                    }
                }
                _ if self.final_name.is_some() && self.lines.iter().any(|seen| seen.place == line.place) => {}
                _ => self.lines.push(line),
            }
        }
        Ok(())
    }

    /// A criterion that needs a command or the network, such as `exec`, is never met.
    fn meets(&mut self, line: &Line) -> Result<bool> {
        let mut words = line.words.iter().flat_map(|word| word.splitn(2, '='));
        let mut all = true;
        while let Some(word) = words.next() {
            let criterion = word.trim_start_matches('!').to_lowercase();
            let met = match criterion.as_str() {
                "all" => Some(true),
                "final" | "canonical" => {
                    self.wants_final_pass |= criterion == "final";
                    Some(self.final_name.is_some())
                }
                _ => {
                    let Some(list) = words.next() else {
                        bail!("{}: Match {word} needs a value.", line.place)
                    };
                    let any_case =
                        |name: &str| matches_list(&name.to_lowercase(), list.to_lowercase().split(','));
                    match criterion.as_str() {
                        "host" => Some(any_case(&self.host_name())),
                        "originalhost" => Some(any_case(&self.address.host)),
                        "user" => Some(matches_list(self.user(), list.split(','))),
                        "localuser" => Some(matches_list(self.local_user, list.split(','))),
                        "tagged" => Some(matches_list(self.word("tag").unwrap_or_default(), list.split(','))),
                        _ => None,
                    }
                }
            };
            all &= met.is_some_and(|met| met != word.starts_with('!'));
        }
        Ok(all)
    }
}

pub(super) fn in_home(path: &Path, home: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.into(), |rest| home.join(rest))
}

impl Line {
    fn parse(text: &str, place: String) -> Result<Option<Self>> {
        let text = text.trim();
        if text.is_empty() || text.starts_with('#') {
            return Ok(None);
        }
        let (key, rest) =
            text.split_at(text.find(|c: char| c == '=' || c.is_whitespace()).unwrap_or(text.len()));
        let rest = rest.trim_start();
        let rest = rest.strip_prefix('=').unwrap_or(rest).trim_start();
        let words = shell_words::split(rest).map_err(|_| anyhow!("{place}: a quote is not closed."))?;
        ensure!(!words.is_empty(), "{place}: {key} needs a value.");
        Ok(Some(Self { key: key.to_lowercase(), text: rest.into(), words, place }))
    }
}
