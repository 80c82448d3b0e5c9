#include "sim/wires.h"
#include "support/expect.h"

enum { STEERING_BYTES = 2048 };

/* A message that waits in its receiver's mailbox for the other end. */
struct posting {
    struct posting *next;
    struct message message;
    int sender;
    bool done, dropped, truncated;
    char *copy; /* of an eager send's bytes */
};

struct mailbox {
    struct transport transport;
    struct wires *wires;
    struct posting *waiting;
    struct wire_counts counts;
};

static void discard(struct posting *posting)
{
    free(posting->copy);
    free(posting);
}

static void deliver(const struct wires *wires, struct posting *send, struct posting *receive)
{
    const size_t count = send->message.count;
    receive->truncated = count > receive->message.count;
    if (count && !receive->truncated && (!wires->blank || count <= STEERING_BYTES))
        memcpy(receive->message.bytes, send->message.bytes, count);
    receive->message.count = count;
    send->done = receive->done = true;
}

static bool matches(const struct posting *a, const struct posting *b)
{
    return (a->message.direction == RECEIVE) != (b->message.direction == RECEIVE) &&
           a->sender == b->sender && a->message.context == b->message.context;
}

static shmcoll_status post(struct transport *transport, const struct message *message,
                           ticket *posted)
{
    struct mailbox *own = (struct mailbox *)transport;
    struct wires *wires = own->wires;
    const bool sends = message->direction != RECEIVE;
    EXPECT(message->address >= 0 && message->address < wires->ranks &&
           message->count <= LONGEST_MESSAGE);
    if (wires->revoked)
        return fail(SHMCOLL_ERR_PROC_FAILED, "a rank on another node failed");
    struct posting *posting = zeroed(1, sizeof *posting);
    *posting =
        (struct posting){ .message = *message,
                          .sender = sends ? (int)(own - wires->mailboxes) : message->address };
    *posted = (ticket)posting;
    wires->events++;
    struct posting **link = &(sends ? &wires->mailboxes[message->address] : own)->waiting;
    while (*link && !matches(*link, posting))
        link = &(*link)->next;
    struct posting *other = *link;
    if (other) {
        *link = other->next;
        deliver(wires, sends ? posting : other, sends ? other : posting);
        if (other->dropped)
            discard(other);
    } else if (message->direction == SEND && message->count <= wires->eager_bytes) {
        *link = zeroed(1, sizeof **link);
        **link = *posting;
        (*link)->message.bytes = (*link)->copy = zeroed(message->count, 1);
        if (message->count)
            memcpy((*link)->copy, message->bytes, message->count);
        (*link)->dropped = posting->done = true;
    } else {
        *link = posting;
    }
    return SHMCOLL_SUCCESS;
}

static shmcoll_status test(struct transport *transport, ticket *posted, bool *done, size_t *count)
{
    struct mailbox *own = (struct mailbox *)transport;
    struct posting *posting = (struct posting *)*posted;
    *done = posting->done && !posting->truncated;
    if (!*done)
        return posting->truncated ? SHMCOLL_ERR_MISMATCH
               : own->wires->revoked
                   ? fail(SHMCOLL_ERR_PROC_FAILED, "a rank on another node failed")
                   : SHMCOLL_SUCCESS;
    if (count)
        *count = posting->message.count;
    own->counts.messages++;
    own->counts.bytes += posting->message.count;
    own->wires->events++;
    discard(posting);
    return SHMCOLL_SUCCESS;
}

static void drop(struct transport *transport, ticket *posted, bool abandoned)
{
    struct posting *posting = (struct posting *)*posted;
    EXPECT(!abandoned || ((struct mailbox *)transport)->wires->revoked);
    if (posting->done)
        discard(posting);
    else
        posting->dropped = true;
}

void wires_create(struct wires *wires, int ranks)
{
    *wires = (struct wires){ .ranks = ranks,
                             .mailboxes = zeroed((size_t)ranks, sizeof(struct mailbox)) };
    for (int rank = 0; rank < ranks; rank++)
        wires->mailboxes[rank] =
            (struct mailbox){ { post, test, drop, nullptr, 1, 1 << 20, true }, .wires = wires };
}

void wires_destroy(struct wires *wires)
{
    for (int rank = 0; rank < wires->ranks; rank++)
        for (struct posting *posting; (posting = wires->mailboxes[rank].waiting); discard(posting))
            wires->mailboxes[rank].waiting = posting->next;
    free(wires->mailboxes);
}

struct transport *wires_transport(struct wires *wires, int rank)
{
    return &wires->mailboxes[rank].transport;
}

struct wire_counts wires_counts(const struct wires *wires, int rank)
{
    return wires->mailboxes[rank].counts;
}

bool wires_are_idle(const struct wires *wires)
{
    for (int rank = 0; rank < wires->ranks; rank++)
        if (wires->mailboxes[rank].waiting)
            return false;
    return true;
}
