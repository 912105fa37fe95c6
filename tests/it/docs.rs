//! The manual: its links, its tutorial, and the files that backtrail prints for installing.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::parts::{require, tool_home};
use crate::support::run::{BINARY, Ran, Sandbox};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn bash(sandbox: &Sandbox, script: &str) -> Ran {
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("backtrail() {{ \"$0\" \"$@\"; }}\n{script}"), BINARY]).stdin(Stdio::null());
    Ran::of(bash.current_dir(sandbox.dir()).env_clear().envs(sandbox.variables()))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = regex::Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words.replace(|c: char| !c.is_alphanumeric() && !"-_ ".contains(c), "").replace(' ', "-")
    };
    let pages = glob::glob(&format!("{ROOT}/docs/*.md")).unwrap().flatten();
    for page in pages.chain([Path::new(ROOT).join("README.md")]) {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let file = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            assert!(file.exists(), "{}: {}", page.display(), &found[0]);
            if let Some(wanted) = found.get(2) {
                let text = std::fs::read_to_string(file).unwrap();
                let is_there =
                    text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str());
                assert!(is_there, "{}: {}", page.display(), &found[0]);
            }
        }
    }
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    require!("gdb", "cc", "tmux", "cargo");
    let sandbox = Sandbox::new();
    let home = |name: &str| format!("{name}={}", shell_words::quote(&tool_home(name)));
    // backtrail depends on the tutorial's crate, so cargo has it already.
    let cargo = format!("export CARGO_NET_OFFLINE=true {} {}", home("CARGO_HOME"), home("RUSTUP_HOME"));
    let page = std::fs::read_to_string(format!("{ROOT}/docs/tutorial.md")).unwrap();
    let blocks = || page.split("```").skip(1).step_by(2);
    let commands: String = blocks().filter_map(|block| block.strip_prefix("sh")).collect();
    let ran = bash(&sandbox, &(cargo + &commands)).expect(0);
    let mut rest = ran.stdout.as_str();
    for line in blocks().filter_map(|block| block.strip_prefix('\n')).flat_map(str::lines) {
        rest = rest
            .split_once(line)
            .unwrap_or_else(|| panic!("no {line:?} in:\n{}{}", ran.stdout, ran.stderr))
            .1;
    }
    assert!(std::fs::read_to_string(sandbox.path("strsim/red.html")).unwrap().contains("osa_distance"));
}

#[test]
fn completions_the_manual_and_the_config_example_work_despite_a_broken_config() {
    require!("man");
    let sandbox = Sandbox::new();
    sandbox.write(".config/backtrail/config.toml", "[broken");
    let complete = r#"eval "$(backtrail completions bash)"; COMP_WORDS=(backtrail triage --ori) COMP_CWORD=2
        _backtrail backtrail --ori triage; echo "${COMPREPLY[*]}""#;
    assert_eq!(bash(&sandbox, complete).stdout, "--origin\n");
    let page = bash(&sandbox, "backtrail man | man --warnings -l -").expect(0);
    assert_eq!(page.says(&["BACKTRAIL RAG QUERY", "--origin", "--model-url"]).stderr, "");
    bash(&sandbox, "backtrail config-example > .config/backtrail/config.toml; backtrail tools").expect(0);
}
