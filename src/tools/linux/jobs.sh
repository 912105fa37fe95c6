#!/bin/sh
# Keeps background jobs in a folder on the target, so that they outlive the link and the run.
#   start COMMAND LOG ARGV...   prints the new job's number
#   list                        prints seven NUL-ended fields for each job
fail() { printf '%s\n' "$1" >&2; exit 1; }
jobs=${TMPDIR:-/tmp}/backtrail-jobs-$(id -u)
[ -d "$jobs" ] || mkdir -m 700 "$jobs" 2>/dev/null
# shellcheck disable=SC3067 # dash and busybox have -O
if [ -L "$jobs" ] || [ ! -O "$jobs" ]; then fail "$jobs cannot be made, or is another user's. Set TMPDIR."; fi
read -r boot </proc/sys/kernel/random/boot_id

if [ "$1" = list ]; then
    for job in "$jobs"/*/; do
        # After a reboot a job's pids are other processes'.
        { read -r started_in pid <"$job/pid" && [ "$started_in" = "$boot" ]; } 2>/dev/null || continue
        read -r leader <"$job/leader"
        now='' status=''
        { read -r now <"/proc/${leader%% *}/stat"; read -r status <"$job/status"; } 2>/dev/null
        number=${job%/}
        printf '%s\0' "${number##*/}" "$pid" "$leader" "$now" "$status"
        cat "$job/about"
    done
    exit 0
fi

command -v setsid >/dev/null || fail "The target has no setsid, which a background job needs."
number=1
until mkdir "$jobs/$number" 2>/dev/null; do
    [ -d "$jobs/$number" ] || fail "Cannot write in $jobs. Is the disk full?"
    number=$((number + 1))
done
job=$jobs/$number log=${3:-$jobs/$number/log}
(: >"$log") 2>/dev/null || { rmdir "$job"; fail "Cannot write the log $log."; }
printf '%s\0' "$2" "$log" >"$job/about"
shift 3

# The second setsid forks, where `&` would leave the job deaf to SIGINT.
# shellcheck disable=SC2016
setsid setsid sh -c '
    job=$1 log=$2 boot=$3; shift 3
    cat /proc/$$/stat >"$job/leader"
    sh -c '\''echo "$2 $$" >"$1/pid"; log=$3; shift 3; exec "$@" >>"$log" 2>&1'\'' sh "$job" "$boot" "$log" "$@"
    echo $? >"$job/status"' sh "$job" "$log" "$boot" "$@" </dev/null >/dev/null 2>&1 9>&-
echo "$number"
