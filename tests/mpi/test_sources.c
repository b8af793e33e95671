/* Sources of many files and many names, The Well's layout, and windows of frames. */
#include <sys/stat.h>

#include "io/reader.h"
#include "io/source/source.h"
#include "support/sources.h"

static void names_are_ordered_by_the_values_of_their_numbers(void **state) {
    (void)state;
    static const char *const ordered[] = {"2020.9.30",
                                          "2020.10.2",
                                          "2020.10.11",
                                          "run-2",
                                          "run-10",
                                          "s1e2",
                                          "s2e1",
                                          "t=-1.5",
                                          "t=-1",
                                          "t=0",
                                          "t=0.0",
                                          "t=1e-05",
                                          "t=0.05",
                                          "t=0.25",
                                          "t=0.5",
                                          "t=0.50",
                                          "t=1",
                                          "t=1.5",
                                          "t=09",
                                          "t=10.0",
                                          "t=1.0e2",
                                          "u",
                                          "u9.h5",
                                          "u010.h5",
                                          "u1700000000000000001",
                                          "u1700000000000000002"};
    for (int i = 0; i < SHG_LENGTH(ordered); i++)
        for (int j = 0; j < SHG_LENGTH(ordered); j++) {
            int order = shg_compare_names(ordered[i], ordered[j]);
            if ((order > 0) - (order < 0) != (i > j) - (i < j))
                fail_msg("%s, %s", ordered[i], ordered[j]);
        }
}

static void files_join_along_the_samples(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor all = counting(ctx, SHG_F32, SHG_DIMS(6, 2, 3));
    shg_save(shg_slice(all, 0, 0, 1, 1), SCRATCH("[t]=0.25.npy"));
    shg_save(shg_slice(all, 0, 1, 1, 1), SCRATCH("[t]=0.3.npy"));
    shg_save(shg_slice(all, 0, 1, 4, 1), SCRATCH("[t]=0.5.npy"));
    shg_save(shg_cast(shg_slice(all, 0, 4, 6, 1), SHG_I64), SCRATCH("[t]=10.npy"));
    assert_source(ctx, SCRATCH("[t]=*.npy"), all);
    assert_source(ctx, SCRATCH("[t]=*.npy[::-2]@0,2,1"),
                  shg_transpose(shg_flip(shg_slice(all, 0, 1, 6, 2), SHG_DIMS(0)), 1, 2));
    assert_values(shg_load(ctx, SCRATCH("[t]=*5.npy:([None,0,1])"), SHG_F64, NULL), 3, 4, 5, 9, 10,
                  11);

    shg_text late = scratch_path("[t]=10.npy[:,0,0]"), early = scratch_path("[t]=0*.npy[:2,0,0]");
    shg_text absent = scratch_path("absent.npy");
    shg_source *both = shg_source_open_many(ctx, (const char *[]){late.chars, early.chars}, 2);
    assert_values(shg_source_read(both, 0, 4, SHG_F64, shg_split(ctx, SHG_DIMS(0))), 24, 30, 0, 6);
    shg_source_save(both, SHG_F32, SCRATCH("[t]=0.5.npy"));
    assert_fails(ctx, "being read");
    assert_null(shg_source_open_many(ctx, (const char *[]){late.chars, absent.chars}, 2));
    assert_fails(ctx, "absent.npy: No such file");

    assert_source_refused(ctx, SCRATCH("none*.npy[0]"), "no file matches");
    shg_save(counting(ctx, SHG_F32, SHG_DIMS(1, 2, 4)), SCRATCH("[t]=11.npy"));
    assert_source_refused(ctx, SCRATCH("[t]=*.npy"),
                          "11.npy' is (1, 2, 4), but arrays that are joined");
    scratch_file("[t]=11.npy", "", 0);
    assert_source_refused(ctx, SCRATCH("[t]=*.npy"), "[t]=11.npy: it is empty");
}

static void a_source_may_have_more_files_than_can_be_open(void **state) {
    enum { COUNT = 40 };
    shg_ctx *ctx = *state;
    shg_tensor all = counting(ctx, SHG_F32, SHG_DIMS(COUNT, 2));
    for (int i = 0; i < COUNT; i++) {
        shg_text name = {""};
        shg_text_add(&name, "many%d", i);
        shg_save_many(ctx, SCRATCH(name.chars),
                      &(shg_named_tensor){"u", shg_slice(all, 0, i, i + 1, 1)}, 1, NULL, 0);
    }
    shg_source *source = shg_source_open(ctx, SCRATCH("many*:u"));
    assert_close(shg_source_read(source, 0, COUNT, SHG_F32, NULL), all, 0);
    int open = 0;
    for (const shg_source_file *file = source->files; file; file = file->next)
        open += file->reader.descriptor >= 0;
    assert_int_equal(open, SHG_LENGTH(source->pool.open));
    shg_save_many(ctx, SCRATCH("many0"), &(shg_named_tensor){"u", shg_slice(all, 0, 1, 2, 1)}, 1,
                  NULL, 0);
    shg_source_read(source, 0, 1, SHG_F32, NULL);
    assert_fails(ctx, "many0: it has changed since it was opened");
}

static void names_may_have_their_own_slices(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor p = shg_neg(counting(ctx, SHG_F32, SHG_DIMS(3, 4))),
               v = counting(ctx, SHG_F32, SHG_DIMS(3, 4, 2));
    shg_save_many(ctx, SCRATCH("flow"), (shg_named_tensor[]){{"p", p}, {"v", v}}, 2, NULL, 0);
    shg_tensor want = shg_cat((shg_tensor[]){shg_unsqueeze(p, 1), shg_transpose(v, 1, 2)}, 2, 1);
    assert_source(ctx, SCRATCH("flow:p,v[...,0],v[...,1]"), want);
    assert_source(ctx, SCRATCH("flow:p,v@0,2,1"), want);
    assert_source(ctx, SCRATCH("flow:p,v[...,0],v[...,1]@0,2,1"), shg_transpose(want, 1, 2));
    assert_source(ctx, SCRATCH("flow:v@0,2,1,p"),
                  shg_cat((shg_tensor[]){shg_transpose(v, 1, 2), shg_unsqueeze(p, 1)}, 2, 1));
    assert_source(ctx, SCRATCH("flow:(p,v@0,2,1)[1:]"), shg_slice(want, 0, 1, 3, 1));
    assert_source(ctx, SCRATCH("flow:p,p[:,0]"), p);
    assert_source_refused(ctx, SCRATCH("flow:p,v"), "must have one shape");
    assert_source_refused(ctx, SCRATCH("flow:(p,p"), "expected ',' or ')'");
    shg_source *source = shg_source_open(ctx, SCRATCH("flow:(p,v@0,2,1,v[...,0])[:,::-1]"));
    assert_string_equal(shg_source_axis_name(source, 1), "channel");
    assert_string_equal(shg_source_label(source, 1, 0), "v[...,0]");
    assert_string_equal(shg_source_label(source, 1, 3), "p");
    assert_null(shg_source_label(source, 1, 4));
    assert_null(shg_source_label(source, 0, 0));
}

static void windows_come_from_the_cache_or_the_file(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor all = counting(ctx, SHG_F32, SHG_DIMS(3, 7, 5));
    shg_save(all, SCRATCH("runs.npy"));
    const int64_t samples[] = {2, 0, 2}, starts[] = {4, 0, 1};
    shg_tensor windows[3], of_series[3];
    for (int i = 0; i < 3; i++) {
        windows[i] = shg_slice(shg_select(all, 0, samples[i]), 0, starts[i], starts[i] + 3, 1);
        of_series[i] = shg_slice(shg_select(all, 0, 1), 0, starts[i], starts[i] + 3, 1);
    }
    for (int64_t cache_bytes = 0; cache_bytes < 2; cache_bytes++) {
        shg_source *runs = shg_source_open(ctx, SCRATCH("runs.npy"));
        shg_source *series = shg_source_open(ctx, SCRATCH("runs.npy[1]"));
        for (int d = 0; d < 3; d++) {
            const shg_layout *layout = shg_split(ctx, SHG_DIMS(2 - d, d));
            assert_close(
                shg_source_gather_within(runs, 3, samples, starts, 3, SHG_F32, layout, cache_bytes),
                shg_stack(windows, 3, 0), 0);
            assert_close(
                shg_source_gather_within(series, 3, NULL, starts, 3, SHG_F32, layout, cache_bytes),
                shg_stack(of_series, 3, 0), 0);
        }
        assert_int_equal(runs->cache.data != NULL, cache_bytes == 0);
        assert_close(shg_source_gather(runs, 1, samples, NULL, 0, SHG_F32, NULL),
                     shg_slice(all, 0, 2, 3, 1), 0);
        shg_source_gather(runs, 1, samples, starts, 4, SHG_F32, NULL);
        assert_fails(ctx, "lacks 4 frames from frame 4");
        shg_source_gather(runs, 1, starts, NULL, 0, SHG_F32, NULL);
        assert_fails(ctx, "has no sample 4");
    }
}

#ifdef SHG_WITH_HDF5
static void put_field(hid_t file, const char *name, shg_dims shape, double first, bool by_sample,
                      bool by_time) {
    hid_t field = put_counting(file, name, H5T_IEEE_F32LE, shape, first, H5P_DEFAULT);
    put_number(field, "sample_varying", H5T_STD_I8LE, by_sample);
    put_number(field, "time_varying", H5T_STD_I8LE, by_time);
}

static hid_t group(hid_t file, const char *name) {
    return H5Lexists(file, name, H5P_DEFAULT) > 0
               ? H5Gopen2(file, name, H5P_DEFAULT)
               : H5Gcreate2(file, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
}

/* `n` trajectories of 3 frames on a 4 x 5 grid. */
static void write_well_file(const char *name, int64_t n, const char *order) {
    hid_t file = create_hdf5(name);
    put_number(file, "n_spatial_dims", H5T_STD_I64LE, 2);
    put_field(file, "t0_fields/pressure", SHG_DIMS(n, 3, 4, 5), 0, true, true);
    put_field(file, "t0_fields/mask", SHG_DIMS(4, 5), 0, false, false);
    put_field(file, "t0_fields/density", SHG_DIMS(3, 1, 5), 0, false, true);
    put_field(file, "t1_fields/velocity", SHG_DIMS(n, 3, 4, 5, 2), 0, true, true);
    put_field(file, "t2_fields/stress", SHG_DIMS(n, 3, 4, 5, 2, 2), 0, true, true);
    put_field(file, "scalars/Re", SHG_DIMS(n), 10 * (double)n, true, false);
    put_field(file, "scalars/clock", SHG_DIMS(3), 0, false, true);
    put_texts(group(file, "t0_fields"), "field_names", order);
    put_texts(group(file, "t1_fields"), "field_names", "velocity");
    put_texts(group(file, "t2_fields"), "field_names", "stress");
    put_texts(group(file, "scalars"), "field_names", "Re clock");
    put_texts(group(file, "dimensions"), "spatial_dims", "r z");
    hid_t boundaries = group(file, "boundary_conditions");
    put_texts(group(boundaries, "around"), "bc_type", "PERIODIC");
    put_texts(group(boundaries, "around"), "associated_dims", "z");
    put_texts(group(boundaries, "wall"), "bc_type", "WALL");
    put_texts(group(boundaries, "wall"), "associated_dims", "r");
    H5Fclose(file);
}

static void write_well(void) {
    mkdir(SCRATCH("train"), 0700);
    write_well_file("train/a.hdf5", 2, "pressure mask density");
    write_well_file("train/b.h5", 1, "pressure mask density");
    write_well_file("other.hdf5", 1, "density mask pressure");
}

static shg_tensor well_fields(shg_ctx *ctx, int64_t n) {
    const shg_dims channels_first = SHG_DIMS(0, 1, 4, 2, 3);
    const shg_tensor fields[] = {
        counting(ctx, SHG_F32, SHG_DIMS(n, 3, 1, 4, 5)),
        shg_expand(counting(ctx, SHG_F32, SHG_DIMS(1, 3, 1, 1, 5)), SHG_DIMS(n, 3, 1, 4, 5)),
        shg_permute(counting(ctx, SHG_F32, SHG_DIMS(n, 3, 4, 5, 2)), channels_first),
        shg_permute(counting(ctx, SHG_F32, SHG_DIMS(n, 3, 4, 5, 4)), channels_first)};
    return shg_cat(fields, SHG_LENGTH(fields), 2);
}

static void a_folder_of_the_well_is_a_source(void **state) {
    shg_ctx *ctx = *state;
    write_on_rank_0(write_well);
    shg_tensor fields = shg_cat((shg_tensor[]){well_fields(ctx, 2), well_fields(ctx, 1)}, 2, 0);
    assert_source(ctx, SCRATCH("train"), fields);
    assert_source(ctx, SCRATCH("train/:([:,:2])[1:]"),
                  shg_slice(shg_slice(fields, 0, 1, 3, 1), 1, 0, 2, 1));
    assert_source(ctx, SCRATCH("train/b.h5"), well_fields(ctx, 1));

    static const char *const channels[] = {"pressure",  "density",   "velocity_r", "velocity_z",
                                           "stress_rr", "stress_rz", "stress_zr",  "stress_zz"};
    shg_source *source = shg_source_open(ctx, SCRATCH("train"));
    for (int c = 0; c < SHG_LENGTH(channels); c++)
        assert_string_equal(shg_source_label(source, 2, c), channels[c]);
    assert_string_equal(shg_source_axis_name(source, 1), "time");
    assert_string_equal(shg_source_axis_name(source, -1), "z");
    assert_true(shg_source_is_periodic(source, 4) && !shg_source_is_periodic(source, 3));
    assert_false(shg_source_is_periodic(shg_source_open(ctx, SCRATCH("train[...,1:]")), 4));

    shg_tensor mask =
        shg_expand(counting(ctx, SHG_F64, SHG_DIMS(1, 1, 4, 5)), SHG_DIMS(3, 1, 4, 5));
    shg_tensor re = shg_expand(tensor_of(ctx, SHG_DIMS(3, 1, 1, 1), NULL, VALUES(20, 21, 10)),
                               SHG_DIMS(3, 1, 4, 5));
    shg_tensor constants = shg_cat((shg_tensor[]){mask, re}, 2, 1);
    assert_close(
        shg_source_read(shg_source_static(source), 0, 3, SHG_F64, shg_split(ctx, SHG_DIMS(2, 3))),
        constants, 0);
    assert_string_equal(shg_source_label(shg_source_static(source), 1, 1), "Re");
    shg_source *sliced = shg_source_static(shg_source_open(ctx, SCRATCH("train[1:,1:,0,::2]")));
    assert_close(shg_source_gather(sliced, 2, (int64_t[]){0, 1}, NULL, 0, SHG_F64, NULL),
                 shg_slice(shg_slice(constants, 0, 1, 3, 1), 2, 0, 4, 2), 0);
    assert_null(shg_source_static(shg_source_open(ctx, SCRATCH("train:t0_fields/pressure"))));

    shg_text train = scratch_path("train"), other = scratch_path("other.hdf5");
    assert_null(shg_source_open_many(ctx, (const char *[]){train.chars, other.chars}, 2));
    assert_fails(ctx, "other.hdf5 are not those of");
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(names_are_ordered_by_the_values_of_their_numbers),
        MESH_TEST(files_join_along_the_samples),
        CTX_TEST(a_source_may_have_more_files_than_can_be_open),
        MESH_TEST(names_may_have_their_own_slices),
        MESH_TEST(windows_come_from_the_cache_or_the_file),
#ifdef SHG_WITH_HDF5
        MESH_TEST(a_folder_of_the_well_is_a_source),
#endif
    };
    return RUN_MPI_TESTS(tests);
}
