# shellcheck shell=bash
# Unit tests, the simulator and the model.
faults=$BUILD/tests/sim/faults

check "unit tests" "$BUILD/tests/unit"
check "simulated faults" "$faults" 1 "${SEEDS:-1500}"
check "the simulator catches reused buffers" prints fails 'is wrong|no rank hangs' "$faults" 1 5000 reuse-unread-buffers
check "the simulator catches a missing final check" prints fails 'is wrong' "$faults" 1 5000 skip-final-check
check "the simulator catches a split agreement" prints fails 'same agreement' "$faults" 1 5000 decide-without-cas
check "many-core requirements hold in the model" "$BUILD/tests/sim/model"
