# shellcheck shell=bash
# Unit tests, the simulator and the model.
faults=$BUILD/tests/sim/faults

check "unit tests" "$BUILD/tests/unit"
check "simulated faults" "$faults" 1 "${SEEDS:-1500}"
check "the simulator catches reused buffers" prints fails 'is wrong|no rank hangs' "$faults" 1 5000 reuse-unread-buffers
check "the simulator catches a missing final check" prints fails 'is wrong' "$faults" 1 5000 skip-final-check
check "the simulator catches a split agreement" prints fails 'same agreement' "$faults" 1 5000 decide-without-cas
[[ -n ${SANITIZED:-} ]] && return
check "a leader's messages at 1,000 nodes" "$BUILD/tests/sim/leaders"
check "messages, copies and atomics at 256 ranks" "$BUILD/tests/sim/model" check

# model_check FILE [DEFINITION]: prints spin's verdict on all interleavings.
model_check() {
    local model=$PWD/tests/spin/$1
    cd "$WORK" || return
    spin "${@:2}" -a "$model"
    cc -O1 -w -DSAFETY pan.c -o pan
    ./pan -m100000
}

check "spin: slots and buffers" prints 0 'errors: 0' model_check slots.pml
check "spin catches an early reuse" prints 0 'errors: 1' model_check slots.pml -DSABOTAGE
check "spin: agreement" prints 0 'errors: 0' model_check agreement.pml
check "spin catches a missing CAS" prints 0 'errors: 1' model_check agreement.pml -DSABOTAGE
check "fuzzing the parsers" "$BUILD/tests/fuzz" -seed=1 -runs=40000 -max_len=100 -artifact_prefix="$WORK/"
