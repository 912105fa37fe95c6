# shellcheck shell=sh
# Prints what a sandbox is planned from, in parts that end with NUL. The arguments are folders, whose real paths are wanted.
PATH=$PATH:/usr/sbin:/sbin
for tool in unshare nsenter mount umount pivot_root mkfifo mknod stat; do
    command -v "$tool" >/dev/null || printf '%s ' "$tool"
done
printf '\0'
command -v nsenter
printf '\0'
cat /proc/self/status /proc/meminfo
grep -m 1 KernelPageSize /proc/self/smaps
if read -r _ _ count </proc/self/uid_map; then echo "MappedUsers: $count"; fi 2>/dev/null
printf '\0'
cat /proc/self/mountinfo
printf '\0'
for folder in "$@" "$HOME" "${TMPDIR:-/tmp}" /var/tmp /var/lock; do
    if cd -P "$folder" 2>/dev/null; then printf '%s\0' "$PWD"; fi
done
