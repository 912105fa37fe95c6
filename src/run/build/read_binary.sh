# shellcheck shell=sh
# Prints the real path of ELF file $1, and then the lines of readelf and ldd that tell how it was built.
# A machine that builds programs has readelf. Without it only the path comes.
export LC_ALL=C DEBUGINFOD_URLS=
file=$(readlink -f "$1")
[ -f "$file" ] || { echo "There is no file $1." >&2; exit 1; }
printf '%s\n' "$file"
command -v readelf >/dev/null || exit 0

about=$(readelf -h -l -d --debug-dump=info --dwarf-depth=1 "$file" 2>/dev/null |
  grep -E 'DW_TAG_|DW_AT_(name|producer|comp_dir) |\((NEEDED|RPATH|RUNPATH|SONAME|FLAGS_1)\)|^  (Type|Machine):|interpreter:')
printf '%s\n' "$about"
readelf -h /bin/sh | sed -n 's/^  Machine:/Host:/p'
readelf -W --dyn-syms "$file" 2>/dev/null | sed -n 's/.* \(main\|__asan_init\)$/Symbol: \1/p'
case $about in
  *' -g3'* | *' -ggdb3'*) readelf --debug-dump=macro "$file" 2>/dev/null | sed -n 's/.*lineno : 0 macro : /Macro: /p' | grep -v ': __' ;;
esac
case $about in *NEEDED*) ldd "$file" 2>/dev/null | sed -n 's/^[[:space:]]*\(.* => \/.*\) (0x.*/Found: \1/p' ;; esac
exit 0
