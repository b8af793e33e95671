/* FFTW has one planner for the whole process, which the user's own solver may share. So we lock it,
 * leave its settings as we find them, and never clean it up. */
#include "kernels/fft/fftw_plans.h"

#include <fftw3.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* A thread that is already planning when the lock arrives would go on without it. So it is
 * installed as the library loads, before the program can start a thread. */
__attribute__((constructor)) static void lock_planners(void) {
    fftw_make_planner_thread_safe();
    fftwf_make_planner_thread_safe();
}

/* An estimate would reuse whatever plans anyone in the process has timed, and runs would differ in
 * their bits. FFTW reuses only those made under the same limits, so we add one that is rare. */
static unsigned planner_flags(const shg_device *device) {
    return FFTW_DESTROY_INPUT |
           (device->timed_plans ? FFTW_MEASURE : FFTW_ESTIMATE | FFTW_CONSERVE_MEMORY);
}

/* The tiles are already shared among our threads, so a plan must not start its own. */
static void *plan_wide(const fftw_iodim64 *dims, int sign, unsigned flags, void *to, void *from) {
    int threads = fftw_planner_nthreads();
    if (threads > 1) fftw_plan_with_nthreads(1);
    fftw_plan plan = fftw_plan_guru64_dft(1, dims, 1, dims + 1, from, to, sign, flags);
    if (threads > 1) fftw_plan_with_nthreads(threads);
    return plan;
}

static void *plan_narrow(const fftw_iodim64 *dims, int sign, unsigned flags, void *to, void *from) {
    int threads = fftwf_planner_nthreads();
    if (threads > 1) fftwf_plan_with_nthreads(1);
    fftwf_plan plan = fftwf_plan_guru64_dft(1, dims, 1, dims + 1, from, to, sign, flags);
    if (threads > 1) fftwf_plan_with_nthreads(threads);
    return plan;
}

static void drop_plan(void *value) {
    shg_tile_plan *plan = value;
#pragma omp critical(shg_fftw_planner)
    {
        if (plan->fftw && plan->wide) fftw_destroy_plan(plan->fftw);
        if (plan->fftw && !plan->wide) fftwf_destroy_plan(plan->fftw);
    }
    free(plan->cosines);
    free(plan->sines);
    free(plan);
}

static void set_pair(void *table, bool wide, int64_t k, double first, double second) {
    if (wide)
        memcpy((double *)table + 2 * k, (double[]){first, second}, 2 * sizeof(double));
    else
        memcpy((float *)table + 2 * k, (float[]){(float)first, (float)second}, 2 * sizeof(float));
}

static bool add_factors(shg_tile_plan *plan, const shg_tile_shape *shape) {
    size_t bytes = (size_t)((shape->length + 1) * shg_dtype_size(plan->wide ? SHG_C128 : SHG_C64));
    plan->cosines = malloc(bytes);
    plan->sines = malloc(bytes);
    if (!plan->cosines || !plan->sines) return false;
    for (int64_t k = 0; k <= shape->length; k++) {
        double angle = shape->sign * M_PI * (double)k / (double)shape->length;
        double re = k == shape->length ? 0 : (double)-shape->turn * sin(angle);
        double im = (double)shape->turn * cos(angle);
        set_pair(plan->cosines, plan->wide, k, re, re);
        set_pair(plan->sines, plan->wide, k, -im, im);
    }
    return true;
}

static shg_tile_plan *make_plan(const shg_device *device, const shg_tile_shape *shape, void *to,
                                void *from) {
    shg_tile_plan *plan = calloc(1, sizeof *plan);
    if (!plan) return NULL;
    plan->wide = shape->wide;
    const fftw_iodim64 dims[] = {{shape->length, 1, 1}, {shape->lines, shape->pitch, shape->pitch}};
    unsigned flags = planner_flags(device);
    /* FFTW's own lock does nothing in a program that links its OpenMP library first. */
#pragma omp critical(shg_fftw_planner)
    plan->fftw = (plan->wide ? plan_wide : plan_narrow)(dims, shape->sign, flags, to, from);
    if (plan->fftw && (!shape->turn || add_factors(plan, shape))) return plan;
    drop_plan(plan);
    return NULL;
}

const shg_tile_plan *shg_plan_tile(shg_device *device, const shg_tile_shape *shape, void *to,
                                   void *from) {
    shg_tile_plan *plan = shg_cache_find(&device->plans, drop_plan, shape, sizeof *shape);
    if (plan) return plan;
    plan = make_plan(device, shape, to, from);
    if (plan && shg_cache_add(&device->plans, drop_plan, shape, sizeof *shape, plan)) return plan;
    shg_device_fail(device, SHG_ERR_MEMORY, "out of memory for an FFT plan of length %" PRId64,
                    shape->length);
    return NULL;
}

void shg_run_tile(const shg_tile_plan *plan, void *to, void *from) {
    if (plan->wide)
        fftw_execute_dft(plan->fftw, from, to);
    else
        fftwf_execute_dft(plan->fftw, from, to);
}
