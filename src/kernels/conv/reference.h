/* The convolution one element at a time, in double precision: the definition that the fast kernels
 * are tested against, and the GPU's plain kernel. */
#ifndef SHG_KERNELS_CONV_REFERENCE_H
#define SHG_KERNELS_CONV_REFERENCE_H

#include "kernels/conv/kernel.h"
#include "kernels/shared.h"

SHG_SHARED double shg_conv_get(const shg_conv_problem *p, const void *data, int64_t at) {
    return p->dtype == SHG_F64 ? ((const double *)data)[at] : ((const float *)data)[at];
}

SHG_SHARED void shg_conv_put(const shg_conv_problem *p, void *data, int64_t at, double value) {
    if (p->dtype == SHG_F64)
        ((double *)data)[at] = value;
    else
        ((float *)data)[at] = (float)value;
}

SHG_SHARED int64_t shg_conv_cells(const shg_conv_array *array) {
    return array->size[2] * array->size[3] * array->size[4];
}

/* An element of an array: its first two indices, and its cell. */
typedef struct {
    int64_t outer, channel, cell[SHG_CONV_AXES];
} shg_conv_index;

/* Sets the cell and the outer index from their row-major number. */
SHG_SHARED shg_conv_index shg_conv_unravel(const shg_conv_array *array, int64_t number,
                                           int64_t channel) {
    shg_conv_index i;
    for (int a = SHG_CONV_AXES - 1; a >= 0; a--) {
        i.cell[a] = number % array->size[a + 2];
        number /= array->size[a + 2];
    }
    i.outer = number;
    i.channel = channel;
    return i;
}

SHG_SHARED int64_t shg_conv_at(const shg_conv_array *array, const shg_conv_index *i) {
    int64_t at = i->outer * array->step[0] + i->channel * array->step[1];
    for (int a = 0; a < SHG_CONV_AXES; a++) at += i->cell[a] * array->step[a + 2];
    return at;
}

/* Sets the cell of x that a cell of y reads through a tap. False if it is padding. */
SHG_SHARED bool shg_conv_reads(const shg_conv_problem *p, const shg_conv_index *y,
                               const shg_conv_index *tap, shg_conv_index *x) {
    for (int a = 0; a < SHG_CONV_AXES; a++) {
        x->cell[a] = y->cell[a] * p->stride[a] + tap->cell[a] * p->dilation[a] - p->pad[a];
        if (x->cell[a] < 0 || x->cell[a] >= p->x.size[a + 2]) return false;
    }
    return true;
}

/* The converse. False if no cell of y reads it so. */
SHG_SHARED bool shg_conv_read_by(const shg_conv_problem *p, const shg_conv_index *x,
                                 const shg_conv_index *tap, shg_conv_index *y) {
    for (int a = 0; a < SHG_CONV_AXES; a++) {
        int64_t scaled = x->cell[a] + p->pad[a] - tap->cell[a] * p->dilation[a];
        y->cell[a] = scaled / p->stride[a];
        if (scaled < 0 || scaled % p->stride[a] != 0 || y->cell[a] >= p->y.size[a + 2])
            return false;
    }
    return true;
}

/* The index of the forward or backward-data pass's element `number`, counted with the channels
 * innermost. */
SHG_SHARED shg_conv_index shg_conv_result_index(const shg_conv_problem *p, int64_t number) {
    const shg_conv_array *result = p->pass == SHG_CONV_FORWARD ? &p->y : &p->x;
    return shg_conv_unravel(result, number / result->size[1], number % result->size[1]);
}

/* That element's sum, before its bias. */
SHG_SHARED double shg_conv_sum(const shg_conv_problem *p, int64_t number) {
    bool forward = p->pass == SHG_CONV_FORWARD;
    const shg_conv_array *operand = forward ? &p->x : &p->y;
    int across = forward ? 0 : 1, along = 1 - across;
    shg_conv_index to = shg_conv_result_index(p, number), from = to;
    int64_t group = to.channel / p->w.size[across];
    int64_t first_w = group * p->group_step + to.channel % p->w.size[across] * p->w.step[across];
    from.channel = group * p->w.size[along];
    double sum = 0;
    for (int64_t t = 0; t < shg_conv_cells(&p->w); t++) {
        shg_conv_index tap = shg_conv_unravel(&p->w, t, 0);
        if (!(forward ? shg_conv_reads(p, &to, &tap, &from)
                      : shg_conv_read_by(p, &to, &tap, &from)))
            continue;
        int64_t w_at = first_w + shg_conv_at(&p->w, &tap), at = shg_conv_at(operand, &from);
        for (int64_t c = 0; c < p->w.size[along]; c++)
            sum += shg_conv_get(p, p->w.data, w_at + c * p->w.step[along]) *
                   shg_conv_get(p, operand->data, at + c * operand->step[1]);
    }
    return sum;
}

/* Adds the bias to that sum, applies GELU, and writes the element. */
SHG_SHARED void shg_conv_finish(const shg_conv_problem *p, int64_t number, double sum) {
    const shg_conv_array *result = p->pass == SHG_CONV_FORWARD ? &p->y : &p->x;
    if (p->bias) sum += shg_conv_get(p, p->bias, number % result->size[1] * p->bias_step);
    if (p->before_gelu) shg_conv_put(p, p->before_gelu, number, sum);
    shg_conv_put(p, result->data, number, p->gelu ? 0.5 * sum * erfc(-M_SQRT1_2 * sum) : sum);
}

/* Terms first, first + step, ... of the sum for the backward-weights pass's element `number`, in
 * row-major order.
 */
SHG_SHARED double shg_conv_weight_sum(const shg_conv_problem *p, int64_t number, int64_t first,
                                      int64_t step) {
    shg_conv_index tap = shg_conv_unravel(&p->w, number, 0);
    int64_t output = tap.outer / p->w.size[1];
    int64_t input = output / p->w.size[0] * p->w.size[1] + tap.outer % p->w.size[1];
    double sum = 0;
    for (int64_t i = first; i < p->y.size[0] * shg_conv_cells(&p->y); i += step) {
        shg_conv_index y = shg_conv_unravel(&p->y, i, output), x = y;
        x.channel = input;
        if (shg_conv_reads(p, &y, &tap, &x))
            sum += shg_conv_get(p, p->x.data, shg_conv_at(&p->x, &x)) *
                   shg_conv_get(p, p->y.data, shg_conv_at(&p->y, &y));
    }
    return sum;
}

#endif
