# shellcheck shell=sh
# Puts wrappers of the C and C++ compilers first in PATH, which add $flags. A Makefile may ignore CFLAGS and CC.
wrappers=$(mktemp -d) || exit
trap 'rm -r "$wrappers"' EXIT
export BACKTRAIL_PATH="$PATH"
# shellcheck disable=SC2016,SC2154 # The wrapper expands these, and the caller sets flags.
printf '#!/bin/sh\nPATH=$BACKTRAIL_PATH\nexec "${0##*/}" "$@" %s\n' "$flags" >"$wrappers/wrapper"
chmod +x "$wrappers/wrapper"
for compiler in cc c++ c99 gcc g++ clang clang++ /usr/bin/gcc-[0-9]* /usr/bin/g++-[0-9]* /usr/bin/clang-[0-9]* \
  /usr/bin/clang++-[0-9]*; do
  if command -v "$compiler" >/dev/null; then ln -s wrapper "$wrappers/${compiler##*/}"; fi
done
PATH=$wrappers:$PATH
