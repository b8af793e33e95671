#include "tensor/profile.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "dist/transport.h"

enum { MAX_ROWS = 256, MAX_DEPTH = 64, MAX_EVENTS = 1 << 17, NAME_SIZE = 96 };

typedef struct {
    double seconds, waited, bytes;
} cost;

typedef struct {
    char name[NAME_SIZE];
    bool backward;
    int64_t calls;
    cost total;
} row;

typedef struct {
    int64_t row;
    double start, seconds;
} event;

/* What one rank has measured. */
typedef struct {
    int row_count, event_count;
    row rows[MAX_ROWS];
} table;

typedef struct shg_profile {
    table table;
    const char *trace_path; /* null for the table alone */
    event *events;
    double opened;
    int depth;
    struct {
        int row;
        double start;
    } stack[MAX_DEPTH];
    cost charged; /* the counters when a span last began or ended */
} profile;

void shg_profile_open(shg_ctx *ctx) {
    const char *setting = getenv("SHG_PROFILE");
    bool wanted = setting && *setting && strcmp(setting, "0") != 0;
    bool traces = wanted && strcmp(setting, "1") != 0;
    shg_note_call(&ctx->world, (uint64_t)wanted + traces);
    profile *p = wanted ? shg_host_alloc(&ctx->world, sizeof *p) : NULL;
    if (!p) return;
    p->trace_path = traces ? setting : NULL;
    p->events = traces ? shg_host_alloc(&ctx->world, MAX_EVENTS * sizeof(event)) : NULL;
    p->opened = MPI_Wtime();
    ctx->profile = p;
}

static int find_row(table *t, const char *name, bool backward) {
    for (int i = 0; i < t->row_count; i++)
        if (t->rows[i].backward == backward && strncmp(t->rows[i].name, name, NAME_SIZE - 1) == 0)
            return i;
    if (t->row_count == MAX_ROWS) return MAX_ROWS - 1;
    row *added = &t->rows[t->row_count];
    snprintf(added->name, NAME_SIZE, "%.*s", NAME_SIZE - 1,
             t->row_count < MAX_ROWS - 1 ? name : "others");
    added->backward = backward;
    return t->row_count++;
}

/* Charges the innermost span with all that has happened since the last charge. */
static double charge(shg_ctx *ctx) {
    profile *p = ctx->profile;
    ctx->device.backend->synchronize(&ctx->device);
    cost now = {MPI_Wtime(), ctx->world.traffic.seconds_waited, (double)ctx->world.traffic.bytes};
    if (p->depth > 0 && p->depth <= MAX_DEPTH) {
        cost *total = &p->table.rows[p->stack[p->depth - 1].row].total;
        total->seconds += now.seconds - p->charged.seconds;
        total->waited += now.waited - p->charged.waited;
        total->bytes += now.bytes - p->charged.bytes;
    }
    p->charged = now;
    return now.seconds;
}

void shg_profile_enter(shg_ctx *ctx, const char *name, bool backward) {
    profile *p = ctx->profile;
    double now = charge(ctx);
    if (p->depth++ >= MAX_DEPTH) return;
    p->stack[p->depth - 1].row = find_row(&p->table, name, backward);
    p->stack[p->depth - 1].start = now;
}

void shg_profile_leave(shg_ctx *ctx) {
    profile *p = ctx->profile;
    double now = charge(ctx);
    if (--p->depth >= MAX_DEPTH) return;
    int at = p->stack[p->depth].row;
    double start = p->stack[p->depth].start;
    p->table.rows[at].calls++;
    if (p->events && p->table.event_count < MAX_EVENTS)
        p->events[p->table.event_count++] = (event){at, start - p->opened, now - start};
}

static int by_falling_time(const void *a, const void *b) {
    double first = ((const row *)a)->total.seconds, second = ((const row *)b)->total.seconds;
    return (first < second) - (first > second);
}

static void take_largest(table *largest, const table *one) {
    for (const row *r = one->rows; r < one->rows + one->row_count; r++) {
        row *into = &largest->rows[find_row(largest, r->name, r->backward)];
        into->calls = shg_max_i64(into->calls, r->calls);
        if (r->total.seconds > into->total.seconds) into->total.seconds = r->total.seconds;
        if (r->total.waited > into->total.waited) into->total.waited = r->total.waited;
        if (r->total.bytes > into->total.bytes) into->total.bytes = r->total.bytes;
    }
}

static void print_table(table *t) {
    qsort(t->rows, (size_t)t->row_count, sizeof(row), by_falling_time);
    double seconds = 0;
    int width = 28;
    for (const row *r = t->rows; r < t->rows + t->row_count; r++) {
        seconds += r->total.seconds;
        width = (int)shg_max_i64(width, (int64_t)strlen(r->name));
    }
    fprintf(stderr, "%-*s %-9s %9s %12s %7s %12s %14s\n", width, "op (largest rank's figures)",
            "pass", "calls", "time ms", "share", "waiting ms", "bytes sent");
    for (const row *r = t->rows; r < t->rows + t->row_count; r++)
        fprintf(stderr, "%-*s %-9s %9ld %12.3f %6.1f%% %12.3f %14.0f\n", width, r->name,
                r->backward ? "backward" : "forward", (long)r->calls, 1e3 * r->total.seconds,
                seconds > 0 ? 100 * r->total.seconds / seconds : 0, 1e3 * r->total.waited,
                r->total.bytes);
}

static void write_track(FILE *trace, const profile *p, int rank) {
    fprintf(trace,
            "%s{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":\"rank %d\"}}",
            rank ? ",\n" : "[", rank, rank);
    for (const event *e = p->events; e < p->events + p->table.event_count; e++) {
        const row *r = &p->table.rows[e->row];
        json_t *item = json_pack("{ss ss ss si si sf sf}", "ph", "X", "name", r->name, "cat",
                                 r->backward ? "backward" : "forward", "pid", rank, "tid", rank,
                                 "ts", 1e6 * e->start, "dur", 1e6 * e->seconds);
        if (item) fputs(",\n", trace);
        if (item) json_dumpf(item, trace, JSON_COMPACT | JSON_REAL_PRECISION(12));
        json_decref(item);
    }
}

/* Rank 0 takes the ranks' figures one at a time, in place of its own. */
static void report(shg_world *world, profile *p) {
    table largest = {0};
    bool first = world->mesh.rank == 0;
    FILE *trace = first && p->trace_path ? fopen(p->trace_path, "w") : NULL;
    for (int rank = 0; rank < world->mesh.ranks; rank++) {
        if (rank > 0) shg_host_send_to_first(world, rank, &p->table, sizeof p->table);
        if (rank > 0 && p->events)
            shg_host_send_to_first(world, rank, p->events,
                                   p->table.event_count * (int)sizeof(event));
        if (first) take_largest(&largest, &p->table);
        if (trace) write_track(trace, p, rank);
    }
    if (first && !p->trace_path) print_table(&largest);
    if (trace) fputs("]\n", trace);
    if (first && p->trace_path && (!trace || fclose(trace) != 0))
        fprintf(stderr, "SHG_PROFILE: cannot write %s: %s\n", p->trace_path, strerror(errno));
}

void shg_profile_close(shg_ctx *ctx) {
    profile *p = ctx->profile;
    if (!p) return;
    if (ctx->opened) {
        shg_recover(&ctx->world);
        report(&ctx->world, p);
    }
    ctx->profile = NULL;
    free(p->events);
    free(p);
}
