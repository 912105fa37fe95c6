# shellcheck shell=bash
# Provides QEMU's RISC-V machines. Source it after packages.sh.

# ensure_riscv_qemu CACHE: leaves qemu-system-riscv64 and qemu-system-riscv32 on PATH.
ensure_riscv_qemu() {
  local unpacked="$1/qemu" libraries
  PATH="$PATH:$unpacked/usr/bin"
  ! qemu-system-riscv64 --version >/dev/null 2>&1 || return 0
  if ! have apt-get; then
    install_packages qemu-system-riscv
    return
  fi
  as_root apt-get update -qq
  # Debian 13 has split the package.
  if apt-cache show qemu-system-riscv 2>/dev/null | grep -q '^Package:'; then
    install_packages qemu-system-riscv
    return
  fi
  # Installing the package would remove a qemu-utils from backports. The two programs need only its libraries.
  mapfile -t libraries < <(apt-cache depends --important qemu-system-misc | awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }')
  install_packages --no-upgrade "${libraries[@]}"
  mkdir -p "$unpacked"
  (
    cd "$unpacked" || exit
    apt-get -o APT::Sandbox::User="$(id -un)" download -qq qemu-system-misc
    dpkg-deb --fsys-tarfile qemu-system-misc_*.deb | tar x ./usr/bin/qemu-system-riscv64 ./usr/bin/qemu-system-riscv32
    rm qemu-system-misc_*.deb
  )
}
