/* Formats and sources, on the files that tests/data/files/make.py wrote. */
#include <math.h>
#include <stdlib.h>

#include "base/block.h"
#include "support/sources.h"

#define FILES TEST_DATA "/files/"

static void assert_counts(shg_ctx *ctx, const char *text, shg_dtype dtype) {
    assert_source(ctx, text, counting(ctx, dtype, SHG_DIMS(3, 4, 5)));
}

static void npy_in_any_order(void **state) {
    shg_ctx *ctx = *state;
    assert_counts(ctx, FILES "plain.npy", SHG_F32);
    assert_counts(ctx, FILES "fortran_big_complex.npy", SHG_C128);
    assert_source_refused(ctx, FILES "structured.npy", "its type is structured");
    assert_source_refused(ctx, FILES "plain.npy:x", "one array, with no name");
    assert_source_refused(ctx, FILES "absent.npy", "No such file");
    assert_source_refused(ctx, TEST_DATA, "directory");
    assert_source_refused(ctx, FILES "make.py", "not a .npy");
}

static void values_convert_as_casts_do(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor z = counting(ctx, SHG_C128, SHG_DIMS(3, 4, 5));
    const shg_layout *partial = shg_split(ctx, SHG_DIMS(SHG_PARTIAL, 1));
    for (shg_dtype dtype = SHG_F32; dtype <= SHG_BOOL; dtype++) {
        assert_close(shg_load(ctx, FILES "fortran_big_complex.npy", dtype, NULL),
                     shg_cast(z, dtype), 0);
        assert_close(shg_load(ctx, FILES "plain.npy", dtype, partial), shg_cast(shg_real(z), dtype),
                     0);
    }
}

static void safetensors_types_and_metadata(void **state) {
    shg_ctx *ctx = *state;
    assert_counts(ctx, FILES "types.safetensors:bf16", SHG_F32);
    assert_counts(ctx, FILES "types.safetensors:f16", SHG_F32);
    assert_counts(ctx, FILES "types.safetensors:bool", SHG_BOOL);
    assert_counts(ctx, FILES "types.safetensors:c64", SHG_C64);
    assert_source_refused(ctx, FILES "types.safetensors:f8", "F8_E4M3");
    assert_source_refused(ctx, FILES "types.safetensors:u", "it has bf16, bool, c64, f8, f16, f32");
    assert_source_refused(ctx, FILES "types.safetensors", "FILE:NAME; it has bf16");

    shg_file *file = shg_file_open(ctx, FILES "types.safetensors");
    assert_int_equal(shg_file_count(file), 6);
    assert_string_equal(shg_file_array(file, 0)->stored, "bfloat16");
    assert_null(shg_file_array(file, 6));
    assert_int_equal(shg_file_find(file, "c64")->shape.at[2], 5);
    assert_null(shg_file_find(file, "u"));
    assert_string_equal(shg_file_metadata(file, "note"), "naïve \"text\"");
    assert_null(shg_file_metadata(file, "other"));
    assert_close(shg_file_read(file, "f32", SHG_F64, shg_split(ctx, SHG_DIMS(1))),
                 counting(ctx, SHG_F64, SHG_DIMS(3, 4, 5)), 0);
    shg_file_read(file, "u", SHG_F32, NULL);
    assert_fails(ctx, "no array is named 'u'");
}

static void slices_follow_numpy(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = counting(ctx, SHG_F32, SHG_DIMS(3, 4, 5));
    assert_source(ctx, FILES "plain.npy[1:, ::3]", shg_slice(shg_slice(x, 0, 1, 3, 1), 1, 0, 4, 3));
    assert_source(ctx, FILES "plain.npy[...,-99:99:2]", shg_slice(x, 2, 0, 5, 2));
    assert_source(ctx, FILES "plain.npy[:,None]", shg_unsqueeze(x, 1));
    assert_source(ctx, FILES "plain.npy[...,::-1,:,None]",
                  shg_unsqueeze(shg_flip(x, SHG_DIMS(1)), 3));
    assert_source(ctx, FILES "plain.npy@-1,0,1[2:2]",
                  shg_zeros(ctx, SHG_F32, SHG_DIMS(0, 3, 4), NULL));
    assert_values(shg_load(ctx, FILES "plain.npy[-1,2,3]", SHG_F64, NULL), 53);
    assert_values(shg_load(ctx, FILES "plain.npy@2,1,0[::-1][1::2,0,:0:-1]", SHG_F64, NULL), 43, 23,
                  41, 21);
    assert_values(shg_load(ctx, FILES "fortran_big_complex.npy[::-2,1,-2:]", SHG_F64, NULL), 48, 49,
                  8, 9);
}

static void bad_sources_say_why(void **state) {
    shg_ctx *ctx = *state;
    assert_source_refused(ctx, FILES "plain.npy[3]", "index 3 is outside axis 0, of size 3");
    assert_source_refused(ctx, FILES "plain.npy[0,0,0,0]",
                          "too many indices for the shape (3, 4, 5)");
    assert_source_refused(ctx, FILES "plain.npy[::0]", "step cannot be 0");
    assert_source_refused(ctx, FILES "plain.npy[1:2", "expected ',' or ']' at its end");
    assert_source_refused(ctx, FILES "plain.npy[x]", "expected an index or a slice at 'x]'");
    assert_source_refused(ctx, FILES "plain.npy[0]x", "expected '[' or '@'");
    assert_source_refused(ctx, FILES "plain.npy@0,1", "each axis of (3, 4, 5) once");
    assert_source_refused(ctx, FILES "plain.npy@0,1,1", "each axis");
    assert_source_refused(ctx, FILES "plain.npy[None,None,None,None,None,None]",
                          "more than 8 axes");
    assert_source_refused(ctx, FILES "types.safetensors:x*", "no array matches 'x*'");
    assert_source_refused(ctx, FILES "types.safetensors:b*,c*", "names 1 arrays");
    shg_source_read(shg_source_open(ctx, FILES "plain.npy"), 2, 2, SHG_F32, NULL);
    assert_fails(ctx, "2 samples from sample 2");
}

static void paths_may_hold_any_character(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = counting(ctx, SHG_F32, SHG_DIMS(3, 4, 5));
    shg_save(shg_neg(x), scratch_path("run 12").chars);
    shg_save_many(ctx, scratch_path("run 12:30 [ü]@1,*").chars,
                  (shg_named_tensor[]){{"a:b[0]", x}, {"a", x}}, 2, NULL, 0);
    assert_source(ctx, scratch_path("run 12:30 [ü]@1,*:a:b[0]").chars, x);
    assert_source(ctx, scratch_path("run 12:30 [ü]@1,*:a:b[0][:2]").chars,
                  shg_slice(x, 0, 0, 2, 1));
}

static void numbers_in_names_are_ordered_by_value(void **state) {
    shg_ctx *ctx = *state;
    static const char *const names[] = {"10/u", "2/u", "1/u", "10/v", "2/v", "1/v", "3/w/u"};
    shg_named_tensor tensors[SHG_LENGTH(names)];
    for (int i = 0; i < SHG_LENGTH(names); i++)
        tensors[i] = (shg_named_tensor){names[i], shg_full(ctx, SHG_F64, SHG_DIMS(1), NULL, i)};
    shg_save_many(ctx, scratch_path("groups").chars, tensors, SHG_LENGTH(names), NULL, 0);
    assert_source(ctx, scratch_path("groups:*/u,*/v").chars,
                  tensor_of(ctx, SHG_DIMS(3, 2, 1), NULL, VALUES(2, 5, 1, 4, 0, 3)));
}

static void npz_types(void **state) {
    shg_ctx *ctx = *state;
#ifdef SHG_WITH_ZIP
    static const char *const integers[] = {"i1", "u1", ">i2", "u2", "i4", ">u4", ">i8", "u8"};
    shg_file *file = shg_file_open(ctx, FILES "types.npz");
    for (int i = 0; i < SHG_LENGTH(integers); i++)
        assert_close(shg_file_read(file, integers[i], SHG_I64, shg_split(ctx, SHG_DIMS(2))),
                     counting(ctx, SHG_I64, SHG_DIMS(3, 4, 5)), 0);
    assert_counts(ctx, FILES "types.npz:>f2", SHG_F32);
    assert_counts(ctx, FILES "types.npz:c8", SHG_C64);
    assert_counts(ctx, FILES "types.npz:?", SHG_BOOL);
    assert_counts(ctx, FILES "types.npz:odd [name], @ü:*", SHG_F32);
    assert_counts(ctx, FILES "stored.npz", SHG_F64);
    assert_source_refused(ctx, FILES "types.npz:text", "<U2");

    int64_t got[3] = {0};
    shg_to_global(shg_file_read(file, "extremes", SHG_I64, NULL), got, sizeof got);
    assert_true(got[0] == INT64_MAX && got[1] == INT64_MIN && got[2] == (INT64_C(1) << 53) + 1);
    assert_values(shg_mul_scalar(shg_file_read(file, "halves", SHG_F64, NULL), 0x1p24), 1,
                  -65504 * 0x1p24, INFINITY, NAN);
    assert_values(shg_file_read(file, "huge", SHG_F64, NULL), 0x1p64);
    shg_file_read(file, "huge", SHG_I64, shg_split(ctx, SHG_DIMS(0)));
    assert_fails(ctx, "uint64 value that int64 cannot");
#else
    assert_source_refused(ctx, FILES "types.npz:u1", "install libzip");
#endif
}

#if defined(SHG_WITH_MATIO) || defined(SHG_WITH_HDF5)
static shg_text joined(const char *path, const char *rest) {
    shg_text text = {""};
    shg_text_add(&text, "%s:%s", path, rest);
    return text;
}

/* `u` is (sample, x, y, t), as in the FNO paper's Navier-Stokes files. */
static void assert_matlab(shg_ctx *ctx, const char *path) {
    shg_tensor u = shg_permute(counting(ctx, SHG_F32, SHG_DIMS(5, 4, 4, 6)), SHG_DIMS(0, 3, 1, 2));
    shg_tensor coarse = shg_slice(shg_slice(shg_slice(u, 0, 0, 3, 1), 2, 0, 4, 2), 3, 0, 4, 2);
    assert_source(ctx, joined(path, "u[:3,::2,::2,:4]@0,3,1,2").chars,
                  shg_slice(coarse, 1, 0, 4, 1));
    assert_source(ctx, joined(path, "u@0,3,1,2[:3,4:,::2,::2]").chars,
                  shg_slice(coarse, 1, 4, 6, 1));
    assert_counts(ctx, joined(path, "z").chars, SHG_C128);
    assert_counts(ctx, joined(path, "mask").chars, SHG_BOOL);
    assert_counts(ctx, joined(path, "s/field").chars, SHG_I64);
    assert_source(ctx, joined(path, "empty").chars, shg_zeros(ctx, SHG_F64, SHG_DIMS(0, 3), NULL));
    assert_source_refused(ctx, joined(path, "text").chars, "array 'text': it");
}
#endif

static void matlab_v5(void **state) {
#ifdef SHG_WITH_MATIO
    assert_matlab(*state, FILES "v5.mat");
    assert_matlab(*state, FILES "v7.mat");
    assert_source_refused(*state, FILES "v7.mat:sparse", "it is sparse");
#else
    assert_source_refused(*state, FILES "v5.mat:u", "install matio");
#endif
}

#ifdef SHG_WITH_HDF5
static void hdf5_types(void **state) {
    shg_ctx *ctx = *state;
    assert_matlab(ctx, FILES "v73.mat");
    assert_counts(ctx, FILES "types.h5:>i2", SHG_I64);
    assert_counts(ctx, FILES "types.h5:f2", SHG_F32);
    assert_counts(ctx, FILES "types.h5:>c16", SHG_C128);
    assert_counts(ctx, FILES "types.h5:?", SHG_BOOL);
    assert_counts(ctx, FILES "types.h5:lzf", SHG_F64);
    assert_counts(ctx, FILES "types.h5:/deep/gzip", SHG_F32);
    assert_counts(ctx, FILES "types.h5:link", SHG_F32);
    assert_values(shg_load(ctx, FILES "types.h5:scalar", SHG_F32, NULL), 7);
    assert_values(shg_mul_scalar(shg_load(ctx, FILES "types.h5:halves", SHG_F64, NULL), 0x1p24), 1,
                  -65504 * 0x1p24, INFINITY, NAN);
    assert_source_refused(ctx, FILES "types.h5:text", "not numbers");
    assert_source_refused(ctx, FILES "types.h5:plugin", "filter 511");
    assert_source_refused(ctx, FILES "types.h5:unwritten",
                          "(1000000, 1000000), but was never written");
    assert_values(shg_load(ctx, FILES "types.h5:sparse[-1,-3:]", SHG_F32, NULL), 1, 1, 7);
}

static void pdebench_layouts(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor runs = counting(ctx, SHG_F32, SHG_DIMS(11, 3, 4, 4, 2));
    assert_source(ctx, FILES "diffusion_reaction.h5:*/data[2:]@0,1,4,2,3",
                  shg_permute(shg_slice(runs, 0, 2, 11, 1), SHG_DIMS(0, 1, 4, 2, 3)));
    shg_tensor flow = counting(ctx, SHG_F32, SHG_DIMS(5, 4, 3, 4, 4));
    assert_source(ctx, FILES "compressible.hdf5:density,pressure,Vx,Vy@0,2,1,3,4",
                  shg_transpose(flow, 1, 2));
    assert_source_refused(ctx, FILES "compressible.hdf5:Vx,t-coordinate", "must have one shape");
}
#else
static void hdf5_types(void **state) {
    assert_source_refused(*state, FILES "v73.mat:u", "install HDF5");
}

static void pdebench_layouts(void **state) {
    assert_source_refused(*state, FILES "compressible.hdf5:Vx", "install HDF5");
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(npy_in_any_order),
        MESH_TEST(values_convert_as_casts_do),
        MESH_TEST(safetensors_types_and_metadata),
        MESH_TEST(slices_follow_numpy),
        MESH_TEST(bad_sources_say_why),
        MESH_TEST(paths_may_hold_any_character),
        MESH_TEST(numbers_in_names_are_ordered_by_value),
        MESH_TEST(npz_types),
        MESH_TEST(matlab_v5),
        MESH_TEST(hdf5_types),
        MESH_TEST(pdebench_layouts),
    };
    return RUN_MPI_TESTS(tests);
}
