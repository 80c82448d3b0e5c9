# shellcheck shell=bash
# Ranks that die, stall, leave or never come, and other users.
leaves_nothing() {
    if ! unshare --mount --net true 2>/dev/null; then
        "$@"
        ! compgen -G '/dev/shm/*shmcoll*'
        return
    fi
    # shellcheck disable=SC2016 # in namespaces of its own, where no other job shows
    unshare --mount --net sh -ec 'mount -t tmpfs none /dev/shm; "$@"; [ -z "$(ls -A /dev/shm)" ]; ! grep @shmcoll /proc/net/unix' sh "$@"
}

alone() { "${@:3}"; }
registered "$BUILD/tests/api/failures" "" alone
LIMIT=600 check "random kills and stops" leaves_nothing "$BUILD/tests/api/chaos" "${CHAOS_ROUNDS:-100}"
check "each failing call of set-up" "$BUILD/tests/special/setup_faults"
check "the solver example loses a rank" prints 0 'pi is 3.141592654, computed by 3 ranks' \
    "$SHMCOLL" launch -n 4 --keep-going "$BUILD/examples/recovery"
if ((EUID == 0)); then
    check "another user" "$BUILD/tests/special/strangers"
else
    skip "a second user needs root"
fi
