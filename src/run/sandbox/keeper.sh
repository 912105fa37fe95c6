# shellcheck shell=sh
# The functions of the keeper, which is the shell that owns a sandbox's namespaces. backtrail calls them on its standard
# input, and the sandbox ends with that input. The keeper still sees the real files, so it runs nothing of the program's.
#
# All that it makes is in one tmpfs, which covers /sys for the keeper alone:
#   seed   the topmost lower layer: what the real run changed, as it was before
#   blank  an empty upper and work folder for each overlay, copied to 1, 2 and so on for use
#   top    what lies directly in / and is no mount point
#   view   the sandbox's /. What the keeper mounts there spreads to the sandbox.
# backtrail defines the settings, and `prepare_layers`, `list_mounts`, `has_needed_mounts` and `unmount_layers`.
# shellcheck disable=SC2154

control=/sys/view/dev/.backtrail

fail() {
    echo failed
    exit 1
}

# Prints the fstab line of overlay $1 at $2, with the lower layers $3 and the options $4.
overlay() {
    lower=$3
    for layer in $kept; do lower=/sys/$layer/upper$1:$lower; done
    printf 'overlay /sys/view%s overlay lowerdir=%s,upperdir=/sys/%s/upper%s,workdir=/sys/%s/work%s,%s 0 0\n' \
        "$2" "$lower" "$current" "$1" "$current" "$1" "$4"
}

binding() { printf '%s /sys/view%s none bind 0 0\n' "$1" "$2"; }

# A remount does not spread, so what is to be read-only is bound from a place where it already is.
stage_read_only() { mount --bind "$1" "$2" && { mount -o "remount,bind,ro$3" "$2" || fail; }; }

is_mount_point() {
    case ${1##*/} in dev | proc | sys) return ;; esac
    [ -d "/sys/seed/${1##*/}" ] && [ ! -L "/sys/seed/${1##*/}" ]
}

# Runs its arguments, followed by what lies directly in the sandbox's / and is no mount point.
with_loose_entries() {
    count=$#
    for entry in /sys/view/* /sys/view/.[!.]* /sys/view/..?*; do
        if [ -e "$entry" ] || [ -L "$entry" ]; then is_mount_point "$entry" || set -- "$@" "$entry"; fi
    done
    [ $# = "$count" ] || "$@"
}

copy_to_top() { cp -a "$@" /sys/top/; }

lay_before_images() {
    cp -a "$1/." /sys/seed/ || return
    for entry in /sys/seed/* /sys/seed/.[!.]*; do
        if [ -f "$entry" ] || [ -L "$entry" ]; then mv "$entry" /sys/top/; fi
    done
}

# One that could not be mounted cannot be unmounted either, which is no failure.
unmount() { umount -n -l "$@" 2>/dev/null || ! grep -q ' /sys/view/.* - overlay ' /proc/self/mountinfo; }

mount_layers() {
    list_mounts >/sys/fstab
    cp -pPR /sys/blank "/sys/$current" && cp -pPR /sys/top/. /sys/view/ || return
    # A file system that cannot be a lower layer stays empty, unless the run needs it.
    mount -n -a -T /sys/fstab || has_needed_mounts
}

note_state() { echo "$current $(stat -f -c %d /sys) $kept" >/sys/state; }

# Each change to an overlay takes an inode. The files in / itself are copies.
is_unchanged() {
    read -r current free kept </sys/state
    for entry in /sys/view/* /sys/view/.[!.]*; do
        # shellcheck disable=SC3013 # dash and busybox have it.
        if [ -f "$entry" ] && [ "$entry" -nt /sys/init ]; then return 1; fi
    done
    [ "$(stat -f -c %d /sys)" = "$free" ]
}

reset_files() {
    : >/sys/met
    is_unchanged && return
    unmount_layers && rm -rf "/sys/${current:?}" && with_loose_entries rm -rf && mount_layers && note_state
}

# An overlay remembers what it has seen below, so only a new one shows a file that was replaced there.
expire_files() {
    read -r current _ kept </sys/state
    echo "$current none $kept" >/sys/state
}

keep_files() {
    is_unchanged && return
    unmount_layers && rm -rf /sys/top && mkdir /sys/top && chmod "$top_mode" /sys/top || return
    with_loose_entries copy_to_top && with_loose_entries rm -rf || return
    kept="$kept $current" current=$((current + 1))
    mount_layers && note_state
}

raise_loopback() {
    ip link set lo up || ifconfig lo up || busybox ip link set lo up ||
        perl -e 'socket S, 2, 1, 0; ioctl S, 0x8914, $request = pack "a16 s x22", "lo", 1 or exit 1' ||
        python3 -c 'import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sh22x", b"lo", 1))'
}

# Sets `drop`, the words that take away the power to undo the sandbox, and `rejoin`, the same for a later command.
choose_drop() {
    drop="setpriv --inh-caps=-all --bounding-set=-all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid"
    drop=$drop,+setpcap,+net_bind_service,+net_raw,+ipc_lock,+ipc_owner,+sys_chroot,+sys_ptrace
    rejoin=$drop
    if "$is_privileged" && $drop true; then return; fi
    drop="unshare -U --map-user=$user --map-group=$group"
    rejoin="nsenter -t 1 -U --preserve-credentials"
    $drop true || drop="unshare -U -r"
}

make_devices() {
    ln -s pts/ptmx /sys/view/dev/ptmx || return
    : >/sys/view/dev/console
    cp -P /dev/fd /dev/stdin /dev/stdout /dev/stderr /sys/view/dev/ 2>/dev/null &
    for name in null zero full random urandom tty; do
        [ ! -c "/dev/$name" ] || set -- "$@" "/dev/$name"
    done
    # Root gets nodes of its own, since it could change the mode of the real ones.
    if "$is_privileged"; then
        cp -pR "$@" /sys/view/dev/ || return
        set --
    fi
    for device; do
        : >"/sys/view$device"
        binding "$device" "$device"
    done >/sys/devices
    echo 'devpts /sys/view/dev/pts devpts newinstance,ptmxmode=0666,mode=0620 0 0
sysfs /sys/view/sys sysfs ro,nosuid,nodev,noexec 0 0' >>/sys/devices
    mount -n -a -T /sys/devices || [ -c /sys/view/dev/null ]
}

# Answers the shell that gdb starts the program with, until the sandbox has ended.
serve_resets() {
    exec <"$control/ask" 4>&- 5>&- >/dev/null
    while read -r asker; do
        reset_files </dev/null
        echo "$asker $?" >&6
    done
}

tick() {
    while [ -e "/proc/$$/fd/0" ] && echo tick; do sleep 0.2 2>/dev/null || sleep 1; done
}

# Becomes the parent of process 1, which answers with its id and with `rejoin` once the first tick has come.
start_init() {
    # They are closed with `exec`, since for any other redirection a shell keeps a copy.
    exec </sys/life 4>&-
    raise_loopback 2>/dev/null &
    choose_drop 2>/dev/null
    # A port that the last start has closed must be free for the next.
    { echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets; } 2>/dev/null
    printf '%s\n' "$start_script" >"$control/$start_name"
    make_devices && chmod 755 "$control/$start_name" && wait
    is_ready=$?
    echo >&6
    exec 6>&-
    [ "$is_ready" = 0 ] &&
        unshare -m --propagation slave -p -f sh /sys/init "$max_threads" "$rejoin" \
            "$drop" "$limits_script" "$max_pages" "$max_processes" 3>>/sys/met
    echo failed
}

open_sandbox() {
    umask 022
    mount -n -t tmpfs -o "size=${disk_kib}k,nr_inodes=262144,mode=755" backtrail /sys || fail
    mount -n --make-shared /sys || fail
    mkdir -p /sys/seed /sys/blank /sys/top "$control" /sys/view/dev/pts /sys/view/dev/shm /sys/view/proc /sys/view/sys
    mkfifo /sys/life "$control/ask" "$control/done" || fail
    printf '%s\n' "$init_script" >/sys/init
    for name in met state settings; do : >"/sys/$name"; done
    # Each of these pipes has one writer, whose end its reader follows: the ticks go to init, and init holds `ask`.
    exec 4<>/sys/life 5<>"$control/ask" 6<>"$control/done"
    serve_resets &
    start_init &
    exec 5>&-
    trap 'echo quit >&4' EXIT
    current=1 kept=
    prepare_layers || fail
    mount_layers || fail
    # The devices take inodes too.
    read -r _ <&6
    exec 6>&-
    note_state
    tick >&4 2>/dev/null &
}

answer() {
    if "$@" </dev/null; then echo ok; else echo failed; fi
}

admit_terminal() {
    # Nothing can be mounted on the terminal of an earlier gdb, once that has closed.
    [ ! -c /sys/view/dev/console ] || umount -n -l /sys/view/dev/console
    mount -n --bind "$1" /sys/view/dev/console
}

# Answers with the free blocks and inodes, the count of packets and connections that went nowhere, and the caps met.
tell_obstacles() {
    lost=$(grep -E '^(Ip|Tcp|Udp):' /proc/self/net/snmp | {
        sum=0
        while read -r names && read -r values; do
            # shellcheck disable=SC2086 # These are words.
            set -- $values
            for name in $names; do
                case $name in OutNoRoutes | AttemptFails | NoPorts) sum=$((sum + $1)) ;; esac
                shift
            done
        done
        echo "$sum"
    })
    read -r met </sys/met
    echo "$(stat -f -c '%a %d' /sys) $lost $met"
}
