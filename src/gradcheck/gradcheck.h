/* What the parts of the gradient checker share. */
#ifndef SHG_GRADCHECK_GRADCHECK_H
#define SHG_GRADCHECK_GRADCHECK_H

#include "autograd/op.h"
#include "base/dtype.h"

typedef struct {
    shg_ctx *ctx;
    shg_function function;
    void *user;
    shg_gradcheck_opts opts;
    uint64_t keys_drawn; /* before each call of the function */
    double rounding;     /* of the least precise tensor */
    int order;           /* of the derivative being checked: 1 or 2 */

    int count;
    shg_tensor *inputs;    /* the real and complex ones are leaves */
    shg_tensor *originals; /* their values */
    int leaf_count;
    shg_tensor *leaves;
} shg_checker;

/* One call of the function, weighted at random down to a float64 scalar. For the second order, the
 * weights fall on its gradients. */
typedef struct {
    shg_tensor output, scalar;
    shg_tensor squares; /* the sum of the squares of the scalar's terms */
} shg_probe;

shg_probe shg_checker_probe(const shg_checker *checker, const shg_tensor *inputs);
/* The gradients of a probe's scalar, one for each input; SHG_NONE for those that are no leaves. */
void shg_checker_gradients(const shg_checker *checker, shg_probe probe, shg_tensor *grads);
/* Standard normal values, placed as `x` is once summed, from the checker's numbered stream. */
shg_tensor shg_checker_noise(const shg_checker *checker, shg_tensor x, int stream);

/* Two values that should be equal. */
typedef struct {
    double got, want;
    int64_t element;
    bool imaginary;
} shg_mismatch;

/* How far apart they are: infinite if one is NaN. */
double shg_mismatch_gap(shg_mismatch pair);
/* The pair of the rank where they differ most, since a faulty op may leave replicas unequal. */
shg_mismatch shg_worst_mismatch(shg_ctx *ctx, shg_mismatch mine);

/* Fails the context: "the gradient of input 1 at index (2, 3) is `got`, but `source` `want`", and
 * the inputs' placements. An `input` of -1 is the output. */
void shg_checker_report(const shg_checker *checker, const shg_tensor *inputs, int input,
                        shg_tensor checked, shg_mismatch pair, const char *source);

void shg_check_differences(const shg_checker *checker);
void shg_check_splits(const shg_checker *checker);

static inline shg_tensor shg_widened(shg_tensor x) {
    return shg_cast(x, shg_is_complex(shg_dtype_of(x)) ? SHG_C128 : SHG_F64);
}

#endif
