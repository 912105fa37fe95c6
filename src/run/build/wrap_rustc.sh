# shellcheck shell=sh
# Has Cargo add AddressSanitizer to the crates that it compiles again. Unlike RUSTFLAGS, a wrapper leaves the
# dependencies as they are built, and the program where it is. What runs during the build must not get it.
wrapper=$(mktemp) || exit
trap 'rm "$wrapper"' EXIT
# shellcheck disable=SC2016 # The wrapper expands these.
echo '#!/bin/sh
case "$CARGO_CRATE_NAME $*" in " "* | build_script_* | *"--crate-type proc-macro"*) exec "$@" ;; esac
exec "$@" -g -Zsanitizer=address' >"$wrapper"
chmod +x "$wrapper"
export RUSTC_WRAPPER="$wrapper"
