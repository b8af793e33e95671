#include "support/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/block.h"
#include "base/text.h"
#include "support/fake_device.h"
#include "tensor/context.h"

/* A failed check ends the job, since the other ranks would wait for this one. */
SHG_PRINTF(3) static _Noreturn void stop(const char *file, int line, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    exit(1);
}

void start_mpi(void) {
    int provided = 0, rank = 0;
    setenv("CMOCKA_TEST_ABORT", "1", 0);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank > 0 && !freopen("/dev/null", "w", stdout)) stop(__FILE__, __LINE__, "no /dev/null");
}

int finish_mpi(int failures) {
    MPI_Finalize();
    return failures != 0;
}

shg_ctx *open_test_context(MPI_Comm comm, const shg_ctx_opts *opts) {
    return shg_open_on(comm, opts, test_backend());
}

int open_line(void **state) {
    *state = open_test_context(MPI_COMM_WORLD, NULL);
    assert_ok(*state);
    return 0;
}

int open_mesh(void **state) {
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int rows = ranks % 2 ? ranks : 2;
    *state =
        open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .mesh = {rows, ranks / rows}));
    assert_ok(*state);
    return 0;
}

int close_context(void **state) {
    assert_ok(*state);
    shg_close(*state);
    return 0;
}

const shg_layout *split_as(shg_ctx *ctx, int dim, shg_dims sizes) {
    int parts = (int)shg_mesh(ctx).at[0];
    int64_t *fitted = calloc((size_t)parts, sizeof *fitted);
    assert_non_null(fitted);
    for (int i = 0; i < sizes.count; i++) fitted[i < parts ? i : parts - 1] += sizes.at[i];
    const shg_layout *layout = shg_with_sizes(shg_split(ctx, SHG_DIMS(dim)), dim, fitted, parts);
    free(fitted);
    return layout;
}

shg_tensor tensor_of(shg_ctx *ctx, shg_dims shape, const shg_layout *layout, const double *values,
                     int64_t count) {
    assert_int_equal(shg_product(shape.at, (int)shape.count), count);
    return shg_from_global(ctx, SHG_F64, shape, layout, values);
}

shg_tensor computed(shg_tensor x) {
    shg_block_of(x, NULL);
    return x;
}

shg_tensor pull_back(shg_tensor y, shg_tensor x, shg_tensor cotangent) {
    shg_tensor grad;
    shg_grads(y, &x, 1, &grad, SHG_OPTS(shg_grads_opts, .cotangent = cotangent));
    return grad;
}

int64_t sent_by_all(shg_ctx *ctx) {
    assert_ok(ctx);
    int64_t bytes = shg_count(ctx, SHG_BYTES_SENT);
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    shg_reset_counters(ctx);
    return bytes;
}

void check_ok(shg_ctx *ctx, const char *file, int line) {
    if (shg_check(ctx) != SHG_OK) stop(file, line, "%s", shg_error(ctx));
}

/* The whole tensor as doubles, which the caller frees. */
static double *gather(shg_tensor x, int64_t *count, const char *file, int line) {
    shg_ctx *ctx = shg_ctx_of(x);
    check_ok(ctx, file, line);
    bool pairs = shg_is_complex(shg_dtype_of(x));
    shg_dims shape = shg_shape(x);
    *count = shg_product(shape.at, (int)shape.count) * (pairs ? 2 : 1);
    double *values = calloc((size_t)*count + 1, sizeof *values);
    assert_non_null(values);
    shg_scope_begin(ctx);
    shg_to_global(shg_cast(shg_detach(x), pairs ? SHG_C128 : SHG_F64), values,
                  (size_t)*count * sizeof *values);
    shg_scope_end(ctx, SHG_NONE);
    check_ok(ctx, file, line);
    return values;
}

void check_values(shg_tensor x, const double *want, int64_t count, const char *file, int line) {
    int64_t found = 0;
    double *got = gather(x, &found, file, line);
    double tolerance = shg_is_double(shg_dtype_of(x)) ? 1e-10 : 1e-5;
    if (found != count) stop(file, line, "%ld values, not %ld", (long)found, (long)count);
    for (int64_t i = 0; i < count; i++) {
        bool same = got[i] == want[i] || (isnan(got[i]) && isnan(want[i]));
        bool near = isfinite(want[i]) && fabs(got[i] - want[i]) <= tolerance * (1 + fabs(want[i]));
        if (!same && !near)
            stop(file, line, "value %ld is %.12g, not %.12g", (long)i, got[i], want[i]);
    }
    free(got);
}

void check_close(shg_tensor got, shg_tensor want, double tolerance, const char *file, int line) {
    int64_t count = 0, wanted = 0;
    double *a = gather(got, &count, file, line), *b = gather(want, &wanted, file, line);
    shg_dims shape = shg_shape(got), wanted_shape = shg_shape(want);
    if (count != wanted || memcmp(&shape, &wanted_shape, sizeof shape) != 0)
        stop(file, line, "shape %s, not %s", shg_shape_text((int)shape.count, shape.at).chars,
             shg_shape_text((int)wanted_shape.count, wanted_shape.at).chars);
    double error = 0, norm = 0;
    for (int64_t i = 0; i < count; i++) {
        error += (a[i] - b[i]) * (a[i] - b[i]);
        norm += b[i] * b[i];
    }
    if (!(sqrt(error) <= tolerance * fmax(sqrt(norm), 1)))
        stop(file, line, "error %.3g against a norm of %.3g", sqrt(error), sqrt(norm));
    free(a);
    free(b);
}

void check_fails(shg_ctx *ctx, const char *text, const char *file, int line) {
    if (shg_clear_error(ctx) == SHG_OK) stop(file, line, "no error; wanted \"%s\"", text);
    if (!strstr(shg_error(ctx), text))
        stop(file, line, "\"%s\" lacks \"%s\"", shg_error(ctx), text);
    char first[SHG_MESSAGE_SIZE] = {0};
    snprintf(first, sizeof first, "%s", shg_error(ctx));
    MPI_Bcast(first, sizeof first, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (strcmp(first, shg_error(ctx)) != 0)
        stop(file, line, "\"%s\" here, but \"%s\" on rank 0", shg_error(ctx), first);
}
