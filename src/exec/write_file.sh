#!/bin/sh
# Writes standard input to a file, and prints how: "replaced", "in place" or "appended".
# Arguments: PATH SIZE NONCE replace|append [MODE of a new file]
file=$1 size=$2 nonce=$3 how=$4 mode=$5

fail() { printf '%s\n' "$1" >&2; exit 1; }
# shellcheck disable=SC2012 # busybox may have no stat
owner() { ls -ldn "$1" | { read -r _ _ user group _; echo "$user:$group"; }; }
# shellcheck disable=SC2012 # busybox may have no stat
links() { ls -ldn "$1" | { read -r _ count _; echo "$count"; }; }

if [ -L "$file" ] && real=$(readlink -f "$file" && echo .); then file=${real%??}; fi
dir=${file%/*}/
[ ! -d "$file" ] || fail "$file is a folder. Name a file in it."
[ -d "$dir" ] || fail "The folder $dir does not exist, or is closed to this user. Make it first, or use sudo."
if [ -e "$file" ]; then [ -w "$file" ]; else [ -w "$dir" ]; fi || fail "Permission denied: $file. Use sudo."

# Devices and the kernel's files cannot be renamed over, and a log must keep its writer.
case $file in /proc/* | /sys/*) beside= ;; *) beside=yes ;; esac
if [ "$how" = append ] || [ ! -w "$dir" ] || { [ -e "$file" ] && [ ! -f "$file" ]; }; then beside=; fi
# A rename would part the file from its other hard links.
if [ -f "$file" ] && [ "$(links "$file")" -gt 1 ]; then beside=; fi
if [ "$beside" ]; then staged=$dir.backtrail-$nonce; else staged=${TMPDIR:-/tmp}/.backtrail-$nonce; fi
trap 'rm -f "$staged"' EXIT
trap 'exit 1' HUP INT TERM PIPE

(if [ -e "$file" ] || [ ! "$beside" ]; then umask 077; fi; set -C; : >"$staged") || exit 1
if [ "$beside" ] && [ -e "$file" ]; then
    cp -a --attributes-only "$file" "$staged" 2>/dev/null || cp -p "$file" "$staged" 2>/dev/null || beside=
    [ "$(owner "$file")" = "$(owner "$staged")" ] || beside=
    mode=$(stat -c %a "$file" 2>/dev/null)
fi
cat >"$staged" || fail "Cannot write $staged. Is the disk full? $file is unchanged."
[ "$(wc -c <"$staged")" -eq "$size" ] || fail "Not all of the data arrived. $file is unchanged."

if [ "$how" = append ]; then
    cat "$staged" >>"$file" && echo appended
    exit
fi
if [ "$beside" ]; then
    # Writing clears the set-id bits.
    [ ! "$mode" ] || chmod "$mode" "$staged"
    sync "$staged" 2>/dev/null
    if mv -f "$staged" "$file" 2>/dev/null; then echo replaced; exit; fi
fi
# This empties the file first, so until it is done the staged copy is the only whole one.
kept=
case $file in /proc/* | /sys/*) ;; *) [ ! -f "$file" ] || { kept=" The new content is in $staged."; trap - EXIT; } ;; esac
cat "$staged" >"$file" || fail "Cannot write $file.$kept"
rm -f "$staged"
echo in place
