/* `shmcoll status`: maps live segments read-only, through /proc, and describes them. */
#include "cli/cli.h"
#include "shm/channel.h"

#include <fcntl.h>
#include <getopt.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct row {
    uid_t user;
    int job, rank, pid, cpu, node, awaited;
    const char *state;
    double beat_age, waited;
    uint64_t call;
    struct signature_text collective;
};

struct listing {
    bool json;
    int rows, jobs;
    ino_t seen[1024];
};

static int current_cpu(int pid)
{
    enum { FIELDS_AFTER_NAME = 36 }; /* see proc(5) */
    char path[64], line[1024] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    const char *name_end = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : nullptr;
    if (file)
        fclose(file);
    struct text rest = text_of(name_end ? name_end + 1 : "");
    for (int field = 0; field < FIELDS_AFTER_NAME; field++)
        text_next_word(&rest);
    uint64_t cpu;
    return parse_count(text_next_word(&rest), &cpu) && cpu < MAX_CPUS ? (int)cpu : -1;
}

static double seconds_since(uint64_t then)
{
    return (double)(int64_t)(clock_now() - then) / (double)SECOND;
}

/* Of the calls that the rank is inside, describes the one that has waited longest. */
static void find_call(const struct segment *segment, int rank, struct row *row)
{
    const size_t room = segment->geometry.spares_start - segment->geometry.boards_start;
    const size_t boards = min_size(min_size(load_acquire(&segment->header->boards), MAX_BOARDS),
                                   room / segment->geometry.board);
    for (uint32_t index = 0; index < boards; index++) {
        const struct board *board =
            (struct board *)((char *)segment->header + board_offset(segment, index));
        const uint64_t call = load_acquire(&board->entered), across = load_relaxed(&board->across);
        const bool is_in_call = across || (call && key_before(load_relaxed(&board->consumed),
                                                              (call + 1) << ROUND_BITS));
        if (board->owner != rank || load_relaxed(&board->generation) % 2 == 0 || !is_in_call ||
            load_relaxed(&board->fault))
            continue;
        const int awaited = load_relaxed(&board->awaited);
        const bool stuck = awaited != NOBODY && load_relaxed(&board->awaited_call) == call;
        const double waited = stuck ? seconds_since(load_relaxed(&board->awaited_since)) : 0;
        if (row->call && waited <= row->waited)
            continue;
        row->call = max_size(call, 1);
        row->waited = waited;
        row->awaited = stuck ? awaited : NOBODY;
        row->collective = signature_describe(
            across ? across : load_relaxed(&board->signatures[call % SIGNATURE_HISTORY]));
    }
}

static void print_json(const struct row *row, bool first)
{
    printf("%s\n {\"job\": %d, \"uid\": %u, \"rank\": %d, \"pid\": %d, \"state\": \"%s\", \"cpu\": "
           "%d, "
           "\"numa_node\": %d, \"heartbeat_age\": %.3f, \"collective\": \"%s\", \"call\": %" PRIu64
           ", \"waited\": %.3f, \"waiting_for\": %d}",
           first ? "" : ",", row->job, row->user, row->rank, row->pid, row->state, row->cpu,
           row->node, row->beat_age, row->collective.text, row->call, row->waited, row->awaited);
}

static void print_text(const struct row *row, bool first)
{
    if (first)
        puts("     job      uid  rank      pid state     cpu numa  heartbeat  doing");
    printf("%8d %8u %5d %8d %-8s %4d %4d %8.2f s  %s", row->job, row->user, row->rank, row->pid,
           row->state, row->cpu, row->node, row->beat_age,
           row->call ? row->collective.text : "no collective");
    if (row->call)
        printf(", call %" PRIu64, row->call);
    if (row->awaited != NOBODY)
        printf(", waiting %.2f s for rank %d", row->waited, row->awaited);
    putchar('\n');
}

static void list_ranks(struct listing *listing, const struct segment *segment, uid_t user)
{
    static const char *const states[] = {
        "absent", "joining", "alive", "left", "dead", "expelled"
    };
    bool awaited[SHMCOLL_MAX_RANKS] = {}, waiting[SHMCOLL_MAX_RANKS] = {};
    for (int rank = 0; rank < segment->size; rank++) {
        const struct member *member = segment_member(segment, rank);
        const uint32_t state = load_acquire(&member->state);
        struct row row = { .user = user,
                           .job = segment_member(segment, 0)->pid,
                           .rank = state == ABSENT ? rank : member->world_rank,
                           .pid = member->pid,
                           .cpu = state == ALIVE ? current_cpu(member->pid) : -1,
                           .awaited = NOBODY,
                           .state = states[state % LENGTH(states)] };
        row.node =
            row.cpu < 0 ? -1 : segment->header->topology.cpu[row.cpu].in[SHMCOLL_DOMAIN_NUMA];
        row.beat_age = state >= ALIVE ? seconds_since(load_relaxed(&member->beat_time)) : 0;
        if (state == ALIVE)
            find_call(segment, rank, &row);
        (listing->json ? print_json : print_text)(&row, listing->rows++ == 0);
        waiting[rank] = row.awaited != NOBODY && row.beat_age < 2;
        for (int other = 0; waiting[rank] && other < segment->size; other++)
            awaited[other] |= segment_member(segment, other)->world_rank == row.awaited;
    }
    for (int rank = 0; !listing->json && rank < segment->size; rank++)
        if (awaited[rank] && !waiting[rank])
            printf("the others wait for rank %d (pid %d)\n",
                   segment_member(segment, rank)->world_rank, segment_member(segment, rank)->pid);
}

static bool is_new_segment(struct listing *listing, const char *path, struct stat *file)
{
    char target[64] = "";
    if (readlink(path, target, sizeof target - 1) < 0 ||
        strcmp(target, "/memfd:" SEGMENT_NAME " (deleted)") != 0 || stat(path, file) != 0 ||
        (geteuid() != 0 && file->st_uid != geteuid()) ||
        (size_t)file->st_size < sizeof(struct segment_header) ||
        listing->jobs == LENGTH(listing->seen))
        return false;
    for (int job = 0; job < listing->jobs; job++)
        if (listing->seen[job] == file->st_ino)
            return false;
    listing->seen[listing->jobs++] = file->st_ino;
    return true;
}

/* Root reads what any user has written, so nothing in it may lead outside the file. */
static bool is_sound(const struct segment *segment, int fd, const struct stat *file)
{
    const struct geometry *geometry = &segment->geometry;
    const int seals = fcntl(fd, F_GET_SEALS);
    return seals > 0 && seals & F_SEAL_SHRINK && segment->size > 0 &&
           segment->size <= SHMCOLL_MAX_RANKS && geometry->spares_start <= (size_t)file->st_size &&
           geometry->boards_start <= geometry->spares_start &&
           geometry->boards_start >=
               sizeof(struct segment_header) + (size_t)segment->size * sizeof(struct member) &&
           geometry->board >= sizeof(struct board) && geometry->board % CACHE_LINE == 0 &&
           geometry->boards_start % CACHE_LINE == 0;
}

static void list_job(struct listing *listing, const char *path)
{
    struct stat file;
    const int fd =
        is_new_segment(listing, path, &file) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd < 0)
        return;
    struct segment segment = {};
    const bool is_readable = !segment_describe(&segment, fd) && is_sound(&segment, fd, &file);
    const size_t bytes = segment.geometry.spares_start;
    segment.header = is_readable ? mmap(nullptr, bytes, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
    close(fd);
    if (segment.header == MAP_FAILED)
        return;
    list_ranks(listing, &segment, file.st_uid);
    munmap(segment.header, bytes);
}

static void list_jobs(bool json)
{
    struct listing listing = { .json = json };
    glob_t paths = {};
    glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, nullptr, &paths);
    if (json)
        putchar('[');
    for (size_t i = 0; i < paths.gl_pathc; i++)
        list_job(&listing, paths.gl_pathv[i]);
    globfree(&paths);
    if (json || !listing.rows)
        puts(json ? "]" : "you have no shmcoll job on this host");
    fflush(stdout);
}

int status_command(int argc, char **argv)
{
    static const struct option options[] = { { "json", no_argument, nullptr, 'j' },
                                             { "watch", optional_argument, nullptr, 'w' },
                                             { 0 } };
    bool json = false;
    uint64_t period = 0;
    for (int option; (option = getopt_long(argc, argv, "", options, nullptr)) != -1;) {
        if (option == 'j')
            json = true;
        else if (option != 'w')
            return usage_error("status", "option %s is unknown", argv[optind - 1]);
        else if (!parse_duration(text_of(optarg ? optarg : "1"), &period) || !period)
            return usage_error("status", "--watch=%s is not a time, such as 2 or 500ms", optarg);
    }
    if (optind < argc)
        return usage_error("status", "\"%s\" is not an option", argv[optind]);
    list_jobs(json);
    if (!period)
        return 0;
    for (;;) {
        clock_sleep(period);
        if (!json)
            fputs(isatty(STDOUT_FILENO) ? "\033[H\033[2J" : "\n", stdout);
        list_jobs(json);
    }
}
