# shellcheck shell=sh
# Runs perf or the wall-clock sampler for a limited time. The clock is on the target, so a dropped link changes nothing. Exits with
# 124 when the time ran out. It leaves nothing behind that it started, but for a program that is spared: one whose
# mark starts with "spared-", and whose output goes through the descriptors 5 and 6 to a folder that stays with it.
# Usage: SECONDS MARK TEST FILE INPUT SPARES PERF_COMMAND...   The clock starts once `test TEST FILE` holds.
seconds=$1 mark=$2 started=$3 file=$4 input=$5 spares=$6
shift 6

# Signals the program and its descendants, which inherit the mark. Fails when there are none.
signal_program() {
  found=1
  # shellcheck disable=SC2013 # These paths have no spaces.
  for path in $(grep -l "BACKTRAIL_PERF_RUN=$mark" /proc/[0-9]*/environ 2>/dev/null); do
    pid=${path#/proc/}
    pid=${pid%/environ}
    # The sampler may run perf beside itself, and stops that in its own way.
    case $(cat "/proc/$pid/stat" 2>/dev/null) in "$pid (perf"*") "?" $perf "*) continue ;; esac
    [ "$pid" != "$perf" ] && kill "-$1" "$pid" 2>/dev/null && found=0
  done
  return $found
}

nap() {
  sleep "$1" &
  wait $!
}

# Keeps the first 64 MiB and drops the rest, so that a program that outlives this script can go on printing.
drain() {
  exec <"$1" >/dev/null 2>&1 9>&-
  trap '' XFSZ
  ulimit -f 131072
  cat >"$1.txt"
  rm -f "$1"
  cat
}

# A pipe stays for as long as something can still write to it.
may_print() { [ -p "$pipes/out" ] || [ -p "$pipes/err" ]; }

if [ "$spares" ]; then
  pipes=${TMPDIR:-/tmp}/backtrail-output-$mark
  mkdir -m 700 "$pipes" && mkfifo "$pipes/out" "$pipes/err" || exit
  trap 'may_print || rm -rf "$pipes"' EXIT
  drain "$pipes/out" &
  drain "$pipes/err" &
  exec 5>"$pipes/out" 6>"$pipes/err"
fi
BACKTRAIL_PERF_RUN=$mark "$@" <"$input" &
perf=$!
exec 5>&- 6>&-
(
  outcome=0
  trap '[ "$!" = "$perf" ] || kill $!; exit $outcome' TERM
  until test "$started" "$file"; do nap 0.05 || nap 1; done
  nap "$seconds" || nap $((${seconds%.*} + 1))
  outcome=124
  # SIGKILL would ruin the file. perf finishes it only when the program has ended.
  kill -INT $perf
  signal_program TERM
  nap 1
  signal_program KILL
  exit $outcome
) >/dev/null 2>&1 &
timer=$!

trap 'rm -f "$file"; exit 143' TERM
wait $perf 2>/dev/null
status=$?
kill $timer 2>/dev/null
wait $timer 2>/dev/null
[ $? != 124 ] || status=124
if signal_program TERM; then
  sleep 1
  signal_program KILL
fi
if [ "$spares" ]; then
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    may_print || break
    sleep 0.03 2>/dev/null
  done
  head -c 1048576 "$pipes/out.txt"
  head -c 1048576 "$pipes/err.txt" >&2
fi
exit $status
