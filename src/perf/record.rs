//! `perf record`. A recording gets its name only when it is whole, so no old file can pass for a new one.

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::install::Install;
use super::workload::{Ended, Job, Sign, complaint};
use crate::bus::Scope;
use crate::exec::{Command, Executor, nonce, quote};

const MAX_SIZE: &str = "1G";

/// Sets `$dir` to the folder of the recordings that were given no name.
const FOLDER: &str = r#"dir=${XDG_CACHE_HOME:-$HOME/.cache}/backtrail/perf
if ! { mkdir -p "$dir" && [ -w "$dir" ]; } 2>/dev/null; then
  dir=${TMPDIR:-/tmp}/backtrail-perf-$(id -u)
  mkdir -m 700 "$dir" 2>/dev/null
  [ -O "$dir" ] && [ ! -L "$dir" ] || { echo "There is no folder to record in. Set XDG_CACHE_HOME on the target." >&2; exit 1; }
fi
"#;

/// Retires the `latest` link, keeps the five newest recordings, and prints the new one's path.
const PREPARE: &str = r#"[ ! -L "$dir/latest" ] || mv -f "$dir/latest" "$dir/previous"
ls -t "$dir" | grep '\.data$' | tail -n +5 | while read -r old; do rm -f "$dir/$old"; done
find "$dir" -name '*.part' -mmin +120 -exec rm -f {} \; 2>/dev/null
file=${1:-$dir/$(date +%Y%m%d-%H%M%S)-$2.data}
[ -w "${file%/*}/" ] || { echo "Cannot write $file: its folder is missing or read-only." >&2; exit 1; }
[ -n "$3" ] || for there in "$file" "$file.old" "$file.part"; do
  [ -f "$there" ] && [ -s "$there" ] && [ "$(head -c 8 "$there" 2>/dev/null)" != PERFILE2 ] || continue
  echo "$there is already there, and is no perf.data. Name another file, or replace it with --force." >&2; exit 1
done
if [ -e "$file" ]; then
  [ -f "$file" ] || { echo "$file is not a file. Name a file to record in." >&2; exit 1; }
  mv -f "$file" "$file.old" || exit
  [ "$(readlink "$dir/previous")" != "$file" ] || ln -sf "$file.old" "$dir/previous"
fi
printf '%s\0%s\0%s' "$file" "$dir" "$(id -u)""#;

const KEEP: &str = r#"[ -s "$1.part" ] || { rm -f "$1.part"; exit 1; }
mv -f "$1.part" "$1" && chown "$3" "$1"
ln -sf "$1" "$2/latest""#;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum CallGraph {
    Dwarf,
    Fp,
    Lbr,
    None,
}

pub struct Recording {
    pub job: Job,
    pub frequency: Option<u32>,
    pub call_graph: Option<CallGraph>,
    pub output: Option<String>,
    /// A file of another kind at `output` may be moved aside.
    pub force: bool,
}

impl Recording {
    pub(super) fn check(&self) -> Result<()> {
        let is_sane = self.frequency.is_none_or(|hertz| (1..=100_000).contains(&hertz));
        ensure!(is_sane, "The frequency must be from 1 to 100000 samples a second.");
        self.job.seconds().map(drop)
    }

    /// Gives the file's path on the target.
    pub(super) async fn run(&self, executor: &Executor, scope: &Scope) -> Result<(String, Ended)> {
        let output = match &self.output {
            Some(path) => executor.absolute(path, scope).await?,
            None => String::new(),
        };
        // What cannot be recorded is refused before an earlier recording is moved aside.
        let install = Install::probe(executor, scope).await?;
        self.arguments(&install, &output)?;
        let force = if self.force { "force" } else { "" };
        let prepare =
            Command::script(&format!("{FOLDER}{PREPARE}"), &[&output, &nonce()?[..4], force]).quiet();
        let prepared = executor.run(prepare, scope).await?.checked()?.stdout_text().into_owned();
        let [file, dir, user] = prepared.split('\0').collect::<Vec<_>>()[..] else {
            bail!("The target's shell did not say where to record.");
        };
        let part = format!("{file}.part");
        let perf = self.arguments(&install, &part)?;
        let mut ended = match self.job.run(perf, Sign::Written(&part), &install, executor, scope).await {
            Ok(ended) => ended,
            Err(error) => {
                let _ = executor.run(Command::program(["rm", "-f", &part]).quiet(), scope).await;
                return Err(error);
            }
        };
        let keep = Command::script(KEEP, &[file, dir, user]).sudo(self.job.sudo);
        let keep = keep.shown_as(format!("mv {} {}", quote(&part), quote(file)));
        if !executor.run(keep, scope).await?.success() {
            bail!("perf recorded nothing: {}", complaint(&ended.stderr));
        }
        if ended.stderr.contains("perf size limit reached") {
            ended.how = format!("Stopped when the recording reached {MAX_SIZE}B.");
        }
        Ok((file.into(), ended))
    }

    fn arguments(&self, install: &Install, file: &str) -> Result<Vec<String>> {
        // Optimised code rarely keeps frame pointers, so only DWARF gives true stacks as things are built.
        let usual = if install.unwinds_dwarf() { CallGraph::Dwarf } else { CallGraph::Fp };
        let (stacks, hertz): (&[&str], _) = match self.call_graph.unwrap_or(usual) {
            CallGraph::Dwarf if usual != CallGraph::Dwarf => bail!(
                "The target's perf cannot unwind with DWARF. Record with `fp` stacks, and build the program \
                 with -fno-omit-frame-pointer."
            ),
            CallGraph::Dwarf => (&["--call-graph", "dwarf"], 499),
            CallGraph::Fp => (&["--call-graph", "fp"], 999),
            CallGraph::Lbr => (&["--call-graph", "lbr"], 999),
            CallGraph::None => (&[], 999),
        };
        let hertz = self.frequency.unwrap_or(hertz).to_string();
        let mut perf = [&["perf", "record", "-F", &hertz], stacks, &["-o", file]].concat();
        // Without it, perf takes a second longer to end.
        if install.has_option("--no-bpf-event") {
            perf.push("--no-bpf-event");
        }
        if install.has_option("--max-size") {
            perf.extend(["--max-size", MAX_SIZE]);
        }
        Ok(perf.into_iter().map(String::from).collect())
    }
}

/// Where the link `latest` or `previous` points, which an earlier run of backtrail may have set.
pub(super) async fn remembered(link: &str, executor: &Executor, scope: &Scope) -> Result<Option<String>> {
    let script = format!(r#"{FOLDER}[ ! -f "$dir/$1" ] || readlink "$dir/$1""#);
    let output = executor.run(Command::script(&script, &[link]).quiet(), scope).await?.checked()?;
    Ok(output.stdout_text().strip_suffix('\n').map(String::from))
}
