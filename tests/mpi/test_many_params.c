/* Ten times as many parameters take about ten times the work. This program is linked so that the
 * library's comparisons of names, and its allocations, are counted. */
#include "support/harness.h"
#include "support/scratch.h"

static int64_t comparisons, allocated;

int __real_strcmp(const char *a, const char *b);
int __wrap_strcmp(const char *a, const char *b);
int __wrap_strcmp(const char *a, const char *b) {
    comparisons++;
    return __real_strcmp(a, b);
}

int __real_shg_compare_names(const char *a, const char *b);
int __wrap_shg_compare_names(const char *a, const char *b);
int __wrap_shg_compare_names(const char *a, const char *b) {
    comparisons++;
    return __real_shg_compare_names(a, b);
}

void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size) {
    allocated += (int64_t)(count * size);
    return __real_calloc(count, size);
}

static void add_save_and_load(shg_ctx *ctx, int count) {
    shg_text path = scratch_path("many");
    shg_tensor zero = shg_zeros(ctx, SHG_F32, SHG_DIMS(2), NULL);
    comparisons = allocated = 0;
    shg_params *params = shg_params_new(ctx);
    for (int i = 0; i < count; i++) {
        shg_text name = {""};
        shg_text_add(&name, "layer%d.w", i);
        shg_tensor added = shg_param_from(params, name.chars, zero);
        assert_int_equal(shg_params_get(params, name.chars).slot, added.slot);
        shg_params_set_note(params, name.chars, "a note");
    }
    assert_int_equal(shg_params_save(params, path.chars), SHG_OK);
    assert_int_equal(shg_params_load(params, path.chars, NULL), SHG_OK);
    shg_params_free(params);
}

static void the_work_grows_in_proportion(void **state) {
    add_save_and_load(*state, 1000);
    int64_t few_comparisons = comparisons, few_allocated = allocated;
    add_save_and_load(*state, 10000);
    assert_in_range(comparisons, 10000, 15 * few_comparisons);
    assert_in_range(allocated, 10000, 20 * few_allocated);
}

int main(void) {
    const struct CMUnitTest tests[] = {CTX_TEST(the_work_grows_in_proportion)};
    return RUN_MPI_TESTS(tests);
}
