# shellcheck shell=bash
# The direct API, with processes and threads as ranks.
ranks() { "$SHMCOLL" launch -n "$1" "$BUILD/tests/api/$2" "${@:3}"; }
with() { env "${@:1:$#-4}" "$SHMCOLL" launch -n "${@: -4:1}" "$BUILD/tests/api/random" "${@: -3}"; }

for n in 1 2 3 4 5 6 7 8 9; do
    check "random calls on $n ranks" silent ranks "$n" random 60 $((2000000 / n / n))
done
check "100,000 calls with no barrier" ranks 2 random 17000 3000
for n in 2 5 8; do
    check "binomial tree on $n ranks" with SHMCOLL_TREE=binomial "$n" 80 30000 2
done
check "small slots and chunks, lending" with SHMCOLL_SLOT=64 SHMCOLL_CHUNK=4k SHMCOLL_LEND_FROM=4k 3 200 60000 3
check "baseline kernels, huge pages" with SHMCOLL_KERNELS=baseline SHMCOLL_HUGE_PAGES=on 3 100 60000 4
check "threads as ranks" "$BUILD/tests/api/random" 100 50000 5 4
for name in bad-arguments same-bits progress requests communicators forks crowd-keeps-binding; do
    check "$name" ranks 4 cases "$name"
done
check mismatches ranks 2 cases mismatches
check memory-cap env SHMCOLL_MEMORY=8m "$SHMCOLL" launch -n 3 "$BUILD/tests/api/cases" memory-cap
if (($(nproc) >= 2)); then
    check domains env HWLOC_SYNTHETIC="package:1 l3cache:$(nproc --all) pu:1" \
        taskset -c 0,1 "$SHMCOLL" launch -n 2 "$BUILD/tests/api/cases" domains
fi
[[ -n ${SANITIZED:-} ]] && return

check soak ranks 4 cases soak
check "64 ranks" ranks 64 random 15 3000
check "256 ranks" ranks 256 random 3 200
check "1,024 ranks" env SHMCOLL_JOIN_TIMEOUT=100 "$SHMCOLL" launch -n 1024 "$BUILD/examples/hello"
check beyond-2-gib ranks 2 cases beyond-2-gib
check large-heap-blocks ranks 2 cases large-heap-blocks
check call-numbers-wrap ranks 2 cases call-numbers-wrap
check "NUMA calls refused by seccomp" silent "$BUILD/tests/special/without_mbind" \
    env SHMCOLL_NUMA=interleave "$SHMCOLL" launch -n 3 "$BUILD/tests/api/random" 20 50000
check "a limited address space" prlimit --as=2000000000 "$SHMCOLL" launch -n 2 "$BUILD/examples/hello"
check "a file size limit" prints fails 'ulimit -f' prlimit --fsize=1000000 "$BUILD/examples/hello"
if unshare --mount --pid --fork true 2>/dev/null; then
    # shellcheck disable=SC2016
    check "a full /dev/shm" unshare --mount sh -c \
        'mount -t tmpfs -o size=4k none /dev/shm && "$SHMCOLL" launch -n 4 "$BUILD/tests/api/random" 20 500000'
    # shellcheck disable=SC2016
    check "a CPU quota with a full affinity mask" prints 0 'quota grants the time of 1' unshare --mount sh -c \
        'mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/cpu &&
        echo 100000 | tee /sys/fs/cgroup/cpu/cpu.cfs_quota_us >/sys/fs/cgroup/cpu/cpu.cfs_period_us &&
        "$SHMCOLL" launch -n 2 "$BUILD/tests/api/random" 100 50000 && "$SHMCOLL" info'
    check "equal pids in separate namespaces" "$SHMCOLL" launch -n 3 unshare --pid --fork "$BUILD/tests/api/random" 20 50000
else
    skip "namespaces need root"
fi
