# shellcheck shell=bash
# Makes the small AArch64 Linux that the tests boot in QEMU, from Debian's packages. It needs packages.sh.

# ensure_aarch64_board DIR: leaves `kernel`, `initrd` and `disk` there, and the disk's files in `root`. It needs Debian.
ensure_aarch64_board() {
  local board=$1 work=$1/work package module
  [ ! -e "$board/.complete" ] || return 0
  ensure_packages busybox:busybox mke2fs:e2fsprogs
  echo "Making an AArch64 system in $board." >&2
  rm -rf "$board"
  mkdir -p "$work"/{lists/partial,archives/partial,kernel,initrd/bin,initrd/modules} "$board"/root/usr/{bin,sbin,lib}

  # This apt has the machine's sources, and a state of its own in which nothing is installed.
  cat >"$work/apt.conf" <<END
APT::Architecture arm64;
#clear APT::Architectures;
APT::Architectures { arm64; };
#clear APT::Update;
APT::Sandbox::User "$(id -un)";
Acquire::Languages none;
Dir::Cache "$work";
Dir::State "$work";
Dir::State::status /dev/null;
Debug::NoLocking true;
END
  local apt=(-c "$work/apt.conf" -qq)
  apt-get "${apt[@]}" update
  apt-get "${apt[@]}" install --yes --download-only --no-install-recommends busybox-static dropbear-bin gdb gdbserver
  package=$(apt-cache -c "$work/apt.conf" depends linux-image-cloud-arm64 | awk '$2 ~ /^linux-image/ { print $2; exit }')
  (cd "$work" && apt-get "${apt[@]}" download "$package")

  ln -s usr/bin usr/sbin usr/lib "$board/root"
  for package in "$work"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar x --keep-directory-symlink --exclude=./usr/share/{doc,locale,man} -C "$board/root"
  done
  PATH="$PATH:/usr/sbin:/sbin" mke2fs -q -t ext4 -d "$board/root" "$board/disk" 512M >/dev/null

  dpkg-deb --extract "$work"/linux-image*.deb "$work/kernel"
  mv "$work"/kernel/boot/vmlinuz-* "$board/kernel"
  # Each comes after those that it needs. One that is not found is built in.
  for module in virtio_ring virtio virtio_mmio virtio_blk failover net_failover virtio_net overlay; do
    find "$work/kernel" -name "$module.ko*" -exec cp {} "$work/initrd/modules" \; -printf '%f\n'
  done >"$work/initrd/modules/order"
  cp "$board/root/bin/busybox" "$work/initrd/bin"
  install scripts/lib/aarch64-init.sh "$work/initrd/init"
  (cd "$work/initrd" && find . | busybox cpio -o -H newc) >"$board/initrd"
  rm -rf "$work"
  touch "$board/.complete"
}
