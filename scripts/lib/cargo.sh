# shellcheck shell=bash
# Finds what cargo builds, wherever its settings put it. Source it.

# built KIND CARGO_ARGUMENT…: runs cargo, and prints the path of its `bin` or its `example`.
built() {
  cargo "${@:2}" --locked --message-format=json-render-diagnostics |
    sed -n 's/.*"kind":\["'"$1"'"\].*"executable":"\([^"]*\)".*/\1/p'
}

release_binary() { built bin build --release --bin backtrail; }

quick_binary() { CARGO_INCREMENTAL=0 built bin build --bin backtrail; }
