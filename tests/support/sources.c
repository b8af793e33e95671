#include "support/sources.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/block.h"

shg_tensor counting(shg_ctx *ctx, shg_dtype dtype, shg_dims shape) {
    shg_tensor n = shg_arange(ctx, SHG_F64, shg_product(shape.at, (int)shape.count), NULL);
    if (shg_is_complex(dtype)) n = shg_complex(n, shg_neg(n));
    return shg_reshape(shg_cast(n, dtype), shape);
}

void assert_source(shg_ctx *ctx, const char *text, shg_tensor want) {
    shg_source *source = shg_source_open(ctx, text);
    assert_ok(ctx);
    shg_dtype dtype = shg_dtype_of(want);
    assert_int_equal(shg_source_dtype(source), dtype);
    shg_source_close(source);
    int64_t ndim = shg_shape(want).count;
    assert_close(shg_load(ctx, text, dtype, NULL), want, 0);
    for (int d = 0; d < ndim; d++)
        assert_close(shg_load(ctx, text, dtype, shg_split(ctx, SHG_DIMS(d, ndim - 1))), want, 0);
}

void assert_source_refused(shg_ctx *ctx, const char *text, const char *cause) {
    assert_false(shg_is_live(shg_load(ctx, text, SHG_F32, NULL)));
    assert_non_null(strstr(shg_error(ctx), text));
    assert_fails(ctx, cause);
}

static bool is_rank_0_after_barrier(void) {
    int rank = 0;
    scratch_path("");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    return rank == 0;
}

void write_on_rank_0(void (*write)(void)) {
    if (is_rank_0_after_barrier()) write();
    MPI_Barrier(MPI_COMM_WORLD);
}

void shorten(const char *name, int64_t bytes) {
    struct stat facts;
    if (is_rank_0_after_barrier())
        assert_true(stat(SCRATCH(name), &facts) == 0 &&
                    truncate(SCRATCH(name), facts.st_size - bytes) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

#ifdef SHG_WITH_HDF5
hid_t create_hdf5(const char *name) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fclose_degree(access, H5F_CLOSE_STRONG);
    hid_t file = H5Fcreate(SCRATCH(name), H5F_ACC_TRUNC, H5P_DEFAULT, access);
    H5Pclose(access);
    assert_true(file >= 0);
    return file;
}

hid_t put_counting(hid_t file, const char *name, hid_t type, shg_dims shape, double first,
                   hid_t settings) {
    hsize_t sizes[SHG_MAX_DIMS];
    for (int d = 0; d < shape.count; d++) sizes[d] = (hsize_t)shape.at[d];
    int64_t count = shg_product(shape.at, (int)shape.count);
    double *values = malloc((size_t)count * sizeof *values);
    for (int64_t i = 0; i < count; i++) values[i] = first + (double)i;
    hid_t space = H5Screate_simple((int)shape.count, sizes, NULL),
          links = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(links, 1);
    hid_t dataset = H5Dcreate2(file, name, type, space, links, settings, H5P_DEFAULT);
    assert_true(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);
    H5Pclose(links);
    H5Sclose(space);
    free(values);
    return dataset;
}

static void put_attribute(hid_t object, const char *name, hid_t type, hsize_t count, hid_t given,
                          const void *values) {
    hid_t space = H5Screate_simple(1, &count, NULL);
    hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    assert_true(H5Awrite(attribute, given, values) >= 0);
    H5Aclose(attribute);
    H5Sclose(space);
}

void put_number(hid_t object, const char *name, hid_t type, double value) {
    put_attribute(object, name, type, 1, H5T_NATIVE_DOUBLE, &value);
}

void put_texts(hid_t object, const char *name, const char *texts) {
    shg_text copy = {""};
    shg_text_add(&copy, "%s", texts);
    char *words[8], *rest = copy.chars;
    hsize_t count = 0;
    while (rest) words[count++] = strsep(&rest, " ");
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    put_attribute(object, name, type, count, type, words);
    H5Tclose(type);
}
#endif
