#!/bin/sh
# Prints the parts of a command that may build program $1, one a line: the folder, then the words.
# $2 is the source file that has main.
program=$1 source=$2
for start in "$program" "$source"; do
    folder=$start
    for _ in 1 2 3 4; do
        folder=${folder%/*}
        [ -n "$folder" ] || break
        if [ -f "$folder/CMakeCache.txt" ]; then set -- cmake --build .
        elif [ -f "$folder/build.ninja" ]; then set -- ninja
        elif [ -f "$folder/Cargo.toml" ]; then
            case $program in */release/*) set -- cargo build --release ;; *) set -- cargo build ;; esac
        elif [ -f "$folder/Makefile" ] || [ -f "$folder/makefile" ] || [ -f "$folder/GNUmakefile" ]; then set -- make
        else continue
        fi
        printf '%s\n' "$folder" "$@"
        exit
    done
done
case $source in
    *.c) set -- cc ;;
    *.cc | *.cpp | *.cxx) set -- c++ ;;
    *.rs) set -- rustc ;;
    *) exit ;;
esac
printf '%s\n' "${source%/*}" "$1" -g "${source##*/}" -o "$program"
