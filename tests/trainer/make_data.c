/* Writes the arrays that the scenarios use, into the current directory. */
#include <math.h>
#include <stdlib.h>

#include "base/block.h"
#include "support/sources.h"

/* (samples, frames, 2, points): two waves that drift a cell a frame, in opposite directions. */
static shg_tensor waves(shg_ctx *ctx, int64_t samples, int64_t frames, int64_t points) {
    shg_tensor x = shg_arange(ctx, SHG_F32, points, NULL);
    shg_tensor t = shg_reshape(shg_arange(ctx, SHG_F32, frames, NULL), SHG_DIMS(-1, 1, 1));
    shg_tensor speed = shg_from_global(ctx, SHG_F32, SHG_DIMS(2, 1), NULL, (float[]){1, -1});
    shg_tensor place = shg_mul_scalar(shg_sub(x, shg_mul(t, speed)), 2 * M_PI / (double)points);
    shg_tensor phase = shg_uniform(ctx, SHG_F32, SHG_DIMS(samples, 1, 2, 1), NULL, 1);
    return shg_sin(shg_add(place, shg_mul_scalar(phase, 2 * M_PI)));
}

/* `count` values from 0 in steps of `step`, along the axis that has `after` axes after it. */
static shg_tensor axis(shg_ctx *ctx, int64_t count, double step, int after) {
    shg_tensor values = shg_mul_scalar(shg_arange(ctx, SHG_F64, count, NULL), step);
    return shg_reshape(values, (shg_dims){1 + after, {count, 1, 1, 1, 1}});
}

/* (samples, frames, 4, 16, 16): density, pressure and two velocities in SI units, all drifting. */
static shg_tensor gas(shg_ctx *ctx, int64_t samples, int64_t frames) {
    shg_tensor time = axis(ctx, frames, 0.4, 3), sum = shg_zeros(ctx, SHG_F64, SHG_NO_DIMS, NULL);
    shg_tensor x = shg_sub(axis(ctx, 16, M_PI / 8, 1), time);
    shg_tensor y = shg_add(axis(ctx, 16, M_PI / 8, 0), shg_mul_scalar(time, 0.5));
    for (int k = 0; k < 3; k++) {
        shg_tensor phase = shg_uniform(ctx, SHG_F64, SHG_DIMS(samples, 1, 4, 1, 1), NULL, 5 + k);
        shg_tensor place = k == 0 ? x : k == 1 ? y : shg_sub(x, y);
        sum = shg_add(sum, shg_sin(shg_add(place, shg_mul_scalar(phase, 2 * M_PI))));
    }
    shg_dims fields = SHG_DIMS(4, 1, 1);
    return shg_add(shg_mul(sum, tensor_of(ctx, fields, NULL, VALUES(0.05, 500, 1, 1))),
                   tensor_of(ctx, fields, NULL, VALUES(1, 1e5, 0, 0)));
}

#ifdef SHG_WITH_HDF5
static hid_t new_group(hid_t parent, const char *name) {
    return H5Gcreate2(parent, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
}

static void put_field(hid_t group, const char *name, shg_tensor x, bool by_time) {
    shg_dims shape = shg_shape(x);
    size_t bytes = (size_t)shg_product(shape.at, (int)shape.count) * sizeof(double);
    double *values = malloc(bytes);
    assert_int_equal(shg_to_global(x, values, bytes), SHG_OK);
    hid_t field = put_counting(group, name, H5T_IEEE_F32LE, shape, 0, H5P_DEFAULT);
    assert_true(H5Dwrite(field, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);
    put_number(field, "sample_varying", H5T_STD_I8LE, true);
    put_number(field, "time_varying", H5T_STD_I8LE, by_time);
    free(values);
}

/* The gas in The Well's layout, with a constant field. */
static void save_well(shg_tensor gas, const char *path) {
    hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    hid_t scalars = new_group(file, "t0_fields"), vectors = new_group(file, "t1_fields");
    put_number(file, "n_spatial_dims", H5T_STD_I64LE, 2);
    put_texts(new_group(file, "dimensions"), "spatial_dims", "x y");
    put_texts(scalars, "field_names", "density pressure walls");
    put_field(scalars, "density", shg_select(gas, 2, 0), true);
    put_field(scalars, "pressure", shg_select(gas, 2, 1), true);
    put_field(scalars, "walls", shg_full_like(shg_sum_over(gas, SHG_DIMS(1, 2), false), 0), false);
    put_texts(vectors, "field_names", "velocity");
    put_field(vectors, "velocity", shg_permute(shg_slice(gas, 2, 2, 4, 1), SHG_DIMS(0, 1, 3, 4, 2)),
              true);
    hid_t around = new_group(new_group(file, "boundary_conditions"), "around");
    put_texts(around, "bc_type", "PERIODIC");
    put_texts(around, "associated_dims", "x y");
    H5close();
}
#endif

/* (samples, frames, latitudes from south to north, longitudes): quadratics of the unit vector, on a
 * sphere that turns about an axis through its equator. */
static shg_tensor globe(shg_ctx *ctx, int64_t samples, int64_t frames) {
    shg_tensor polar = axis(ctx, 9, M_PI / 8, 1), longitude = axis(ctx, 16, M_PI / 8, 0);
    shg_tensor angle = axis(ctx, frames, 0.3, 2), c = shg_cos(angle), s = shg_sin(angle);
    shg_tensor y = shg_mul(shg_sin(polar), shg_sin(longitude)), z = shg_neg(shg_cos(polar));
    shg_tensor unit[] = {shg_mul(shg_sin(polar), shg_cos(longitude)),
                         shg_add(shg_mul(c, y), shg_mul(s, z)),
                         shg_sub(shg_mul(c, z), shg_mul(s, y))};
    shg_tensor sum = shg_zeros(ctx, SHG_F64, SHG_NO_DIMS, NULL);
    for (int k = 0; k < 6; k++) {
        shg_tensor weight = shg_normal(ctx, SHG_F64, SHG_DIMS(samples, 1, 1, 1), NULL, 10 + k);
        sum = shg_add(sum,
                      shg_mul(weight, k < 3 ? unit[k] : shg_mul(unit[k - 3], unit[(k + 1) % 3])));
    }
    return sum;
}

/* (frames, 12, 16): a drifting sea temperature, with NaN on land. And a mask of that. */
static void save_sea(shg_ctx *ctx) {
    shg_tensor row = axis(ctx, 12, 1, 1), column = axis(ctx, 16, 1, 0);
    shg_tensor land = shg_less(shg_add(row, column), shg_scalar_like(row, 4));
    shg_tensor place = shg_sub(shg_add(column, shg_mul_scalar(row, 0.5)), axis(ctx, 60, 1.3, 2));
    shg_tensor sea = shg_add_scalar(shg_sin(shg_mul_scalar(place, 0.4)), 290);
    shg_save(shg_where(land, shg_scalar_like(sea, NAN), sea), "sea.npy");
    shg_save(land, "land.npy");
}

/* (samples, 2, points): a wave, which a parameter of each sample then moves. */
static void save_drift(shg_ctx *ctx, int64_t samples) {
    shg_tensor draws = shg_uniform(ctx, SHG_F64, SHG_DIMS(2, samples), NULL, 4);
    shg_tensor speed = shg_add_scalar(shg_select(draws, 0, 0), -0.5);
    shg_tensor phase = shg_mul_scalar(shg_select(draws, 0, 1), 2 * M_PI);
    shg_tensor shift = shg_mul(shg_reshape(speed, SHG_DIMS(-1, 1, 1)), axis(ctx, 2, 2, 1));
    shift = shg_add(shift, shg_reshape(phase, SHG_DIMS(-1, 1, 1)));
    shg_save(shg_sin(shg_add(axis(ctx, 16, M_PI / 8, 0), shift)), "drift.npy");
    shg_save(speed, "speed.npy");
}

/* `x`, with `value` throughout one sample. */
static shg_tensor spoiled(shg_tensor x, int64_t sample, double value) {
    shg_tensor index =
        shg_reshape(shg_arange(x.ctx, SHG_F32, shg_size(x, 0), NULL), SHG_DIMS(-1, 1, 1));
    return shg_where(shg_equal(index, shg_scalar_like(index, (double)sample)),
                     shg_scalar_like(x, value), x);
}

int main(void) {
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    shg_tensor plain = shg_normal(ctx, SHG_F32, SHG_DIMS(10, 6, 7), NULL, 2);
    shg_tensor cubes = shg_normal(ctx, SHG_F64, SHG_DIMS(5, 2, 5, 4, 6), NULL, 3);
    shg_save(waves(ctx, 40, 12, 16), "waves.npy");
    shg_save(plain, "plain.npy");
    shg_save(spoiled(plain, 7, NAN), "nan.npy");
    shg_save(spoiled(plain, 9, -INFINITY), "inf.npy");
    shg_save(spoiled(plain, 3, 0), "zero.npy");
    shg_save(spoiled(plain, 1, 1e22), "huge.npy");
    shg_save(spoiled(plain, 2, 1e-25), "tiny.npy");
    shg_save(shg_full_like(plain, 2), "constant.npy");
    shg_save(shg_cast(plain, SHG_C64), "complex.npy");
    shg_save(cubes, "cubes.npy");
    shg_save(gas(ctx, 16, 6), "gas.npy");
#ifdef SHG_WITH_HDF5
    save_well(gas(ctx, 16, 6), "gas.hdf5");
#endif
    shg_save(globe(ctx, 40, 4), "globe.npy");
    save_sea(ctx);
    save_drift(ctx, 200);
    assert_ok(ctx);
    shg_close(ctx);
    return 0;
}
