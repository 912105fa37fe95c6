#!/bin/sh
# Runs the named runbooks of docs/firmware.md, by default all, in the folder $1. Each leaves its recordings there.
# The golden ones are made by this too.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
backtrail=${BACKTRAIL:-backtrail}
"$here/build.sh" "$1"
cp "$here/set_flow.py" "$here/stimulus.py" "$1"
cd "$1"
shift
[ $# != 0 ] || set -- fields handler service portability

for runbook; do
  case $runbook in
    fields) "$backtrail" run set_flow.py --kernel pump-v1.elf --session-dir fields ;;
    handler)
      for version in v1 v2; do
        "$backtrail" record --kernel pump-$version.elf --until idle --duration 60 --session-dir handler-$version \
          --hook dispatch,handle_calibrate,handle_unknown --snapshot handlers
      done
      ;;
    service)
      "$backtrail" inject --kernel pump-v1.elf --service service.elf --cmd 0x80 --arg0 12 --arg1 18 \
        --timeout 60 --session-dir service
      ;;
    portability)
      for version in v1 v2; do
        "$backtrail" run stimulus.py --kernel pump-$version.elf --session-dir portability-$version
      done
      ;;
    *) echo "There is no runbook $runbook." >&2 && exit 2 ;;
  esac
done
