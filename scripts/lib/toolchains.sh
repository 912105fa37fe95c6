# shellcheck shell=bash
# Provides other gdbs, compilers and C libraries. Source it after packages.sh.
# Each function takes a folder, and leaves programs with the usual names in its `first`, to be put first on PATH.

# wrap DIR NAME WORD…: makes a program NAME that runs the words, and then its own arguments.
wrap() {
  local file=$1/first/$2
  shift 2
  mkdir -p "${file%/*}"
  printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "$@")" >"$file"
  chmod +x "$file"
}

# ensure_gdb DIR VERSION
ensure_gdb() {
  if [ ! -x "$1/first/gdb" ]; then
    have micromamba || { echo "gdb $2 comes from conda-forge. Install micromamba, then run this again." >&2; return 1; }
    rm -rf "$1"
    micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "gdb=$2" >&2 || return
    # Like the system's gdb, it must find the system's debug info and trust its printers.
    wrap "$1" gdb "$1/bin/gdb" -iex 'set debug-file-directory /usr/lib/debug' \
      -iex 'add-auto-load-scripts-directory /usr/share/gdb/auto-load' -iex 'add-auto-load-safe-path /usr/share/gdb/auto-load'
  fi
}

# ensure_gdbinit DIR FILE: a gdb that reads FILE wherever it would read ~/.gdbinit.
ensure_gdbinit() {
  # shellcheck disable=SC2016 # The wrapper's own variables.
  wrap "$1" gdb sh -c 'gdb=$0 file=$1; shift
    case " $* " in *" -nh "* | *" -nx "*) exec "$gdb" "$@" ;; esac; exec "$gdb" -ix "$file" "$@"' "$(command -v gdb)" "$2"
}

ensure_clang() {
  ensure_packages clang:clang llvm-symbolizer:llvm '/usr/lib/llvm-*/lib/clang/*/lib/linux:libclang-rt-dev' || return
  # gcc describes library types in full, and clang only when asked.
  wrap "$1" gcc clang
  wrap "$1" g++ clang++ -fstandalone-debug
}

ensure_musl() {
  ensure_packages musl-gcc:musl-tools && wrap "$1" gcc env "REALGCC=$(command -v gcc)" musl-gcc
}

# ensure_newest_glibc DIR: compilers that link with the glibc of Debian's unstable suite. It needs Debian.
ensure_newest_glibc() {
  local root=$1/root work=$1/work mirror package libraries compiler
  [ ! -x "$1/first/g++" ] || return 0
  rm -rf "$1"
  mkdir -p "$work/lists/partial" "$root/usr/lib" "$root/usr/lib64"
  ln -s usr/lib usr/lib64 "$root"
  # shellcheck disable=SC2016 # apt's own field.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror unstable main" >"$work/sources.list"
  # This apt has a state of its own.
  local apt=(-qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/nonexistent -o "Dir::State=$work"
    -o "Dir::Cache=$work" -o Dir::State::status=/dev/null -o Acquire::Languages=none -o Debug::NoLocking=true
    -o "APT::Sandbox::User=$(id -un)")
  apt-get "${apt[@]}" update && (cd "$work" && apt-get "${apt[@]}" download libc6 libc6-dev) || return
  for package in "$work"/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar x --keep-directory-symlink -C "$root"
  done
  rm -rf "$work"
  libraries=$root/usr/lib/$(gcc -print-multiarch)
  # These linker scripts name the system's own files.
  sed -i -E "s# /(usr/)?lib# $root/usr/lib#g" "$libraries"/lib{c,m}.so
  for compiler in gcc g++; do
    wrap "$1" "$compiler" "$(command -v "$compiler")" "-B$libraries" "-L$libraries" "-Wl,-rpath,$libraries" \
      -Wl,--disable-new-dtags "-Wl,--dynamic-linker=$(echo "$libraries"/ld-linux*)"
  done
}
