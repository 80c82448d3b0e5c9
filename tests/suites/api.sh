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
check "threads within ranks, and overlap" with SHMCOLL_THREADS=3 SHMCOLL_OVERLAP=on 2 40 3000000 7
check "threads as ranks" "$BUILD/tests/api/random" 100 50000 5 4
for list in $(algorithms 0); do
    for n in 3 10; do
        check "forcing ${list%%,*} and its like on $n ranks" with "SHMCOLL_ALGORITHM=$list" SHMCOLL_CHUNK=4k SHMCOLL_RADIX=4 "$n" 40 $((400000 / n / n)) 5
    done
done
check "a synthetic topology" with "SHMCOLL_TOPOLOGY=package:2 l3cache:2 core:3 pu:1" 12 30 8000 6
# shellcheck disable=SC2086 # the variables are separate words
launched() { env $2 "$SHMCOLL" launch -n "$1" "${@:3}"; }
for program in cases guest messages waits; do
    registered "$BUILD/tests/api/$program" "$([[ -n ${SANITIZED:-} ]] || echo time)" launched
done
if (($(nproc) >= 2)); then
    check domains env HWLOC_SYNTHETIC="package:1 l3cache:$(nproc --all) pu:1" \
        taskset -c 0,1 "$SHMCOLL" launch -n 2 "$BUILD/tests/api/cases" domains
    check crowd_keeps_binding taskset -c 0,1 "$SHMCOLL" launch -n 4 "$BUILD/tests/api/cases" crowd_keeps_binding
fi
[[ -n ${SANITIZED:-} ]] && return

check "64 ranks" ranks 64 random 15 3000
check "256 ranks" ranks 256 random 3 200
check "1,024 ranks" env SHMCOLL_JOIN_TIMEOUT=100 "$SHMCOLL" launch -n 1024 "$BUILD/examples/hello"
# as_ranks VARIABLE=VALUE...: two processes, with @ in the values standing for their ranks.
as_ranks() {
    env "${@//@/0}" "$BUILD/tests/api/guest" joins_another_launchers_ranks &
    env "${@//@/1}" "$BUILD/tests/api/guest" joins_another_launchers_ranks && wait $!
}
. tests/mpi-env.sh
check "under torchrun" prints 0 'rank 1 of 2' as_ranks TORCHELASTIC_RUN_ID=$$ LOCAL_RANK=@ LOCAL_WORLD_SIZE=2
check "under srun" prints 0 'rank 1 of 2' as_ranks SLURM_JOB_ID=$$ SLURM_NODEID=3 SLURM_LOCALID=@ \
    'SLURM_STEP_TASKS_PER_NODE=5(x3),2,1'
for family in openmpi mpich; do
    check "under $family's mpiexec" prints 0 'rank 2 of 3' "mpiexec.$family" -n 3 "$BUILD/tests/api/guest" joins_another_launchers_ranks
done
check "under an unknown launcher" prints fails 'PMI_SIZE says' as_ranks PMI_SIZE=2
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
    # shellcheck disable=SC2016
    check "a quota on an ancestor in cgroup v1" prints 0 'quota grants the time of 1' unshare --mount sh -c \
        'mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir -p cpu/job/step &&
        echo 100000 | tee cpu/job/cpu.cfs_quota_us >cpu/job/cpu.cfs_period_us &&
        printf "5:cpuset:/\n4:cpu,cpuacct:/job/step\n" >groups && mount --bind groups /proc/$$/cgroup && exec "$SHMCOLL" info'
    check "equal pids in separate namespaces" "$SHMCOLL" launch -n 3 unshare --pid --fork "$BUILD/tests/api/random" 20 50000
else
    skip "namespaces need root"
fi
