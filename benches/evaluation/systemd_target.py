"""A real systemd, in a container behind SSH, in which a case's service has failed."""

import fcntl
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

BOOT_SECONDS = 90
DOOR = """[Unit]
After={name}.service systemd-user-sessions.service
[Service]
RuntimeDirectory=sshd
ExecStart=/usr/sbin/sshd -D -f /srv/sshd_config
"""
SSHD = """Port {port}
ListenAddress 127.0.0.1
HostKey /srv/host_key
AuthorizedKeysFile /srv/id.pub
StrictModes no
PasswordAuthentication no
"""


def is_available(root: Path) -> bool:
    return os.geteuid() == 0 and (root / ".complete").exists()


def greets(port: int) -> bool:
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=5) as link:
            return link.recv(4) == b"SSH-"
    except OSError:
        return False


def prepare(door: Path, name: str, command: list[str], port: int) -> None:
    wanted = door / "units/multi-user.target.wants"
    wanted.mkdir(parents=True)
    service = f"[Service]\nType=oneshot\nExecStart={' '.join(command)}\n"
    for unit, text in {"door": DOOR.format(name=name), name: service}.items():
        (door / f"units/{unit}.service").write_text(text)
        (wanted / f"{unit}.service").symlink_to(f"../{unit}.service")
    for key in ("host_key", "id"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", door / key], check=True)
    (door / "sshd_config").write_text(SSHD.format(port=port))
    (door / "known_hosts").write_text(f"[127.0.0.1]:{port} {(door / 'host_key.pub').read_text()}")


@contextmanager
def systemd_target(root: Path, name: str, command: list[str]) -> Iterator[list[str]]:
    """Gives backtrail's options for the target. `root` is the system that scripts/test makes, and stays unchanged."""
    folder = Path(command[0]).parent
    door = folder.parent / "door"
    with open(root / ".complete") as turn:
        # Two containers at once would share a control group.
        fcntl.flock(turn, fcntl.LOCK_EX)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        prepare(door, name, command, port)
        boot = [
            "systemd-nspawn",
            "--boot",
            "--register=no",
            "--keep-unit",
            "--resolv-conf=off",
            "--link-journal=no",
        ]
        boot += ["--volatile=overlay", "--console=read-only", "--hostname=localhost", f"--directory={root}"]
        boot += [f"--bind={door}:/srv", f"--bind={door}/units:/etc/systemd/system", f"--bind-ro={folder}"]
        with open(door / "log", "w") as log:
            container = subprocess.Popen(boot, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + BOOT_SECONDS
            while not greets(port):
                if container.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"The container did not boot: {(door / 'log').read_text()[-2000:]}")
                time.sleep(0.2)
            keys = ["--identity", str(door / "id"), "--known-hosts", str(door / "known_hosts")]
            yield ["--target", f"root@127.0.0.1:{port}", "--ssh-config", os.devnull, *keys]
        finally:
            container.terminate()
            container.wait(BOOT_SECONDS)
