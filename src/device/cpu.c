/* The CPU back end: host memory, and the choice of instruction set. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "device/device.h"

enum { HUGE_PAGE = 2 << 20, COLOUR_STEP = 5 * 64, COLOURS = 64 };

static shg_isa best_isa(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return SHG_ISA_BASELINE;
    bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
    return wide ? SHG_ISA_AVX512 : SHG_ISA_AVX2;
#else
    return SHG_ISA_BASELINE;
#endif
}

/* SHG_ISA caps the instruction set. */
static shg_status cpu_open(shg_device *device) {
    static const char *const names[SHG_ISA_COUNT] = {"baseline", "avx2", "avx512"};
    const char *cap = getenv("SHG_ISA");
    device->isa = best_isa();
    if (!cap || !*cap) return SHG_OK;
    for (shg_isa isa = 0; isa < SHG_ISA_COUNT; isa++) {
        if (strcmp(cap, names[isa]) != 0) continue;
        if (isa < device->isa) device->isa = isa;
        return SHG_OK;
    }
    return shg_device_fail(device, SHG_ERR_ARGUMENT,
                           "SHG_ISA is \"%s\"; use baseline, avx2 or avx512", cap);
}

static void nothing_to_do(shg_device *device) {
    (void)device;
}

/* A system that overcommits would grant even this, and kill the process once it is written. */
static bool exceeds_host(size_t bytes) {
    struct sysinfo host;
    return sysinfo(&host) == 0 && bytes / host.mem_unit > host.totalram + host.totalswap;
}

/* Large buffers lie on huge pages. Each starts a little way in, by a different amount, or equal
 * indices of all tensors would compete for one cache set. */
static void *cpu_allocate(shg_device *device, size_t bytes) {
    void *memory = NULL;
    if (bytes < HUGE_PAGE) return posix_memalign(&memory, 64, bytes) == 0 ? memory : NULL;
    if (exceeds_host(bytes)) return NULL;
    size_t colour = (size_t)(device->pool.system_allocations % COLOURS) * COLOUR_STEP;
    if (posix_memalign(&memory, HUGE_PAGE, bytes + colour) != 0) return NULL;
    madvise(memory, bytes + colour, MADV_HUGEPAGE);
    return (char *)memory + colour;
}

static void cpu_free(shg_device *device, void *memory, size_t bytes) {
    (void)device;
    free((char *)memory - (bytes < HUGE_PAGE ? 0 : (uintptr_t)memory % HUGE_PAGE));
}

static void cpu_move(shg_device *device, void *to, const void *from, size_t bytes) {
    (void)device;
    if (bytes > 0) memcpy(to, from, bytes);
}

static shg_status cpu_launch(shg_device *device, const shg_kernel *kernel, const shg_block *blocks,
                             int block_count, const void *params) {
    (void)block_count;
    return kernel->cpu[device->isa](device, blocks, params);
}

const shg_backend shg_cpu_backend = {
    .name = "CPU",
    .host_memory = true,
    .open = cpu_open,
    .close = nothing_to_do,
    .allocate = cpu_allocate,
    .free = cpu_free,
    .upload = cpu_move,
    .download = cpu_move,
    .synchronize = nothing_to_do,
    .launch = cpu_launch,
};
