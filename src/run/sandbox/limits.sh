# shellcheck shell=sh
# Process 1 of a sandbox. The kernel ends all the others when it ends, which it does with the keeper's ticks.
# It counts memory itself, because a limit on address space would break the sanitizers. It starts no process, so
# a fork bomb cannot stop it. Descriptor 3 takes the name of a cap that was met.
[ $$ = 1 ] || exit
echo "$1"
max_pages=$2 max_processes=$3
exec >/dev/null 2>&1

while read -r order && [ "$order" = tick ]; do
    set -- /proc/[0-9]*
    if [ $# -gt "$max_processes" ]; then
        echo processes >&3
        kill -KILL -1
        continue
    fi
    total=0 most=0
    for process; do
        read -r _ pages _ <"$process/statm" || continue
        total=$((total + pages))
        [ "$pages" -le "$most" ] || most=$pages largest=${process#/proc/}
    done
    if [ "$total" -gt "$max_pages" ]; then
        echo memory >&3
        kill -KILL "$largest"
    fi
    # This reaps the orphans that have ended.
    jobs
done
