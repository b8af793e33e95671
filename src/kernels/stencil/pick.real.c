/* Max pooling and its adjoint, on up to three axes in one pass. Vectors run along the width, or
 * where that is too narrow, as in planar tensors, along the outputs of the last axis. */
#include "kernels/cpu/lanes.h"
#include "kernels/cpu/parallel.h"
#include "kernels/stencil/kernel.h"

enum { NARROW = 4, FEW_READERS = 64, COST = 2 };

typedef struct {
    shg_pick pick;
    shg_real_t *to;
    const shg_real_t *from, *keys;
    int64_t steps[SHG_PICK_AXES], input_plane, output_plane;
    int banded;    /* the first axis that is pooled */
    int64_t bands; /* in each plane: its rows on that axis, if no two of them share an input */
    bool by_vectors, across; /* the second if the lanes are outputs */
    shg_tap_range interior;  /* the last axis's outputs that have all their taps */
} job;

/* The taps of one output: the first's offset in the keys, and their number on each axis. */
typedef struct {
    int64_t start, count[SHG_PICK_AXES];
} receptive_field;

/* Runs the statement for each tap in row-major order, with its `offset` from the first. */
#define FOR_TAPS(j, field, ...)                                                                    \
    do {                                                                                           \
        for (int64_t a = 0; a < (field).count[0]; a++)                                             \
            for (int64_t b = 0; b < (field).count[1]; b++) {                                       \
                int64_t offset = a * (j)->steps[0] + b * (j)->steps[1];                            \
                for (int64_t c = 0; c < (field).count[2]; c++, offset += (j)->steps[2]) {          \
                    __VA_ARGS__;                                                                   \
                }                                                                                  \
            }                                                                                      \
    } while (0)

SHG_INLINE shg_vec load_spaced(const shg_real_t *from, int64_t spacing, int lanes) {
    if (spacing == 1) return shg_vload_lanes(from, lanes);
    shg_vec v = {0};
    if (spacing == 2) {
        int low = shg_lanes_of(2 * lanes - 1), high = 2 * lanes - 1 - low;
        return shg_vunzip(shg_vload_lanes(from, low), shg_vload_part(from + low, high), 0);
    }
    for (int i = 0; i < lanes; i++) v[i] = from[i * spacing];
    return v;
}

/* Gives the greatest key in each lane, and sets the offset of its tap. */
SHG_INLINE shg_vec find_winners(const job *j, receptive_field field, int64_t spacing, int lanes,
                                shg_ivec *winners) {
    const shg_real_t *keys = j->keys + field.start;
    shg_vec best = shg_splat(SHG_R(-INFINITY));
    *winners = (shg_ivec){0};
    FOR_TAPS(j, field, {
        shg_vec key = load_spaced(keys + offset, spacing, lanes);
        shg_ivec wins = ~(key <= best) & (best == best); // NOLINT(misc-redundant-expression)
        best = shg_vselect(wins, key, best);
        *winners = (wins & (shg_bits_t)offset) | (~wins & *winners);
    });
    return best;
}

/* The lanes are neighbours along the width. */
SHG_INLINE void pick_along(const job *j, receptive_field field, int64_t output, int lanes) {
    shg_ivec winners;
    shg_vec best = find_winners(j, field, 1, lanes, &winners);
    if (j->pick.adjoint) {
        shg_ivec value = (shg_ivec)shg_vload_lanes(j->from + output, lanes);
        FOR_TAPS(j, field, {
            shg_real_t *to = j->to + field.start + offset;
            shg_vec term = (shg_vec)(value & (winners == (shg_bits_t)offset));
            shg_vstore_lanes(to, shg_vload_lanes(to, lanes) + term, lanes);
        });
        return;
    }
    for (int i = 0; j->from != j->keys && i < lanes; i++)
        best[i] = j->from[field.start + i + winners[i]];
    shg_vstore_lanes(j->to + output, best, lanes);
}

/* The lanes are neighbouring outputs, and `field` is the first's. */
SHG_INLINE void pick_across(const job *j, receptive_field field, int64_t output, int lanes) {
    int64_t width = j->pick.width, spacing = j->pick.taps[2].step * width;
    shg_ivec winners;
    shg_vec best = find_winners(j, field, spacing, lanes, &winners);
    if (!j->pick.adjoint && j->from == j->keys && width == 1) {
        shg_vstore_lanes(j->to + output, best, lanes);
        return;
    }
    for (int i = 0; i < lanes; i++, field.start += spacing, output += width) {
        if (j->pick.adjoint)
            j->to[field.start + winners[i]] += j->from[output];
        else
            j->to[output] = j->from[field.start + winners[i]];
    }
}

SHG_INLINE int64_t find_winner(const job *j, receptive_field field) {
    const shg_real_t *keys = j->keys + field.start;
    int64_t winner = 0;
    FOR_TAPS(j, field,
             winner += (offset - winner) & -(int64_t)shg_key_wins(keys[offset], keys[winner]));
    return field.start + winner;
}

SHG_INLINE void set_taps(receptive_field *field, const job *j, int axis, int64_t row) {
    const shg_pick *p = &j->pick;
    int64_t first = (p->outputs[axis].first + row) * p->taps[axis].step + p->taps[axis].shift;
    shg_tap_range taps = shg_rows_within(&p->inputs[axis], first, first + p->taps[axis].count);
    field->start += taps.begin * j->steps[axis];
    field->count[axis] = taps.end - taps.begin;
}

/* Outputs `first` to `end` of one lane of a line along the last axis. Neighbours with one winner
 * are summed in a double, as a long window may have any number of them. */
static void pick_singly(const job *j, receptive_field line, int64_t output, int64_t first,
                        int64_t end) {
    double sum = 0;
    for (int64_t row = first, previous = -1; row < end; row++) {
        receptive_field field = line;
        set_taps(&field, j, 2, row);
        int64_t winner = find_winner(j, field), own = output + row * j->pick.width;
        if (!j->pick.adjoint) {
            j->to[own] = j->from[winner];
            continue;
        }
        sum = (winner == previous ? sum : j->to[winner]) + j->from[own];
        j->to[previous = winner] = (shg_real_t)sum;
    }
}

SHG_INLINE void pick_line(const job *j, receptive_field line, int64_t output, int64_t first,
                          int64_t end) {
    int64_t width = j->pick.width;
    if (j->by_vectors && !j->across) {
        for (int64_t row = first; row < end; row++)
            SHG_FOR_VECTORS(lane, lanes, width, {
                receptive_field field = line;
                field.start += lane;
                set_taps(&field, j, 2, row);
                pick_along(j, field, output + row * width + lane, lanes);
            });
        return;
    }
    int64_t low = shg_min_i64(shg_max_i64(j->interior.begin, first), end);
    int64_t high = j->by_vectors ? shg_max_i64(shg_min_i64(j->interior.end, end), low) : low;
    for (int64_t lane = 0; lane < width; lane++, line.start++, output++) {
        if (first < low) pick_singly(j, line, output, first, low);
        SHG_FOR_VECTORS(row, lanes, high - low, {
            receptive_field field = line;
            set_taps(&field, j, 2, low + row);
            pick_across(j, field, output + (low + row) * width, lanes);
        });
        if (high < end) pick_singly(j, line, output, high, end);
    }
}

/* Where a band's inputs start on its axis. Together the bands cover the axis. */
static int64_t band_start(const job *j, int64_t band) {
    receptive_field field = {0};
    if (band == j->bands) return j->input_plane;
    if (band > 0) set_taps(&field, j, j->banded, band);
    return field.start;
}

static void pick_bands(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const job own = *(const job *)arg, *j = &own;
    const shg_slab *outputs = j->pick.outputs;
    for (int64_t task = first; task < end; task++) {
        int64_t plane = task / j->bands, band = task % j->bands;
        shg_tap_range rows[SHG_PICK_AXES];
        for (int a = 0; a < SHG_PICK_AXES; a++)
            rows[a] = a == j->banded && j->bands > 1 ? (shg_tap_range){band, band + 1}
                                                     : (shg_tap_range){0, outputs[a].rows};
        if (j->pick.adjoint) {
            int64_t low = band_start(j, band), high = band_start(j, band + 1);
            memset(j->to + plane * j->input_plane + low, 0, (size_t)(high - low) * sizeof *j->to);
        }
        for (int64_t i = rows[0].begin; i < rows[0].end; i++)
            for (int64_t k = rows[1].begin; k < rows[1].end; k++) {
                receptive_field line = {.start = plane * j->input_plane};
                set_taps(&line, j, 0, i);
                set_taps(&line, j, 1, k);
                int64_t output = (i * outputs[1].rows + k) * outputs[2].rows * j->pick.width;
                pick_line(j, line, plane * j->output_plane + output, rows[2].begin, rows[2].end);
            }
    }
}

SHG_REAL_KERNEL(shg_cpu_pick_tap, blocks->dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    if (shg_block_count(blocks) == 0) return SHG_OK;
    job j = {shg_pick_of(blocks, params), blocks[0].data, blocks[1].data, blocks[2].data,
             .bands = 1};
    const shg_pick *p = &j.pick;
    j.input_plane = j.output_plane = p->width;
    j.by_vectors = true;
    j.across = p->width < NARROW;
    double span = 0; /* of a receptive field, whose offsets must fit a lane */
    for (int a = SHG_PICK_AXES - 1; a >= 0; a--) {
        j.steps[a] = j.input_plane;
        j.input_plane *= p->inputs[a].rows;
        j.output_plane *= p->outputs[a].rows;
        j.by_vectors &= !p->adjoint || p->taps[a].count / FEW_READERS <= p->taps[a].step;
        span += (double)j.steps[a] * (double)(p->taps[a].count - 1);
    }
    j.by_vectors &= span <= INT32_MAX;
    int64_t start = p->inputs[2].first, stop = start + p->inputs[2].rows - p->taps[2].count + 1;
    j.interior = shg_rows_within(&p->outputs[2], shg_first_reader(&p->taps[2], start),
                                 shg_first_reader(&p->taps[2], stop));
    j.banded = SHG_PICK_AXES - (int)((const shg_pick_params *)params)->count;
    const shg_taps *outermost = &p->taps[j.banded];
    bool apart = !p->adjoint || outermost->count <= outermost->step;
    if (apart && j.output_plane > 0 && (j.banded < 2 || p->width >= 16 * SHG_LANES))
        j.bands = p->outputs[j.banded].rows;
    int threads = shg_threads_for(device, (double)shg_block_count(&blocks[2]) * COST);
    shg_parallel_for(threads, p->planes * j.bands, pick_bands, &j);
    return SHG_OK;
}
