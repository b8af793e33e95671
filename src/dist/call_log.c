#include "dist/call_log.h"

#include <stdlib.h>

#include "dist/transport.h"

/* Pages of the log that are never reached cost nothing. The last entry stands for all later ones.
 */
enum { CAPACITY = 1 << 16, NAME_SIZE = 32 };

typedef struct shg_logged_call {
    uint64_t hash; /* of this call and all before it, so a difference shows in every later entry */
    char name[NAME_SIZE], caller[SHG_CALLER_SIZE];
} entry;

void shg_call_log_open(shg_world *world) {
    if (world->mesh.ranks > 1) world->log.calls = shg_host_alloc(world, CAPACITY * sizeof(entry));
    shg_call_log_restart(&world->log);
    shg_note_name(world, "open");
}

/* The latest name stays, for a call that agrees and then notes more arguments. */
void shg_call_log_restart(shg_call_log *log) {
    log->hash = 0;
    if (!log->calls) return;
    if (log->count > 1) log->calls[0] = log->calls[log->count - 1];
    log->calls[0].hash = 0;
    log->count = 1;
}

void shg_call_log_close(shg_call_log *log) {
    free(log->calls);
    log->calls = NULL;
}

void shg_note_bytes(shg_world *world, const void *bytes, size_t size) {
    shg_call_log *log = &world->log;
    if (!log->calls) return;
    log->calls[log->count - 1].hash = log->hash = shg_hash_bytes(log->hash, bytes, size);
}

void shg_note_call(shg_world *world, uint64_t word) {
    shg_note_bytes(world, &word, sizeof word);
}

void shg_note_text(shg_world *world, const char *text) {
    shg_note_bytes(world, text ? text : "", text ? strlen(text) : 0);
}

static void copy_name(char *to, const char *name, size_t size) {
    size_t length = strnlen(name, size - 1);
    memcpy(to, name, length);
    to[length] = 0;
}

void shg_note_caller(shg_world *world, const char *name) {
    if (world->log.calls) copy_name(world->log.caller, name ? name : "", SHG_CALLER_SIZE);
}

void shg_note_name(shg_world *world, const char *name) {
    shg_call_log *log = &world->log;
    if (!log->calls) return;
    if (log->count < CAPACITY) log->count++;
    entry *latest = &log->calls[log->count - 1];
    copy_name(latest->name, log->count < CAPACITY ? name : "a call too late to be logged",
              NAME_SIZE);
    memcpy(latest->caller, log->caller, SHG_CALLER_SIZE);
    shg_note_text(world, name);
}

static entry entry_at(const shg_call_log *log, int at) {
    return at < log->count ? log->calls[at] : (entry){log->hash, "nothing more", ""};
}

/* These two run between agreements, so they cannot be the transport's, which agree first. */
static void take_max(shg_world *world, int64_t *values, int count) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, world->comm, &request);
    shg_wait(world, &request, 1);
}

static entry entry_of_rank(shg_world *world, int rank, int at) {
    entry found = entry_at(&world->log, at);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibcast(&found, sizeof found, MPI_BYTE, rank, world->comm, &request);
    shg_wait(world, &request, 1);
    return found;
}

static shg_text describe(const entry *call) {
    shg_text text = {""};
    shg_text_add(&text, "%s", call->name);
    if (call->caller[0] && strcmp(call->caller, call->name) != 0)
        shg_text_add(&text, " (in or after %s)", call->caller);
    return text;
}

shg_text shg_first_difference(shg_world *world) {
    int low = 0;
    for (int high = CAPACITY - 1; low < high;) {
        int middle = (low + high) / 2;
        int64_t hash = (int64_t)entry_at(&world->log, middle).hash, range[] = {hash, ~hash};
        take_max(world, range, SHG_LENGTH(range));
        if (range[0] == ~range[1])
            low = middle + 1;
        else
            high = middle;
    }
    entry first = entry_of_rank(world, 0, low);
    bool differs = entry_at(&world->log, low).hash != first.hash;
    int64_t negated_rank = differs ? -world->mesh.rank : 1 - world->mesh.ranks;
    take_max(world, &negated_rank, 1);
    int rank = (int)-negated_rank;
    entry other = entry_of_rank(world, rank, low);
    shg_text text = {""};
    if (strcmp(first.name, other.name) == 0)
        shg_text_add(&text, "%s has other arguments on rank %d than on rank 0",
                     describe(&first).chars, rank);
    else
        shg_text_add(&text, "rank 0 called %s where rank %d called %s", describe(&first).chars,
                     rank, describe(&other).chars);
    return text;
}
