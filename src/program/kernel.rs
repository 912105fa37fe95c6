//! The kernel's account of a death: the OOM killer's log lines, and where cores go.

use crate::text::between;
use crate::text::file_name;

#[derive(Debug, Clone, PartialEq)]
pub struct OomKill {
    pub pid: u32,
    pub name: String,
    pub resident_kb: Option<u64>,
    /// The limit was a control group's, and not the machine's.
    pub by_cgroup: bool,
}

/// The kills in a kernel log, the oldest first.
pub fn oom_kills(log: &str) -> Vec<OomKill> {
    let kill = |line: &str| {
        let (pid, rest) = line.split_once("Killed process ")?.1.split_once(" (")?;
        let name = rest.split_once(") total-vm").or_else(|| rest.split_once(')'))?.0;
        Some(OomKill {
            pid: pid.parse().ok()?,
            name: name.into(),
            resident_kb: between(rest, "anon-rss:", "kB").and_then(|size| size.parse().ok()),
            by_cgroup: line.contains("cgroup"),
        })
    };
    log.lines().filter_map(kill).collect()
}

/// The name by which the kernel knows a program: the first 15 bytes of its file name.
pub fn task_name(program: &str) -> &str {
    let name = file_name(program);
    &name[..name.floor_char_boundary(15)]
}

/// A shell pattern for the files that `core_pattern` gives to cores of `program`. `None` for a pipe.
pub fn core_glob(pattern: &str, program: &str) -> Option<String> {
    let literal = |text: &str| text.replace(|c: char| c.is_whitespace() || "*[]\\".contains(c), "?");
    let pattern = Some(pattern.trim()).filter(|pattern| !pattern.starts_with(['|', '@']))?;
    let mut glob = String::new();
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match (c, if c == '%' { chars.next() } else { None }) {
            ('%', Some('%')) => glob.push('%'),
            // A thread may have named itself, so `%e` does not tell the program.
            ('%', Some('f')) => glob += &literal(file_name(program)),
            ('%', _) => glob.push('*'),
            _ => glob += &literal(c.encode_utf8(&mut [0; 4])),
        }
    }
    // `core_uses_pid` adds a suffix.
    Some(if glob.is_empty() { ".[0-9]*".into() } else { glob + "*" })
}

/// Whether the first argument of the system call is a file descriptor.
pub fn takes_descriptor(call: &str) -> bool {
    let stems =
        ["read", "pread", "write", "ioctl", "connect", "accept", "send", "recv", "fcntl", "flock", "fsync"];
    stems.iter().any(|stem| call.starts_with(stem))
}

/// Whether a system call with this result was cut short: it is EINTR, or one of the kernel's codes for a restart.
pub fn is_interruption(result: i64) -> bool {
    matches!(result, -4 | -516..=-512)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kills_are_read_from_old_and_new_kernels() {
        let log = "[9.1] oom-kill:constraint=CONSTRAINT_MEMCG,task=hog,pid=41
[9.2] Memory cgroup out of memory: Killed process 41 (my (hog)) total-vm:99kB, anon-rss:65000kB, file-rss:4kB
Jan 1 kernel: Killed process 7 (old), UID 0";
        let kills = oom_kills(log);
        assert_eq!(
            kills[0],
            OomKill { pid: 41, name: "my (hog)".into(), resident_kb: Some(65000), by_cgroup: true }
        );
        assert_eq!((kills.len(), kills[1].pid, &*kills[1].name), (2, 7, "old"));
    }

    #[test]
    fn a_core_pattern_becomes_a_glob() {
        assert_eq!(core_glob("core\n", "app").unwrap(), "core*");
        assert_eq!(core_glob("/var/my cores/%f.%p.%%", "/bin/a*b").unwrap(), "/var/my?cores/a?b.*.%*");
        assert_eq!(core_glob("|/lib/systemd/systemd-coredump %P", "app"), None);
    }
}
