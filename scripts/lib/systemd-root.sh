# shellcheck shell=bash
# Makes the small Debian system whose systemd the tests boot in systemd-nspawn. Source it after packages.sh.

# ensure_systemd_root DIR, as root.
ensure_systemd_root() {
  local root=$1 mirror setting status=0
  local -A before
  [ ! -e "$root/.complete" ] || return 0
  ensure_packages debootstrap:debootstrap
  # The machine's own Debian mirror if it has one, else debootstrap's default.
  # shellcheck disable=SC2016 # apt expands it
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | grep -m 1 '^http' || true)
  echo "Making a Debian system in $root. This takes a few minutes, once." >&2
  rm -rf --one-file-system "$root"
  # Installing systemd-coredump sets these for the whole kernel, which that system shares with this one.
  for setting in kernel/core_pattern kernel/core_pipe_limit fs/suid_dumpable; do
    before[$setting]=$(<"/proc/sys/$setting")
  done
  debootstrap --variant=minbase --include=systemd,systemd-sysv,systemd-coredump,dbus,openssh-server,sudo,gdb-minimal \
    bookworm "$root" ${mirror:+"$mirror"} >/dev/null || status=1
  for setting in "${!before[@]}"; do
    [ "$(<"/proc/sys/$setting")" = "${before[$setting]}" ] || echo "${before[$setting]}" >"/proc/sys/$setting"
  done
  [ $status = 0 ] || return 1
  # So would booting it.
  rm -f "$root/usr/lib/sysctl.d/50-coredump.conf"
  touch "$root/.complete"
}
