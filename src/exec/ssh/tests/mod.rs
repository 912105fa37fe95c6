//! Against real servers, and against OpenSSH's own reading of its files.

mod config;
mod host_keys;
mod link;
mod login;

use std::process::Command;

fn ssh_keygen(dir: &std::path::Path, args: &[&str]) {
    let output = Command::new("ssh-keygen").current_dir(dir).args(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} in: {text}");
}
