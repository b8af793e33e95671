#include <dirent.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/writer.h"
#include "support/harness.h"
#include "support/scratch.h"
#include "tensor/context.h"

/* This program is linked so that the library's pwrite() comes here. */
static struct { int64_t calls, unaligned, bytes, locked; } writes;

ssize_t __real_pwrite(int descriptor, const void *bytes, size_t count, off_t offset);
ssize_t __wrap_pwrite(int descriptor, const void *bytes, size_t count, off_t offset);
ssize_t __wrap_pwrite(int descriptor, const void *bytes, size_t count, off_t offset) {
    writes.calls++;
    writes.unaligned += offset % (1 << 20) != 0;
    writes.bytes += (int64_t)count;
    /* On SMB, another descriptor's lock would refuse this write. */
    writes.locked += flock(descriptor, LOCK_SH | LOCK_NB) != 0;
    flock(descriptor, LOCK_UN);
    return __real_pwrite(descriptor, bytes, count, offset);
}

static void assert_same_bytes(const char *path, const char *other_path) {
    size_t size = 0, other_size = 0;
    char *bytes = file_bytes(path, &size), *other = file_bytes(other_path, &other_size);
    assert_int_equal(size, other_size);
    assert_memory_equal(bytes, other, size);
    free(bytes);
    free(other);
}

/* The saves in progress, each of which has a claim and a temporary file. */
static int partial_files(void) {
    int count = 0, temporaries = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    DIR *folder = opendir(scratch_path("").chars);
    assert_non_null(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        count += strstr(entry->d_name, ".partial") != NULL;
        temporaries += strstr(entry->d_name, ".tmp") != NULL;
    }
    assert_int_equal(temporaries, count);
    closedir(folder);
    MPI_Barrier(MPI_COMM_WORLD);
    return count;
}

static void npy_has_the_bytes_that_numpy_writes(void **state) {
    shg_ctx *ctx = *state;
    const char *original = TEST_DATA "/files/plain.npy";
    shg_text path = scratch_path("plain.npy");
    const shg_dims placements[] = {SHG_NO_DIMS, SHG_DIMS(0, 2), SHG_DIMS(2, 2),
                                   SHG_DIMS(SHG_REPLICATE, 1), SHG_DIMS(1, SHG_PARTIAL)};
    for (int i = 0; i < SHG_LENGTH(placements); i++) {
        shg_tensor x = shg_load(ctx, original, SHG_F32, shg_split(ctx, placements[i]));
        assert_int_equal(shg_save(x, path.chars), SHG_OK);
        assert_same_bytes(path.chars, original);
    }
    shg_source *source = shg_source_open(ctx, TEST_DATA "/files/fortran_big_complex.npy");
    assert_int_equal(shg_source_save(source, SHG_F32, path.chars), SHG_OK);
    assert_same_bytes(path.chars, original);
    assert_int_equal(partial_files(), 0);
}

static void empty_shards_views_and_sums(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("x.npy");
    shg_tensor x =
        tensor_of(ctx, SHG_DIMS(2), split_as(ctx, 0, SHG_DIMS(0, 1, 0, 1)), VALUES(7, 9));
    shg_save(x, path.chars);
    assert_values(shg_load(ctx, path.chars, SHG_F64, shg_split(ctx, SHG_DIMS(0))), 7, 9);
    shg_save(shg_sum(shg_require_grad(x)), path.chars);
    assert_values(shg_load(ctx, path.chars, SHG_F64, NULL), 16);
    shg_save(shg_transpose(shg_expand(x, SHG_DIMS(3, 2)), 0, 1), path.chars);
    assert_values(shg_load(ctx, path.chars, SHG_F64, NULL), 7, 7, 7, 9, 9, 9);
}

static void a_large_tensor_goes_in_pieces_and_is_never_gathered(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("large.npy");
    shg_tensor x =
        shg_uniform(ctx, SHG_F64, SHG_DIMS(2, 601, 503), shg_split(ctx, SHG_DIMS(1, 2)), 1);
    shg_reset_counters(ctx);
    shg_save(x, path.chars);
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), 0);
    assert_true(shg_count(ctx, SHG_BYTES_PEAK) <= shg_count(ctx, SHG_BYTES_LIVE) + (2 << 20));
    assert_close(shg_load(ctx, path.chars, SHG_F64, NULL), x, 0);
    assert_close(shg_load(ctx, scratch_path("large.npy[:,::2,1::3]").chars, SHG_F64, NULL),
                 shg_slice(shg_slice(x, 1, 0, 601, 2), 2, 1, 503, 3), 0);
}

static void safetensors_keep_every_type(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("all.safetensors");
    shg_tensor z = shg_normal(ctx, SHG_C128, SHG_DIMS(3, 5), shg_split(ctx, SHG_DIMS(1, 0)), 2);
    const shg_named_tensor tensors[] = {
        {"bool", shg_less(shg_real(z), shg_imag(z))},
        {"float32", shg_cast(z, SHG_F32)},
        {"complex64", shg_cast(z, SHG_C64)},
        {"complex \"128\"\n", z},
        {"eight axes", shg_reshape(z, SHG_DIMS(1, 1, 1, 3, 1, 5, 1, 1))},
        {"pairs", shg_stack((shg_tensor[]){shg_real(z), shg_imag(z)}, 2, -1)},
        {"int64", shg_arange(ctx, SHG_I64, 3, NULL)},
        {"scalar", shg_sum(shg_real(z))},
        {"empty", shg_zeros(ctx, SHG_F32, SHG_DIMS(2, 0), NULL)},
    };
    shg_save_many(ctx, path.chars, tensors, SHG_LENGTH(tensors), &(shg_metadata){"ü\\", "\"\t"}, 1);
    shg_file *file = shg_file_open(ctx, path.chars);
    assert_ok(ctx);
    assert_string_equal(shg_file_metadata(file, "ü\\"), "\"\t");
    for (int i = 0; i < SHG_LENGTH(tensors); i++) {
        shg_dtype dtype = shg_file_find(file, tensors[i].name)->dtype;
        assert_int_equal(dtype, shg_dtype_of(tensors[i].tensor));
        assert_close(shg_file_read(file, tensors[i].name, dtype, NULL), tensors[i].tensor, 1e-15);
    }
}

static void bad_arguments_write_nothing(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("never");
    shg_tensor x = shg_zeros(ctx, SHG_F32, SHG_DIMS(2), NULL);
    shg_save_many(ctx, path.chars, (shg_named_tensor[]){{"a", x}, {"a", x}}, 2, NULL, 0);
    assert_fails(ctx, "the name 'a' is taken");
    shg_save_many(ctx, path.chars, &(shg_named_tensor){"a", x}, 1, &(shg_metadata){"k", "\xff"}, 1);
    assert_fails(ctx, "'k' is not UTF-8");
    shg_save_many(ctx, path.chars, &(shg_named_tensor){"a", SHG_NONE}, 1, NULL, 0);
    assert_fails(ctx, "'a' is absent");
    assert_int_equal(shg_save(x, scratch_path("no/folder").chars), SHG_ERR_FILE);
    assert_fails(ctx, "no/folder: No such file");
    shg_save(x, scratch_path("").chars);
    assert_fails(ctx, "it is a directory");
    if (shg_rank(ctx) == 0) assert_int_equal(mkfifo(scratch_path("pipe").chars, 0600), 0);
    shg_save(x, scratch_path("pipe").chars);
    assert_fails(ctx, "not a regular file");
    shg_load(ctx, scratch_path("pipe").chars, SHG_F32, NULL);
    assert_fails(ctx, "not a regular file");
    assert_int_not_equal(access(path.chars, F_OK), 0);
}

static void a_rank_without_room_leaves_the_old_file(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("kept.npy");
    shg_save(tensor_of(ctx, SHG_DIMS(2), NULL, VALUES(1, 2)), path.chars);
    shg_tensor x = shg_zeros(ctx, SHG_F32, SHG_DIMS(1 << 20), shg_split(ctx, SHG_DIMS(0)));
    struct rlimit old;
    getrlimit(RLIMIT_FSIZE, &old);
    if (shg_rank(ctx) == shg_ranks(ctx) - 1)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, old.rlim_max});
    shg_status status = shg_save(x, path.chars);
    setrlimit(RLIMIT_FSIZE, &old);
    assert_int_equal(status, SHG_ERR_FILE);
    assert_fails(ctx, "kept.npy: File too large");
    assert_values(shg_load(ctx, path.chars, SHG_F64, NULL), 1, 2);
    assert_int_equal(partial_files(), 0);
}

static void a_write_that_fails_midway_leaves_the_old_file(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("kept.npy");
    shg_save(tensor_of(ctx, SHG_DIMS(2), NULL, VALUES(1, 2)), path.chars);
    shg_writer writer;
    assert_true(shg_writer_open(&writer, &ctx->world, path.chars, 6, 0));
    if (shg_rank(ctx) == 0) shg_writer_put(&writer, 0, "header", 6);
    assert_values(shg_load(ctx, path.chars, SHG_F64, NULL), 1, 2); /* what a kill would leave */
    if (shg_rank(ctx) == shg_ranks(ctx) - 1) shg_fail(ctx, SHG_ERR_FILE, "the disk is full");
    assert_int_equal(shg_writer_close(&writer), SHG_ERR_FILE);
    assert_fails(ctx, "the disk is full");
    assert_values(shg_load(ctx, path.chars, SHG_F64, NULL), 1, 2);
    assert_int_equal(partial_files(), 0);
}

static void only_abandoned_temporaries_are_removed(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("busy.npy");
    scratch_file(".busy.npy.partial0", "0123456789abcdef", 16); /* what a kill leaves */
    scratch_file(".busy.npy.0123456789abcdef.tmp", "values", 6);
    shg_writer other;
    assert_true(shg_writer_open(&other, &ctx->world, path.chars, 5, 0));
    if (shg_rank(ctx) == 0) shg_writer_put(&other, 0, "other", 5);
    assert_int_equal(shg_save(shg_zeros(ctx, SHG_F32, SHG_DIMS(2), NULL), path.chars), SHG_OK);
    assert_int_equal(partial_files(), 1);
    assert_int_equal(shg_writer_close(&other), SHG_OK);
    assert_same_bytes(path.chars, scratch_file("wanted", "other", 5).chars);
    assert_int_equal(partial_files(), 0);
}

static void links_and_permissions_survive(void **state) {
    shg_ctx *ctx = *state;
    shg_text target = scratch_file("target.npy", "old", 3), link = scratch_path("link.npy");
    if (shg_rank(ctx) == 0)
        assert_true(chmod(target.chars, 0640) == 0 && symlink("target.npy", link.chars) == 0);
    shg_save(tensor_of(ctx, SHG_DIMS(1), NULL, VALUES(5)), link.chars);
    assert_values(shg_load(ctx, target.chars, SHG_F64, NULL), 5);
    struct stat facts;
    assert_int_equal(stat(target.chars, &facts), 0);
    assert_int_equal(facts.st_mode & 0777, 0640);
}

static void a_link_to_no_file_is_written_through(void **state) {
    shg_ctx *ctx = *state;
    shg_text link = scratch_path("first link"), target = scratch_path("new.npy");
    if (shg_rank(ctx) == 0)
        assert_true(symlink(scratch_path("second link").chars, link.chars) == 0 &&
                    symlink("new.npy", scratch_path("second link").chars) == 0);
    shg_save(tensor_of(ctx, SHG_DIMS(1), NULL, VALUES(5)), link.chars);
    assert_values(shg_load(ctx, target.chars, SHG_F64, NULL), 5);
    struct stat facts;
    assert_true(lstat(link.chars, &facts) == 0 && S_ISLNK(facts.st_mode));
}

/* Split on its last axis, each rank holds runs of a few dozen bytes. */
static void writes_are_few_aligned_and_disjoint(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("stripes.npy");
    shg_tensor x =
        shg_uniform(ctx, SHG_F32, SHG_DIMS(3, 17001, 63), shg_split(ctx, SHG_DIMS(2, 1)), 1);
    memset(&writes, 0, sizeof writes);
    shg_save(x, path.chars);
    MPI_Allreduce(MPI_IN_PLACE, &writes, 4, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    assert_int_equal(writes.calls, 4);
    assert_int_equal(writes.unaligned + writes.locked, 0);
    assert_int_equal(writes.bytes, 128 + 4 * 3 * 17001 * 63);
    assert_close(shg_load(ctx, path.chars, SHG_F32, shg_layout_of(x)), x, 0);
}

static void no_two_saves_share_a_temporary_name(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("again.npy");
    shg_writer first, second;
    shg_writer_open(&first, &ctx->world, path.chars, 0, 0);
    assert_int_equal(shg_writer_close(&first), SHG_OK);
    shg_writer_open(&second, &ctx->world, path.chars, 0, 0);
    assert_int_equal(shg_writer_close(&second), SHG_OK);
    assert_string_not_equal(first.shared.temporary, second.shared.temporary);
}

static void save_mixture(shg_ctx *ctx, const shg_layout *layout, int64_t rows, const char *path) {
    shg_tensor n = shg_reshape(shg_arange(ctx, SHG_F32, rows * 7, NULL), SHG_DIMS(rows, 7));
    n = shg_redistribute(n, layout);
    const shg_named_tensor tensors[] = {{"odd", shg_greater(n, shg_scalar_like(n, 3))},
                                        {"w", n},
                                        {"on", shg_less(n, shg_scalar_like(n, 9))}};
    shg_save_many(ctx, path, tensors, SHG_LENGTH(tensors), &(shg_metadata){"width", "32"}, 1);
}

static void the_checksum_is_the_same_on_every_mesh_and_in_every_release(void **state) {
    shg_ctx *ctx = *state;
    shg_text whole = scratch_path("whole"), split = scratch_path("split");
    save_mixture(ctx, NULL, 110001, whole.chars);
    save_mixture(ctx, shg_split(ctx, SHG_DIMS(1, 0)), 110001, split.chars);
    assert_same_bytes(whole.chars, split.chars);
    const char *checksum = shg_file_metadata(shg_file_open(ctx, split.chars), "shardgrad.checksum");
    assert_ok(ctx);
    assert_string_equal(checksum, "f9f6ccfde130eaee");

    /* Metadata that is copied from another file does not bring its checksum along. */
    shg_save_many(ctx, whole.chars, NULL, 0, &(shg_metadata){"shardgrad.checksum", checksum}, 1);
    assert_non_null(shg_file_open(ctx, whole.chars));
}

static void a_flipped_bit_is_refused(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("sound");
    save_mixture(ctx, NULL, 3, path.chars);
    size_t size = 0;
    char *bytes = file_bytes(path.chars, &size);
    const size_t places[] = {(size_t)(strstr(bytes + 8, "\"32\"") + 1 - bytes),
                             (size_t)(strstr(bytes + 8, "odd") - bytes), size - 100, size - 22,
                             size - 1};
    for (int i = 0; i < SHG_LENGTH(places); i++) {
        bytes[places[i]] ^= 1;
        shg_text flipped = scratch_file("flipped", bytes, size);
        bytes[places[i]] ^= 1;
        assert_null(shg_file_open(ctx, flipped.chars));
        assert_fails(ctx, "flipped: it is damaged: it does not match its checksum");
        shg_load(ctx, scratch_path("flipped:w[0]").chars, SHG_F32, NULL);
        assert_fails(ctx, "does not match its checksum");
    }
    free(bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(npy_has_the_bytes_that_numpy_writes),
        CTX_TEST(empty_shards_views_and_sums),
        MESH_TEST(a_large_tensor_goes_in_pieces_and_is_never_gathered),
        MESH_TEST(safetensors_keep_every_type),
        CTX_TEST(bad_arguments_write_nothing),
        CTX_TEST(a_rank_without_room_leaves_the_old_file),
        CTX_TEST(a_write_that_fails_midway_leaves_the_old_file),
        CTX_TEST(only_abandoned_temporaries_are_removed),
        CTX_TEST(links_and_permissions_survive),
        CTX_TEST(a_link_to_no_file_is_written_through),
        MESH_TEST(writes_are_few_aligned_and_disjoint),
        CTX_TEST(no_two_saves_share_a_temporary_name),
        MESH_TEST(the_checksum_is_the_same_on_every_mesh_and_in_every_release),
        CTX_TEST(a_flipped_bit_is_refused),
    };
    return RUN_MPI_TESTS(tests);
}
