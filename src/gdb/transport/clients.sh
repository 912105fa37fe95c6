# shellcheck shell=sh
# Tells whether a backtrail has joined a tmux server.

parent_of() { sed -n 's/^PPid:[[:space:]]*//p' "/proc/$1/status" 2>/dev/null; }

list_clients() { tmux "$@" list-clients -F '#{client_pid} #{pid}'; }

# Reads that list. tmux keeps a client whose reader died with output on its way. That one is an orphan, as the
# server is, and does not count.
has_client() {
    while read -r client its_server; do
        [ "$(parent_of "$client")" = "$(parent_of "$its_server")" ] || return 0
    done
    return 1
}
