#include <sys/stat.h>

#include "io/source/memory_limit.h"
#include "support/harness.h"
#include "support/scratch.h"

enum { SAMPLES = 11, BATCH = 4, POINTS = 6 };

/* Point p of sample s holds s * POINTS + p. */
static shg_source *numbered(shg_ctx *ctx) {
    shg_text path = scratch_path("samples.npy");
    shg_tensor all = shg_arange(ctx, SHG_F32, SAMPLES * POINTS, NULL);
    shg_save(shg_reshape(all, SHG_DIMS(SAMPLES, 2, POINTS / 2)), path.chars);
    return shg_source_open(ctx, path.chars);
}

static int take_epoch(shg_loader *loader, int64_t *order) {
    int count = 0;
    for (int64_t size; (size = shg_loader_next(loader)); count += (int)size)
        memcpy(order + count, shg_loader_samples(loader), (size_t)size * sizeof *order);
    return count;
}

static void assert_batch(shg_loader *loader, int64_t size, shg_tensor batch) {
    double want[BATCH * POINTS];
    for (int64_t s = 0; s < size; s++)
        for (int p = 0; p < POINTS; p++)
            want[s * POINTS + p] = (double)(shg_loader_samples(loader)[s] * POINTS + p);
    shg_dims shape = SHG_DIMS(size, 2, POINTS / 2);
    assert_close(batch, tensor_of(shg_ctx_of(batch), shape, NULL, want, size * POINTS), 0);
}

static void batches_hold_their_samples_with_or_without_a_cache(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *layouts[] = {shg_split(ctx, SHG_DIMS(0, 2)), shg_split(ctx, SHG_DIMS(2, 1)),
                                   NULL};
    for (int64_t cache_bytes = 0; cache_bytes < 2; cache_bytes++) {
        shg_source *source = numbered(ctx);
        shg_loader *loader = shg_loader_new(
            ctx, SAMPLES, SHG_OPTS(shg_loader_opts, .batch = BATCH, .cache_bytes = cache_bytes));
        for (int b = 0; b < 3; b++) {
            int64_t size = shg_loader_next(loader);
            assert_int_equal(size, b < 2 ? BATCH : 3);
            for (int i = 0; i < SHG_LENGTH(layouts); i++)
                assert_batch(loader, size, shg_loader_read(loader, source, SHG_F32, layouts[i]));
            assert_batch(loader, size, shg_loader_read(loader, source, SHG_F64, layouts[0]));
        }
        assert_int_equal(shg_loader_next(loader), 0);
        shg_loader_free(loader);
        shg_source_close(source);
    }
}

/* The stored order holds on every mesh, and in every release that may resume a checkpoint. */
static void each_epoch_is_a_fixed_permutation(void **state) {
    static const int64_t stored[SAMPLES] = {7, 10, 9, 1, 8, 0, 6, 4, 3, 5, 2};
    int64_t first[SAMPLES], second[SAMPLES];
    shg_loader *loader =
        shg_loader_new(*state, SAMPLES, SHG_OPTS(shg_loader_opts, .batch = BATCH, .seed = 7));
    assert_int_equal(take_epoch(loader, first), SAMPLES);
    assert_int_equal(take_epoch(loader, second), SAMPLES);
    assert_memory_equal(first, stored, sizeof first);
    assert_memory_not_equal(first, second, sizeof first);
    unsigned seen = 0;
    for (int i = 0; i < SAMPLES; i++) seen |= 1U << second[i];
    assert_int_equal(seen, (1U << SAMPLES) - 1);
}

static void in_order_and_drop_last(void **state) {
    int64_t order[SAMPLES];
    shg_loader *loader = shg_loader_new(
        *state, SAMPLES, SHG_OPTS(shg_loader_opts, .batch = BATCH, .in_order = 1, .drop_last = 1));
    assert_int_equal(take_epoch(loader, order), 8);
    for (int i = 0; i < 8; i++) assert_int_equal(order[i], i);
    assert_int_equal(shg_loader_tell(loader).epoch, 1);
}

static void a_new_loader_goes_on_from_any_place(void **state) {
    const shg_loader_opts *opts = SHG_OPTS(shg_loader_opts, .batch = BATCH, .seed = 3);
    shg_loader *loader = shg_loader_new(*state, SAMPLES, opts);
    for (int call = 0; call < 10; call++) {
        shg_loader *resumed = shg_loader_new(*state, SAMPLES, opts);
        assert_int_equal(shg_loader_seek(resumed, shg_loader_tell(loader)), SHG_OK);
        int64_t size = shg_loader_next(loader);
        assert_int_equal(shg_loader_next(resumed), size);
        for (int64_t i = 0; i < size; i++)
            assert_int_equal(shg_loader_samples(resumed)[i], shg_loader_samples(loader)[i]);
    }
}

static void misuse_is_named(void **state) {
    shg_ctx *ctx = *state;
    shg_source *source = numbered(ctx);
    shg_loader_read(shg_loader_new(ctx, SAMPLES, NULL), source, SHG_F32, NULL);
    assert_fails(ctx, "call shg_loader_next() first");
    shg_loader *loader = shg_loader_new(ctx, 12, NULL);
    shg_loader_next(loader);
    shg_loader_read(loader, source, SHG_F32, NULL);
    assert_fails(ctx, "samples.npy has the shape (11, 2, 3), but there are 12 samples");
    shg_loader_seek(loader, (shg_loader_place){0, 13});
    assert_fails(ctx, "no place in 12 samples");
    assert_null(shg_loader_new(ctx, -1, NULL));
    assert_fails(ctx, "out of range");
    assert_int_equal(shg_loader_next(NULL), 0);
}

static void ranks_may_not_differ(void **state) {
    shg_ctx *ctx = *state;
    if (shg_ranks(ctx) == 1) return;
    int rank = shg_rank(ctx), last = rank == shg_ranks(ctx) - 1;
    assert_null(shg_loader_new(ctx, SAMPLES, SHG_OPTS(shg_loader_opts, .seed = (uint64_t)rank)));
    assert_fails(ctx, "loader_new");
    assert_null(shg_loader_new(ctx, SAMPLES, SHG_OPTS(shg_loader_opts, .batch = 2 + last)));
    assert_fails(ctx, "loader_new");
    shg_source *source = numbered(ctx);
    shg_loader *loader =
        shg_loader_new(ctx, SAMPLES, SHG_OPTS(shg_loader_opts, .cache_bytes = rank));
    for (int i = 0; i <= last; i++) shg_loader_next(loader);
    shg_loader_read(loader, source, SHG_F32, NULL);
    assert_fails(ctx, "loader_read");
    shg_source_read(source, last, 1, SHG_F32, NULL);
    assert_fails(ctx, "source_read");
    shg_load(ctx, scratch_path(last ? "samples.npy[0]" : "samples.npy[1]").chars, SHG_F32, NULL);
    assert_fails(ctx, "open a file");
    shg_save(shg_zeros(ctx, SHG_F32, SHG_DIMS(1), NULL), scratch_path(last ? "a" : "b").chars);
    assert_fails(ctx, "write a file");
}

static int64_t limit_for(const char *membership) {
    shg_text path = scratch_file("cgroup", membership, strlen(membership));
    return shg_cgroup_memory_limit(path.chars, scratch_path("").chars);
}

static void a_limit_on_the_jobs_own_cgroup_counts(void **state) {
    (void)state;
    static const char *const folders[] = {"job", "job/step", "memory", "memory/job"};
    for (int i = 0; i < SHG_LENGTH(folders); i++) mkdir(scratch_path(folders[i]).chars, 0700);
    scratch_file("job/memory.max", "100000000\n", 10);
    scratch_file("job/step/memory.max", "max\n", 4);
    scratch_file("memory/memory.limit_in_bytes", "9223372036854771712\n", 20);
    scratch_file("memory/job/memory.limit_in_bytes", "5000\n", 5);
    assert_int_equal(limit_for("0::/job/step\n"), 100000000);
    assert_int_equal(limit_for("5:cpu:/job\n4:memory:/job/step\n0::/\n"), 5000);
    assert_int_equal(limit_for("0::/other\n"), INT64_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(batches_hold_their_samples_with_or_without_a_cache),
        CTX_TEST(each_epoch_is_a_fixed_permutation),
        CTX_TEST(in_order_and_drop_last),
        CTX_TEST(a_new_loader_goes_on_from_any_place),
        CTX_TEST(misuse_is_named),
        CTX_TEST(ranks_may_not_differ),
        CTX_TEST(a_limit_on_the_jobs_own_cgroup_counts),
    };
    return RUN_MPI_TESTS(tests);
}
