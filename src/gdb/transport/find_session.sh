# shellcheck shell=sh
# Prints what session.sh did for the folder $1, if its tmux still runs and no other backtrail has it.
# It follows clients.sh. Status 1 means that the session is gone.
dir=$1
case ${dir##*/} in backtrail-gdb.*) ;; *) exit 1 ;; esac
# shellcheck disable=SC3067 # dash, bash and busybox have -O.
[ -O "$dir" ] && [ -S "$dir/tmux" ] || exit 1

# The SSH server may not have noticed yet that the earlier run is gone.
for _ in 1 2 3 4; do
    list_clients -S "$dir/tmux" | has_client || exec cat "$dir/panes"
    sleep 1
done
echo "Another backtrail has it." >&2
exit 2
