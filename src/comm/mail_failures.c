/* Why a send or receive cannot, or must not, succeed. */
#include "comm/mailbox.h"

#include <stdio.h>

void mail_break(shmcoll_comm *comm, shmcoll_status status)
{
    struct mailbox *mailbox = comm->mailbox;
    mailbox->fault = status;
    snprintf(mailbox->fault_text, sizeof mailbox->fault_text, "%s", shmcoll_last_error());
    for (int stage = 0; stage < LETTER_STAGES; stage++)
        while (!TAILQ_EMPTY(&mailbox->queues[stage]))
            letter_end(TAILQ_FIRST(&mailbox->queues[stage]), status);
}

void mail_inspect(shmcoll_comm *comm)
{
    const struct channel *channel = comm_channel(comm);
    comm->mailbox->alarm_seen = load_acquire(channel->alarm);
    const shmcoll_status status =
        comm->mailbox->fault ? SHMCOLL_SUCCESS : channel_find_fault(channel);
    if (status)
        mail_break(comm, status);
}

static void end_letters_with(shmcoll_comm *comm, int peer, shmcoll_status status)
{
    for (int stage = 0; stage < LETTER_STAGES; stage++)
        for (shmcoll_request *request = TAILQ_FIRST(&comm->mailbox->queues[stage]), *next; request;
             request = next) {
            next = TAILQ_NEXT(request, letter.link);
            if (request->letter.peer == peer)
                letter_end(request, status);
        }
}

/* Whether it has gone, and we have opened all that it sent. */
static bool examine(shmcoll_comm *comm, int peer)
{
    const struct channel *channel = comm_channel(comm);
    const struct inbox *inbox = inbox_of(comm, peer);
    const int member = peer_member(channel, peer);
    member_probe(channel->segment, member);
    /* In this order, or we could blame a peer that delivered and then left. */
    if (peer_is_gone(channel, peer))
        return !state_is_failed(member_state(channel->segment, member)) &&
               inbox_is_empty(inbox_of(comm, comm->rank));
    if (!inbox_is_empty(inbox))
        store_relaxed(&segment_member(channel->segment, member)->mail_waits, true);
    if (!inbox_is_empty(inbox) || load_relaxed(&inbox->has_outgoing))
        member_ring(channel->segment, member);
    return false;
}

void mail_diagnose(shmcoll_comm *comm)
{
    struct mailbox *mailbox = comm->mailbox;
    for (struct loan *loan = mailbox->window; loan < mailbox->window + MAIL_WINDOW; loan++)
        if (loan_is_out(loan) && examine(comm, loan->reader))
            claim_abandon(loan->claim);
    int gone = 0;
    for (int peer = 0; peer < comm->size; peer++) {
        const bool matters = mailbox->peers[peer].letters || mailbox->receives_from_any;
        if (peer == comm->rank || !matters || !examine(comm, peer))
            continue;
        gone++;
        end_letters_with(comm, peer, peer_failure(comm_channel(comm), peer));
    }
    if (gone && gone == comm->size - 1)
        end_letters_with(comm, SHMCOLL_ANY,
                         fail(SHMCOLL_ERR_PROC_FAILED, "all other ranks left before one had sent"));
}

void mail_time_out(shmcoll_request *request)
{
    shmcoll_comm *comm = request->comm;
    const struct letter *letter = &request->letter;
    char peer[24] = "any rank";
    comm_lock(comm);
    const bool is_active = request_state(request) == REQUEST_ACTIVE;
    if (letter->peer != SHMCOLL_ANY)
        snprintf(peer, sizeof peer, "rank %d", letter->peer);
    if (is_active)
        mail_break(comm,
                   fail(SHMCOLL_ERR_TIMEOUT,
                        "rank %d hit its timeout of %g s, waiting for %s to %s tag %d", comm->rank,
                        (double)comm->job->settings->value[SET_CALL_TIMEOUT] / (double)SECOND, peer,
                        letter->sends ? "receive" : "send", letter->tag));
    comm_unlock(comm);
    if (is_active)
        comm_revoke(comm, BY_TIMEOUT);
}
