#include "support/fno_reference.h"

#include <complex.h>
#include <math.h>

#include "kernels/cpu/arena.h"

/* Real number `at` of a dense block, or 0 if the block is absent. */
static double get(const shg_block *block, int64_t at) {
    if (block->ndim == 0) return 0;
    return shg_is_double(block->dtype) ? ((const double *)block->data)[at]
                                       : ((const float *)block->data)[at];
}

static void put(const shg_block *block, int64_t at, double value) {
    if (shg_is_double(block->dtype))
        ((double *)block->data)[at] = value;
    else
        ((float *)block->data)[at] = (float)value;
}

static double complex pair(double real, double imag) {
    union {
        double parts[2];
        double complex value;
    } both = {{real, imag}};
    return both.value;
}

/* Without the care for infinities that makes C's own product slow. */
static double complex times(double complex a, double complex b) {
    return pair(creal(a) * creal(b) - cimag(a) * cimag(b),
                creal(a) * cimag(b) + cimag(a) * creal(b));
}

static double complex get_pair(const shg_block *block, int64_t at) {
    return pair(get(block, 2 * at), get(block, 2 * at + 1));
}

static void put_pair(const shg_block *block, int64_t at, double complex value) {
    put(block, 2 * at, creal(value));
    put(block, 2 * at + 1, cimag(value));
}

static int64_t count_of(const shg_block *block) {
    return block->ndim > 0 ? shg_block_count(block) : 0;
}

static double gelu(double x) {
    return x * erfc(-x * M_SQRT1_2) / 2;
}

static double gelu_derivative(double x) {
    return erfc(-x * M_SQRT1_2) / 2 + x * exp(-x * x / 2) / sqrt(2 * M_PI);
}

/* The transform between a field and its modes, one channel of one sample at a time. */
typedef struct {
    const shg_block *field, *modes;
    double complex *basis[SHG_MAX_DIMS]; /* for each grid axis, (modes, points) */
    double complex *work;                /* two planes */
    int64_t plane;
    shg_buffer *memory;
} transform;

static bool open_transform(shg_device *device, transform *t, const shg_spectral_params *params) {
    const shg_block *field = t->field;
    int64_t tables = 0;
    t->plane = 1;
    for (int d = 2; d < field->ndim; d++) {
        tables += t->modes->shape[d] * field->shape[d];
        t->plane *= shg_max_i64(t->modes->shape[d], field->shape[d]);
    }
    t->memory = shg_device_allocate(device, (size_t)(tables + 2 * t->plane) * sizeof *t->work);
    if (!t->memory) return false;
    t->work = t->memory->data;
    for (int d = 2; d < field->ndim; d++) {
        int64_t n = params->grid[d - 2], slots = t->modes->shape[d];
        bool last = d == field->ndim - 1;
        t->basis[d] = t->work;
        for (int64_t k = 0; k < slots; k++) {
            int64_t f = shg_mode_frequency(k, slots, last);
            double weight = shg_mode_weight(f, n, last, params->inverse);
            for (int64_t p = 0; p < field->shape[d]; p++) {
                double angle = 2 * M_PI * (double)(f * (field->offset[d] + p) % n) / (double)n;
                *t->work++ = pair(weight * cos(angle), -weight * sin(angle));
            }
        }
    }
    return true;
}

/* Transforms each axis of `plane` in turn. The result lies in `plane` or in the plane after it. */
static double complex *transform_plane(const transform *t, double complex *plane, bool to_modes) {
    const shg_block *from = to_modes ? t->field : t->modes, *to = to_modes ? t->modes : t->field;
    double complex *in = plane, *out = plane + t->plane;
    for (int d = 2; d < from->ndim; d++) {
        int64_t outer = shg_product(to->shape + 2, d - 2), points = t->field->shape[d];
        int64_t inner = shg_product(from->shape + d + 1, from->ndim - d - 1);
        memset(out, 0, (size_t)(outer * to->shape[d] * inner) * sizeof *out);
        for (int64_t row = 0; row < outer * to->shape[d]; row++) {
            int64_t i = row % to->shape[d];
            const double complex *source = in + row / to->shape[d] * from->shape[d] * inner;
            for (int64_t j = 0; j < from->shape[d]; j++) {
                double complex factor =
                    to_modes ? t->basis[d][i * points + j] : conj(t->basis[d][j * points + i]);
                if (factor == 0) continue; /* a mode that the grid lacks, whatever it holds */
                for (int64_t k = 0; k < inner; k++)
                    out[row * inner + k] += times(factor, source[j * inner + k]);
            }
        }
        double complex *used = in;
        in = out;
        out = used;
    }
    return in;
}

shg_status shg_reference_truncated_dft(shg_device *device, const shg_block *blocks,
                                       const void *params) {
    const shg_block *modes = &blocks[0], *x = &blocks[1];
    bool activate = ((const shg_spectral_params *)params)->gelu;
    transform t = {.field = x, .modes = modes};
    if (!open_transform(device, &t, params)) return SHG_ERR_MEMORY;
    int64_t channels = x->shape[1], points = shg_field_points(x), kept = shg_field_points(modes);
    for (int64_t row = 0; row < x->shape[0] * channels; row++) {
        double complex *plane = t.work;
        for (int64_t p = 0; p < points; p++) {
            double value = get(x, (row / channels * points + p) * channels + row % channels);
            plane[p] = activate ? gelu(value) : value;
        }
        plane = transform_plane(&t, plane, true);
        for (int64_t k = 0; k < kept; k++) put_pair(modes, row * kept + k, plane[k]);
    }
    shg_device_free(device, t.memory);
    return SHG_OK;
}

/* Sets `y` to the modes' sum, or to zero if they are absent. */
static bool inverse_dft(shg_device *device, const shg_block *y, const shg_block *modes,
                        const shg_spectral_params *params) {
    if (modes->ndim == 0) {
        for (int64_t i = 0; i < count_of(y); i++) put(y, i, 0);
        return true;
    }
    transform t = {.field = y, .modes = modes};
    if (!open_transform(device, &t, params)) return false;
    int64_t channels = y->shape[1], points = shg_field_points(y), kept = shg_field_points(modes);
    for (int64_t row = 0; row < y->shape[0] * channels; row++) {
        double complex *plane = t.work;
        for (int64_t k = 0; k < kept; k++) plane[k] = get_pair(modes, row * kept + k);
        plane = transform_plane(&t, plane, false);
        for (int64_t p = 0; p < points; p++)
            put(y, (row / channels * points + p) * channels + row % channels, creal(plane[p]));
    }
    shg_device_free(device, t.memory);
    return true;
}

/* Writes the sums into `count` blocks, and frees the arena that holds them end to end. */
static shg_status write_sums(shg_arena *arena, const double *next, const shg_block *sums,
                             int count) {
    for (const shg_block *block = sums; block < sums + count; block++)
        for (int64_t i = 0; i < count_of(block); i++) put(block, i, *next++);
    return shg_arena_close(arena);
}

static void read_point(double *to, const shg_block *field, int64_t point, bool activate) {
    for (int64_t c = 0; c < field->shape[1]; c++) {
        double value = get(field, point * field->shape[1] + c);
        to[c] = activate ? gelu(value) : value;
    }
}

static double row_dot(const shg_block *matrix, int64_t row, const double *vector) {
    double sum = 0;
    for (int64_t i = 0; i < matrix->shape[1]; i++)
        sum += get(matrix, row * matrix->shape[1] + i) * vector[i];
    return sum;
}

static double column_dot(const shg_block *matrix, int64_t column, const double *vector) {
    double sum = 0;
    for (int64_t o = 0; o < matrix->shape[0]; o++)
        sum += get(matrix, o * matrix->shape[1] + column) * vector[o];
    return sum;
}

/* Adds one point's terms to the gradients of a layer's weight and bias, where they are present. */
static double *add_layer_sums(double *sums, const shg_block *grads, const double *gy,
                              const double *x) {
    for (int64_t o = 0; o < grads[0].shape[0]; o++)
        for (int64_t i = 0; i < grads[0].shape[1]; i++) *sums++ += gy[o] * x[i];
    for (int64_t o = 0; o < count_of(&grads[1]); o++) *sums++ += gy[o];
    return sums;
}

shg_status shg_reference_block(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_block *y = &blocks[0], *x = &blocks[2], *weight = &blocks[3], *bias = &blocks[4];
    bool activate = ((const shg_spectral_params *)params)->gelu;
    if (!inverse_dft(device, y, &blocks[1], params)) return SHG_ERR_MEMORY;
    shg_arena arena = {.device = device};
    double *work = SHG_ARENA_ZEROS(&arena, double, x->shape[1]);
    if (!work) return SHG_ERR_MEMORY;
    for (int64_t p = 0; p < y->shape[0] * shg_field_points(y); p++) {
        double *a = work;
        read_point(a, x, p, activate);
        for (int64_t o = 0, at = p * y->shape[1]; o < y->shape[1]; o++, at++)
            put(y, at, get(y, at) + row_dot(weight, o, a) + get(bias, o));
    }
    return shg_arena_close(&arena);
}

shg_status shg_reference_block_grad(shg_device *device, const shg_block *blocks,
                                    const void *params) {
    const shg_block *gx = &blocks[0], *gy = &blocks[3], *x = &blocks[5], *weight = &blocks[6];
    bool activate = ((const shg_spectral_params *)params)->gelu;
    if (!inverse_dft(device, gx, &blocks[4], params)) return SHG_ERR_MEMORY;
    int64_t sums = count_of(&blocks[1]) + count_of(&blocks[2]);
    shg_arena arena = {.device = device};
    double *work = SHG_ARENA_ZEROS(&arena, double, sums + x->shape[1] + gy->shape[1]);
    if (!work) return SHG_ERR_MEMORY;
    for (int64_t p = 0; p < x->shape[0] * shg_field_points(x); p++) {
        double *a = work + sums, *g = a + x->shape[1];
        read_point(a, x, p, activate);
        read_point(g, gy, p, false);
        add_layer_sums(work, &blocks[1], g, a);
        for (int64_t i = 0, at = p * gx->shape[1]; i < gx->shape[1]; i++, at++)
            put(gx, at,
                (get(gx, at) + column_dot(weight, i, g)) *
                    (activate ? gelu_derivative(get(x, at)) : 1));
    }
    return write_sums(&arena, work, &blocks[1], 2);
}

shg_status shg_reference_head(shg_device *device, const shg_block *blocks, const void *params) {
    (void)params;
    const shg_block *y = &blocks[0], *x = &blocks[1], *w1 = &blocks[2], *w2 = &blocks[4];
    shg_arena arena = {.device = device};
    double *work = SHG_ARENA_ZEROS(&arena, double, x->shape[1] + w1->shape[0]);
    if (!work) return SHG_ERR_MEMORY;
    for (int64_t p = 0; p < y->shape[0] * shg_field_points(y); p++) {
        double *in = work, *hidden = in + x->shape[1];
        read_point(in, x, shg_corner_point(y, x, p), false);
        for (int64_t h = 0; h < w1->shape[0]; h++)
            hidden[h] = gelu(row_dot(w1, h, in) + get(&blocks[3], h));
        for (int64_t o = 0; o < y->shape[1]; o++)
            put(y, p * y->shape[1] + o, row_dot(w2, o, hidden) + get(&blocks[5], o));
    }
    return shg_arena_close(&arena);
}

shg_status shg_reference_head_grad(shg_device *device, const shg_block *blocks,
                                   const void *params) {
    (void)params;
    const shg_block *gx = &blocks[0], *gy = &blocks[5], *x = &blocks[6], *w1 = &blocks[7],
                    *w2 = &blocks[9];
    int64_t sums = 0, width = x->shape[1], hiddens = w1->shape[0];
    for (int i = 1; i <= 4; i++) sums += count_of(&blocks[i]);
    shg_arena arena = {.device = device};
    double *work = SHG_ARENA_ZEROS(&arena, double, sums + width + 2 * hiddens + gy->shape[1]);
    if (!work) return SHG_ERR_MEMORY;
    for (int64_t i = 0; i < count_of(gx); i++) put(gx, i, 0);
    for (int64_t p = 0; p < gy->shape[0] * shg_field_points(gy); p++) {
        double *in = work + sums, *hidden = in + width;
        double *ghidden = hidden + hiddens, *g = ghidden + hiddens;
        int64_t point = shg_corner_point(gy, x, p);
        read_point(in, x, point, false);
        read_point(g, gy, p, false);
        for (int64_t h = 0; h < hiddens; h++) {
            double before = row_dot(w1, h, in) + get(&blocks[8], h);
            hidden[h] = gelu(before);
            ghidden[h] = column_dot(w2, h, g) * gelu_derivative(before);
        }
        add_layer_sums(add_layer_sums(work, &blocks[1], ghidden, in), &blocks[3], g, hidden);
        for (int64_t i = 0; i < width; i++) put(gx, point * width + i, column_dot(w1, i, ghidden));
    }
    return write_sums(&arena, work, &blocks[1], 4);
}

shg_status shg_reference_mix(shg_device *device, const shg_block *blocks, const void *params) {
    (void)device;
    shg_mix_form form = ((const shg_mix_params *)params)->form;
    shg_mix_shape s = shg_mix_shape_of(blocks, form);
    for (int64_t at = 0; at < s.rows * s.columns * s.modes; at++) {
        int64_t mode = at % s.modes, row = at / s.modes / s.columns,
                column = at / s.modes % s.columns;
        double complex sum = 0;
        for (int64_t k = 0; k < s.depth; k++) {
            double complex a =
                get_pair(&blocks[1], (row * s.a_row + k * s.a_depth) * s.modes + mode);
            double complex b =
                get_pair(&blocks[2], (k * s.b_depth + column * s.b_column) * s.modes + mode);
            sum += times(form == SHG_MIX_AHB ? conj(a) : a, form == SHG_MIX_ABH ? conj(b) : b);
        }
        put_pair(&blocks[0], at, sum);
    }
    return SHG_OK;
}
