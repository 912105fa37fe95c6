#!/bin/sh
# The shell that gdb starts a contained program with, as `start -c "exec PROGRAM…"`. It first undoes the last start.
# gdb counts the execs up to the program's, so this script evaluates the command itself. The program must get the very
# variables of the real run, or its stack would be elsewhere: hence the subshell.

clear_leftovers() (
    # What a program leaves running becomes a child of process 1.
    found=yes
    while [ -n "$found" ]; do
        found=
        for stat in /proc/[0-9]*/stat; do
            read -r line <"$stat" || continue
            case ${line##*) } in [!Z]\ 1\ *) kill -KILL "${line%% *}" && found=yes ;; esac
        done
    done
    for table in shm sem msg; do
        if { read -r _ && read -r _; } <"/proc/sysvipc/$table"; then PATH=/usr/bin:/bin ipcrm -a; fi
    done
) 2>/dev/null

reset_files() (
    [ -p "${0%/*}/ask" ] && echo $$ >"${0%/*}/ask" || exit
    while read -r asker status && [ "$asker" != $$ ]; do :; done <"${0%/*}/done"
    exit "${status:-1}"
)

# The working folder is still the one of the last start's files.
enter_again() {
    cd "$PWD" || exit 126
    if [ $# = 0 ]; then unset OLDPWD; else OLDPWD=$1; fi
}

case $2 in "exec "*)
    clear_leftovers
    reset_files || { echo "The sandbox could not be reset." >&2 && exit 126; }
    enter_again ${OLDPWD+"$OLDPWD"}
    # shellcheck disable=SC3045 # dash and busybox have it.
    ulimit -S -t @SECONDS@ 2>/dev/null
    ;;
esac
[ "$SHELL" != "$0" ] || SHELL=/bin/sh
eval "$2"
