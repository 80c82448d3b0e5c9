# shellcheck shell=bash
# The shmcoll command, where it needs no MPI.

# Other jobs may be running too.
own_status() { "$SHMCOLL" status | grep -Ew "$pids"; }

# Starts three ranks, of which rank 1 never makes its call. Sets $launcher and $pids.
start_hung_job() {
    : >"$WORK/hang"
    "$SHMCOLL" launch -n 3 "$BUILD/tests/api/cases" hang >"$WORK/hang" 2>&1 &
    launcher=$!
    trap 'kill -KILL "$launcher" 2>/dev/null || true' EXIT
    until grep -q ready "$WORK/hang"; do sleep 0.1; done
    pids=$(pgrep -d '|' -P "$launcher")
    until own_status | grep -q 'the others wait'; do sleep 0.1; done
}

status_names_the_late_rank() {
    start_hung_job
    prints 0 'allreduce \(4 bytes\) with SHMCOLL_SUM on SHMCOLL_INT32, call 2, waiting [0-9.]+ s for rank 1' own_status
    prints 0 'the others wait for rank 1' own_status
    prints 124 'heartbeat' timeout 1 "$SHMCOLL" status --watch=100ms
    "$SHMCOLL" status --json | /usr/bin/python3 -c \
        'import json, sys; assert [row["waiting_for"] for row in json.load(sys.stdin) if str(row["pid"]) in sys.argv[1].split("|")][:2] == [1, -1]' "$pids"
}

sees_only_as_root() {
    local copy as_other=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    start_hung_job
    copy=$(mktemp -d)
    cp "$SHMCOLL" "$BUILD/tests/api/cases" "$BUILD/lib/libshmcoll.so.0" "$copy"
    chmod -R a+rX "$copy"
    LD_LIBRARY_PATH=$copy "${as_other[@]}" "$copy/shmcoll" launch -n 2 "$copy/cases" hang >/dev/null &
    # shellcheck disable=SC2064 # these values, not later ones
    trap "kill -KILL $launcher $!; rm -r $copy" EXIT
    until "$SHMCOLL" status --json | grep -q '"uid": 65534'; do sleep 0.1; done
    prints 0 '"uid": 65534' "${as_other[@]}" "$copy/shmcoll" status --json
    ! "${as_other[@]}" "$copy/shmcoll" status --json | grep '"uid": 0'
}

ends_with_signal() {
    local status=0
    start_hung_job
    kill "-$1" "$launcher"
    wait "$launcher" || status=$?
    ((status == $2))
    while own_status; do sleep 0.1; done
}

leaves_no_orphans() {
    # shellcheck disable=SC2016
    "$SHMCOLL" launch -n 2 sh -c 'setsid sleep 100 & echo $! >>"$WORK/orphans"'
    while read -r pid; do [[ ! -e /proc/$pid ]]; done <"$WORK/orphans"
}

notices_static_mpi() {
    echo 'int PMPI_Init; int main(void) { return PMPI_Init; }' | cc -x c - -o "$WORK/static"
    prints 0 'not accelerated: .* has its MPI linked in' "$SHMCOLL" run "$WORK/static"
}

reference_is_current() {
    diff <("$SHMCOLL" info --markdown) <(sed -n '/^| Variable/,/^$/{/./p}' docs/settings.md)
}

for command in run launch info status bench tune; do
    check "$command --help" prints 0 'Example' "$SHMCOLL" "$command" --help
done
check "an unknown command" prints 2 '"frob" is not a command' "$SHMCOLL" frob
check "a bad rank count" prints 2 '-n 0 is not from 1 to 1024' "$SHMCOLL" launch -n 0 true
check "a missing program" prints 127 'cannot run /nonexistent' "$SHMCOLL" launch -n 2 /nonexistent
check "run leaves other programs alone" silent "$SHMCOLL" run true
check "run notices a static MPI" notices_static_mpi
# shellcheck disable=SC2016
check "launch reports a death" prints 139 'rank 1 \(pid [0-9]+\) was killed by signal 11' \
    "$SHMCOLL" launch -n 3 sh -c '[ "$SHMCOLL_RANK" = 1 ] && kill -SEGV $$; sleep 60'
check "launch passes a signal on" ends_with_signal TERM 143
check "ranks die with their launcher" ends_with_signal KILL 137
check "launch leaves no orphans" leaves_no_orphans
check "status" status_names_the_late_rank
if ((EUID == 0)); then
    check "root sees other users' jobs, and they do not see its" sees_only_as_root
else
    skip "a second user needs root"
fi
check "info shows a setting's source" prints 0 'SHMCOLL_RADIX +4 +environment' env SHMCOLL_RADIX=' 4' "$SHMCOLL" info
check "info draws the tree" prints 0 '^  4 -> 5 6$' env SHMCOLL_TREE=Binomial "$SHMCOLL" info -n 8
check "the settings page is current" reference_is_current
check "the inference example" prints 0 'all 4 processes hold the same layer output' "$BUILD/examples/tensor_parallel"
