/* Memory that a kernel will want next. A matrix product fetches a line of it in each step of its
 * inner loop, so that the arithmetic hides the wait. */
#ifndef SHG_KERNELS_CPU_PREFETCH_H
#define SHG_KERNELS_CPU_PREFETCH_H

#include "kernels/cpu/simd.h"

enum { SHG_PREFETCH_STREAMS = 16 };

/* Zero it, and add ranges. They need not exist, and any beyond the last stream are dropped. */
typedef struct {
    int count, done;
    int64_t turns; /* the chances to fetch that the loops have given */
    struct {
        uintptr_t next, end, step;
    } streams[SHG_PREFETCH_STREAMS];
} shg_prefetch;

static inline void shg_prefetch_clear(shg_prefetch *prefetch) {
    prefetch->count = prefetch->done = 0;
}

/* Adds `count` numbers, from `ahead` numbers after `at`. */
static inline void shg_prefetch_range(shg_prefetch *prefetch, const shg_real_t *at, int64_t ahead,
                                      int64_t count) {
    enum { STEP = SHG_VECTOR_BYTES == 64 ? 64 : 32 };
    uintptr_t start = (uintptr_t)at + (uintptr_t)ahead * sizeof *at;
    int last = prefetch->count - 1;
    if (last < prefetch->done || start < prefetch->streams[last].next ||
        start > prefetch->streams[last].end) {
        if (prefetch->count == SHG_PREFETCH_STREAMS) return;
        last = prefetch->count++;
        prefetch->streams[last].next = start;
        prefetch->streams[last].step = STEP;
    }
    prefetch->streams[last].end = start + (uintptr_t)count * sizeof *at;
}

/* Adds a few `columns` of rows that are a positive `pitch` apart, from `ahead` numbers after `at`.
 * Each cache line across them takes a stream. */
static inline void shg_prefetch_panel(shg_prefetch *prefetch, const shg_real_t *at, int64_t ahead,
                                      int64_t pitch, int64_t rows, int64_t columns) {
    for (int64_t c = 0; c < columns && prefetch->count < SHG_PREFETCH_STREAMS;
         c += 64 / SHG_REAL_BYTES) {
        int last = prefetch->count++;
        prefetch->streams[last].next = (uintptr_t)at + (uintptr_t)(ahead + c) * sizeof *at;
        prefetch->streams[last].step = (uintptr_t)pitch * sizeof *at;
        prefetch->streams[last].end =
            prefetch->streams[last].next + (uintptr_t)rows * prefetch->streams[last].step;
    }
}

/* Slows the streams so that they last for as many turns as there were since the last call. Fetching
 * faster than memory answers would stall the first loops, and leave it idle during the last. */
static inline void shg_prefetch_spread(shg_prefetch *prefetch) {
    int64_t needed = 0, turns = prefetch->turns;
    prefetch->turns = 0;
    for (int i = 0; i < prefetch->count; i++)
        needed += (int64_t)((prefetch->streams[i].end - prefetch->streams[i].next) /
                            prefetch->streams[i].step);
    for (int i = 0; needed < turns && i < prefetch->count; i++)
        if (prefetch->streams[i].step <= 64)
            prefetch->streams[i].step =
                (uintptr_t)shg_ceil_div((int64_t)prefetch->streams[i].step * needed + 1, turns);
}

/* The part of a stream that one loop fetches. */
typedef struct {
    uintptr_t at, step;
} shg_prefetch_cursor;

/* With nothing left to fetch, the cursor stays on `idle`, so that the loop needs no test. */
SHG_INLINE shg_prefetch_cursor shg_prefetch_take(shg_prefetch *prefetch, int64_t steps,
                                                 const void *idle) {
    if (prefetch) prefetch->turns += steps;
    if (!prefetch || prefetch->done == prefetch->count)
        return (shg_prefetch_cursor){(uintptr_t)idle, 0};
    int i = prefetch->done;
    shg_prefetch_cursor cursor = {prefetch->streams[i].next, prefetch->streams[i].step};
    prefetch->streams[i].next += (uintptr_t)steps * cursor.step;
    prefetch->done += prefetch->streams[i].next >= prefetch->streams[i].end;
    return cursor;
}

#endif
