/*
 * Sends and receives between two ranks, through their inboxes and the pool. A short message goes
 * WHOLE, and its receiver keeps a copy if no receive is posted yet. Any other is an OFFER, which a
 * receive answers with ACCEPT; then its PIECEs follow. So no message holds up another that is
 * received sooner. Everything here runs under the communicator's lock, beside its collectives.
 */
#pragma once

#include "comm/comm.h"

#include <sys/queue.h>

/* Each is a queue of the mailbox. */
enum letter_stage {
    ANNOUNCING, /* it has a WHOLE, an OFFER or an ACCEPT to post */
    STREAMING,  /* it has PIECEs to post */
    UNMATCHED,  /* a receive that no message has fitted */
    LISTENING,  /* for an ACCEPT, or for PIECEs */
    LETTER_STAGES
};

/* One send or receive. */
struct letter {
    bool sends;
    enum letter_stage stage;
    int peer, tag; /* SHMCOLL_ANY until a receive is matched */
    char *buffer;
    size_t bytes, done;
    uint64_t counterpart; /* the other end's name for its request */
    shmcoll_message *message;
    TAILQ_ENTRY(shmcoll_request) link;
    char error[ERROR_TEXT];
};

/* Starts an inactive request whose letter is filled in. If that fails, it is still inactive. */
shmcoll_status mail_start(shmcoll_request *request);
/* Returns whether anything moved. A `cold` call also looks into what it is waiting for. */
bool mail_advance(shmcoll_comm *comm, bool cold);
/* Opens envelopes although no receive may be waiting for them. */
bool mail_make_room(shmcoll_comm *comm);
struct wakeup mail_wakeup(const shmcoll_comm *comm);
/* Breaks the communicator, blaming this request. It takes the lock itself. */
void mail_time_out(shmcoll_request *request);

/* Once no rank can read them. Both take null. */
void mailbox_abandon_buffers(struct mailbox *mailbox);
void mailbox_free(struct mailbox *mailbox);
