# shellcheck shell=sh
# Runs in a pane beside gdb, and cleans up after it. backtrail types a line here every second: one for `heed`,
# or "quit". It follows let_go.sh and clients.sh, and the line that sets `restart`.
# Arguments: the session's folder, gdb's process id, the MI pane, the process that holds the program's terminal,
# the seconds of grace, and "remote" if the link can drop without a word.
dir=$1 gdb=$2 mi=$3 holder=$4 grace=$5 link=$6
server=${TMUX%,*}
server=${server##*,}
attached=0 missed=0 alone=0 patience=20 restart=${restart-}

# In one call, or what a backtrail sends as it comes back could land in the middle of a line.
ask_to_detach() {
    tmux send-keys -t "$mi" -l -- "$restart" \; send-keys -t "$mi" -H a \; \
        send-keys -t "$mi" -l -- -target-detach \; send-keys -t "$mi" -H a
}

# gdb gets $1 more half seconds before it is forced, which would end it. A slow board or many threads can take that long.
detach() {
    [ "$attached" != 0 ] || return 0
    pause "$attached"
    ask_to_detach
    waits=$1
    until [ "$waits" = 0 ] || ceases is_traced "$attached"; do
        # A backtrail that has just come back may have resumed it.
        ! pause "$attached" || ask_to_detach
        waits=$((waits - 1))
    done
    let_go "$attached" "$gdb"
    attached=0
}

# Fails when tmux has not answered for 15 seconds.
ask_for_clients() {
    list_clients >"$dir/clients" 2>/dev/null </dev/null &
    asker=$! tries=0
    until ceases is_alive "$asker"; do
        tries=$((tries + 1))
        [ "$tries" -lt 30 ] || return 1
    done
    wait "$asker" || true
}

finish() {
    trap '' HUP TERM
    if is_alive "$gdb"; then
        detach 0
        kill -TERM "$gdb"
        ceases is_alive "$gdb" || ceases is_alive "$gdb" || kill -KILL "$gdb"
    elif [ "$attached" != 0 ]; then
        let_go "$attached" "$gdb"
    fi
    rm -rf "$dir"
    kill "$holder" "$server"
    # It would wait for such a client for ever.
    ceases is_alive "$server" || kill -KILL "$server"
    exit
}

trap finish HUP TERM
# A read now gives up after one and a half seconds.
stty -echo -icanon min 0 time 15
while [ -t 0 ]; do
    if read -r line; then
        [ "$line" != quit ] || break
        heed "${line:-0}"
        missed=0 alone=0
        continue
    fi
    missed=$((missed + 1))
    if ! ask_for_clients; then
        trap '' HUP TERM
        kill -KILL "$server"
        break
    elif ! has_client <"$dir/clients"; then
        detach "$patience"
        alone=$((alone + 1))
        [ $((alone * 3 / 2)) -le "$grace" ] || break
    elif [ "$link" = remote ] && [ "$missed" -ge 2 ]; then
        detach "$patience"
        # Sending something is what makes the SSH server notice a dead link.
        echo
    fi
done
finish
