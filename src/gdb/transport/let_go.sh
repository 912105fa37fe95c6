# shellcheck shell=sh
# Functions for a watchdog that has lost backtrail.

# Takes a line from backtrail: the id of the attached process or 0, and then "stopped" if that is how it was found.
heed() {
    # shellcheck disable=SC2034 # The watchdog reads it.
    attached=${1%% *}
    case $1 in *stopped) was_stopped=yes ;; *) was_stopped= ;; esac
}

wake() { [ "${was_stopped-}" ] || kill -CONT "$1"; }

# Runs its arguments until they fail, for half a second at most.
ceases() {
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        "$@" || return 0
        sleep 0.05 2>/dev/null || { sleep 1; break; }
    done
    ! "$@"
}

is_traced() { grep -qs '^TracerPid:[[:space:]]*[1-9]' "/proc/$1/status"; }

is_alive() { grep -qs '^State:[[:space:]]*[^[:space:]ZX]' "/proc/$1/status"; }

is_free() { grep -qs '^State:[[:space:]]*[RSD]' "/proc/$1/task/"*/status; }

# Stops process $1 for its tracer, which can then restart the system calls that a detach would fail.
pause() {
    is_traced "$1" && is_free "$1" && kill -STOP "$1" && ceases is_free "$1"
}

# Sees to it that process $1 ends up as it was found, after its tracer $2 was asked to detach.
let_go() {
    if ceases is_traced "$1"; then
        # A tracer that ends just as the process is paused leaves it the SIGSTOP.
        ! ceases is_free "$1" || wake "$1"
        return
    fi
    # gdb reads no command during a call that hangs. A signal to the process unwinds the call.
    kill -STOP "$1"
    ceases is_traced "$1" || { kill -TERM "$2"; ceases is_traced "$1"; } || { kill -KILL "$2"; ceases is_traced "$1"; }
    wake "$1"
}
