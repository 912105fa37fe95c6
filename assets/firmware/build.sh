#!/bin/sh
# Builds the demo firmware and its service into the folder $1, by default the current one.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
out=${1:-.}
mkdir -p "$out"

compile() {
  "${CROSS_COMPILE:-riscv64-unknown-elf-}gcc" -march=rv64imac -mabi=lp64 -mcmodel=medany -mno-relax \
    -std=gnu2x -ffreestanding -nostdlib -static -g -Og -fno-inline -Wall -Wextra -msmall-data-limit=0 \
    -ffunction-sections -fdata-sections -Wl,--gc-sections,--no-warn-rwx-segments "$@"
}

for version in 1 2; do
  compile -DVERSION=$version -T "$here/firmware.ld" "$here/firmware.c" -o "$out/pump-v$version.elf"
done
# --emit-relocs lets `inject` see that no absolute address is left in the code.
compile -fno-jump-tables -Wl,--emit-relocs -T "$here/service.ld" "$here/service.c" -o "$out/service.elf"
[ "$(cd "$out" && pwd)" = "$here" ] || cp "$here/mailbox.toml" "$out"
