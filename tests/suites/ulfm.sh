# shellcheck shell=bash
# Recovery under Open MPI 5, which scripts/test installs from conda-forge if micromamba is present.
. tests/mpi-env.sh
export OPENMPI5=${OPENMPI5:-${PEERS:-$HOME/.cache/mpi-peers}/ompi5}
if [[ ! -x $OPENMPI5/bin/mpiexec ]]; then
    skip "needs Open MPI 5: install micromamba, or set OPENMPI5 to its prefix"
    return
fi

# The library is the one built against Debian's Open MPI.
compile() {
    local name mpi=(-isystem "$OPENMPI5/include" "-L$OPENMPI5/lib" "-Wl,-rpath,$OPENMPI5/lib" -lmpi)
    for name in ulfm survivors cases; do
        cc -D_GNU_SOURCE -Iinclude -Isrc -Itests "tests/mpi/$name.c" "$BUILD"/obj/tests/support/{direct,reference,scenario}.o \
            "-L$BUILD/lib" "-Wl,-rpath,$BUILD/lib" -lshmcoll-openmpi "${mpi[@]}" -lm -o "$WORK/$name"
    done
}

on_one_node() {
    prints_in_time "$1" "$OPENMPI5/bin/mpiexec" --with-ft ulfm -n 4 env SHMCOLL_REPORT=1 "$WORK/$2" "${@:3}"
}

across_nodes() {
    unset OMPI_MCA_rmaps_base_oversubscribe
    MPIEXEC=$OPENMPI5/bin/mpiexec prints_in_time "$1" tests/hosts openmpi "${HOSTS:-2,2,2}" --with-ft ulfm \
        env SHMCOLL_REPORT=1 "$WORK/$2" "${@:3}"
}

check "compiling" compile
check "a death is named" on_one_node 'shmcoll: rank 3 \(world rank 3, pid [0-9]+\) died' cases death
check "revoke and shrink through MPI" on_one_node 'accelerated 102 of 102' ulfm 1
check "through shmcoll_mpi.h" on_one_node '3 survivors finished' survivors 1 4000 0
if ! unshare --mount --net true 2>/dev/null; then
    skip "test hosts need root"
    return
fi
for victim in 1 2; do
    check "through MPI, across nodes, losing rank $victim" across_nodes 'accelerated 102 of 102' ulfm "$victim"
done
for victim in 0 2 5; do
    check "through shmcoll_mpi.h, across nodes, losing rank $victim" across_nodes '5 survivors finished' \
        survivors 1 4000 "$victim"
done
HOSTS=2,2,1 check "losing a whole node" across_nodes '4 survivors finished' survivors 0 4000 4
