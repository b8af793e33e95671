/* Each step is taken for a batch of rows before the next, so that their sums across lanes overlap.
 */
#include "kernels/norm/rows.h"

#include <float.h>
#include <math.h>

#include "kernels/cpu/lanes.h"
#include "kernels/cpu/rows.h"
#include "kernels/cpu/vmath.h"

enum { BATCH = 16, BATCH_NUMBERS = 4096, CHUNK = 1024 };

/* Calls `run` on batches of the tile's rows that fit the first cache. */
SHG_INLINE void for_each_batch(const shg_norm_rows *tile, shg_norm_rows_fn *run) {
    if (tile->columns == 0) return;
    shg_norm_rows t = *tile;
    int64_t most = shg_min_i64(shg_ceil_div(BATCH_NUMBERS, t.columns), BATCH);
    for (int64_t first = 0; first < tile->rows; first += most) {
        t.rows = shg_min_i64(most, tile->rows - first);
        t.out = tile->out + first * t.out_pitch;
        t.x = tile->x + first * t.x_pitch;
        if (t.grad) t.grad = tile->grad + first * t.grad_pitch;
        run(&t);
    }
}

/* A row's mean is `mean` + `residual`, so that a large one costs no digits. */
typedef struct {
    _Alignas(64) shg_real_t mean[BATCH], residual[BATCH], scale[BATCH];
} statistics;

SHG_INLINE shg_vec normalized(const statistics *s, int64_t r, shg_vec x) {
    return (x - s->mean[r] - s->residual[r]) * s->scale[r];
}

static void measure_in_double(statistics *s, const shg_norm_rows *t, int64_t r) {
    const shg_real_t *x = t->x + r * t->x_pitch;
    double mean = 0, squares = 0, count = (double)t->columns;
    for (int64_t c = 0; c < t->columns; c++) mean += x[c];
    s->mean[r] = (shg_real_t)(mean / count);
    mean = 0;
    for (int64_t c = 0; c < t->columns; c++) mean += (double)x[c] - s->mean[r];
    mean /= count;
    for (int64_t c = 0; c < t->columns; c++) {
        double centred = (double)x[c] - s->mean[r] - mean;
        squares += centred * centred;
    }
    s->residual[r] = (shg_real_t)mean;
    double scale = 1 / sqrt(squares / count + t->eps), most = SHG_BY_PRECISION(FLT_MAX, DBL_MAX);
    s->scale[r] = (shg_real_t)(scale > most ? most : scale);
}

SHG_INLINE void measure(statistics *s, const shg_norm_rows *t) {
    _Alignas(64) shg_real_t squares[BATCH] = {0};
    shg_real_t share = 1 / (shg_real_t)t->columns;
    memset(s->residual, 0, sizeof s->residual);
    for (int64_t r = 0; r < t->rows; r++) {
        shg_vec sum = {0};
        SHG_FOR_VECTORS(c, n, t->columns, sum += shg_vload_lanes(t->x + r * t->x_pitch + c, n));
        s->mean[r] = shg_vsum(sum) * share;
    }
    for (int64_t r = 0; r < t->rows; r++) {
        shg_vec sum = {0}, sum_of_squares = {0};
        SHG_FOR_VECTORS(c, n, t->columns, {
            shg_vec x = shg_vload_lanes(t->x + r * t->x_pitch + c, n);
            shg_vec centred = shg_vfirst(x - s->mean[r], n, 0);
            sum += centred;
            sum_of_squares += centred * centred;
        });
        s->residual[r] = shg_vsum(sum) * share;
        squares[r] = shg_vsum(sum_of_squares);
    }
    for (int64_t first = 0; first < t->rows; first += SHG_LANES) {
        shg_vec residual = shg_vload(s->residual + first), excess = residual * residual;
        shg_vec variance = shg_vload(squares + first) * share - excess + (shg_real_t)t->eps;
        shg_vstore(s->scale + first, 1 / shg_vsqrt(variance));
        /* The squares overflowed or underflowed, or the row varies less than its mean's rounding.
         */
        shg_ivec lost = ~((variance < SHG_R(INFINITY)) & (variance > excess + SHG_R(1e-30)));
        if (!shg_vany(lost)) continue;
        for (int i = 0; i < shg_lanes_of(t->rows - first); i++)
            if (lost[i]) measure_in_double(s, t, first + i);
    }
}

SHG_INLINE shg_vec load_or(const shg_real_t *row, int64_t c, int lanes, shg_real_t absent) {
    return row ? shg_vload_lanes(row + c, lanes) : shg_splat(absent);
}

SHG_INLINE void add_to(shg_real_t *row, int64_t c, shg_vec v, int lanes) {
    if (row) shg_vstore_lanes(row + c, shg_vload_lanes(row + c, lanes) + v, lanes);
}

SHG_INLINE void layer_norm(const shg_norm_rows *t) {
    statistics s;
    measure(&s, t);
    SHG_FOR_VECTORS(c, n, t->columns, {
        shg_vec weight = load_or(t->weight, c, n, 1), bias = load_or(t->bias, c, n, 0);
        for (int64_t r = 0; r < t->rows; r++) {
            shg_vec z = normalized(&s, r, shg_vload_lanes(t->x + r * t->x_pitch + c, n));
            shg_vstore_lanes(t->out + r * t->out_pitch + c, z * weight + bias, n);
        }
    });
}

/* With u = grad * weight, x's gradient is (u - mean(u) - z mean(u z)) * scale. */
SHG_INLINE void layer_norm_backward(const shg_norm_rows *t) {
    statistics s;
    measure(&s, t);
    shg_real_t shift[BATCH], projection[BATCH], share = 1 / (shg_real_t)t->columns;
    for (int64_t r = 0; r < t->rows; r++) {
        shg_vec sum = {0}, moment = {0};
        SHG_FOR_VECTORS(c, n, t->columns, {
            shg_vec z = normalized(&s, r, shg_vload_lanes(t->x + r * t->x_pitch + c, n));
            shg_vec u = shg_vload_lanes(t->grad + r * t->grad_pitch + c, n);
            u *= load_or(t->weight, c, n, 1);
            sum += u;
            moment += u * shg_vfirst(z, n, 0);
        });
        shift[r] = shg_vsum(sum) * share;
        projection[r] = shg_vsum(moment) * share;
    }
    SHG_FOR_VECTORS(c, n, t->columns, {
        shg_vec weight = load_or(t->weight, c, n, 1), weight_grad = {0}, bias_grad = {0};
        for (int64_t r = 0; r < t->rows; r++) {
            shg_vec z = normalized(&s, r, shg_vload_lanes(t->x + r * t->x_pitch + c, n));
            shg_vec g = shg_vload_lanes(t->grad + r * t->grad_pitch + c, n);
            weight_grad += g * z;
            bias_grad += g;
            shg_vstore_lanes(t->out + r * t->out_pitch + c,
                             (g * weight - shift[r] - z * projection[r]) * s.scale[r], n);
        }
        add_to(t->weight_grad, c, weight_grad, n);
        add_to(t->bias_grad, c, bias_grad, n);
    });
}

/* A NaN need not win the maximum: it spoils the sum, and so the whole row. */
SHG_INLINE void softmax(const shg_norm_rows *t) {
    shg_real_t greatest[BATCH], scale[BATCH];
    for (int64_t r = 0; r < t->rows; r++) {
        shg_vec most = shg_splat(SHG_R(-INFINITY));
        SHG_FOR_VECTORS(c, n, t->columns, {
            shg_vec x = shg_vload_lanes(t->x + r * t->x_pitch + c, n);
            most = shg_vmax(most, shg_vfirst(x, n, SHG_R(-INFINITY)));
        });
        greatest[r] = shg_vgreatest(most)[0];
    }
    for (int64_t r = 0; r < t->rows; r++) {
        double total = 0;
        for (int64_t first = 0; first < t->columns; first += CHUNK) {
            const shg_real_t *x = t->x + r * t->x_pitch + first;
            shg_vec sum = {0};
            SHG_FOR_VECTORS(c, n, shg_min_i64(CHUNK, t->columns - first), {
                shg_vec e = shg_vexp(shg_vfirst(shg_vload_lanes(x + c, n) - greatest[r], n, 0));
                shg_vstore_lanes(t->out + r * t->out_pitch + first + c, e, n);
                sum += shg_vfirst(e, n, 0);
            });
            total += shg_vsum(sum);
        }
        scale[r] = 1 / (shg_real_t)total;
    }
    for (int64_t r = 0; r < t->rows; r++) {
        shg_real_t *y = t->out + r * t->out_pitch;
        SHG_FOR_VECTORS(c, n, t->columns,
                        shg_vstore_lanes(y + c, shg_vload_lanes(y + c, n) * scale[r], n));
    }
}

SHG_INLINE void softmax_backward(const shg_norm_rows *t) {
    shg_real_t mean[BATCH];
    for (int64_t r = 0; r < t->rows; r++) {
        const shg_real_t *y = t->x + r * t->x_pitch, *g = t->grad + r * t->grad_pitch;
        if (t->columns > CHUNK) {
            mean[r] = (shg_real_t)shg_dot(y, g, t->columns);
            continue;
        }
        shg_vec sum = {0};
        SHG_FOR_VECTORS(c, n, t->columns,
                        sum += shg_vload_lanes(y + c, n) * shg_vload_lanes(g + c, n));
        mean[r] = shg_vsum(sum);
    }
    for (int64_t r = 0; r < t->rows; r++)
        SHG_FOR_VECTORS(c, n, t->columns, {
            shg_vec y = shg_vload_lanes(t->x + r * t->x_pitch + c, n);
            shg_vec g = shg_vload_lanes(t->grad + r * t->grad_pitch + c, n);
            shg_vstore_lanes(t->out + r * t->out_pitch + c, y * (g - mean[r]), n);
        });
}

void shg_layer_norm_rows(const shg_norm_rows *tile) {
    for_each_batch(tile, layer_norm);
}

void shg_layer_norm_backward_rows(const shg_norm_rows *tile) {
    for_each_batch(tile, layer_norm_backward);
}

void shg_softmax_rows(const shg_norm_rows *tile) {
    for_each_batch(tile, softmax);
}

void shg_softmax_backward_rows(const shg_norm_rows *tile) {
    for_each_batch(tile, softmax_backward);
}
