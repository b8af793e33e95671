/* The loop of a scan, which the CPU and CUDA share. */
#ifndef SHG_KERNELS_SCAN_LINES_H
#define SHG_KERNELS_SCAN_LINES_H

#include "kernels/axes.h"
#include "kernels/scan/kernel.h"

/* A scan of real numbers or integers. The parts of complex numbers are lines of their own. */
typedef struct {
    shg_dtype dtype;
    int64_t length;
    void *data[SHG_SCAN_BLOCKS];    /* null if absent */
    int64_t steps[SHG_SCAN_BLOCKS]; /* along a line */
    shg_loops lines;
} shg_scan_plan;

SHG_BEGIN_DECLS

void shg_plan_scan(shg_scan_plan *plan, const shg_block *blocks, const shg_scan_params *params);

SHG_END_DECLS

/* Defines a function that scans `width` lines side by side, with room for them in `sums`. `at` has
 * the first one's offset in each block, and `apart` the offset from each line to the next. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SHG_DEFINE_SCAN(name, type, wide)                                                          \
    SHG_SHARED void name(const shg_scan_plan *plan, const int64_t *at, const int64_t *apart,       \
                         int width, wide *sums) {                                                  \
        type *out = (type *)plan->data[SHG_SCAN_OUT];                                              \
        wide *totals = (wide *)plan->data[SHG_SCAN_TOTALS];                                        \
        const type *in = (const type *)plan->data[SHG_SCAN_IN];                                    \
        const wide *carry = (const wide *)plan->data[SHG_SCAN_CARRY];                              \
        int64_t from = at[SHG_SCAN_IN], from_step = plan->steps[SHG_SCAN_IN];                      \
        int64_t to = at[SHG_SCAN_OUT], to_step = plan->steps[SHG_SCAN_OUT];                        \
        for (int j = 0; j < width; j++)                                                            \
            sums[j] = carry ? carry[at[SHG_SCAN_CARRY] + j * apart[SHG_SCAN_CARRY]] : 0;           \
        for (int64_t left = plan->length; left > 0; left--, from += from_step, to += to_step) {    \
            for (int j = 0; j < width; j++) sums[j] += in[from + j * apart[SHG_SCAN_IN]];          \
            for (int j = 0; out && j < width; j++)                                                 \
                out[to + j * apart[SHG_SCAN_OUT]] = (type)sums[j];                                 \
        }                                                                                          \
        for (int j = 0; totals && j < width; j++)                                                  \
            totals[at[SHG_SCAN_TOTALS] + j * apart[SHG_SCAN_TOTALS]] = sums[j];                    \
    }
// NOLINTEND(bugprone-macro-parentheses)

SHG_DEFINE_SCAN(shg_scan_floats, float, double)
SHG_DEFINE_SCAN(shg_scan_doubles, double, double)
SHG_DEFINE_SCAN(shg_scan_integers, uint64_t, uint64_t) /* overflow wraps around */

#endif
