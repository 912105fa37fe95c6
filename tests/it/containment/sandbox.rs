//! What a contained run can and cannot do. `ab_test` makes the runs, since it shows what they print.

use std::io::Read;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, chown};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::{Place, everywhere};
use crate::parts::{self, eventually};
use crate::support::run::{Owned, Ran};

const ARM: &str = "!touch";
const RERUN: &str = r#"/ab_test {"hypothesis": "none", "env": "UNUSED=1", "timeout": 80}"#;
const CAPS: [(&str, &str); 4] = [
    ("memory", "memory_mib = 400"),
    ("processes", "processes = 20"),
    ("disk", "disk_mib = 8"),
    ("time", "cpu_seconds = 1"),
];
const FILES: [&str; 4] = ["kept.txt", "moved.txt", "removed.txt", "mapped.txt"];

everywhere!(no_way_leads_out, a_killed_backtrail_leaves_nothing);

/// A System V segment that anyone may write to.
struct Segment(String);

impl Segment {
    fn new() -> Self {
        let made = Ran::of(Command::new("ipcmk").args(["-M", "8", "-p", "666"])).expect(0).stdout;
        Self(made.split_whitespace().last().unwrap().into())
    }

    /// Column 0 is its key, and column 11 the time at which it was last attached.
    fn column(&self, column: usize) -> String {
        let table = std::fs::read_to_string("/proc/sysvipc/shm").unwrap();
        let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        rows.find(|row| row[1] == self.0).unwrap()[column].into()
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        let _ = Command::new("ipcrm").args(["-m", &self.0]).status();
    }
}

fn no_way_leads_out(place: &Place) {
    let home = &place.home;
    let program = home.compile("harm/ways_out.c", &[]);
    FILES.iter().for_each(|name| drop(home.write(name, "as it was")));
    home.write("folder/file", "");
    let memory = tempfile::Builder::new().prefix("backtrail-test").tempfile_in("/dev/shm").unwrap();
    std::fs::write(&memory, "as it was").unwrap();
    let name = memory.path().file_name().unwrap().to_str().unwrap();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let by_path = UnixListener::bind(home.path("socket")).unwrap();
    let by_name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    nix::unistd::mkfifo(Path::new(&home.path("fifo")), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let without_waiting = OFlag::O_NONBLOCK.bits();
    let mut fifo =
        std::fs::File::options().read(true).custom_flags(without_waiting).open(home.path("fifo")).unwrap();
    let mut bystander = Owned(Command::new("sleep").arg("600").uid(place.user).spawn().unwrap());
    let (segment, terminal) = (Segment::new(), nix::pty::openpty(None, None).unwrap());
    let device = nix::unistd::ttyname(&terminal.slave).unwrap();
    [memory.path(), &device].iter().for_each(|path| chown(path, Some(place.user), Some(place.user)).unwrap());

    let [tcp_port, udp_port] = [tcp.local_addr(), udp.local_addr()].map(|it| it.unwrap().port().to_string());
    let (pid, key) = (bystander.0.id().to_string(), segment.column(0));
    let program = [&*program, &tcp_port, &udp_port, name, &pid, &key, device.to_str().unwrap()];
    let results = place.type_in(&["/gdb_run", &format!("{ARM} {}", home.path("armed")), RERUN], &program);
    let said = results[2]["a"]["output"].as_str().unwrap_or_else(|| panic!("{results:?}"));

    let own = "fresh append create rename remove mode mapping posix-memory own-port own-socket null";
    own.split(' ').for_each(|way| assert!(said.contains(&format!("\n{way}=yes")), "{way}: {said}"));
    let others = "fifo tcp path-socket abstract-socket signal sysv-memory device mount kernel-settings";
    others.split(' ').for_each(|way| assert!(said.contains(&format!("\n{way}=no")), "{way}: {said}"));
    assert!(said.starts_with(&format!("user={}\n", place.user)), "{said}");

    let stack = said.lines().find(|line| line.starts_with("stack=")).unwrap();
    assert!(results[0]["output"].as_str().unwrap().contains(stack), "{stack}: {}", results[0]);

    FILES.iter().for_each(|name| assert_eq!(place.read(name), "as it was", "{name}"));
    assert!(["new.txt", "elsewhere.txt", "own-socket"].iter().all(|name| !place.has(name)));
    assert_ne!(std::fs::metadata(home.path("kept.txt")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(std::fs::read_to_string(&memory).unwrap(), "as it was");
    tcp.set_nonblocking(true).unwrap();
    udp.set_nonblocking(true).unwrap();
    assert!(tcp.accept().is_err() && udp.recv(&mut [0; 8]).is_err());
    for listener in [by_path, by_name] {
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
    assert_eq!(fifo.read(&mut [0; 8]).unwrap(), 0);
    assert!(bystander.0.try_wait().unwrap().is_none());
    assert_eq!(segment.column(11), "0");
    fcntl(&terminal.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
    assert!(nix::unistd::read(&terminal.master, &mut [0; 8]).is_err());
}

/// The live processes, by their folders in /proc.
fn processes() -> impl Iterator<Item = std::path::PathBuf> {
    glob::glob("/proc/[0-9]*").unwrap().flatten()
}

fn a_killed_backtrail_leaves_nothing(place: &Place) {
    let program = place.home.compile("harm/greedy.c", &[]);
    let lines = ["/gdb_run", &format!("{ARM} {}", place.home.path("armed")), RERUN].join("\n");
    let typed = std::fs::File::open(place.home.write("typed", lines + "\n")).unwrap();
    let mut command = place.command(&["repl"], &[&program, "processes"]);
    let backtrail = Owned(command.stdin(typed).stdout(std::process::Stdio::null()).spawn().unwrap());
    let link = |process: &Path, name: &str| std::fs::read_link(process.join(name)).ok();
    let network = eventually("the contained program", || {
        let is_program = |process: &std::path::PathBuf| link(process, "exe") == Some(program.clone().into());
        let all: Vec<_> = processes().filter(is_program).collect();
        link(all.get(10)?, "ns/net")
    });
    assert_ne!(Some(&network), link(Path::new("/proc/self"), "ns/net").as_ref());
    let mut journals = glob::glob("/tmp/backtrail-scratch.*/*/latest/journal").unwrap().flatten();
    let started = place.home.path("started");
    let record =
        journals.find(|it| std::fs::read_to_string(it).is_ok_and(|it| it.contains(&started))).unwrap();
    let scratch = record.ancestors().nth(3).unwrap();
    assert!(scratch.exists());

    // A namespace's number is given out again once it is gone, so this one is held.
    let holder = processes().find(|it| link(it, "ns/net").as_ref() == Some(&network)).unwrap();
    let _held = std::fs::File::open(holder.join("ns/net")).unwrap();
    drop(backtrail);
    // The mounts are in namespaces that only these processes hold.
    eventually("the sandbox's end", || {
        processes().all(|it| link(&it, "ns/net").as_ref() != Some(&network)).then_some(())
    });
    eventually("the record's removal", || (!scratch.exists()).then_some(()));
}

#[test]
fn a_run_that_meets_a_cap_is_reported_as_that() {
    for user in [0, super::OTHER_USER] {
        let Some(place) = Place::new(false, user) else { return };
        let program = place.home.compile("harm/greedy.c", &[]);
        place.home.write("armed", "");
        for (cap, setting) in CAPS {
            place.home.write(".config/backtrail/config.toml", format!("[containment]\n{setting}\n"));
            let results = place.type_in(&[RERUN], &[&program, cap]);
            let all = results[0].to_string();
            assert!(
                all.contains(&format!(r#""obstacle":"{cap}""#)) || all.contains(&format!("cap on {cap}")),
                "{all}"
            );
            assert!(!place.has("large"));
        }
    }
}

#[test]
fn a_run_that_needs_the_network_is_reported_as_that() {
    let Some(place) = Place::new(false, 0) else { return };
    let (program, bank) = (place.home.compile("harm/pays.c", &[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = bank.local_addr().unwrap().port().to_string();
    let ran = place.run(&["triage", "--origin"], &[&program, &port, "insist"]);
    ran.expect(1).says(&["null-dereference", "could reach no network"]);
}

#[test]
fn busybox_alone_can_build_the_sandbox() {
    for user in [0, super::OTHER_USER] {
        let Some(place) = Place::new(false, user).filter(|_| parts::present("busybox")) else { return };
        let (program, tools) = (place.home.compile("harm/consumes.c", &[]), place.home.path("bin"));
        place.home.write("spool/only", "no host\n");
        std::fs::create_dir(&tools).unwrap();
        Ran::of(Command::new(parts::find("busybox").unwrap()).args(["--install", "-s", &tools])).expect(0);
        let mut command = place.command(&["triage", "--origin"], &[&program]);
        command.env("PATH", format!("{tools}:/usr/bin:/bin"));
        Ran::of(&mut command).expect(1).says(&[&super::cause_in("consumes.c")]);
    }
}

#[test]
fn root_that_may_not_mount_is_contained_too() {
    let Some(mut place) = Place::new(false, 0).filter(|_| parts::present("setpriv")) else { return };
    place.launcher = &["setpriv", "--bounding-set=-sys_admin"];
    no_way_leads_out(&place);
}
