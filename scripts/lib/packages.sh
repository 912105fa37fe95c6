# shellcheck shell=bash
# Installs missing programs with the machine's package manager. Source it.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# have COMMAND, or have /PATH for a package that brings no command.
have() {
  case $1 in
    /*) compgen -G "$1" >/dev/null ;;
    *) PATH="$PATH:/usr/sbin:/sbin" command -v "$1" >/dev/null ;;
  esac
}

install_packages() {
  echo "Installing: $*" >&2
  if [ "$(id -u)" != 0 ] && ! have sudo; then
    echo "That needs root, and there is no sudo. Install them, then run this again." >&2
    return 1
  elif have apt-get; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
  elif have dnf; then
    as_root dnf install -y "$@"
  elif have pacman; then
    as_root pacman -S --needed --noconfirm "$@"
  elif have zypper; then
    as_root zypper --non-interactive install "$@"
  elif have apk; then
    as_root apk add "$@"
  else
    echo "No known package manager was found. Install them, then run this again." >&2
    return 1
  fi >&2
}

# ensure_packages COMMAND:PACKAGE…
ensure_packages() {
  local need missing=()
  for need in "$@"; do
    have "${need%%:*}" || missing+=("${need#*:}")
  done
  [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

ensure_cargo() {
  have cargo || PATH="$PATH:$HOME/.cargo/bin"
  if ! have cargo; then
    echo "backtrail is built with Rust 1.95 or newer. Install it from https://rustup.rs, then run this again." >&2
    return 1
  fi
}
