/* FFTW's plans for a tile of lines, cached on the device. */
#ifndef SHG_KERNELS_FFT_FFTW_PLANS_H
#define SHG_KERNELS_FFT_FFTW_PLANS_H

#include "device/device.h"

/* `lines` complex transforms of `length`, from one tile to another. The lines of a tile are
 * contiguous and lie `pitch` elements apart. It has no padding, as it is also the cache's key. */
typedef struct {
    int64_t length, lines, pitch;
    int32_t sign;
    int32_t wide; /* double precision */
    /* If not zero, the plan also carries the factors that join a real line of twice the length to
     * its transform as complex pairs: i * turn * exp(sign * pi i k / length), for k to `length`. */
    int64_t turn;
} shg_tile_shape;

typedef struct {
    void *fftw;
    bool wide;
    /* Each factor t as the pairs (Re t, Re t) and (-Im t, Im t), in the plan's precision. */
    void *cosines, *sines;
} shg_tile_plan;

/* Null means failure, with the cause noted. Planning may overwrite both tiles, which are aligned to
 * 64 bytes, as all that the plan runs on must be. The plan lasts until the next call. */
const shg_tile_plan *shg_plan_tile(shg_device *device, const shg_tile_shape *shape, void *to,
                                   void *from);
/* Any number of threads may run one plan at once. It overwrites `from`. */
void shg_run_tile(const shg_tile_plan *plan, void *to, void *from);

#endif
