//! A profile in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::load::Stamp;
use crate::exec::Executor;
use crate::profile::Profile;
use crate::profile::table::{self, Row};
use crate::profile::tree::CallTree;
use crate::protocol::perf::StoredProfile;

/// A profile that is stored in the recording.
pub struct Loaded {
    pub profile: Profile,
    pub stored: StoredProfile,
    /// The machine that has its file, and the path there.
    pub executor: Arc<Executor>,
    pub path: String,
    /// How many seconds old the file was when it was opened. `None` for one that this run recorded.
    pub age: Option<u64>,
    pub(super) texts: BTreeMap<String, String>,
    pub(super) stamp: Option<Stamp>,
    pub(super) rows: std::sync::OnceLock<Vec<Row>>,
}

impl Loaded {
    pub fn rows(&self) -> &[Row] {
        self.rows.get_or_init(|| table::rows(&self.profile, &CallTree::top_down(&self.profile, None)))
    }
}
