# shellcheck shell=bash
# The interposer: under Debian's two MPIs, or under $MPIEXEC, whose family is $FAMILY.
. tests/mpi-env.sh

under() { "$mpiexec" -n "$1" env SHMCOLL_REPORT=1 "${@:2}"; }
ranks() { under "$1" "$SHMCOLL" run "$programs/$2" "${@:3}"; }
# shellcheck disable=SC2086 # the variables are separate words
preloaded() { under "$1" $2 "$SHMCOLL" run "${@:3}"; }
accelerates() { prints 0 "^shmcoll: accelerated $1 collective calls" "${@:2}"; }

# The program prints the line that the report must also print.
all_accelerated() {
    "$@" >"$WORK/counted" 2>"$WORK/report" || { cat "$WORK/report" && return 1; }
    tail -n 3 "$WORK/counted" "$WORK/report"
    grep -q '^shmcoll: accelerated' "$WORK/counted"
    grep '^shmcoll: ' "$WORK/counted" | while read -r line; do grep -qxF "$line" "$WORK/report"; done
}

fortran() {
    "$mpifort" -w -fallow-argument-mismatch "-D$1" tests/mpi/bindings.F90 -o "$WORK/fortran"
    accelerates '8 of 8' under 3 "$SHMCOLL" run "$WORK/fortran"
}

with_fake_gpu() {
    cc -shared -fPIC tests/special/fake_gpu.c -o "$WORK/libze_loader.so.1"
    prints 0 "$2" "$mpiexec" -n 1 env SHMCOLL_REPORT=1 "$SHMCOLL" run "$programs/cases" plain \
        : -n 1 env FAKE_GPU="$1" LD_PRELOAD="$WORK/libze_loader.so.1" "$SHMCOLL" run "$programs/cases" plain
}

one_rank_differs() {
    prints "$1" "$2" "$mpiexec" -n 1 env SHMCOLL_JOIN_TIMEOUT=8 "${@:4}" "$SHMCOLL" run "$programs/cases" plain \
        : -n 1 sh -c "$3 $programs/cases plain"
}

profilers_stack() {
    local includes library=$BUILD/lib/libshmcoll-mpi.so
    read -ra includes <<<"$(scripts/mpi-flags includes "$mpicc")"
    cc -O2 -D_GNU_SOURCE -shared -fPIC "${includes[@]}" tests/special/profiler.c -o "$WORK/profiler.so"
    accelerates '2 of 2' under 2 LD_PRELOAD="$WORK/profiler.so:$library" "$programs/cases" plain
    accelerates '2 of 2' under 2 env -u OMPI_COMM_WORLD_LOCAL_SIZE -u MPI_LOCALNRANKS \
        LD_PRELOAD="$library:$WORK/profiler.so" "$programs/cases" plain
    prints 0 'profiler saw a barrier' under 2 LD_PRELOAD="$library:$WORK/profiler.so" "$programs/cases" plain
    prints fails ' 2 calls differed' under 2 SHMCOLL_VERIFY=fail SPOIL_RESULTS=1 \
        LD_PRELOAD="$library:$WORK/profiler.so" "$programs/cases" plain
    prints 0 'allreduce differs from the host' under 2 SHMCOLL_VERIFY=on SPOIL_RESULTS=1 \
        LD_PRELOAD="$library:$WORK/profiler.so" "$programs/cases" plain
    prints 0 ' 1 calls differed' "$mpiexec" -n 1 env SHMCOLL_VERIFY=on "$SHMCOLL" run "$programs/cases" plain \
        : -n 1 env SHMCOLL_VERIFY=on SPOIL_RESULTS=1 LD_PRELOAD="$library:$WORK/profiler.so" "$programs/cases" plain
}

writes_json() {
    silent "$mpiexec" -n 3 env SHMCOLL_REPORT_FILE="$WORK/report.json" "$SHMCOLL" run "$programs/site" the_report_names_a_late_rank
    /usr/bin/python3 -c 'import json, sys
report = json.load(open(sys.argv[1]))
row, = report["collectives"]
assert (report["ranks"], report["latest_rank"], row["algorithms"]) == (3, 2, {"tree": 1}), report
assert report["wall_ns"] > row["waiting_ns"] > row["moving_ns"], report' "$WORK/report.json"
}

beside_stubs() {
    cc -O2 -shared -fPIC tests/special/stubs.c -o "$WORK/stubs.so"
    cc -O2 -shared -fPIC -DWHOLE tests/special/stubs.c -o "$WORK/unknown.so"
    silent "$SHMCOLL" run /usr/bin/python3 tests/mpi/stubs.py "$WORK/stubs.so"
    prints 0 'not accelerated: .*unknown.so is not of' "$SHMCOLL" run /usr/bin/python3 tests/mpi/stubs.py "$WORK/unknown.so"
    accelerates '2 of 2' under 2 "$SHMCOLL" run /usr/bin/python3 tests/mpi/stubs.py "$WORK/stubs.so" beside
}

# A name that the front does not export would never be called.
exports_every_entry() {
    diff <(nm -D "$BUILD/lib/libshmcoll-mpi.so" | sed -En 's/.* T MPIX?_//p' | sort -u) \
        <(nm "$BUILD/lib/libshmcoll-openmpi.so" | sed -En 's/_extension$//; s/.* serve_([A-Z]\w*)$/\1/p' | sort -u)
}

tunes() {
    "$mpiexec" -n 2 env SHMCOLL_MPI="$family" "$SHMCOLL" tune -t 1ms -s 8,512 "$WORK/tuning"
    echo 'host allreduce = 4 - 4' >>"$WORK/tuning"
    prints 0 'tuning file prefers the host' under 2 SHMCOLL_TUNING="$WORK/tuning" "$SHMCOLL" run "$programs/cases" plain
}

# Each run ends well, or with a message where the other ranks could not be told.
each_call_of_init_fails() {
    local call=0 output
    export SHMCOLL_JOIN_TIMEOUT=3
    while output=$(mpiexec.mpich -n 1 "$programs/init_faults" $call $(($1 == 0)) \
        : -n 1 "$programs/init_faults" $call $(($1 == 1)) 2>&1) || grep -E 'ran out of memory|cannot open' <<<"$output"; do
        [[ -n $output ]] || { ((call > 50)) && return; }
        call=$((call + 1))
    done
    echo "call $call: $output" && false
}

test_mpi() {
    export family=$1 mpiexec=$2 mpicc=$3 mpifort=$4 programs=$BUILD/tests/$1
    # shellcheck disable=SC2034 # check reads it
    local suite="mpi/$family" n name
    for n in 1 2 3 5; do
        check "random calls on $n ranks" all_accelerated ranks "$n" random $((n > 2 ? 40 : 300)) $((1000000 / n / n))
    done
    check "binomial tree" all_accelerated under 3 SHMCOLL_TREE=binomial \
        "$SHMCOLL" run "$programs/random" 40 60000 2
    check "derived datatypes" all_accelerated ranks 2 datatypes 1000
    check "a healthy run is silent" silent "$mpiexec" -n 2 "$SHMCOLL" run "$programs/cases" plain
    for name in cases guest neighbours site; do
        registered "$programs/$name" "$family time ${NO_ARGUMENT_CHECKS:-checks}" preloaded
    done
    # The shell keeps the launcher from seeing the death, and so from ending the job for us.
    check "a death ends the job" prints_in_time 'rank 2 \(world rank 2, pid [0-9]+\) died' \
        "$mpiexec" -n 3 "$SHMCOLL" run --mpi "$family" sh -c "$programs/cases death || sleep 2"
    check "disabling everything" accelerates '0 of 2' under 2 SHMCOLL_DISABLE=all "$SHMCOLL" run "$programs/cases" plain
    check "the full report" prints 0 'allreduce .* rabenseifner .1.' under 2 SHMCOLL_REPORT=full \
        "SHMCOLL_ALGORITHM= Allreduce : Rabenseifner " "$SHMCOLL" run "$programs/cases" plain
    check "verify mode" prints 0 ' 0 calls differed' under 2 SHMCOLL_VERIFY=1 SHMCOLL_MPI="$family" \
        "$SHMCOLL" bench -t 1ms -s 8,100k
    check "the report as JSON" writes_json
    check "tune" tunes
    check "a GPU on one rank" with_fake_gpu /dev/dxg 'not accelerated: a rank can reach a GPU'
    check "a GPU runtime with no device" with_fake_gpu none 'accelerated 2 of 2'
    check "a rank without the preload" one_rank_differs 0 'rank 1 runs without shmcoll' ''
    check "and no roll call on the node" one_rank_differs 0 'rank 1 runs without shmcoll' '' \
        env -u OMPI_COMM_WORLD_LOCAL_SIZE -u MPI_LOCALRANKID
    check "conflicting settings" one_rank_differs 0 'SHMCOLL_RADIX is 4 on rank 1' "SHMCOLL_RADIX=4 $SHMCOLL run"
    check "set-up fails on one rank" one_rank_differs 0 'ulimit -f.*all calls go to the host' \
        "$SHMCOLL run" prlimit --fsize=100000000
    check "profilers stack, and verify mode sees a spoilt result" profilers_stack
    check "a script" accelerates '2 of 2' under 2 "$SHMCOLL" run sh -c "ls / && $programs/cases plain"
    check "run keeps the exit status" prints 7 'libm.so.6:.*libshmcoll' env LD_PRELOAD=libm.so.6 \
        "$SHMCOLL" run --mpi "$family" sh -c 'printenv LD_PRELOAD; exit 7'
    check "shmcoll_mpi.h" under 3 "$programs/beside" 40 20000 1
    check "the example beside MPI" prints 0 'ranks on 1 node' under 2 "$programs/beside_mpi"
    [[ -n $mpifort ]] || return 0
    for name in MPIF_H USE_MPI USE_MPI_F08; do
        check "Fortran with $name" fortran "$name"
    done
}

if [[ -n ${MPIEXEC:-} ]]; then
    test_mpi "${FAMILY:?}" "$MPIEXEC" "${MPICC:?}" "${MPIFORT:-}"
    [[ -z ${MPI_PYTHON:-} ]] || check mpi4py accelerates '8 of 8' under 3 "$SHMCOLL" run "$MPI_PYTHON" tests/mpi/bindings.py
    return
fi

test_mpi mpich mpiexec.mpich mpicc.mpich mpifort.mpich
if unshare --net true 2>/dev/null; then
    check "one host name, but no way to share" one_rank_differs 0 'cannot reach the node' \
        "env -u MPI_LOCALNRANKS unshare --net $SHMCOLL run" env -u MPI_LOCALNRANKS
fi
for rank in 0 1; do
    check "each failing call of MPI_Init on rank $rank" each_call_of_init_fails $rank
done
check "a rank without the preload, under an unknown launcher" one_rank_differs fails 'every rank needs the preload' '' \
    env -u MPI_LOCALNRANKS
check "another family passes through" silent under 2 LD_PRELOAD="$BUILD/lib/libshmcoll-openmpi.so" "$programs/cases" plain
check "and run says so" prints 0 'not accelerated: .* leave out --mpi' under 2 "$SHMCOLL" run --mpi openmpi "$programs/cases" plain
check "a site's preload before a user's" accelerates '2 of 2' \
    under 2 LD_PRELOAD="$BUILD/lib/libshmcoll-mpi.so:$BUILD/lib/libshmcoll-mpich.so" "$programs/cases" plain
check "every entry is exported" exports_every_entry
check "no two ranks share a node" prints 0 'not accelerated: no two ranks share a node' \
    under 2 MPIR_CVAR_NOLOCAL=1 "$SHMCOLL" run "$programs/cases" plain
test_mpi openmpi mpiexec.openmpi mpicc.openmpi mpifort.openmpi
check "an exported preload" prints 0 'accelerated 2 of 2' env SHMCOLL_REPORT=1 \
    LD_PRELOAD="$BUILD/lib/libshmcoll-openmpi.so" mpiexec.openmpi -n 2 "$programs/cases" plain
check "spawn and merge" prints 0 'another MPI_COMM_WORLD' env OMPI_MCA_btl=self,tcp \
    OMPI_MCA_btl_tcp_if_include=lo SHMCOLL_REPORT=1 mpiexec.openmpi -n 2 "$SHMCOLL" run "$programs/cases" spawn
check "stubs and unknown MPIs pass through" beside_stubs
check mpi4py accelerates '8 of 8' under 3 "$SHMCOLL" run /usr/bin/python3 tests/mpi/bindings.py
