/* netCDF, on the files that tests/data/files/make_netcdf.py wrote. */
#include <math.h>
#include <stdlib.h>

#include "support/sources.h"

#define FILES TEST_DATA "/files/"

#ifdef SHG_WITH_NETCDF

static const char *const forms[] = {"cdf1.nc", "cdf2.nc", "cdf5.nc",
#ifdef SHG_WITH_HDF5
                                    "classic4.nc", "netcdf4.nc"
#endif
};

static shg_text source_in(const char *form, const char *rest) {
    shg_text text = {""};
    shg_text_add(&text, FILES "%s%s", form, rest);
    return text;
}

static void every_form_reads_in_parts(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor u = counting(ctx, SHG_F32, SHG_DIMS(3, 4, 5));
    for (int i = 0; i < SHG_LENGTH(forms); i++) {
        assert_source(ctx, source_in(forms[i], ":u").chars, u);
        assert_source(ctx, source_in(forms[i], ":u[:,::2,1::3]").chars,
                      shg_slice(shg_slice(u, 1, 0, 4, 2), 2, 1, 5, 3));
    }
}

static void values_are_unpacked_and_masked(void **state) {
    shg_ctx *ctx = *state;
    for (int i = 0; i < SHG_LENGTH(forms); i++) {
        shg_file *file = shg_file_open(ctx, source_in(forms[i], "").chars);
        assert_values(shg_file_read(file, "sst", SHG_F64, shg_split(ctx, SHG_DIMS(0))), 296.078,
                      NAN, 280);
        assert_values(shg_file_read(file, "land", SHG_F32, NULL), 1, NAN, 3, 4);
        assert_values(shg_file_read(file, "bytes", SHG_F32, NULL), 128, 255, 0, 1);
        assert_values(shg_file_read(file, "unfinished", SHG_F64, NULL), 1, 2, NAN, NAN, NAN);
        const shg_array_info *sst = shg_file_find(file, "sst");
        assert_int_equal(sst->dtype, SHG_F64);
        assert_string_equal(sst->stored, "int16");
        assert_string_equal(sst->units, "K");
        assert_string_equal(shg_file_find(file, "u")->axis_names[2], "lon");
        assert_null(shg_file_find(file, "lon"));
        assert_string_equal(
            shg_source_axis_name(shg_source_open(ctx, source_in(forms[i], ":u,u[None]").chars), 1),
            "time");
    }
}

static void truncation_is_never_read_as_zeros(void **state) {
    shg_ctx *ctx = *state;
    for (int i = 0; i < SHG_LENGTH(forms); i++) {
        size_t size = 0;
        char *bytes = file_bytes(source_in(forms[i], "").chars, &size);
        const size_t lengths[] = {9, 131, size / 2, size - 1};
        for (int j = 0; j < SHG_LENGTH(lengths); j++) {
            assert_null(shg_file_open(ctx, scratch_file("cut", bytes, lengths[j]).chars));
            assert_fails(ctx, j > 0 ? "truncated" : "cannot read");
        }
        shg_file *file = shg_file_open(ctx, scratch_file("later", bytes, size).chars);
        shorten("later", 8);
        shg_file_read(file, "u", SHG_F32, NULL);
        assert_fails(ctx, "truncated since it was opened");
        shg_file_close(file);
        free(bytes);
    }
}

#else

static void classic_files_and_packed_arrays_are_refused(void **state) {
    assert_source_refused(*state, FILES "cdf1.nc:u", "install the netCDF C library");
    assert_source_refused(*state, FILES "netcdf4.nc:sst", "install");
    assert_source_refused(*state, FILES "netcdf4.nc:land", "install");
}

#endif

#ifdef SHG_WITH_HDF5
static void a_lone_variable_needs_no_name(void **state) {
    shg_ctx *ctx = *state;
    assert_source(ctx, FILES "bare.nc", counting(ctx, SHG_F32, SHG_DIMS(3, 4, 5)));
    assert_source(ctx, FILES "netcdf4.nc:deep/n", counting(ctx, SHG_I64, SHG_DIMS(3, 4, 5)));
#ifdef SHG_WITH_NETCDF
    assert_source(ctx, FILES "lone.nc", counting(ctx, SHG_F32, SHG_DIMS(3, 4, 5)));
#endif
    H5E_auto2_t report = NULL; /* netCDF's library turns the host's reports off */
    H5Eget_auto2(H5E_DEFAULT, &report, NULL);
    assert_non_null(report);
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
#ifdef SHG_WITH_NETCDF
        MESH_TEST(every_form_reads_in_parts),
        CTX_TEST(values_are_unpacked_and_masked),
        CTX_TEST(truncation_is_never_read_as_zeros),
#else
        CTX_TEST(classic_files_and_packed_arrays_are_refused),
#endif
#ifdef SHG_WITH_HDF5
        MESH_TEST(a_lone_variable_needs_no_name),
#endif
    };
    return RUN_MPI_TESTS(tests);
}
