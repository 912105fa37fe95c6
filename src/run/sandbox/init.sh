# shellcheck shell=sh
# The start of process 1 in a sandbox: it leaves the real files behind, and gives up its powers.
set -e
max_threads=$1 rejoin=$2 drop=$3 limits_script=$4
shift 4
# The keeper's /proc is still there, and has the id that the rest of the target knows this process by.
read -r outer_pid _ </proc/self/stat
mount -n --rbind /sys/view /sys/view
cd /sys/view
mount -n -t proc -o nosuid,nodev,noexec proc proc

# Before Linux 6.14 this setting is the whole machine's.
IFS=.- read -r major minor _ </proc/sys/kernel/osrelease
if [ $((major * 1000 + minor)) -ge 6014 ]; then { echo "$max_threads" >proc/sys/kernel/pid_max; } 2>/dev/null || :; fi

can_change_settings() (: >>proc/sys/kernel/hostname) 2>/dev/null

# Root can, even from within a user namespace.
if can_change_settings; then
    settings=
    for name in sys sysrq-trigger irq bus fs acpi scsi driver mtrr asound; do
        [ ! -e "proc/$name" ] || settings="$settings /sys/view/proc/$name"
    done
    for path in $settings; do echo "$path $path none bind,ro 0 0"; done >/sys/settings
    mount -n -a -T /sys/settings
    # busybox does not make a binding read-only at once.
    if can_change_settings; then
        for path in $settings; do mount -n -o remount,bind,ro "$path"; done
    fi
    if can_change_settings; then echo "mount: /proc/sys stays writable" >&2 && exit 1; fi
fi

read -r order
[ "$order" = tick ]
pivot_root . .
umount -n -l .
cd /
# shellcheck disable=SC2086 # These are words.
exec $drop sh -c "$limits_script" init "$outer_pid $rejoin" "$@"
