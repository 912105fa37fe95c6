//! SSH servers with a system of their own behind them. Each lives in QEMU or, as root, in a private mount
//! namespace, so the machine's own accounts and files stay as they are. The unit tests share this file.

#![allow(dead_code, reason = "each of the two test binaries uses a part")]

use std::path::{Path, PathBuf};
use std::process::Command;

use super::sshd::Sshd;
use crate::parts;

pub const PASSWORD: &str = "open sesame $1";
const PASSWORD_HASH: &str =
    "$6$backtrail$XLzA.gGyKtUOgJdXlqZkbtC4qUREiSwkY7S10J7xwu7YE09/ZSRrv/VPCoQx09fX48fwdOdb0EHgyQFGBaeHR.";

fn has_root_and(programs: &[&str]) -> bool {
    let can_unshare =
        Command::new("unshare").args(["-m", "true"]).output().is_ok_and(|it| it.status.success());
    (can_unshare || parts::lacking("root, for a mount namespace"))
        && programs.iter().all(|it| parts::present(it))
}

/// Runs `script` in `dir`, with the words of `command` as its arguments.
fn in_namespace(dir: &Path, script: &str, command: &Command) -> Command {
    let mut outer = Command::new("unshare");
    outer.current_dir(dir).args(["-m", "sh", "-ec", script, "sh"]);
    outer.arg(command.get_program()).args(command.get_args());
    outer
}

/// Has three accounts with `PASSWORD` and the usual key: `ann`, whose sudo asks for it, `bob`, whose sudo
/// does not, and `eve`, who may not use sudo.
pub fn with_accounts(config: &str) -> Option<Sshd> {
    let script = format!(
        r#"grep -E '^(root|sshd):' /etc/passwd >passwd; echo 'root:*:19000:0:99999:7:::' >shadow; id=64100
        for user in ann bob eve; do
            id=$((id + 1)); echo "$user:x:$id:$id::$PWD/home:/bin/sh" >>passwd
            echo "$user:"'{PASSWORD_HASH}:19000:0:99999:7:::' >>shadow
        done
        printf '%s\n' 'Defaults !fqdn, timestamp_timeout=0' 'ann ALL=(ALL) ALL' 'bob ALL=(ALL) NOPASSWD: ALL' >sudoers
        mkdir -p pam.d; chmod 440 sudoers; chmod 777 home
        printf '%s\n' 'auth required pam_unix.so nodelay' 'account required pam_permit.so' \
            'session required pam_permit.so' >pam.d/other
        for file in passwd shadow sudoers pam.d; do mount --bind $file /etc/$file; done
        mount -t tmpfs run /run; mkdir /run/sshd
        exec "$@""#
    );
    let launch = |dir: &Path, port| in_namespace(dir, &script, &Sshd::command(dir, port, config));
    has_root_and(&["sshd", "sudo"]).then(|| Sshd::launch(launch))
}

/// A small board: dropbear and busybox, and nothing else. Its `home` has the same path inside and outside.
pub fn board() -> Option<Sshd> {
    let script = r#"PATH=$PATH:/usr/sbin; root=$PWD/root
        mkdir -p root/bin root/etc root/proc root/dev root/tmp "$root$PWD/home" home/.ssh
        for program in $(command -v busybox) $(command -v dropbear); do
            cp "$program" root/bin
            for library in $(ldd "$program" | grep -o '/[^ ]*'); do cp --parents "$library" root; done
        done
        chroot root /bin/busybox --install -s /bin
        echo "root:x:0:0::$PWD/home:/bin/sh" >root/etc/passwd; echo root:x:0: >root/etc/group
        cp authorized_keys home/.ssh; dropbearconvert openssh dropbear host_key root/etc/key
        mount --bind home "$root$PWD/home"; mount --rbind /dev root/dev; mount --rbind /proc root/proc
        exec chroot root "$@""#;
    let launch = |dir: &Path, port| {
        let mut dropbear = Command::new("/bin/dropbear");
        dropbear.args([
            "-F",
            "-E",
            "-s",
            "-r",
            "/etc/key",
            "-P",
            "/tmp/pid",
            "-p",
            &format!("127.0.0.1:{port}"),
        ]);
        in_namespace(dir, script, &dropbear)
    };
    has_root_and(&["busybox", "dropbear"]).then(|| Sshd::launch(launch))
}

fn cached(name: &str) -> Option<PathBuf> {
    let home_cache = Path::new(&std::env::var_os("HOME")?).join(".cache/backtrail-test");
    Some(std::env::var_os("BACKTRAIL_TEST_CACHE").map_or(home_cache, Into::into).join(name))
}

/// An AArch64 Linux in QEMU, with gdb, gdbserver, busybox and dropbear, and the folder that holds its files for
/// `--sysroot`. It has the account `root`, and a copy of `folder` under the same path. It needs no root here.
pub fn aarch64_board(folder: &Path) -> Option<(Sshd, PathBuf)> {
    // Emulation needs more than its share of a busy machine, which root can give it.
    // Each of the kernel's defences that `quick` turns off makes QEMU translate more.
    let script = r#"board=$1 folder=$2 port=$3
        quick='mitigations=off nokaslr norandmaps init_on_alloc=0 apparmor=0 audit=0 cryptomgr.notests'
        mkdir -p files/etc files/root/.ssh "files$folder"
        cp -R "$folder/." "files$folder"; cp authorized_keys files/root/.ssh
        PATH=$PATH:/usr/sbin dropbearconvert openssh dropbear host_key files/etc/host_key
        find files | busybox cpio -o -H newc -R 0:0 | cat "$board/initrd" - >initrd
        exec nice -n -5 qemu-system-aarch64 -M virt -cpu cortex-a53 -m 1024 -nodefaults -display none -serial stdio -no-reboot \
            -kernel "$board/kernel" -initrd initrd -append "quiet panic=-1 $quick" \
            -drive "file=$board/disk,format=raw,if=none,id=disk,snapshot=on" -device virtio-blk-device,drive=disk \
            -netdev "user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:$port-:22" -device virtio-net-device,netdev=net"#;
    let board = cached("aarch64-board")?;
    let launch = |dir: &Path, port: u16| {
        let mut qemu = Command::new("sh");
        qemu.current_dir(dir).args(["-ec", script, "sh"]).arg(&board).arg(folder).arg(port.to_string());
        qemu
    };
    let is_there = (board.join(".complete").exists() || parts::lacking("an AArch64 system"))
        && ["qemu-system-aarch64", "busybox", "dropbearconvert"].into_iter().all(parts::present);
    is_there.then(|| (Sshd::launch(launch), board.join("root")))
}

/// The system that scripts/test makes, if it can be booted here.
pub fn systemd_root() -> Option<PathBuf> {
    let root = cached("systemd-root")?;
    let is_there = || root.join(".complete").exists() || parts::lacking("a systemd root");
    (has_root_and(&["systemd-nspawn"]) && is_there()).then_some(root)
}

/// A Debian system booted by its own systemd, with the account `bob`, whose sudo needs no password. Its
/// /etc/systemd/system is `units` in the server's folder. scripts/test makes its root, which stays unchanged.
pub fn booted_system() -> Option<(Sshd, std::fs::File)> {
    let root = systemd_root()?;
    // Two at once would share a control group.
    let turn = std::fs::File::open(root.join(".complete")).unwrap();
    turn.lock().unwrap();
    let server = Sshd::launch(|dir, port| {
        Sshd::command(dir, port, "");
        let (wants, at) = (dir.join("units/multi-user.target.wants"), dir.display());
        let unit = "[Unit]\nAfter=dbus.service systemd-user-sessions.service\n[Service]\nRuntimeDirectory=sshd\n\
             ExecStartPre=sh -c 'useradd -m -p x bob; echo \"bob ALL=NOPASSWD: ALL\" >/etc/sudoers'\n\
             ExecStart=/usr/sbin/sshd -D -f /srv/sshd_config\n";
        let config = std::fs::read_to_string(dir.join("sshd_config")).unwrap();
        std::fs::write(dir.join("sshd_config"), config.replace(&at.to_string(), "/srv")).unwrap();
        std::fs::create_dir_all(&wants).unwrap();
        std::fs::write(dir.join("units/door.service"), unit).unwrap();
        let _ = std::os::unix::fs::symlink("../door.service", wants.join("door.service"));
        let mut nspawn = Command::new("systemd-nspawn");
        nspawn.args(["--boot", "--register=no", "--keep-unit", "--resolv-conf=off", "--link-journal=no"]);
        nspawn.args(["--volatile=overlay", "--console=read-only", "--hostname=localhost"]);
        nspawn.args([format!("--bind={at}:/srv"), format!("--bind={at}/units:/etc/systemd/system")]);
        nspawn.arg("-D").arg(&root);
        nspawn
    });
    Some((server, turn))
}
