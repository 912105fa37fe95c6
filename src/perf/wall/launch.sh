# shellcheck shell=sh
# Runs the sampler in python3, or else in gdb's Python. With neither, a perf that it was to run beside runs alone.
# Usage: CODE FILE HERTZ [PERF_COMMAND...] (-p PID | -- COMMAND...)
code=$1
shift
check='import ctypes, gzip, os; os.posix_spawnp'
if python3 -I -c "$check" </dev/null >/dev/null 2>&1; then
  exec python3 -I -c "$code" --args "$@"
elif gdb -nx -batch -ex "python $check" </dev/null >/dev/null 2>&1; then
  exec gdb -nx -batch -iex "python $code" --args "$@"
elif [ "$3" = perf ]; then
  shift 2
  exec "$@"
fi
echo "backtrail-sampler: A wall-clock profile needs Python 3.8 or later on the target, or a gdb that has it." >&2
exit 255
