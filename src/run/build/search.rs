//! Searches for the flags that make a recovered command give the user's program.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::compiler::Compilation;
use super::flags::{self, Choice};
use super::image::Image;
use super::paths::{self, line};
use super::site::Site;
use super::system::Build;

const MAX_GUESSES: usize = 64;
const GUESS_TIME: Duration = Duration::from_secs(60);
const MAX_GUESSED_BYTES: usize = 4 << 20;
const MAX_INCLUDE_FOLDERS: usize = 8;
const READ_SOURCES: &str = r#"cat "$@"; for file; do printf '%s\n' "${file%/*}"; done | sort -u |
while IFS= read -r folder; do cat "$folder"/*.h "$folder"/*.hpp; done 2>/dev/null; :"#;

impl Site<'_> {
    /// Adds flags one at a time, and keeps each that brings the build nearer to `original`.
    pub async fn guess(&self, compilation: &Compilation, original: &Image) -> Result<Option<Compilation>> {
        if original.size() > MAX_GUESSED_BYTES {
            return Ok(None);
        }
        let sources: Vec<_> = self.project.sources().collect();
        let text = self.script(READ_SOURCES, sources.iter().map(String::as_str)).await?;
        let (mut best, image) = self.find_headers(compilation.clone()).await?;
        let mut distance = image.map_or(usize::MAX, |image| image.distance(original));
        let (deadline, mut guesses) = (Instant::now() + GUESS_TIME, 0);
        let make = async |compilation: &Compilation| self.make(&Build::Recovered(compilation.clone())).await;
        for choice in flags::choices(best.compiler(), &text)? {
            let start = best.clone();
            let options = match choice {
                _ if distance == 0 => break,
                Choice::OneOf(options) => options,
                Choice::Value { name, is_text } => {
                    match make(&start.with_flags(&[flags::probe(&name, is_text)])).await? {
                        Ok(probed) => flags::values(&name, is_text, original, &probed),
                        Err(_) => continue,
                    }
                }
            };
            for flag in options {
                guesses += 1;
                if distance == 0 || guesses > MAX_GUESSES || Instant::now() > deadline {
                    return Ok((distance == 0).then_some(best));
                }
                let guess = start.with_flags(&[flag]);
                if let Some(nearer) =
                    make(&guess).await?.ok().map(|it| it.distance(original)).filter(|it| *it < distance)
                {
                    (best, distance) = (guess, nearer);
                }
            }
        }
        Ok((distance == 0).then_some(best))
    }

    /// Adds a `-I` for each header that the compiler misses and the project has.
    async fn find_headers(&self, mut compilation: Compilation) -> Result<(Compilation, Option<Image>)> {
        for _ in 0..MAX_INCLUDE_FOLDERS {
            let log = match self.make(&Build::Recovered(compilation.clone())).await? {
                Ok(image) => return Ok((compilation, Some(image))),
                Err(log) => log,
            };
            let Some(header) = missing_header(&log) else { break };
            let find = format!(r#"find "$@" -path {} | head -n 1"#, line([format!("*/{header}")]));
            let found = self.script(&find, self.project.folders.iter().map(String::as_str)).await?;
            let found =
                found.trim_end().strip_prefix(self.workspace.prefix()).and_then(|it| it.strip_suffix(header));
            let Some(folder) = found else { break };
            // The path of a header can be in the data, and people write it from where they compile.
            let folder = paths::inside(folder, compilation.folder()).unwrap_or(folder).trim_end_matches('/');
            compilation =
                compilation.with_flags(&[format!("-I{}", if folder.is_empty() { "." } else { folder })]);
        }
        Ok((compilation, None))
    }
}

fn missing_header(log: &str) -> Option<&str> {
    let complaint = log.split_once("fatal error: ")?.1.lines().next()?;
    let by_clang = || complaint.strip_prefix('\'')?.strip_suffix("' file not found");
    complaint.strip_suffix(": No such file or directory").or_else(by_clang)
}
