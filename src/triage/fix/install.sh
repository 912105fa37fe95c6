# shellcheck shell=sh
# Replaces files: all of them or none, also if backtrail is killed meanwhile. Each keeps its mode.
# Usage: STAGE FILE...   STAGE/N is the new content of the Nth file, and STAGE/old what the first must still hold.
trap '' HUP INT TERM PIPE
stage=$1 mark=backtrail-$$
shift

give_up() {
  reason=$1
  shift
  for file; do rm -f "${file%/*}/.${file##*/}.$mark"; done
  printf '%s Nothing was changed.\n' "$reason" >&2
  exit 1
}

number=0
for file; do
  new=${file%/*}/.${file##*/}.$mark
  { [ -w "$file" ] && cp -p "$file" "$new" && cat "$stage/$number" >"$new"; } || give_up "Cannot replace $file." "$@"
  sync "$new" 2>/dev/null
  number=$((number + 1))
done
cmp -s "$stage/old" "$1" || give_up "$1 was edited while the patch was tried." "$@"
for file; do mv -f "${file%/*}/.${file##*/}.$mark" "$file" || exit; done
