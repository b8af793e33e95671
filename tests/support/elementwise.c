#include "support/elementwise.h"

#include <complex.h>
#include <math.h>

#include "base/util.h"

#define NONE NAN

#define OP(name, inputs, flags, call, real_reference, complex_reference)                           \
    static shg_tensor call_##name(shg_tensor x, shg_tensor y) {                                    \
        (void)y;                                                                                   \
        return call;                                                                               \
    }                                                                                              \
    static double _Complex on_reals_##name(double x, double y) {                                   \
        (void)x, (void)y;                                                                          \
        return real_reference;                                                                     \
    }                                                                                              \
    static double _Complex on_complex_##name(double _Complex x, double _Complex y) {               \
        (void)x, (void)y;                                                                          \
        return complex_reference;                                                                  \
    }
#include "support/elementwise.def"
#undef OP

const elementwise_op elementwise_ops[] = {
#define OP(name, inputs, flags, ...)                                                               \
    {#name, inputs, flags, call_##name, on_reals_##name, on_complex_##name},
#include "support/elementwise.def" /* NOLINT(readability-duplicate-include) */
};
const int elementwise_op_count = SHG_LENGTH(elementwise_ops);

bool takes_complex(const elementwise_op *op) {
    return !isnan(creal(op->on_complex(1, 1)));
}

double _Complex pair_of(double re, double im) {
    double _Complex z;
    memcpy(&z, (double[]){re, im}, sizeof z);
    return z;
}
