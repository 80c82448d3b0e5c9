/* What the files that handle mail share. */
#pragma once

#include "comm/request.h"

enum { MAIL_WINDOW = 8 }; /* buffers that a sender may have out */

/* A message that came before its receive. */
struct early_message {
    TAILQ_ENTRY(early_message) link;
    shmcoll_message about;
    uint64_t offer; /* its sender's name for it, or 0 if the bytes are here */
    char bytes[];
};

struct mailbox {
    TAILQ_HEAD(letters, shmcoll_request) queues[LETTER_STAGES];
    TAILQ_HEAD(, early_message) early;
    size_t early_bytes;
    struct loan {
        struct claim claim;
        int reader;
    } window[MAIL_WINDOW];
    unsigned loans, next_buffer;
    uint64_t moves;
    struct watch watch;
    uint32_t alarm_seen;
    shmcoll_status fault; /* it stays */
    char fault_text[ERROR_TEXT];
    size_t receives_from_any;
    struct correspondent {
        uint64_t opened; /* a lower bound on its inbox's */
        size_t letters;
    } peers[];
};

INLINE struct inbox *inbox_of(const shmcoll_comm *comm, int rank)
{
    return &comm_channel(comm)->peers[rank].board->inbox;
}

INLINE bool loan_is_out(const struct loan *loan)
{
    return loan->claim.buffer &&
           claim_is_unread(loan->claim, load_relaxed(&loan->claim.buffer->state));
}

/* An error's text is this thread's last. */
void letter_end(shmcoll_request *request, shmcoll_status status);
/* Ends all letters, present and future, with this thread's last error. */
void mail_break(shmcoll_comm *comm, shmcoll_status status);
/* Breaks the mailbox if the communicator has failed. */
COLD void mail_inspect(shmcoll_comm *comm);
/* Ends the letters of ranks that are gone, and rings those that may be asleep. */
void mail_diagnose(shmcoll_comm *comm);

/* As channel_status. */
INLINE bool mail_is_broken(shmcoll_comm *comm)
{
    atomic_thread_fence(memory_order_acquire);
    if (unlikely(load_relaxed(comm_channel(comm)->alarm) != comm->mailbox->alarm_seen))
        mail_inspect(comm);
    return comm->mailbox->fault;
}
