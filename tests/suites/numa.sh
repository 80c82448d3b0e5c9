# shellcheck shell=bash
# Page placement on a real kernel with four NUMA nodes, in QEMU. scripts/test unpacks the kernel.
kernel=$(compgen -G "$BUILD/kernel/boot/vmlinuz-*")
if [[ -z $kernel || $(uname -m) != x86_64 ]] || ! command -v qemu-system-x86_64 >/dev/null; then
    skip "needs QEMU and a kernel, which scripts/test installs when run as root"
    return
fi
export kernel

build_initramfs() {
    local root=$WORK/root hwloc
    hwloc=$(/sbin/ldconfig -p | awk '/libhwloc.so.15 / && !found++ { print $NF }')
    mkdir -p "$root"/{proc,sys,dev}
    cp "$SHMCOLL" "$BUILD/tests/special/placement" "$(command -v busybox)" "$root"
    { echo "$hwloc"; ldd "$hwloc" "$root"/{shmcoll,placement,busybox} 2>/dev/null || true; } |
        grep -o '/lib[^ :]*' | sort -u | xargs cp -L --parents -t "$root"
    cat >"$root/init" <<'INIT'
#!/busybox sh
/busybox mount -t proc none /proc
/busybox mount -t sysfs none /sys
/busybox mount -t devtmpfs none /dev
try() { /busybox env $2 /shmcoll launch -n 4 /placement "$1" && echo "placed: $2"; }
try "$LOCAL" SHMCOLL_NUMA=local
try "$ALL" SHMCOLL_NUMA=interleave
try 6 'SHMCOLL_NUMA=interleave SHMCOLL_NUMA_NODES=1-2'
try 4 'SHMCOLL_NUMA=bind SHMCOLL_NUMA_NODES=2'
try "$LOCAL" SHMCOLL_NUMA=off
/busybox poweroff -f
INIT
    chmod +x "$root/init"
    (cd "$root" && find . | busybox cpio -o -H newc) >"$WORK/initramfs"
}

# boot NODES_WITH_MEMORY KERNEL_ARGUMENTS
boot() {
    local nodes=() node
    for node in 0 1 2 3; do
        if ((node < $1)); then
            nodes+=(-object "memory-backend-ram,id=m$node,size=128M" -numa "node,cpus=$node,memdev=m$node")
        else
            nodes+=(-numa "node,cpus=$node")
        fi
    done
    [[ -e $WORK/initramfs ]] || build_initramfs
    qemu-system-x86_64 -nic none -nographic -no-reboot -smp 4,sockets=4 -m "$(($1 * 128))M" "${nodes[@]}" \
        -kernel "$kernel" -initrd "$WORK/initramfs" -append "console=ttyS0 quiet panic=-1 $2" | tee "$WORK/console"
    [[ $(grep -c 'placed: ' "$WORK/console") == 5 ]] && ! grep 'shmcoll: ' "$WORK/console"
}

LIMIT=300 check "every policy on four nodes" boot 4 "LOCAL=own ALL=15"
LIMIT=300 check "a node without memory" boot 3 "LOCAL=nearest ALL=7"
