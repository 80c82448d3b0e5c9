/* A waker has no fence, so it can miss a rank that is just lying down. That costs one timeout. */
#include "shm/policy/policy.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

void sleep_on_peer(const struct channel *channel, uint64_t nanoseconds)
{
    const bool awaits_receipt = channel->awaited_reader != NOBODY;
    const int peer = awaits_receipt ? channel->awaited_reader : channel->awaited_writer;
    if (peer == NOBODY) {
        clock_sleep(nanoseconds);
        return;
    }
    struct board *board = channel->peers[peer].board;
    const struct timespec timeout = timespec_of(nanoseconds);
    atomic_exchange(&board->slept_on, true); /* a full fence, so that the look below is fresh */
    if (awaits_receipt
            ? !key_before(channel->awaited_receipt, load_relaxed(&board->consumed))
            : load_relaxed(&channel_slot(channel, board, channel->awaited_message)->key) !=
                  channel->awaited_message)
        syscall(SYS_futex, &board->slept_on, FUTEX_WAIT, true, &timeout, NULL, 0);
}

void wake_sleepers(struct board *board)
{
    store_relaxed(&board->slept_on, false);
    syscall(SYS_futex, &board->slept_on, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}
