#include "comm/mailbox.h"

#include <stdio.h>
#include <stdlib.h>

/* Of early messages; beyond it, senders wait for their receives. */
constexpr size_t BACKLOG = 16 * MIB;
constexpr size_t LONGEST_WHOLE = 32 * KIB; /* a longer message gains more from going in pieces */
constexpr size_t LEAST_PIECE = 16 * KIB;

enum { MOVES_A_TURN = 16 }; /* then it lets go of the lock */

static_assert(sizeof(struct buffer_ref) <= ENVELOPE_PAYLOAD, "an envelope can point to a buffer");

static bool mailbox_open(shmcoll_comm *comm)
{
    if (likely(comm->mailbox))
        return true;
    struct mailbox *mailbox = comm->mailbox =
        calloc(1, sizeof *mailbox + (size_t)comm->size * sizeof *mailbox->peers);
    if (!mailbox)
        return false;
    for (int stage = 0; stage < LETTER_STAGES; stage++)
        TAILQ_INIT(&mailbox->queues[stage]);
    TAILQ_INIT(&mailbox->early);
    return true;
}

void mailbox_abandon_buffers(struct mailbox *mailbox)
{
    for (int i = 0; mailbox && i < MAIL_WINDOW; i++)
        if (mailbox->window[i].claim.buffer)
            claim_abandon(mailbox->window[i].claim);
}

void mailbox_free(struct mailbox *mailbox)
{
    for (struct early_message *early = mailbox ? TAILQ_FIRST(&mailbox->early) : nullptr, *next;
         early; early = next) {
        next = TAILQ_NEXT(early, link);
        free(early);
    }
    free(mailbox);
}

static size_t *letters_with(struct mailbox *mailbox, int peer)
{
    return peer == SHMCOLL_ANY ? &mailbox->receives_from_any : &mailbox->peers[peer].letters;
}

static void move_to(shmcoll_request *request, enum letter_stage stage)
{
    struct letters *queues = request->comm->mailbox->queues;
    TAILQ_REMOVE(&queues[request->letter.stage], request, letter.link);
    TAILQ_INSERT_TAIL(&queues[stage], request, letter.link);
    request->letter.stage = stage;
}

void letter_end(shmcoll_request *request, shmcoll_status status)
{
    shmcoll_comm *comm = request->comm;
    struct letter *letter = &request->letter;
    TAILQ_REMOVE(&comm->mailbox->queues[letter->stage], request, letter.link);
    --*letters_with(comm->mailbox, letter->peer);
    store_relaxed(&comm->letters, load_relaxed(&comm->letters) - 1);
    comm->mailbox->moves++;
    if (status)
        snprintf(letter->error, sizeof letter->error, "%s", shmcoll_last_error());
    request_conclude(request, status);
}

/* ---- Posting ---- */

static bool uses_crew_for(const shmcoll_request *request, size_t piece)
{
    return request->comm->team->crew && piece >= 2 * CREW_LEAST_PART &&
           request->letter.bytes >= CREW_LEAST_CALL;
}

enum room { HAS_ROOM, ROOM_SOON, NO_BUFFERS };

/* Goes round the whole pool, since a line is cheaper to take back once its reader has lost it. */
static enum room borrow_buffer(shmcoll_comm *comm, struct claim *claim)
{
    struct mailbox *mailbox = comm->mailbox;
    const struct segment *segment = &comm->job->segment;
    if (loan_is_out(&mailbox->window[mailbox->loans % MAIL_WINDOW]))
        return ROOM_SOON;
    for (unsigned tried = 0; tried < segment->geometry.buffers; tried++) {
        struct buffer *buffer =
            pool_buffer(segment, mailbox->next_buffer++ % segment->geometry.buffers);
        if (buffer_claim(claim, buffer, load_relaxed(&buffer->state), 1, comm->board_id))
            return HAS_ROOM;
    }
    for (int i = 0; i < MAIL_WINDOW; i++)
        if (loan_is_out(&mailbox->window[i]))
            return ROOM_SOON;
    return NO_BUFFERS; /* other communicators hold them, perhaps until this message has arrived */
}

static void fill_buffer(shmcoll_request *request, struct claim claim, size_t bytes,
                        struct envelope *envelope)
{
    shmcoll_comm *comm = request->comm;
    const struct letter *letter = &request->letter;
    const struct view view = { letter->buffer, letter->bytes, nullptr };
    const struct buffer_ref ref = { (uint64_t)(claim.buffer->bytes - comm_channel(comm)->base),
                                    claim.stamp, 0, false };
    comm->mailbox->window[comm->mailbox->loans++ % MAIL_WINDOW] =
        (struct loan){ claim, letter->peer };
    if (uses_crew_for(request, bytes))
        crew_read(comm->team->crew, &view, letter->done, bytes, claim.buffer->bytes);
    else
        view_read(&view, letter->done, bytes, claim.buffer->bytes);
    memcpy(envelope->payload, &ref, sizeof ref);
}

/* Posts an envelope with the letter's next `bytes`, which go into `claim`'s buffer if it has one.
 */
static bool post(shmcoll_request *request, enum envelope_kind kind, size_t bytes,
                 struct claim claim)
{
    shmcoll_comm *comm = request->comm;
    struct letter *letter = &request->letter;
    struct inbox *inbox = inbox_of(comm, letter->peer);
    uint64_t number;
    if (!inbox_take_number(inbox, &comm->mailbox->peers[letter->peer].opened, &number)) {
        if (claim.buffer)
            claim_abandon(claim);
        return false;
    }
    struct envelope *envelope = inbox_envelope(inbox, number);
    if (claim.buffer)
        fill_buffer(request, claim, bytes, envelope);
    else if (bytes)
        copy_bytes(envelope->payload, letter->buffer + letter->done, bytes);
    letter->done += bytes;
    envelope->kind = (uint8_t)kind;
    envelope->source = (uint16_t)comm->rank;
    envelope->tag = letter->tag;
    envelope->bytes = kind == OFFER ? letter->bytes : bytes;
    envelope->send = letter->sends ? (uintptr_t)request : letter->counterpart;
    envelope->receive = letter->sends ? letter->counterpart : (uintptr_t)request;
    store_release(&envelope->seal, number + 1);
    if (unlikely(load_relaxed(&inbox->slept_on)))
        wake_sleepers(&inbox->slept_on);
    comm->mailbox->moves++;
    return true;
}

static bool announce(shmcoll_request *request)
{
    shmcoll_comm *comm = request->comm;
    const struct letter *letter = &request->letter;
    struct claim claim = {};
    const bool may_go_whole = letter->sends &&
                              letter->bytes <= min_size(LONGEST_WHOLE, comm_channel(comm)->chunk) &&
                              !load_relaxed(&inbox_of(comm, letter->peer)->backlogged);
    const enum room room = !may_go_whole                       ? NO_BUFFERS
                           : letter->bytes <= ENVELOPE_PAYLOAD ? HAS_ROOM
                                                               : borrow_buffer(comm, &claim);
    if (room == ROOM_SOON ||
        !(room == HAS_ROOM ? post(request, WHOLE, letter->bytes, claim)
                           : post(request, letter->sends ? OFFER : ACCEPT, 0, claim)))
        return false;
    if (room == HAS_ROOM)
        letter_end(request, SHMCOLL_SUCCESS);
    else
        move_to(request, LISTENING);
    return true;
}

static bool stream(shmcoll_request *request)
{
    const struct letter *letter = &request->letter;
    const size_t chunk = comm_channel(request->comm)->chunk;
    /* Several pieces let the reader's copy overlap ours. */
    const size_t piece = min_size(chunk, max_size(LEAST_PIECE, round_up(letter->bytes / 8, KIB)));
    const size_t bytes = min_size(letter->bytes - letter->done, piece);
    struct claim claim = {};
    const enum room room =
        bytes <= ENVELOPE_PAYLOAD ? HAS_ROOM : borrow_buffer(request->comm, &claim);
    if (room == ROOM_SOON ||
        !post(request, PIECE, room == HAS_ROOM ? bytes : ENVELOPE_PAYLOAD, claim))
        return false;
    if (letter->done == letter->bytes)
        letter_end(request, SHMCOLL_SUCCESS);
    return true;
}

/* ---- Receiving ---- */

static bool fits(const struct letter *letter, shmcoll_message about)
{
    return (letter->peer == SHMCOLL_ANY || letter->peer == about.source) &&
           (letter->tag == SHMCOLL_ANY || letter->tag == about.tag);
}

/* If its buffer is too short, the receive ends instead. */
static bool match(shmcoll_request *request, shmcoll_message about, uint64_t offer)
{
    struct letter *letter = &request->letter;
    if (letter->message)
        *letter->message = about;
    if (about.bytes > letter->bytes) {
        letter_end(request, refuse("the message from rank %d with tag %d has %zu bytes, but the "
                                   "buffer only %zu",
                                   about.source, about.tag, about.bytes, letter->bytes));
        return false;
    }
    --*letters_with(request->comm->mailbox, letter->peer);
    ++*letters_with(request->comm->mailbox, letter->peer = about.source);
    letter->bytes = about.bytes;
    letter->counterpart = offer;
    move_to(request, offer ? ANNOUNCING : LISTENING);
    return true;
}

static void take_bytes(shmcoll_request *request, const char *from, size_t bytes)
{
    shmcoll_comm *comm = request->comm;
    struct letter *letter = &request->letter;
    const struct view view = { letter->buffer, letter->bytes, nullptr };
    const enum errand errand =
        letter->bytes >= 2 * comm->job->segment.geometry.cache_share ? BEYOND_CACHE : INWARD;
    if (uses_crew_for(request, bytes))
        crew_write(comm->team->crew, &view, letter->done, bytes, from, errand);
    else if (bytes)
        copy_on(errand, letter->buffer + letter->done, from, bytes);
    letter->done += bytes;
    /* A dead sender's buffers turn into zeros, but only after the alarm. */
    if (letter->done == letter->bytes && !mail_is_broken(comm))
        letter_end(request, SHMCOLL_SUCCESS);
}

static size_t footprint(const struct early_message *early)
{
    return sizeof *early + (early->offer ? 0 : early->about.bytes);
}

static void note_backlog(shmcoll_comm *comm, size_t bytes)
{
    if ((bytes > BACKLOG) != (comm->mailbox->early_bytes > BACKLOG))
        store_relaxed(&inbox_of(comm, comm->rank)->backlogged, bytes > BACKLOG);
    comm->mailbox->early_bytes = bytes;
}

static void keep_early(shmcoll_comm *comm, shmcoll_message about, uint64_t offer, const char *bytes)
{
    struct early_message *early = or_abort(malloc(sizeof *early + (offer ? 0 : about.bytes)));
    early->about = about;
    early->offer = offer;
    if (!offer)
        memcpy(early->bytes, bytes, about.bytes);
    TAILQ_INSERT_TAIL(&comm->mailbox->early, early, link);
    note_backlog(comm, comm->mailbox->early_bytes + footprint(early));
}

static void look_among_early(shmcoll_request *request)
{
    shmcoll_comm *comm = request->comm;
    struct early_message *early = TAILQ_FIRST(&comm->mailbox->early);
    while (early && !fits(&request->letter, early->about))
        early = TAILQ_NEXT(early, link);
    if (!early || !match(request, early->about, early->offer))
        return;
    if (!early->offer)
        take_bytes(request, early->bytes, early->about.bytes);
    TAILQ_REMOVE(&comm->mailbox->early, early, link);
    note_backlog(comm, comm->mailbox->early_bytes - footprint(early));
    free(early);
}

static void sort_message(shmcoll_comm *comm, const struct envelope *envelope, const char *bytes)
{
    const shmcoll_message about = { envelope->source, envelope->tag, envelope->bytes };
    const uint64_t offer = envelope->kind == OFFER ? envelope->send : 0;
    for (shmcoll_request *request = TAILQ_FIRST(&comm->mailbox->queues[UNMATCHED]), *next; request;
         request = next) {
        next = TAILQ_NEXT(request, letter.link);
        if (!fits(&request->letter, about) || !match(request, about, offer))
            continue;
        if (!offer)
            take_bytes(request, bytes, about.bytes);
        return;
    }
    keep_early(comm, about, offer, bytes);
}

/* A request that an envelope names is still active, unless the mailbox is broken. */
static bool open_envelope(shmcoll_comm *comm)
{
    struct inbox *inbox = inbox_of(comm, comm->rank);
    const struct envelope *envelope = inbox_peek(inbox);
    if (!envelope)
        return false;
    const bool in_buffer = envelope->kind != OFFER && envelope->bytes > ENVELOPE_PAYLOAD;
    struct buffer_ref ref;
    memcpy(&ref, envelope->payload, sizeof ref);
    const char *bytes = in_buffer ? comm_channel(comm)->base + ref.offset : envelope->payload;
    if (envelope->kind == PIECE) {
        take_bytes((shmcoll_request *)(uintptr_t)envelope->receive, bytes, envelope->bytes);
    } else if (envelope->kind == ACCEPT) {
        shmcoll_request *request = (shmcoll_request *)(uintptr_t)envelope->send;
        request->letter.counterpart = envelope->receive;
        move_to(request, STREAMING);
    } else {
        sort_message(comm, envelope, bytes);
    }
    if (in_buffer)
        buffer_release(ref_buffer(comm_channel(comm), ref), ref.stamp);
    inbox_discard_oldest(inbox);
    comm->mailbox->moves++;
    return true;
}

/* ---- Driving ---- */

static void take_turn(shmcoll_comm *comm)
{
    struct letters *queues = comm->mailbox->queues;
    bool moved = true;
    /* With no letter left, envelopes stay in the inbox and so hold a fast sender back. */
    for (int turn = 0; moved && turn < MOVES_A_TURN && !mail_is_broken(comm); turn++) {
        moved = !TAILQ_EMPTY(&queues[ANNOUNCING]) && announce(TAILQ_FIRST(&queues[ANNOUNCING]));
        moved |= !TAILQ_EMPTY(&queues[STREAMING]) && stream(TAILQ_FIRST(&queues[STREAMING]));
        moved |= load_relaxed(&comm->letters) && open_envelope(comm);
    }
}

static void note_outgoing(const shmcoll_comm *comm)
{
    const struct letters *queues = comm->mailbox->queues;
    _Atomic bool *flag = &inbox_of(comm, comm->rank)->has_outgoing;
    const bool has_any = !TAILQ_EMPTY(&queues[ANNOUNCING]) || !TAILQ_EMPTY(&queues[STREAMING]);
    if (load_relaxed(flag) != has_any)
        store_relaxed(flag, has_any);
}

bool mail_advance(shmcoll_comm *comm, bool cold)
{
    struct mailbox *mailbox = comm->mailbox;
    const uint64_t moves = mailbox->moves;
    take_turn(comm);
    if (cold && !mailbox->fault && watch_is_due(&mailbox->watch, mailbox->moves))
        mail_diagnose(comm);
    note_outgoing(comm);
    return mailbox->moves != moves;
}

bool mail_make_room(shmcoll_comm *comm)
{
    int opened = 0;
    if (!mailbox_open(comm))
        return false;
    while (opened < ENVELOPES && !mail_is_broken(comm) && open_envelope(comm))
        opened++;
    note_outgoing(comm);
    return opened;
}

struct wakeup mail_wakeup(const shmcoll_comm *comm)
{
    struct inbox *inbox = inbox_of(comm, comm->rank);
    const uint64_t number = load_relaxed(&inbox->opened);
    return (struct wakeup){ &inbox->slept_on, &inbox_envelope(inbox, number)->seal, number + 1 };
}

shmcoll_status mail_start(shmcoll_request *request)
{
    shmcoll_comm *comm = request->comm;
    struct letter *letter = &request->letter;
    comm_lock(comm);
    if (!mailbox_open(comm)) {
        comm_unlock(comm);
        return out_of_memory();
    }
    struct mailbox *mailbox = comm->mailbox;
    const bool broken = mail_is_broken(comm);
    request->is_letter = true;
    store_relaxed(&request->state, REQUEST_ACTIVE);
    letter->stage = letter->sends ? ANNOUNCING : UNMATCHED;
    TAILQ_INSERT_TAIL(&mailbox->queues[letter->stage], request, letter.link);
    ++*letters_with(mailbox, letter->peer);
    store_relaxed(&comm->letters, load_relaxed(&comm->letters) + 1);
    if (broken)
        letter_end(request, fail(mailbox->fault, "%s", mailbox->fault_text));
    else if (!letter->sends)
        look_among_early(request);
    else if (peer_is_gone(comm_channel(comm), letter->peer))
        letter_end(request, peer_failure(comm_channel(comm), letter->peer));
    mail_advance(comm, false);
    comm_unlock(comm);
    if (request_state(request) == REQUEST_ACTIVE)
        progress_note_request(&comm->job->progress);
    return SHMCOLL_SUCCESS;
}
