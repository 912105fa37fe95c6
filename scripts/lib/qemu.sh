# shellcheck shell=bash
# Provides QEMU's RISC-V and AArch64 machines. Source it after packages.sh.

# ensure_riscv_qemu CACHE: leaves qemu-system-riscv64 and qemu-system-riscv32 on PATH.
ensure_riscv_qemu() {
  PATH="$PATH:$1/qemu/usr/bin"
  ! qemu-system-riscv64 --version >/dev/null 2>&1 || return 0
  ! have apt-get || as_root apt-get update -qq
  # Debian 13 has split the package.
  if ! have apt-get || apt-cache show qemu-system-riscv 2>/dev/null | grep -q '^Package:'; then
    install_packages qemu-system-riscv
  else
    unpack_qemu "$1/qemu" qemu-system-misc qemu-system-riscv64 qemu-system-riscv32
  fi
}

# ensure_aarch64_qemu CACHE: leaves qemu-system-aarch64 on PATH. It needs apt.
ensure_aarch64_qemu() {
  PATH="$PATH:$1/qemu/usr/bin"
  qemu-system-aarch64 --version >/dev/null 2>&1 || unpack_qemu "$1/qemu" qemu-system-arm qemu-system-aarch64
}

# unpack_qemu DIR PACKAGE PROGRAM…
# Installing the package would remove a qemu-utils from backports. The programs need only its libraries.
unpack_qemu() {
  local unpacked=$1 package=$2 libraries
  shift 2
  as_root apt-get update -qq
  mapfile -t libraries < <(apt-cache depends --important "$package" | awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }')
  install_packages --no-upgrade "${libraries[@]}"
  mkdir -p "$unpacked"
  (
    cd "$unpacked" || exit
    apt-get -o APT::Sandbox::User="$(id -un)" download -qq "$package"
    dpkg-deb --fsys-tarfile "$package"_*.deb | tar x "${@/#/./usr/bin/}"
    rm "$package"_*.deb
  )
}
