/* Files that are truncated, damaged, claim too much, or really are huge. */
#include <stdlib.h>

#include "io/formats/npy.h"
#include "io/writer.h"
#include "support/harness.h"
#include "support/scratch.h"
#include "tensor/context.h"

#define FILES TEST_DATA "/files/"

static void assert_refused(shg_ctx *ctx, const void *bytes, size_t size, const char *cause) {
    shg_text path = scratch_file("bad", bytes, size);
    assert_false(shg_is_live(shg_load(ctx, path.chars, SHG_F32, NULL)));
    assert_int_equal(shg_check(ctx), SHG_ERR_FILE);
    assert_fails(ctx, cause);
    assert_int_equal(shg_count(ctx, SHG_BYTES_PEAK), 0);
}

static void refuse_npy(shg_ctx *ctx, const char *descr, const char *shape, const char *cause) {
    char bytes[320] = "\223NUMPY\1\0\366";
    snprintf(bytes + 10, 246, "{'descr': '%s', 'fortran_order': False, 'shape': %s}", descr, shape);
    assert_refused(ctx, bytes, sizeof bytes, cause);
}

static void refuse_safetensors(shg_ctx *ctx, const char *fields, const char *cause) {
    char bytes[256] = {0};
    bytes[0] = (char)snprintf(bytes + 8, 128, "{\"x\": {%s}}", fields);
    assert_refused(ctx, bytes, sizeof bytes, cause);
}

static void npy_claims(void **state) {
    shg_ctx *ctx = *state;
    refuse_npy(ctx, "<f4", "(1000000, 1000000)", "takes 4000000000000 bytes, and it has 64");
    refuse_npy(ctx, "<f4", "(4294967296, 4294967296)", "limit of 2^56");
    refuse_npy(ctx, "<f4", "(0, 99999999999999999999)", "limit of 2^56");
    refuse_npy(ctx, "<f4", "(-1,)", "its header is not");
    refuse_npy(ctx, "<f4", "(1,1,1,1,1,1,1,1,1)", "9 axes, and the limit is 8");
    refuse_npy(ctx, "|O", "(1,)", "its type is |O");
    assert_refused(ctx, "\223NUMPY\2\0\377\377\377\377{", 13, "claims 4294967295 bytes");
    assert_refused(ctx, "\223NUMPY\4\0\0\0", 10, "version");
    assert_refused(ctx, "", 0, "it is empty");
}

static void safetensors_claims(void **state) {
    shg_ctx *ctx = *state;
    refuse_safetensors(ctx, "\"dtype\":\"F32\",\"shape\":[1000000000],\"data_offsets\":[0,4]",
                       "but has 4 bytes");
    refuse_safetensors(ctx, "\"dtype\":\"U8\",\"shape\":[999],\"data_offsets\":[0,999]",
                       "truncated");
    refuse_safetensors(ctx, "\"dtype\":\"U8\",\"shape\":[4],\"data_offsets\":[-4,0]",
                       "lacks a valid");
    refuse_safetensors(ctx, "\"dtype\":\"U8\",\"shape\":[0.5],\"data_offsets\":[0,0]",
                       "lacks a valid");
    refuse_safetensors(ctx, "\"dtype\":", "not valid JSON");
    assert_refused(ctx, "\377\377\377\377\377\377\377\377{}", 10, "the limit is 100000000");
}

static void every_format_notices_truncation(void **state) {
    static const char *const paths[] = {
        FILES "plain.npy", FILES "types.safetensors", FILES "types.npz", FILES "v5.mat",
        FILES "v7.mat",    FILES "v73.mat",           FILES "types.h5"};
    for (int i = 0; i < SHG_LENGTH(paths); i++) {
        size_t size = 0;
        char *bytes = file_bytes(paths[i], &size);
        const size_t lengths[] = {5, 9, 131, size / 2 + 1, size - 1};
        for (int j = 0; j < SHG_LENGTH(lengths); j++) {
            assert_null(shg_file_open(*state, scratch_file("cut", bytes, lengths[j]).chars));
            assert_fails(*state, "cannot read");
        }
        free(bytes);
    }
}

/* Overwrites one byte of a copy of a file, and reads the copy. */
static void refuse_changed(shg_ctx *ctx, const char *path, size_t offset, const char *source) {
    size_t size = 0;
    char *bytes = file_bytes(path, &size);
    bytes[offset] ^= 0x55;
    scratch_file("changed", bytes, size);
    free(bytes);
    shg_load(ctx, scratch_path(source).chars, SHG_F32, NULL);
    assert_int_equal(shg_check(ctx), SHG_ERR_FILE);
    assert_fails(ctx, "cannot read");
}

static void damage_is_noticed(void **state) {
    refuse_changed(*state, FILES "stored.npz", 400, "changed"); /* a value, against the CRC */
    refuse_changed(*state, FILES "v5.mat", 163, "changed:u");   /* the top of a size */
    refuse_changed(*state, FILES "v5.mat", 161, "changed:u");   /* the middle of one */
    refuse_changed(*state, FILES "v7.mat", 500, "changed:u");   /* compressed values */
}

/* The file is sparse, so only what is written takes room. */
static void offsets_beyond_32_bits(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("huge.npy");
    shg_dims shape = SHG_DIMS(3, (INT64_C(1) << 31) + 2);
    shg_npy_header header = shg_npy_header_for(SHG_BOOL, shape);
    shg_writer writer;
    if (shg_writer_open(&writer, &ctx->world, path.chars, header.size, 0) && shg_rank(ctx) == 0) {
        shg_writer_put(&writer, 0, header.bytes, header.size);
        shg_writer_put(&writer, header.size + 2 * shape.at[1] - 2, (bool[]){1, 0}, 2);
        shg_writer_put(&writer, header.size + 3 * shape.at[1] - 2, (bool[]){0, 1}, 2);
    }
    assert_int_equal(shg_writer_close(&writer), SHG_OK);
    assert_values(shg_load(ctx, scratch_path("huge.npy[:,2147483648:]").chars, SHG_F32,
                           shg_split(ctx, SHG_DIMS(0))),
                  0, 0, 1, 0, 0, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(npy_claims),
        CTX_TEST(safetensors_claims),
        CTX_TEST(every_format_notices_truncation),
        CTX_TEST(damage_is_noticed),
        CTX_TEST(offsets_beyond_32_bits),
    };
    return RUN_MPI_TESTS(tests);
}
