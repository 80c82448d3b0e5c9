# shellcheck shell=bash
# Several nodes: real MPI over TCP between network namespaces.
if ! unshare --mount --net true 2>/dev/null; then
    skip "test hosts need root"
    return
fi
unset OMPI_MCA_rmaps_base_oversubscribe

crosses_once() {
    local sent
    prints 0 'accelerated 1 of 1' tests/hosts openmpi 3,3 env SHMCOLL_REPORT=1 \
        "$SHMCOLL" run "$BUILD/tests/openmpi/cases" one_bcast | tee "$WORK/output"
    sent=$(awk '/^host0 sent/ { print $3 }' "$WORK/output")
    echo "sent $sent"
    ((sent > 16 << 20 && sent < 17 << 20))
}

# Over TCP, Debian's MPICH often hangs late in MPI_Finalize, with or without us. The report comes first.
reports() { prints_in_time "$1" tests/hosts "$2" "$3" env SHMCOLL_REPORT=1 "${@:4}"; }

for family in openmpi mpich; do
    programs=$BUILD/tests/$family
    check "$family, 3+1 ranks" reports 'collective calls' "$family" 3,1 "$programs/beside" 20 20000 2
done
# Debian's MPICH has no progress hook, so it keeps the requests.
check "mpich, interposed on 2+2" reports 'allreduce +[1-9]' mpich 2,2 "$SHMCOLL" run "$programs/random" 20 100000 1 0
programs=$BUILD/tests/openmpi
check "openmpi, interposed on 3+2" reports 'iallreduce +[1-9]' openmpi 3,2 "$SHMCOLL" run "$programs/random" 60 100000 1 2
for name in "guest calls_beside_a_pending_idup:21" "guest root_cannot_run_far_ahead:3000" \
    "guest requests_completed_behind_our_back:6" "guest receivers_name_more:12" "cases advances_in_background:2" \
    "cases many_communicators:1900" "cases threads:800"; do
    read -r program case <<<"${name%:*}"
    check "$case on 2+1" reports "accelerated ${name#*:} of ${name#*:} " openmpi 2,1 "$SHMCOLL" run "$programs/$program" "$case"
done
check "alltoallv after running ahead" reports "accelerated 256 of 256" openmpi 2,2 \
    "$SHMCOLL" run "$programs/cases" alltoallv_after_running_ahead
# shellcheck disable=SC2016
for family in openmpi mpich; do
    check "$family, a late rank and an outer launcher's variable" reports 'accelerated 2 of 2' "$family" 2,2 sh -c \
        'export PMIX_RANK=${PMIX_RANK:-0}; [ "$(hostname)" = host0 ] || sleep 1; exec "$@"' sh "$SHMCOLL" run "$BUILD/tests/$family/cases" plain
    check "$family, a node without the preload" reports 'a rank lacks the preload' "$family" 3,2 SHMCOLL_JOIN_TIMEOUT=8 sh -c \
        '[ "$(hostname)" = host1 ] && exec "$@"; exec "$0" run "$@"' "$SHMCOLL" "$BUILD/tests/$family/cases" plain
done
check "the full report" reports 'spent [2-9][0-9][.0-9]*% waiting' openmpi 2,1 SHMCOLL_REPORT=full \
    "$SHMCOLL" run "$programs/site" the_report_names_a_late_rank
check "one rank a node" tests/hosts openmpi 1,1,1 "$programs/beside" 60 50000 3 1
for placement in packed spread; do
    check "two $placement leaders on 3+2+4" tests/hosts openmpi 3,2,4 \
        env SHMCOLL_LEADERS=2 SHMCOLL_LEADER_PLACEMENT=$placement "$programs/beside" 30 10000 3
done
check "more leaders than ranks" tests/hosts openmpi 2,1 env SHMCOLL_LEADERS=4 "$programs/beside" 20 10000 2
check "a bcast crosses the link once" crosses_once
check "a late leader leaves nothing unsent" prints 0 'accelerated 1 of 1' \
    tests/hosts openmpi 2,2 env SHMCOLL_REPORT=1 "$SHMCOLL" run "$programs/cases" late_leader
check "large calls with derived types on 2+2+1" reports 'collective calls' openmpi 2,2,1 \
    "$SHMCOLL" run "$programs/random" 12 3000000 5 2
check "a short block is an error" prints fails 'rank 0 expects 16 bytes from another node, which sent 12' \
    tests/hosts openmpi 2,2 "$SHMCOLL" run "$programs/cases" short_block
check "agreement without ULFM" prints 0 '4 survivors finished' tests/hosts openmpi 2,2 "$programs/survivors"
# The shell keeps the launcher from seeing the death, and so from ending the job for us.
check "a death ends the job" prints fails 'world rank 3, pid [0-9]+\) died; ending the job' tests/hosts openmpi 2,2 \
    "$SHMCOLL" run --mpi openmpi sh -c "$programs/cases death || sleep 60"
