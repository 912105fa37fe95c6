# shellcheck shell=bash
# The cloud-init seed of scripts/vm. Source it.

# The guest prints this on its console at each boot, followed by the packages that it lacks and a semicolon.
ready_mark=backtrail-vm-ready

# user_data DIR DESKTOP
user_data() {
  local dir=$1 desktop=$2 packages='tmux gdb gcc g++ make cmake linux-perf bzip2'
  case $desktop in
    xfce) packages+=' xfce4 xfce4-terminal lightdm xserver-xorg x11-xserver-utils dbus-x11' ;;
    gnome) packages+=' gnome-core gdm3 xserver-xorg x11-xserver-utils' ;;
  esac
  cat <<YAML
#cloud-config
hostname: backtrail-vm
manage_etc_hosts: true
locale: "false"
users:
  - name: debian
    plain_text_passwd: debian
    lock_passwd: false
    shell: /bin/bash
    groups: [adm, sudo, systemd-journal, video]
    sudo: "ALL=(ALL) NOPASSWD:ALL"
ssh_pwauth: true
ssh_keys:
  ed25519_public: $(cat "$dir/host_key.pub")
  ed25519_private: |
$(sed 's/^/    /' "$dir/host_key")
package_update: true
packages: [${packages// /, }]
write_files:
  - path: /etc/sysctl.d/90-backtrail.conf
    content: |
      kernel.perf_event_paranoid = -1
      kernel.kptr_restrict = 0
      kernel.dmesg_restrict = 0
      -kernel.yama.ptrace_scope = 0
  - path: /var/lib/cloud/scripts/per-boot/backtrail-ready
    permissions: "0755"
    content: |
      #!/bin/sh
      sysctl -q -p /etc/sysctl.d/90-backtrail.conf
      [ $desktop = none ] || systemctl start --no-block display-manager
      for package in $packages; do
        dpkg-query -Wf '\${Status}' \$package 2>/dev/null | grep -q ' installed' || missing="\$missing \$package"
      done
      echo "$ready_mark\$missing;" >/dev/ttyS0
YAML
  [ "$desktop" != none ] || return 0
  # X11, not Wayland, so that programs started over SSH find DISPLAY=:0.
  cat <<'YAML'
  - path: /etc/lightdm/lightdm.conf.d/90-backtrail.conf
    content: |
      [Seat:*]
      autologin-user=debian
  - path: /etc/gdm3/daemon.conf
    content: |
      [daemon]
      WaylandEnable=false
      AutomaticLoginEnable=true
      AutomaticLogin=debian
  - path: /etc/xdg/autostart/backtrail-xhost.desktop
    content: |
      [Desktop Entry]
      Type=Application
      Name=Let local programs use the display
      Exec=xhost +SI:localuser:debian +SI:localuser:root
YAML
}

# make_seed DIR DESKTOP. The host key is made here, so that backtrail can check it from the first connection.
make_seed() {
  local dir=$1
  [ -e "$dir/host_key" ] || ssh-keygen -q -t ed25519 -N '' -C backtrail-vm -f "$dir/host_key"
  user_data "$@" >"$dir/user-data"
  touch "$dir/attempt"
  # cloud-init sets a machine up once for each id, so the id follows the settings.
  echo "instance-id: backtrail-$(cat "$dir/user-data" "$dir/attempt" | cksum | cut -d ' ' -f 1)" >"$dir/meta-data"
  (cd "$dir" && genisoimage -quiet -output seed.iso -V cidata -J -r user-data meta-data)
}
