//! `systemd_*`: services and their journal.

mod control;
mod journal;
mod status;

use anyhow::{Result, ensure};

use super::{Catalog, Context};
use crate::exec::Command;

const IF_BOOTED: &str = r#"[ -d /run/systemd/system ] || {
echo 'This target does not run systemd. Use linux_get_processes, linux_kernel_log or linux_run_command.' >&2; exit 1; }
export LC_MESSAGES=C SYSTEMD_COLORS=0; exec "$@""#;

pub fn register(catalog: &mut Catalog) {
    catalog.add::<status::GetServiceStatus>();
    catalog.add::<control::Start>();
    catalog.add::<control::Stop>();
    catalog.add::<control::Restart>();
    catalog.add::<control::Enable>();
    catalog.add::<control::Disable>();
    catalog.add::<journal::ReadJournal>();
    catalog.add::<status::ListServices>();
    catalog.add::<status::GetUptime>();
    catalog.add::<control::DaemonReload>();
}

/// The end of a service's journal, each entry with its time.
pub(super) async fn newest_lines(name: &str, count: usize, context: &Context) -> Result<Vec<String>> {
    let excerpt = journal::read(journal::command(Some(unit(name)?), count).quiet(), context).await?;
    Ok(excerpt.entries.iter().map(ToString::to_string).collect())
}

fn systemd(argv: &[&str]) -> Command {
    Command::script(IF_BOOTED, argv).shown_as(Command::program(argv).to_string())
}

/// systemctl would take `*` for every unit.
fn unit(name: &str) -> Result<&str> {
    let name = name.trim();
    ensure!(
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || r":_.@-\".contains(c)),
        "{name:?} is not the name of a service. systemd_list_services lists them."
    );
    Ok(name)
}
