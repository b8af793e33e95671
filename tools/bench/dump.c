/* One step on given data, for bench/check.py to compare with PyTorch. */
#include <stdlib.h>

#include "bench/driver.h"

enum { NAME_SIZE = 96 };

static shg_dims shape_in(bench *run, shg_file *given, const char *path, const char *name,
                         int fewest_axes) {
    const shg_array_info *array = shg_file_find(given, name);
    if (!array || array->shape.count < fewest_axes)
        cli_fail(run->command, "%s needs an array '%s' of at least %d axes", path, name,
                 fewest_axes);
    return array->shape;
}

/* Whether the metadata has this size. */
static bool size_in(bench *run, shg_file *given, const char *path, const char *key, int64_t *size) {
    const char *text = shg_file_metadata(given, key);
    if (text && (!cli_read_integer(text, size) || *size < 1))
        cli_fail(run->command, "%s: its %s is '%s', which is not a size", path, key, text);
    return text != NULL;
}

void bench_case_sizes(bench *run, shg_file *given, const char *path) {
    shg_dims x = shape_in(run, given, path, "x", 3);
    run->sizes.batch = x.at[0];
    run->sizes.grid = (shg_dims){.count = x.count - 2};
    for (int i = 2; i < x.count; i++) run->sizes.grid.at[i - 2] = x.at[i];
    size_in(run, given, path, "layers", &run->sizes.layers);
    if (!size_in(run, given, path, "width", &run->sizes.width))
        run->sizes.width = shape_in(run, given, path, "lift.w", 2).at[0];
    if (run->sizes.modes && !size_in(run, given, path, "modes", &run->sizes.modes)) {
        shg_dims spectral = shape_in(run, given, path, "spectral0", 4);
        run->sizes.modes = spectral.at[spectral.count - 2];
    }
}

static bool is_complex(shg_tensor x) {
    return shg_dtype_of(x) == SHG_C64 || shg_dtype_of(x) == SHG_C128;
}

static shg_tensor part_of(shg_tensor pairs, int part) {
    return shg_squeeze(shg_slice(pairs, -1, part, part + 1, 1), -1);
}

static void load_parameter(bench *run, shg_file *given, const char *name) {
    shg_tensor parameter = shg_params_get(run->params, name);
    shg_tensor value = shg_file_read(given, name, run->dtype, NULL);
    if (is_complex(parameter)) value = shg_complex(part_of(value, 0), part_of(value, 1));
    shg_copy(parameter, shg_reshape(value, shg_shape(parameter)));
    if (shg_check(run->ctx) != SHG_OK)
        cli_fail(run->command, "--case: parameter '%s': %s", name, shg_error(run->ctx));
}

static shg_tensor stored_gradient(const bench *run, shg_file *given, const char *name) {
    shg_tensor grad = shg_grad_of(shg_params_get(run->params, name));
    if (is_complex(grad)) grad = shg_stack((shg_tensor[]){shg_real(grad), shg_imag(grad)}, 2, -1);
    return shg_reshape(grad, shg_file_find(given, name)->shape);
}

void bench_dump(bench *run, const bench_kind *kind, shg_file *given, const char *path) {
    const shg_layout *layout = cli_layout(run->ctx, (int)run->sizes.grid.count);
    run->x = shg_file_read(given, "x", run->dtype, layout);
    run->y = shg_file_read(given, "y", run->dtype, layout);
    kind->prepare(run);
    cli_check(run->command);
    int count = shg_params_count(run->params);
    for (int i = 0; i < count; i++) load_parameter(run, given, shg_params_name(run->params, i));

    shg_named_tensor *results = cli_allocate(run->command, (size_t)(count + 1) * sizeof *results);
    char(*names)[NAME_SIZE] = cli_allocate(run->command, (size_t)count * sizeof *names);
    shg_step_begin(run->ctx);
    results[0] = (shg_named_tensor){"loss", kind->step(run)};
    shg_backward(results[0].tensor);
    for (int i = 0; i < count; i++) {
        const char *name = shg_params_name(run->params, i);
        snprintf(names[i], sizeof names[i], "grad.%s", name);
        results[i + 1] = (shg_named_tensor){names[i], stored_gradient(run, given, name)};
    }
    shg_save_many(run->ctx, path, results, count + 1, NULL, 0);
    cli_free(results);
    cli_free(names);
    if (shg_step_end(run->ctx) != SHG_OK) cli_fail(run->command, "%s", shg_error(run->ctx));
}
