# shellcheck shell=sh
# Copies folders to the same paths below MIRROR, and points the links and the build's files in the copy at the copy.
# Usage: MIRROR MAX_KIB PATTERN FOLDER...   PATTERN is an extended regular expression for any of the folders.
mirror=$1 limit=$2 pattern=$3
shift 3
fail() {
  printf '%s\n' "$1" >&2
  exit 1
}

[ ! -e "$mirror" ] || chmod -R u+w "$mirror"
rm -rf "$mirror" && mkdir "$mirror" || exit
size=$(du -skxc "$@" 2>/dev/null | tail -n 1 | cut -f 1)
[ "$size" -le "$limit" ] || fail "$* would have to be copied, which is over the limit of $((limit >> 20)) GiB."
tar -cf - --format=posix --one-file-system --ignore-failed-read --exclude="${mirror%/*}" "$@" 2>/dev/null |
  tar -xf - -C "$mirror" || fail "Cannot copy $* to $mirror."

find "$mirror" -type l -lname '/*' | while IFS= read -r link; do
  real=$(readlink "$link")
  if printf '%s\n' "$real" | grep -Eq "^($pattern)(/|\$)"; then ln -sfn "$mirror$real" "$link"; fi
done
find "$mirror" -type f \( -iname '*makefile*' -o -name '*.mk' -o -name '*.make' -o -name '*.cmake' -o -name '*.ninja' \
  -o -name '*.d' -o -name '*.rsp' -o -name '*.sh' -o -name '*.la' -o -name 'Cargo.toml' -o -name config.status \
  -o -name 'CMake*.txt' -o -path '*/CMakeFiles/*.txt' -o -path '*/.cargo/config*' \) -exec grep -IlE "$pattern" {} + |
  while IFS= read -r file; do
    # Its time is kept, or the build would configure itself again.
    touch -r "$file" "$mirror.time"
    sed -Ei "s#(^|[^[:alnum:]_./-]|-[IL]|-[SB])($pattern)(\$|[^[:alnum:]_.-])#\\1$mirror\\2\\3#g" "$file" || exit
    touch -r "$mirror.time" "$file"
  done
