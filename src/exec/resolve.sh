# shellcheck shell=sh
# Checks the paths of a run. Prints that of the program, which is looked for as gdb would, a NUL and its first bytes.
# Usage: MACHINE NAME PATH PATH_IN_FOLDER FOLDER INPUT [SEARCH_PATH]   NAME is the program as the user wrote it.
machine=$1 name=$2 path=$3 in_folder=$4 folder=$5 input=$6 search=${7:-$PATH}

fail() {
  printf '%s\n' "$1" >&2
  exit 1
}

found() {
  printf '%s\0' "$1"
  [ ! -f "$1" ] || head -c 256 "$1" 2>/dev/null
  exit 0
}

if [ -n "$folder" ]; then
  [ -e "$folder" ] || fail "There is no folder $folder on $machine. Check --cwd."
  [ -d "$folder" ] || fail "$folder is a file, not a folder. Check --cwd."
  [ -x "$folder" ] || fail "You may not enter the folder $folder. Check --cwd."
fi
if [ -n "$input" ]; then
  [ -e "$input" ] || fail "Cannot open the program's input: there is no file $input on $machine. Check --stdin."
  [ ! -d "$input" ] || fail "Cannot open the program's input: $input is a folder, not a file. Check --stdin."
  [ -r "$input" ] || fail "Cannot open the program's input: you may not read $input. Check --stdin."
fi

for candidate in "$path" "$in_folder"; do
  if [ -e "$candidate" ] && [ ! -d "$candidate" ]; then
    found "$candidate"
  fi
done
[ ! -d "$path" ] || fail "$path is a folder, not a program."
set -f
IFS=:
case $name in */*) search= ;; esac
for dir in $search; do
  case $dir in /*) ;; *) dir=${folder:-$PWD}/$dir ;; esac
  if [ -f "$dir/$name" ] && [ -x "$dir/$name" ]; then
    found "$dir/$name"
  fi
done
fail "There is no program $name on $machine. Check the path, or build it first."
