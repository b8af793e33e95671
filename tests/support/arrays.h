/* For tests of kernels: a bare device, and host arrays with awkward strides to run them on. */
#ifndef SHG_TESTS_ARRAYS_H
#define SHG_TESTS_ARRAYS_H

#include "device/device.h"
#include "support/testing.h"

typedef struct {
    shg_device device;
    uint64_t draws;
    char label[64]; /* starts the message of a failure */
} rig;

/* A test whose *state is a rig, with three threads. */
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, open_rig, close_rig)
int open_rig(void **state);
int close_rig(void **state);

typedef struct {
    shg_block block;
    char *memory;
    size_t bytes;
    const rig *owner;
} array;

typedef struct {
    double re, im;
} pair;

int64_t random_below(rig *r, int64_t bound);
/* Up to five axes and about `elements` elements; now and then empty. */
shg_dims random_shape(rig *r, int64_t elements);
/* Small values. The axes may be permuted, padded, stepped or reversed, and broadcast if allowed. */
array random_array(rig *r, shg_dtype dtype, shg_dims shape, bool may_broadcast);
/* Scatters zeros, infinities, NaNs, and very large and small numbers over a real array. */
void add_special_values(rig *r, array *x);
void free_arrays(array *xs, int count);

/* Runs a kernel on the device's copies of `xs`, and brings back the first. It fails if memory
 * between that one's elements has changed. */
void run_kernel(rig *r, const shg_kernel *kernel, array *xs, int count, const void *params);

/* The same for blocks with no negative stride, on any device. All of them come back. */
void launch_from_host(shg_device *device, const shg_kernel *kernel, const shg_block *blocks,
                      int count, const void *params);

/* By row-major index. The error allowed is tolerance * (1 + |want|). */
pair element(const array *x, int64_t index);
void expect_element(const array *x, int64_t index, pair want, double tolerance);

#endif
