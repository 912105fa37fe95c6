#!/bin/sh
# Runs each test of the postage in a process of its own.
program=$(dirname "$0")/postage_test
status=0
for name in postcard letter full_letter bulky abroad heaviest too_heavy; do
    if "$program" "$name"; then echo "ok   $name"; else echo "FAIL $name" && status=1; fi
done
exit $status
