//! The kernel's account of a death: the OOM killer's log lines, and where cores go.

use crate::text::between;
use crate::text::file_name;

#[derive(Debug, PartialEq)]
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

const ON_DESCRIPTORS: [(u64, &str); 16] = [
    (0, "read"),
    (1, "write"),
    (16, "ioctl"),
    (17, "pread"),
    (19, "readv"),
    (20, "writev"),
    (42, "connect"),
    (43, "accept"),
    (44, "sendto"),
    (45, "recvfrom"),
    (46, "sendmsg"),
    (47, "recvmsg"),
    (72, "fcntl"),
    (73, "flock"),
    (74, "fsync"),
    (288, "accept4"),
];
const OTHER_CALLS: [(u64, &str); 21] = [
    (2, "open"),
    (7, "poll"),
    (23, "select"),
    (34, "pause"),
    (35, "nanosleep"),
    (61, "wait4"),
    (65, "semop"),
    (70, "msgrcv"),
    (128, "sigtimedwait"),
    (130, "sigsuspend"),
    (202, "futex"),
    (219, "a restarted call"),
    (220, "semtimedop"),
    (230, "clock_nanosleep"),
    (232, "epoll_wait"),
    (247, "waitid"),
    (257, "openat"),
    (270, "pselect"),
    (271, "ppoll"),
    (281, "epoll_pwait"),
    (426, "io_uring_enter"),
];

/// The name of an x86-64 system call that can block.
pub fn system_call(number: u64) -> Option<&'static str> {
    ON_DESCRIPTORS.iter().chain(&OTHER_CALLS).find(|(known, _)| *known == number).map(|(_, name)| *name)
}

pub fn takes_descriptor(name: &str) -> bool {
    ON_DESCRIPTORS.iter().any(|(_, known)| *known == name)
}

/// Where the kernel put the parts of a process. Each moves on its own under address randomisation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    code: u64,
    heap: u64,
    stack: u64,
}

impl Layout {
    /// Reads `/proc/PID/stat`.
    pub fn parse(stat: &str) -> Option<Self> {
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3)?.trim().parse().ok();
        Some(Self { code: field(26)?, stack: field(28)?, heap: field(47)? })
    }

    /// The address in `other` of what lies at `address` here.
    pub fn translate(&self, address: u64, other: &Self) -> u64 {
        const REACH: u64 = 1 << 30;
        let (from, to) = if address.checked_sub(self.heap).is_some_and(|offset| offset < REACH) {
            (self.heap, other.heap)
        } else if address.abs_diff(self.code) < REACH {
            (self.code, other.code)
        } else if address.abs_diff(self.stack) < REACH >> 4 {
            (self.stack, other.stack)
        } else {
            return address;
        };
        address.wrapping_sub(from).wrapping_add(to)
    }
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

    #[test]
    fn each_part_of_a_process_moves_on_its_own() {
        let first = Layout { code: 0x5500_0000_1000, heap: 0x5500_0100_0000, stack: 0x7ffc_0000_0000 };
        let second = Layout { code: 0x5600_0000_1000, heap: 0x5600_0300_0000, stack: 0x7ffd_0000_0010 };
        assert_eq!(first.translate(0x5500_0000_4010, &second), 0x5600_0000_4010);
        assert_eq!(first.translate(0x5500_0100_02a0, &second), 0x5600_0300_02a0);
        assert_eq!(first.translate(0x7ffb_ffff_ff00, &second), 0x7ffc_ffff_ff10);
        assert_eq!(first.translate(0, &second), 0);
    }
}
