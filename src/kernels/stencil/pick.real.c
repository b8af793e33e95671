/* Max pooling and its adjoint, on up to three axes in one pass. Vectors run along the width. Where
 * that is too narrow, as in planar tensors, one number is taken at a time. */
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
    bool by_vectors;
} job;

/* The taps of one output: the first's offset in the keys, and their number on each axis. */
typedef struct {
    int64_t start, count[SHG_PICK_AXES];
} receptive_field;

/* Runs the statement for each tap in row-major order, with its offset `at` and its `number`. */
#define FOR_TAPS(j, field, ...)                                                                    \
    do {                                                                                           \
        shg_bits_t number = 0;                                                                     \
        for (int64_t a = 0; a < (field).count[0]; a++)                                             \
            for (int64_t b = 0; b < (field).count[1]; b++) {                                       \
                int64_t at = (field).start + a * (j)->steps[0] + b * (j)->steps[1];                \
                for (int64_t c = 0; c < (field).count[2]; c++, at += (j)->steps[2], number++) {    \
                    __VA_ARGS__;                                                                   \
                }                                                                                  \
            }                                                                                      \
    } while (0)

SHG_INLINE void pick_vector(const job *j, receptive_field field, int64_t output, int lanes) {
    shg_vec best = shg_vload_lanes(j->keys + field.start, lanes);
    shg_ivec winner = {0};
    FOR_TAPS(j, field, {
        shg_vec key = shg_vload_lanes(j->keys + at, lanes);
        shg_ivec wins = ~(key <= best) & (best == best); // NOLINT(misc-redundant-expression)
        best = shg_vselect(wins, key, best);
        winner = (wins & number) | (~wins & winner);
    });
    if (j->pick.adjoint) {
        shg_ivec value = (shg_ivec)shg_vload_lanes(j->from + output, lanes);
        FOR_TAPS(j, field, {
            shg_vec sum =
                shg_vload_lanes(j->to + at, lanes) + (shg_vec)(value & (winner == number));
            shg_vstore_lanes(j->to + at, sum, lanes);
        });
        return;
    }
    if (j->from != j->keys)
        FOR_TAPS(j, field,
                 best = shg_vselect(winner == number, shg_vload_lanes(j->from + at, lanes), best));
    shg_vstore_lanes(j->to + output, best, lanes);
}

SHG_INLINE int64_t find_winner(const job *j, receptive_field field) {
    int64_t winner = field.start;
    FOR_TAPS(j, field,
             winner += (at - winner) & -(int64_t)shg_key_wins(j->keys[at], j->keys[winner]));
    return winner;
}

SHG_INLINE void set_taps(receptive_field *field, const job *j, int axis, int64_t row) {
    const shg_pick *p = &j->pick;
    int64_t first = (p->outputs[axis].first + row) * p->taps[axis].step + p->taps[axis].shift;
    shg_tap_range taps = shg_rows_within(&p->inputs[axis], first, first + p->taps[axis].count);
    field->start += taps.begin * j->steps[axis];
    field->count[axis] = taps.end - taps.begin;
}

/* Outputs `first` to `end` of a line along the last axis. Neighbours with one winner are summed in
 * a double, as a long window may have any number of them. */
SHG_INLINE void pick_line(const job *j, receptive_field line, int64_t output, int64_t first,
                          int64_t end) {
    int64_t width = j->pick.width;
    for (int64_t row = first; j->by_vectors && row < end; row++)
        SHG_FOR_VECTORS(lane, lanes, width, {
            receptive_field field = line;
            field.start += lane;
            set_taps(&field, j, 2, row);
            pick_vector(j, field, output + row * width + lane, lanes);
        });
    for (int64_t lane = 0; !j->by_vectors && lane < width; lane++, line.start++) {
        double sum = 0;
        for (int64_t row = first, previous = -1; row < end; row++) {
            receptive_field field = line;
            set_taps(&field, j, 2, row);
            int64_t winner = find_winner(j, field), own = output + row * width + lane;
            if (!j->pick.adjoint) {
                j->to[own] = j->from[winner];
                continue;
            }
            sum = (winner == previous ? sum : j->to[winner]) + j->from[own];
            j->to[previous = winner] = (shg_real_t)sum;
        }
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
    j.by_vectors = p->width >= NARROW;
    double taps = 1;
    for (int a = SHG_PICK_AXES - 1; a >= 0; a--) {
        j.steps[a] = j.input_plane;
        j.input_plane *= p->inputs[a].rows;
        j.output_plane *= p->outputs[a].rows;
        j.by_vectors &= !p->adjoint || p->taps[a].count / FEW_READERS <= p->taps[a].step;
        taps *= (double)p->taps[a].count;
    }
    j.by_vectors &= taps <= INT32_MAX;
    j.banded = SHG_PICK_AXES - (int)((const shg_pick_params *)params)->count;
    const shg_taps *outermost = &p->taps[j.banded];
    bool apart = !p->adjoint || outermost->count <= outermost->step;
    if (apart && j.output_plane > 0 && (j.banded < 2 || p->width >= 16 * SHG_LANES))
        j.bands = p->outputs[j.banded].rows;
    int threads = shg_threads_for(device, (double)shg_block_count(&blocks[2]) * COST);
    shg_parallel_for(threads, p->planes * j.bands, pick_bands, &j);
    return SHG_OK;
}
