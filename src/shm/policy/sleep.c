/* A waker has no fence, so it can miss a rank that is just lying down. That costs one timeout. */
#include "base/futex.h"
#include "shm/policy/policy.h"

struct wakeup channel_wakeup(const struct channel *channel)
{
    const bool awaits_receipt = channel->awaited_reader != NOBODY;
    const int peer = awaits_receipt ? channel->awaited_reader : channel->awaited_writer;
    if (peer == NOBODY)
        return (struct wakeup){};
    struct board *board = channel->peers[peer].board;
    if (awaits_receipt)
        return (struct wakeup){ &board->slept_on, &board->consumed, channel->awaited_receipt + 1 };
    return (struct wakeup){ &board->slept_on,
                            &channel_slot(channel, board, channel->awaited_message)->key,
                            channel->awaited_message };
}

void sleep_until(struct wakeup wakeup, uint64_t nanoseconds)
{
    if (!wakeup.slept_on) {
        clock_sleep(nanoseconds);
        return;
    }
    atomic_exchange(wakeup.slept_on, true); /* a full fence, so that the look below is fresh */
    const uint64_t seen = load_relaxed(wakeup.word);
    if (!seen || key_before(seen, wakeup.value))
        futex_wait(wakeup.slept_on, true, nanoseconds);
}

void wake_sleepers(_Atomic uint32_t *slept_on)
{
    store_relaxed(slept_on, false);
    futex_wake(slept_on);
}
