/* HDF5 files that are linked, packed, incomplete or damaged, and a host that uses HDF5 too. */
#include "support/sources.h"

#ifdef SHG_WITH_HDF5

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

/* This stands in for the C library's, in HDF5 too. */
static bool locks_fail;

__attribute__((visibility("default"))) int flock(int fd, int operation) {
    if (!locks_fail) return (int)syscall(SYS_flock, fd, operation);
    errno = ENOLCK;
    return -1;
}

static void put_pair(hid_t file, const char *name, double first) {
    put_counting(file, name, H5T_IEEE_F64LE, SHG_DIMS(2), first, H5P_DEFAULT);
}

static void write_parts(void) {
    for (int i = 0; i < 2; i++) {
        hid_t file = create_hdf5(i ? "part1.h5" : "part0.h5");
        put_pair(file, "g/u", 2 * i);
        H5Fclose(file);
    }
}

static void write_links(void) {
    write_parts();
    hid_t file = create_hdf5("links.h5");
    put_pair(file, "kept/u", 4);
    put_pair(file, "s0/u", 6);
    H5Lcreate_soft("/kept", file, "s1", H5P_DEFAULT, H5P_DEFAULT);
    H5Lcreate_external("part1.h5", "/g", file, "s2", H5P_DEFAULT, H5P_DEFAULT);
    H5Lcreate_hard(file, "kept", file, "s3", H5P_DEFAULT, H5P_DEFAULT);
    H5Lcreate_soft("/", file, "kept/circle", H5P_DEFAULT, H5P_DEFAULT);
    put_pair(file, "r0/u", 0);
    H5Lcreate_external("gone.h5", "/g", file, "r1", H5P_DEFAULT, H5P_DEFAULT);
    put_pair(file, "q0/u", 0);
    H5Lcreate_soft("/nowhere", file, "q1", H5P_DEFAULT, H5P_DEFAULT);
    H5Fclose(file);
}

static void patterns_follow_links(void **state) {
    shg_ctx *ctx = *state;
    write_on_rank_0(write_links);
    assert_values(shg_load(ctx, SCRATCH("links.h5:s*/u"), SHG_F64, NULL), 6, 7, 4, 5, 2, 3, 4, 5);
    assert_source_refused(ctx, SCRATCH("links.h5:r*/u"), "broken link to '/g' in gone.h5");
    assert_source_refused(ctx, SCRATCH("links.h5:q*/u"), "'q1': it is a broken link to '/nowhere'");
}

/* Two rows: the first from part0.h5, and the second from `member` of `second`, if that is given. */
static void put_virtual(hid_t file, const char *name, const char *second, const char *member,
                        hsize_t length) {
    hid_t space = H5Screate_simple(2, (hsize_t[]){2, length}, NULL),
          row = H5Screate_simple(1, &length, NULL);
    hid_t settings = H5Pcreate(H5P_DATASET_CREATE);
    for (hsize_t i = 0; i < (second ? 2 : 1); i++) {
        H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){i, 0}, NULL, (hsize_t[]){1, length},
                            NULL);
        H5Pset_virtual(settings, space, i ? second : "part0.h5", i ? member : "g/u", row);
    }
    assert_true(H5Dcreate2(file, name, H5T_IEEE_F64LE, space, H5P_DEFAULT, settings, H5P_DEFAULT) >=
                0);
    H5Pclose(settings);
    H5Sclose(row);
    H5Sclose(space);
}

static void write_elsewhere(void) {
    write_parts();
    hid_t file = create_hdf5("elsewhere.h5"), settings = H5Pcreate(H5P_DATASET_CREATE);
    put_virtual(file, "whole", "part1.h5", "g/u", 2);
    put_virtual(file, "no file", "gone.h5", "g/u", 2);
    put_virtual(file, "no array", "part1.h5", "g/v", 2);
    put_virtual(file, "too long", "part1.h5", "g/u", 3);
    put_virtual(file, "gap", NULL, NULL, 2);
    H5Pset_external(settings, SCRATCH("raw"), 8, H5F_UNLIMITED);
    put_counting(file, "external", H5T_IEEE_F64LE, SHG_DIMS(3), 1, settings);
    H5Pclose(settings);
    H5Fclose(file);
}

static void values_in_other_files_must_be_there(void **state) {
    shg_ctx *ctx = *state;
    write_on_rank_0(write_elsewhere);
    assert_source(ctx, SCRATCH("elsewhere.h5:whole"), counting(ctx, SHG_F64, SHG_DIMS(2, 2)));
    assert_source_refused(ctx, SCRATCH("elsewhere.h5:no file"), "gone.h5, which is missing");
    assert_source_refused(ctx, SCRATCH("elsewhere.h5:no array"),
                          "part1.h5, which lacks that array");
    assert_source_refused(ctx, SCRATCH("elsewhere.h5:too long"), "which has too little");
    assert_source_refused(ctx, SCRATCH("elsewhere.h5:gap"), "2 of its cells have no source");
    assert_values(shg_load(ctx, SCRATCH("elsewhere.h5:external"), SHG_F64, NULL), 1, 2, 3);
    shorten("raw", 1);
    assert_source_refused(ctx, SCRATCH("elsewhere.h5:external"), "raw, which is truncated");
}

static void assert_cut_is_noticed(shg_ctx *ctx, const char *text, const char *cut,
                                  const char *cause) {
    write_on_rank_0(write_elsewhere);
    shg_source *source = shg_source_open(ctx, SCRATCH(text));
    assert_ok(ctx);
    shorten(cut, 8);
    shg_source_read(source, 0, 2, SHG_F64, NULL);
    assert_fails(ctx, cause);
    shg_source_close(source);
}

static void a_file_cut_during_a_run_is_named(void **state) {
    assert_cut_is_noticed(*state, "part0.h5", "part0.h5", "part0.h5: it has been truncated");
    assert_cut_is_noticed(*state, "elsewhere.h5:whole", "part1.h5",
                          "part1.h5 can no longer be opened");
    assert_cut_is_noticed(*state, "elsewhere.h5:external", "raw", "raw has been removed or");
}

static void write_packed(void) {
    hid_t file = create_hdf5("packed.h5");
    hid_t array = put_counting(file, "kelvin", H5T_STD_I16BE, SHG_DIMS(3), 8038, H5P_DEFAULT);
    put_number(array, "scale_factor", H5T_IEEE_F64LE, 0.002);
    put_number(array, "add_offset", H5T_IEEE_F64LE, 280);
    put_number(array, "_FillValue", H5T_STD_I16LE, 8038);
    put_texts(array, "missing_value", "8040");
    put_texts(array, "units", "K");
    array = put_counting(file, "huge", H5T_IEEE_F32LE, SHG_DIMS(1), 1e20, H5P_DEFAULT);
    put_number(array, "missing_value", H5T_IEEE_F64LE, 1e20);
    array = put_counting(file, "bytes", H5T_STD_I8LE, SHG_DIMS(3), -2, H5P_DEFAULT);
    put_texts(array, "_Unsigned", "true");
    put_number(array, "_FillValue", H5T_STD_I8LE, -1);
    array = put_counting(file, "odd", H5T_STD_I8LE, SHG_DIMS(3), 0, H5P_DEFAULT);
    put_texts(array, "scale_factor", "half");
    H5Fclose(file);
}

static void packing_holds_for_any_array(void **state) {
    shg_ctx *ctx = *state;
    write_on_rank_0(write_packed);
    shg_file *file = shg_file_open(ctx, SCRATCH("packed.h5"));
    assert_int_equal(shg_file_find(file, "kelvin")->dtype, SHG_F64);
    assert_int_equal(shg_file_find(file, "bytes")->dtype, SHG_F32);
    assert_string_equal(shg_file_find(file, "kelvin")->units, "K");
    assert_values(shg_file_read(file, "kelvin", SHG_F64, NULL), NAN, 296.078, NAN);
    assert_values(shg_file_read(file, "huge", SHG_F32, NULL), NAN);
    assert_values(shg_file_read(file, "bytes", SHG_F32, NULL), 254, NAN, 0);
    shg_file_read(file, "bytes", SHG_I64, NULL);
    assert_fails(ctx, "missing or huge value that int64 cannot");
    assert_source_refused(ctx, SCRATCH("packed.h5:odd"), "its scale_factor is not one number");
}

static void an_element_size_is_not_trusted(void **state) {
    shg_ctx *ctx = *state;
    write_on_rank_0(write_parts);
    size_t size = 0;
    char *bytes = file_bytes(SCRATCH("part0.h5"), &size);
    /* The message that describes a little-endian double, whose last four bytes are its size. */
    char *type = memmem(bytes, size, "\x11\x20\x3f\0\x08\0\0\0", 8);
    assert_non_null(type);
    static const uint16_t claims[] = {32772, 16, 4};
    for (int i = 0; i < SHG_LENGTH(claims); i++) {
        memcpy(type + 4, &claims[i], sizeof *claims);
        assert_source_refused(ctx, scratch_file("wide.h5", bytes, size).chars, "damaged");
    }
    free(bytes);
}

static void a_file_system_with_no_locks_is_read(void **state) {
    write_on_rank_0(write_elsewhere);
    write_on_rank_0(write_links);
    locks_fail = true;
    shg_tensor linked = shg_load(*state, SCRATCH("links.h5:s2/u"), SHG_F64, NULL);
    shg_tensor plain = shg_load(*state, SCRATCH("part1.h5"), SHG_F64, NULL);
    assert_source_refused(*state, SCRATCH("elsewhere.h5:whole"), "HDF5_USE_FILE_LOCKING=FALSE");
    locks_fail = false;
    assert_values(plain, 2, 3);
    assert_values(linked, 2, 3);
}

static herr_t count_report(hid_t stack, void *count) {
    (void)stack;
    return 0 * ++*(int *)count;
}

static void the_hosts_own_hdf5_keeps_working(void **state) {
    shg_ctx *ctx = *state;
    write_on_rank_0(write_parts);
    static int reports;
    H5Eset_auto2(H5E_DEFAULT, count_report, &reports);
    hid_t own = H5Fopen(SCRATCH("part0.h5"), H5F_ACC_RDONLY, H5P_DEFAULT);
    assert_values(shg_load(ctx, SCRATCH("part0.h5"), SHG_F64, NULL), 0, 1);
    assert_int_equal(reports, 0);
    assert_true(H5Dopen2(own, "absent", H5P_DEFAULT) < 0);
    assert_int_equal(reports, 1);
    assert_int_equal(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL), 1);
    H5Fclose(own);

    /* After H5close(), the host's new objects get the numbers that ours had. */
    H5close();
    shg_source *read = shg_source_open(ctx, SCRATCH("part0.h5"));
    shg_source *closed = shg_source_open(ctx, SCRATCH("part0.h5"));
    assert_values(shg_source_read(read, 0, 2, SHG_F64, NULL), 0, 1);
    H5close();
    hid_t owns[8];
    for (int i = 0; i < SHG_LENGTH(owns); i++)
        owns[i] = i < 2 ? H5Fopen(SCRATCH("part1.h5"), H5F_ACC_RDONLY, H5P_DEFAULT)
                        : H5Dopen2(owns[0], "g/u", H5P_DEFAULT);
    assert_values(shg_source_read(read, 0, 2, SHG_F64, NULL), 0, 1);
    shg_source_close(read);
    shg_source_close(closed);
    for (int i = 0; i < SHG_LENGTH(owns); i++) assert_int_equal(H5Idec_ref(owns[i]), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(patterns_follow_links),
        MESH_TEST(values_in_other_files_must_be_there),
        CTX_TEST(a_file_cut_during_a_run_is_named),
        CTX_TEST(packing_holds_for_any_array),
        CTX_TEST(an_element_size_is_not_trusted),
        CTX_TEST(a_file_system_with_no_locks_is_read),
        CTX_TEST(the_hosts_own_hdf5_keeps_working),
    };
    return RUN_MPI_TESTS(tests);
}

#else

static void hdf5_is_refused(void **state) {
    assert_source_refused(*state, TEST_DATA "/files/types.h5:f2", "install HDF5");
}

int main(void) {
    const struct CMUnitTest tests[] = {CTX_TEST(hdf5_is_refused)};
    return RUN_MPI_TESTS(tests);
}

#endif
