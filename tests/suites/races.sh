# shellcheck shell=bash
# Threads as ranks, for a build with ThreadSanitizer. It needs address randomisation off.
threads() { env "${@:4}" setarch -R "$BUILD/tests/api/random" "$2" "$3" "$1" "$1"; }

check "2 threads" threads 2 400 100000
check "4 threads, lending" threads 4 150 30000 SHMCOLL_CHUNK=4k SHMCOLL_LEND_FROM=4k
check "7 threads on a binomial tree" threads 7 60 10000 SHMCOLL_TREE=binomial SHMCOLL_CHUNK=4k
check "2 threads with helpers and overlap" threads 2 30 2000000 SHMCOLL_THREADS=2 SHMCOLL_OVERLAP=on
