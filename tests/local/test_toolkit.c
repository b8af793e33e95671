/* The CPU toolkit. The tests of its vector code are in tests/vector, which is built for each
 * instruction set and precision. */
#include "kernels/cpu/arena.h"
#include "kernels/cpu/parallel.h"
#include "support/testing.h"

SHG_DECLARE_TUNED(run_vector_tests);

static shg_device device = {.backend = &shg_cpu_backend, .threads = 3};

static void note_thread(int64_t first, int64_t end, int thread, const void *arg) {
    int *const *owners = arg;
    for (int64_t i = first; i < end; i++) (*owners)[i] += 1 + thread;
}

static void test_parallel_for_deals_even_ranges_in_order(void **state) {
    (void)state;
    assert_int_equal(shg_threads_for(&device, 100), 1);
    assert_int_equal(shg_threads_for(&device, 1e5), 3);
    const int want[][7] = {{0}, {1}, {1, 2}, {1, 1, 1, 2, 2, 3, 3}}, counts[] = {0, 1, 2, 7};
    for (int i = 0; i < SHG_LENGTH(counts); i++) {
        int owners[7] = {0}, *pointer = owners;
        shg_parallel_for(3, counts[i], note_thread, &pointer);
        assert_memory_equal(owners, want[i], sizeof owners);
    }
}

static void test_arena_frees_all_even_after_a_failure(void **state) {
    (void)state;
    shg_arena arena = {.device = &device};
    for (int64_t bytes = 0; bytes < 100000; bytes = 3 * bytes + 1) {
        char *piece = shg_arena_take(&arena, bytes);
        assert_int_equal((uintptr_t)piece % 64, 0);
        memset(piece, 1, (size_t)bytes);
        assert_memory_equal(piece + bytes, (char[64]){0}, 64);
    }
    assert_null(shg_arena_take(&arena, INT64_C(1) << 60));
    assert_null(shg_arena_zeros(&arena, 1));
    assert_int_equal(shg_arena_close(&arena), SHG_ERR_MEMORY);
    assert_int_equal(device.pool.live, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parallel_for_deals_even_ranges_in_order),
        cmocka_unit_test(test_arena_frees_all_even_after_a_failure)};
    shg_kernel_fn *const vector_tests[] = SHG_TUNED(run_vector_tests);
    if (shg_device_open(&device) != SHG_OK) return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    for (shg_dtype dtype = SHG_F32; dtype <= SHG_F64; dtype++)
        failed += vector_tests[device.isa](&device, NULL, &dtype) != SHG_OK;
    shg_device_close(&device);
    return failed;
}
