# shellcheck shell=sh
# Starts a private tmux server with a pane each for gdb's console, MI, the program and the watchdog, and prints
# what backtrail needs to join it. gdb waits for a first Enter, so that none of its output is missed.
# Arguments: the scripts of gdb, of the program's pane and of the watchdog, then the watchdog's last two.
set -e
umask_was=$(umask)
umask 077
base=${TMPDIR:-/tmp}
# The path of a socket has room for about 100 bytes.
if [ ${#base} -gt 70 ] || [ ! -w "$base" ]; then base=/tmp; fi
dir=$(mktemp -d "$base/backtrail-gdb.XXXXXX")
printf '%s\n' "$1" >"$dir/gdb.sh"
printf '%s\n' "$2" >"$dir/program.sh"
printf '%s\n' "$3" >"$dir/watchdog.sh"
grace=$4 link=$5
umask "$umask_was"
unset TMUX TMUX_PANE

# Whoever holds descriptor 9 keeps backtrail's shell from its next command.
private() { tmux -u -S "$dir/tmux" -f /dev/null "$@" 9>&-; }
trap 'private kill-server 2>/dev/null; rm -rf "$dir"' EXIT
set -f
# shellcheck disable=SC2046 # The words are the fields that the formats ask for.
set -- $(private \
    set -g history-limit 0 \; \
    set -g automatic-rename off \; \
    new-session -d -s program -x 80 -y 24 -P -F '#{pane_id} #{pane_tty} #{pane_pid}' sh "$dir/program.sh" \; \
    new-session -d -s gdb -n console -x 80 -y 24 -P -F '#{pane_id} #{window_id} #{pane_pid}' sh "$dir/gdb.sh" \; \
    new-window -d -t gdb: -n mi -P -F '#{pane_id} #{pane_tty}' sleep 2147483647)
[ $# -eq 8 ]
printf '%s\n' "$8" >"$dir/mi"
watchdog=$(private new-window -d -t gdb: -n watchdog -P -F '#{pane_id}' \
    sh "$dir/watchdog.sh" "$dir" "$6" "$7" "$3" "$grace" "$link")
trap - EXIT
printf '%s\n' "$dir" "$@" "$watchdog" | tee "$dir/panes"
