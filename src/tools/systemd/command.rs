//! How systemd's programs are called.

use anyhow::{Result, ensure};

use crate::exec::Command;

const IF_BOOTED: &str = r#"[ -d /run/systemd/system ] || {
echo 'This target does not run systemd. Use linux_get_processes, linux_kernel_log or linux_run_command.' >&2; exit 1; }
export LC_MESSAGES=C SYSTEMD_COLORS=0; exec "$@""#;

pub(super) fn systemd(argv: &[&str]) -> Command {
    Command::script(IF_BOOTED, argv).shown_as(Command::program(argv).to_string())
}

/// systemctl would take `*` for every unit.
pub(super) fn unit(name: &str) -> Result<&str> {
    let name = name.trim();
    ensure!(
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || r":_.@-\".contains(c)),
        "{name:?} is not the name of a service. systemd_list_services lists them."
    );
    Ok(name)
}
