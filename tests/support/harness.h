/* What tests that run on several ranks share. */
#ifndef SHG_TESTS_HARNESS_H
#define SHG_TESTS_HARNESS_H

#include "shardgrad/shardgrad.h"
#include "support/testing.h"

/* A test whose *state is a fresh context, with all ranks on one mesh axis. It must end with no
 * error in force. MESH_TEST gets a mesh of two axes instead: 2 x n/2, or n x 1 for an odd n. */
#define CTX_TEST(name) cmocka_unit_test_setup_teardown(name, open_line, close_context)
#define MESH_TEST(name) cmocka_unit_test_setup_teardown(name, open_mesh, close_context)
int open_line(void **state);
int open_mesh(void **state);
int close_context(void **state);
/* The one place where tests open a context, on the device that SHG_TEST_DEVICE names. */
shg_ctx *open_test_context(MPI_Comm comm, const shg_ctx_opts *opts);

/* The body of main(): starts MPI, runs the tests, and lets only rank 0 report successes. */
#define RUN_MPI_TESTS(tests) (start_mpi(), finish_mpi(cmocka_run_group_tests(tests, NULL, NULL)))
void start_mpi(void);
int finish_mpi(int failures);

/* VALUES(1, 2, 3) is two arguments: an array of doubles, and its length. */
#define VALUES(...)                                                                                \
    (const double[]){__VA_ARGS__}, (int64_t)(sizeof((double[]){__VA_ARGS__}) / sizeof(double))

/* Splits axis `dim` over mesh axis 0 in these sizes. With more ranks than sizes the last shards are
 * empty, and with fewer the last rank takes the rest. */
const shg_layout *split_as(shg_ctx *ctx, int dim, shg_dims sizes);
/* A float64 tensor. */
shg_tensor tensor_of(shg_ctx *ctx, shg_dims shape, const shg_layout *layout, const double *values,
                     int64_t count);

/* Computes `x` if fusion has deferred it, so that a memory bound leaves it out. Returns `x`. */
shg_tensor computed(shg_tensor x);
/* The gradient of `x` when that of `y` is `cotangent`. */
shg_tensor pull_back(shg_tensor y, shg_tensor x, shg_tensor cotangent);
/* The bytes that all ranks together have sent. It then resets the counters. */
int64_t sent_by_all(shg_ctx *ctx);

/* Each fails with the context's message if an error is in force. Complex values are pairs. */
#define assert_ok(ctx) check_ok(ctx, __FILE__, __LINE__)
#define assert_values(x, ...) check_values(x, VALUES(__VA_ARGS__), __FILE__, __LINE__)
/* The same shape, and |got - want| <= tolerance * max(|want|, 1) in the 2-norm. */
#define assert_close(got, want, tolerance) check_close(got, want, tolerance, __FILE__, __LINE__)
/* Every rank has the same error, which contains `text`. It is then cleared. */
#define assert_fails(ctx, text) check_fails(ctx, text, __FILE__, __LINE__)

void check_ok(shg_ctx *ctx, const char *file, int line);
void check_values(shg_tensor x, const double *want, int64_t count, const char *file, int line);
void check_close(shg_tensor got, shg_tensor want, double tolerance, const char *file, int line);
void check_fails(shg_ctx *ctx, const char *text, const char *file, int line);

#endif
