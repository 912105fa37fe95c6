//! `systemd_*`: services and their journal.

mod command;
mod control;
mod journal;
mod status;

use anyhow::Result;

use super::{Catalog, Context};
use command::unit;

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
