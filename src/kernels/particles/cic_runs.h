/* Cloud-in-cell for a run of particles at once, on two or three axes.
 *
 * The arithmetic is in vectors, and the field is visited in rows: the two cells that lie side by
 * side on its last axis. That serves the plain particles: those that are near, within a period of
 * the grid, and not astride its last axis's seam. kernels/particles/cloud.h takes the few that are
 * left.
 */
#ifndef SHG_KERNELS_PARTICLES_CIC_RUNS_H
#define SHG_KERNELS_PARTICLES_CIC_RUNS_H

#include "kernels/cpu/simd.h"
#include "kernels/particles/cloud.h"

enum { RUN = 64, ROWS = 1 << (SHG_CIC_AXES - 1), LANES = SHG_LANES };
enum { SMALL = 1 << 29 }; /* sums of a few indices below this fit 32 bits */

typedef real reals __attribute__((vector_size(LANES * sizeof(real)), may_alias));
typedef int32_t ints __attribute__((vector_size(LANES * sizeof(int32_t)), may_alias));
#define REALS(array, p) (*(reals *)((array) + (p)))
#define INTS(array, p) (*(ints *)((array) + (p)))

/* The kernel's arguments. */
typedef struct {
    shg_cic_params params;
    int64_t particles, channels, strides[SHG_CIC_AXES + 1];
    int axes;
    bool by_runs; /* the field and the grid suit this file */
    const real *positions;
    real *field, *values, *result;
    /* For painting in float32: see is_crowded(). */
    uint8_t *visits; /* for each element */
    double *spill;   /* shaped as the field */
    bool *spilled; /* for each plane, whether its part of the spill has been zeroed and is in use */
} task;

typedef struct {
    _Alignas(64) real weights[SHG_CIC_AXES][2][RUN];
    int32_t cells[SHG_CIC_AXES][2][RUN]; /* in the block */
    int32_t plain[RUN];                  /* all ones, or zero */
    int32_t offsets[ROWS][RUN];          /* zero if the particle is not plain */
} run_clouds;

/* As shg_cic_locate(), for positions that wait in weights[a][1]. A stray's cell is SMALL. */
static void locate_axis(run_clouds *run, const shg_cic_params *params, int a) {
    const shg_cic_axis *axis = &params->axes[a];
    int32_t period = (int32_t)axis->period, start = (int32_t)axis->start;
    int32_t wrap_at = axis->whole ? period : -1;
    real linear = params->derivatives >> a & 1 ? 0 : 1;
    for (int p = 0; p < RUN; p += LANES) {
        reals x = REALS(run->weights[a][1], p);
        __typeof__(x < 0) small = x * x < (real)SMALL * SMALL;
        x = (reals)((__typeof__(small))x & small);
        ints cell = __builtin_convertvector(x, ints);
        cell += __builtin_convertvector(x < __builtin_convertvector(cell, reals), ints);
        reals high = (x - __builtin_convertvector(cell, reals)) * linear + (1 - linear);
        cell += (cell >> 31 & period) - start;
        cell += cell >> 31 & period;
        cell -= (period - 1 - cell) >> 31 & period;
        ints stray = (cell | (period - 1 - cell)) >> 31 | ~__builtin_convertvector(small, ints);
        cell = (cell & ~stray) | (stray & SMALL);
        INTS(run->cells[a][0], p) = cell;
        INTS(run->cells[a][1], p) = (cell + 1) & (cell + 1 != wrap_at);
        REALS(run->weights[a][0], p) = linear - high;
        REALS(run->weights[a][1], p) = high;
    }
}

SHG_INLINE void load_positions(run_clouds *restrict run, const real *restrict positions, int axes) {
    for (int p = 0; p < RUN; p++) {
        SHG_CLOUD_UNROLL
        for (int a = 0; a < axes; a++) run->weights[a][1][p] = positions[p * axes + a];
    }
}

/* Returns a bit for each particle that is not plain. */
SHG_INLINE uint64_t locate_run(run_clouds *restrict run, const task *t, int64_t first, int axes) {
    load_positions(run, t->positions + first * axes, axes);
    for (int a = 0; a < axes; a++) locate_axis(run, &t->params, a);
    int last = axes - 1;
    for (int p = 0; p < RUN; p += LANES) {
        ints plain = INTS(run->cells[last][1], p) != 0;
        for (int a = 0; a < axes; a++)
            plain &= (INTS(run->cells[a][0], p) - (int32_t)t->params.axes[a].cells) >> 31;
        INTS(run->plain, p) = plain;
        for (int k = 0; k < 1 << last; k++) {
            ints offset = {0};
            for (int a = 0; a < axes; a++)
                offset += (INTS(run->cells[a][k >> a & 1], p) & plain) * (int32_t)t->strides[a];
            INTS(run->offsets[k], p) = offset;
        }
    }
    static const uint32_t bits[32] = {
#define FOUR_BITS(at) 1U << (at), 2U << (at), 4U << (at), 8U << (at)
        FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
        FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};
    uint32_t low = 0, high = 0;
    for (int p = 0; p < 32; p++) {
        low |= bits[p] & ~(uint32_t)run->plain[p];
        high |= bits[p] & ~(uint32_t)run->plain[32 + p];
    }
    return (uint64_t)high << 32 | low;
}

SHG_INLINE struct shg_cloud weights_of(const run_clouds *run, int p, int axes) {
    struct shg_cloud cloud;
    SHG_CLOUD_UNROLL
    for (int a = 0; a < axes; a++) {
        cloud.weights[a][0] = run->weights[a][0][p];
        cloud.weights[a][1] = run->weights[a][1][p];
    }
    return cloud;
}

typedef real two __attribute__((vector_size(2 * sizeof(real)), aligned(sizeof(real)), may_alias));

/* Counts a visit to a cell. Any number of particles may crowd into one, and a float32 sum of them
 * would lose digits. So after the first few, their terms go to a float64 array. */
SHG_INLINE bool is_crowded(uint8_t *visits, int64_t offset) {
    enum { FEW_VISITS = 48 };
    if (SHG_BY_PRECISION(false, true)) return false;
    if (__builtin_expect(visits[offset] == FEW_VISITS, 0)) return true;
    visits[offset]++;
    return false;
}

/* Adds `weight` times the values, or ones, to adjacent elements. */
static void spill(const task *t, int64_t offset, const real *values, int64_t count, real weight) {
    int64_t size = t->strides[0], plane = offset / size;
    if (!t->spilled[plane]) memset(t->spill + plane * size, 0, (size_t)size * sizeof *t->spill);
    t->spilled[plane] = true;
    for (int64_t i = 0; i < count; i++) t->spill[offset + i] += (values ? values[i] : 1) * weight;
}

/* Paints onto planes [low, high) of the field. A row is as many pairs of numbers as channels. */
SHG_INLINE void paint_run(const run_clouds *restrict run, const task *t, int64_t first, int64_t low,
                          int64_t high, int channels, int axes) {
    int last = axes - 1;
    _Alignas(64) real ones[RUN];
    _Alignas(64) real weights[ROWS][RUN], rows[RUN * 2 * SHG_CIC_AXES];
    for (int p = 0; p < RUN; p++) ones[p] = 1;
    const real *restrict values = t->values ? t->values + first * channels : ones;
    for (int p = 0; p < RUN; p++) {
        struct shg_cloud cloud = weights_of(run, p, axes);
        SHG_CLOUD_UNROLL
        for (int k = 0; k < 1 << last; k++) weights[k][p] = shg_corner_weight(&cloud, k, last);
    }
    for (int p = 0; p < RUN; p++) {
        SHG_CLOUD_UNROLL
        for (int i = 0; i < 2 * channels; i++)
            rows[2 * channels * p + i] =
                values[p * channels + i % channels] * run->weights[last][i / channels][p];
    }
    real *field = t->field;
    uint8_t *visits = t->visits;
    for (int p = 0; p < RUN; p++) {
        const two *row = (const two *)rows + p * channels;
        SHG_CLOUD_UNROLL
        for (int side = 0; side < 2; side++) {
            int64_t plane = run->cells[0][side][p] | ~run->plain[p];
            if ((uint64_t)(plane - low) >= (uint64_t)(high - low)) continue;
            if (is_crowded(visits, run->offsets[side][p])) {
                for (int k = side; k < 1 << last; k += 2)
                    spill(t, run->offsets[k][p], (const real *)row, 2 * channels, weights[k][p]);
                continue;
            }
            SHG_CLOUD_UNROLL
            for (int k = side; k < 1 << last; k += 2) {
                two *cells = (two *)(field + run->offsets[k][p]);
                real weight = weights[k][p];
                SHG_CLOUD_UNROLL
                for (int c = 0; c < channels; c++) cells[c] += row[c] * weight;
            }
        }
    }
}

/* Copies one channel of each particle's rows. Plain loads beat a CPU's gather instructions. */
static void fetch_rows(two (*restrict rows)[RUN], const run_clouds *run, const task *t, int64_t c) {
    const real *field = t->field + c * t->strides[t->axes];
    int64_t step = t->strides[t->axes - 1];
    const int32_t *offsets = (const int32_t *)run->offsets;
    int count = RUN << (t->axes - 1);
    if (step == 1) {
        SHG_CLOUD_UNROLL
        for (int i = 0; i < count; i++) ((two *)rows)[i] = *(const two *)(field + offsets[i]);
        return;
    }
    for (int i = 0; i < count; i++)
        ((two *)rows)[i] = (two){field[offsets[i]], field[offsets[i] + step]};
}

/* A particle's corners, in the order of shg_cloud_blend(). */
SHG_INLINE void corners_of(real *corners, const real *rows, int p, int axes) {
    SHG_CLOUD_UNROLL
    for (int k = 0; k < 1 << axes; k++)
        corners[k] = rows[2 * (k % (1 << (axes - 1)) * RUN + p) + (k >> (axes - 1))];
}

/* A channel at a time, so that planes of channels do not compete for the cache's sets. */
SHG_INLINE void read_run(const run_clouds *restrict run, const task *t, int64_t first, int axes) {
    _Alignas(64) two rows[ROWS][RUN];
    _Alignas(64) real found[RUN];
    for (int64_t c = 0, channels = t->channels; c < channels; c++) {
        fetch_rows(rows, run, t, c);
        for (int p = 0; p < RUN; p++) {
            struct shg_cloud cloud = weights_of(run, p, axes);
            real corners[2 * ROWS];
            corners_of(corners, (const real *)rows, p, axes);
            found[p] = shg_cloud_blend(&cloud, corners, -1, axes);
        }
        real *values = t->values + first * channels + c;
        SHG_CLOUD_UNROLL
        for (int p = 0; p < RUN; p++) values[p * channels] = found[p];
    }
}

SHG_INLINE void position_grad_run(const run_clouds *restrict run, const task *t, int64_t first,
                                  int axes) {
    _Alignas(64) two rows[ROWS][RUN], values[RUN];
    _Alignas(64) real sums[ROWS][2 * RUN];
    memset(sums, 0, sizeof sums);
    for (int64_t c = 0; c < t->channels; c++) {
        fetch_rows(rows, run, t, c);
        for (int p = 0; p < RUN; p++) {
            real value = t->values ? t->values[(first + p) * t->channels + c] : 1;
            values[p] = (two){value, value};
        }
        for (int k = 0; k < 1 << (axes - 1); k++)
            for (int i = 0; i < 2 * RUN; i += LANES)
                REALS(sums[k], i) += REALS((real *)values, i) * REALS((real *)rows[k], i);
    }
    real *restrict result = t->result + first * axes;
    for (int p = 0; p < RUN; p++) {
        struct shg_cloud cloud = weights_of(run, p, axes);
        SHG_CLOUD_UNROLL
        for (int a = 0; a < axes; a++) {
            real corners[2 * ROWS];
            corners_of(corners, (const real *)sums, p, axes);
            result[p * axes + a] = shg_cloud_blend(&cloud, corners, a, axes);
        }
    }
}

#endif
