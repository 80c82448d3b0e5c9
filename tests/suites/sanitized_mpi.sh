# shellcheck shell=bash
# The interposer, for a build with gcc's AddressSanitizer. MPI's own leaks are not ours to report.
. tests/mpi-env.sh

sanitized() {
    prints 0 'accelerated [1-9]' mpiexec.mpich -n 2 env ASAN_OPTIONS=detect_leaks=0 SHMCOLL_REPORT=1 \
        LD_PRELOAD="$(gcc -print-file-name=libasan.so):$BUILD/lib/libshmcoll-mpich.so" \
        "$BUILD/tests/mpich/$1" "${@:2}"
}

check "random calls" sanitized random 200 100000
check "derived datatypes" sanitized datatypes 300
for name in advances_in_background threads many_communicators callbacks erroneous_calls; do
    check "$name" sanitized cases "$name"
done
for name in requests_completed_behind_our_back type_and_op_freed_by_another_thread delete_callbacks; do
    check "$name" sanitized guest "$name"
done
