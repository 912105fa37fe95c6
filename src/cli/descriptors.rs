//! The open files that backtrail inherited. Through one, a contained run could write outside its sandbox.

use std::ffi::OsString;

/// Keeps them from every process that backtrail starts, except those that `arguments` name, as `<(…)` does.
pub(super) fn withhold(arguments: &[OsString]) {
    let number = |word: &OsString| word.to_str()?.rsplit_once("/fd/")?.1.parse().ok();
    close_fds::set_fds_cloexec(3, &arguments.iter().filter_map(number).collect::<Vec<_>>());
}
