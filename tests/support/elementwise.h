/* The rows of elementwise.def, as functions. */
#ifndef SHG_TESTS_ELEMENTWISE_H
#define SHG_TESTS_ELEMENTWISE_H

#include "shardgrad/shardgrad.h"

enum {
    INTEGERS = 1,        /* int64 stays int64, where other ops give float32 */
    BOOLS = 2,           /* and bool stays bool */
    GIVES_BOOL = 4,      /* whatever it takes */
    GIVES_REAL = 8,      /* from complex inputs */
    GIVES_COMPLEX = 16,  /* from real ones */
    POSITIVE = 32,       /* its gradients are checked on positive inputs, and no integer is zero */
    ABSOLUTE_ERROR = 64, /* the error of a result below 1 is absolute, and not relative */
    FIRST_ORDER_RANGE = 128 /* only its first derivative is checked for overflow */
};

typedef struct {
    const char *name;
    int inputs;
    unsigned flags;
    shg_tensor (*call)(shg_tensor x, shg_tensor y);
    double _Complex (*on_reals)(double x, double y);
    double _Complex (*on_complex)(double _Complex x, double _Complex y);
} elementwise_op;

extern const elementwise_op elementwise_ops[];
extern const int elementwise_op_count;

bool takes_complex(const elementwise_op *op);
/* Unlike re + im I, it keeps infinities and the signs of zeros. */
double _Complex pair_of(double re, double im);

#endif
