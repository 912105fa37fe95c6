//! Where recordings are kept on the target. One gets its name only when it is whole, so no old file can pass for a new one.

use anyhow::{Result, bail};

use crate::bus::Scope;
use crate::exec::{Command, Executor, nonce, quote};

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
ls -t "$dir" | grep -e '\.data$' -e '\.wall\.gz$' | tail -n +5 | while read -r old; do rm -f "$dir/$old"; done
find "$dir" -name '*.part' -mmin +120 -exec rm -f {} \; 2>/dev/null
stem=$dir/$(date +%Y%m%d-%H%M%S)-$2
file=${1:-$stem.data}
[ -w "${file%/*}/" ] || { echo "Cannot write $file: its folder is missing or read-only." >&2; exit 1; }
[ -n "$3" ] || for there in "$file" "$file.old" "$file.part"; do
  [ -f "$there" ] && [ -s "$there" ] && [ "$(head -c 8 "$there" 2>/dev/null)" != PERFILE2 ] || continue
  [ "$(gzip -dc <"$there" 2>/dev/null | head -c 12)" != '# wall-clock' ] || continue
  echo "$there is already there, and is no recorded profile. Name another file, or replace it with --force." >&2; exit 1
done
if [ -e "$file" ]; then
  [ -f "$file" ] || { echo "$file is not a file. Name a file to record in." >&2; exit 1; }
  mv -f "$file" "$file.old" || exit
  [ "$(readlink "$dir/previous")" != "$file" ] || ln -sf "$file.old" "$dir/previous"
fi
printf '%s\0%s\0%s\0%s' "$file" "$stem" "$dir" "$(id -u)""#;

const KEEP: &str = r#"[ -s "$1.part" ] || { rm -f "$1.part"; exit 1; }
mv -f "$1.part" "$1" && chown "$3" "$1"
ln -sf "$1" "$2/latest""#;

/// The files of one recording.
pub(super) struct Slot {
    /// The file that was named, or else a new one for perf.data.
    pub named: String,
    /// A new one for a wall-clock profile.
    pub wall_clock: String,
    dir: String,
    user: String,
}

/// What `file` is called until it is whole.
pub(super) fn part(file: &str) -> String {
    format!("{file}.part")
}

impl Slot {
    /// `output` is an absolute path, or empty. With `force`, a file of another kind there is moved aside too.
    pub async fn prepare(output: &str, force: bool, executor: &Executor, scope: &Scope) -> Result<Self> {
        let args = [output, &nonce()?[..4], if force { "force" } else { "" }];
        let prepare = Command::script(&format!("{FOLDER}{PREPARE}"), &args).quiet();
        let prepared = executor.run(prepare, scope).await?.checked()?.stdout_text().into_owned();
        let [named, stem, dir, user] = prepared.split('\0').collect::<Vec<_>>()[..] else {
            bail!("The target's shell did not say where to record.");
        };
        Ok(Self {
            named: named.into(),
            wall_clock: format!("{stem}.wall.gz"),
            dir: dir.into(),
            user: user.into(),
        })
    }

    /// Gives `file` its name and makes it the newest. False when nothing was written.
    pub async fn keep(&self, file: &str, sudo: bool, executor: &Executor, scope: &Scope) -> Result<bool> {
        let keep = Command::script(KEEP, &[file, &self.dir, &self.user]).sudo(sudo);
        Ok(executor
            .run(keep.shown_as(format!("mv {} {}", quote(&part(file)), quote(file))), scope)
            .await?
            .success())
    }
}

/// Where the link `latest` or `previous` points, which an earlier run of backtrail may have set.
pub(super) async fn remembered(link: &str, executor: &Executor, scope: &Scope) -> Result<Option<String>> {
    let script = format!(r#"{FOLDER}[ ! -f "$dir/$1" ] || readlink "$dir/$1""#);
    let output = executor.run(Command::script(&script, &[link]).quiet(), scope).await?.checked()?;
    Ok(output.stdout_text().strip_suffix('\n').map(String::from))
}
