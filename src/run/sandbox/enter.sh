# shellcheck shell=sh
# The first code of each command inside a sandbox. Arguments: the sandbox's start script, the most threads, the
# working folder, and the command.

# Once a sandbox has ended, its process ids may be another's.
[ -x "$1" ] || { echo "The sandbox has ended." >&2 && exit 126; }
# When the machine runs short of memory, the kernel picks a contained process first.
echo 1000 >/proc/self/oom_score_adj
# shellcheck disable=SC3045 # dash calls the limit on processes -p, and other shells -u.
{ ulimit -c 0; ulimit -u "$2" || ulimit -p "$2"; } 2>/dev/null

enter() {
    cd "$1" 2>/dev/null || { printf 'Cannot enter the folder %s in the sandbox.\n' "$1" >&2 && exit 126; }
    if [ $# = 1 ]; then unset OLDPWD; else OLDPWD=$2; fi
}
enter "$3" ${OLDPWD+"$OLDPWD"}
shift 3
exec "$@"
