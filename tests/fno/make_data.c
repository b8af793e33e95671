/* Writes the arrays that the scenarios of shg-fno use, into the current directory. */
#include <math.h>

#include "support/harness.h"

/* (samples, frames, 2, points): two waves that drift a cell a frame, in opposite directions. */
static shg_tensor waves(shg_ctx *ctx, int64_t samples, int64_t frames, int64_t points) {
    shg_tensor x = shg_arange(ctx, SHG_F32, points, NULL);
    shg_tensor t = shg_reshape(shg_arange(ctx, SHG_F32, frames, NULL), SHG_DIMS(-1, 1, 1));
    shg_tensor speed = shg_from_global(ctx, SHG_F32, SHG_DIMS(2, 1), NULL, (float[]){1, -1});
    shg_tensor place = shg_mul_scalar(shg_sub(x, shg_mul(t, speed)), 2 * M_PI / (double)points);
    shg_tensor phase = shg_uniform(ctx, SHG_F32, SHG_DIMS(samples, 1, 2, 1), NULL, 1);
    return shg_sin(shg_add(place, shg_mul_scalar(phase, 2 * M_PI)));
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
    assert_ok(ctx);
    shg_close(ctx);
    return 0;
}
