# shellcheck shell=sh
# Prints what session.sh did for the folder $1, if its tmux still runs and no other backtrail has it.
dir=$1
case ${dir##*/} in backtrail-gdb.*) ;; *) exit 1 ;; esac
# shellcheck disable=SC3067 # dash, bash and busybox have -O.
[ -O "$dir" ] && [ -S "$dir/tmux" ] || exit 1

parent_of() { sed -n 's/^PPid:[[:space:]]*//p' "/proc/$1/status" 2>/dev/null; }

# As in the watchdog, a client that is an orphan does not count.
is_taken() {
    for pids in $(tmux -S "$dir/tmux" list-clients -F '#{client_pid},#{pid}'); do
        [ "$(parent_of "${pids%,*}")" = "$(parent_of "${pids#*,}")" ] || return 0
    done
    return 1
}

# The SSH server may not have noticed yet that the earlier run is gone.
for _ in 1 2 3 4; do
    is_taken || exec cat "$dir/panes"
    sleep 1
done
exit 1
