#!/bin/busybox sh
# shellcheck shell=sh
# The first process of the tests' AArch64 system. What a test has added to the initrd under /files is copied to the disk.
set -e
/bin/busybox --install -s /bin
while read -r module; do insmod "/modules/$module"; done </modules/order
mkdir -p /dev /disk
mount -t devtmpfs dev /dev
mount -t ext4 /dev/vda /disk
cd /disk
mkdir -p dev proc sys tmp root /dev/pts
chmod 1777 tmp
mount -o move /dev dev
mount -t devpts -o ptmxmode=666 pts dev/pts
mount -t proc proc proc
mount -t sysfs sys sys
echo root:x:0:0::/root:/bin/sh >etc/passwd
echo root:x:0: >etc/group
cp -R /files/. .
chroot . /bin/busybox --install -s /bin
ip link set lo up
ip link set eth0 up
# QEMU's own network gives its guest this address.
ip address add 10.0.2.15/24 dev eth0
exec switch_root . /usr/sbin/dropbear -F -E -s -r /etc/host_key
