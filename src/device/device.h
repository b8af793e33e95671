/* A device: its memory, and a way to run kernels on local blocks. */
#ifndef SHG_DEVICE_DEVICE_H
#define SHG_DEVICE_DEVICE_H

#include "base/block.h"
#include "base/cache.h"
#include "base/text.h"
#include "device/pool.h"

SHG_BEGIN_DECLS

typedef struct shg_device shg_device;

/* Every kernel has this form. Its header lists the blocks, outputs first, and the parameters. All
 * device memory comes as blocks; an absent one is all zeros. Any block may be empty. A kernel fails
 * through shg_device_fail(), and gives the same bits on each run with the same thread count. */
typedef shg_status shg_kernel_fn(shg_device *device, const shg_block *blocks, const void *params);

typedef enum { SHG_ISA_BASELINE, SHG_ISA_AVX2, SHG_ISA_AVX512, SHG_ISA_COUNT } shg_isa;

typedef struct {
    const char *name;
    shg_kernel_fn *cpu[SHG_ISA_COUNT];
    shg_kernel_fn *cuda;
} shg_kernel;

/* A *.tuned.c file is built once for each instruction set, and names its entry points
 * SHG_THIS_ISA(shg_cpu_thing). Such a kernel is declared with SHG_DECLARE_TUNED and listed with
 * SHG_TUNED. One that is built once is listed with SHG_PLAIN. */
#define SHG_PLAIN(name)                                                                            \
    { name, name, name }
#if !defined(__x86_64__) && !defined(SHG_ONLY_ISA)
#define SHG_ONLY_ISA _baseline
#endif
#ifdef SHG_ONLY_ISA
#define SHG_DECLARE_TUNED(name) shg_kernel_fn SHG_JOIN(name, SHG_ONLY_ISA)
#define SHG_TUNED(name) SHG_PLAIN(SHG_JOIN(name, SHG_ONLY_ISA))
#else
#define SHG_DECLARE_TUNED(name) shg_kernel_fn name##_baseline, name##_avx2, name##_avx512
#define SHG_TUNED(name)                                                                            \
    { name##_baseline, name##_avx2, name##_avx512 }
#endif
#ifdef SHG_WITH_CUDA
#define SHG_IF_CUDA(name) name
#else
#define SHG_IF_CUDA(name) NULL
#endif

typedef struct {
    const char *name;
    bool host_memory; /* the host may follow the device's pointers */
    shg_status (*open)(shg_device *device);
    void (*close)(shg_device *device);
    void *(*allocate)(shg_device *device, size_t bytes);
    void (*free)(shg_device *device, void *memory, size_t bytes);
    /* Both are ordered after earlier kernels, and are done with the host memory on return. */
    void (*upload)(shg_device *device, void *to, const void *from, size_t bytes);
    void (*download)(shg_device *device, void *to, const void *from, size_t bytes);
    void (*synchronize)(shg_device *device);
    shg_status (*launch)(shg_device *device, const shg_kernel *kernel, const shg_block *blocks,
                         int block_count, const void *params);
    const struct shg_accelerator *accelerator; /* null for the CPU; see accelerator.h */
} shg_backend;

struct shg_device {
    const shg_backend *backend;
    int threads;               /* give this to each parallel region's num_threads */
    int host_rank, host_ranks; /* this rank's place among those on its host */
    shg_isa isa;
    bool allow_tf32, timed_plans;
    void *stream;       /* the CUDA stream */
    void *state;        /* the back end's own */
    bool broken;        /* a transfer or a kernel has failed for good, and `why` says how */
    int64_t host_turns; /* an accelerator's uploads, downloads and waits so far */
    shg_pool pool;
    shg_cache plans;
    char why[SHG_MESSAGE_SIZE]; /* the cause of the latest failure */
};

extern const shg_backend shg_cpu_backend, shg_cuda_backend;

/* The caller zeroes the device and sets its back end and options first. */
shg_status shg_device_open(shg_device *device);
void shg_device_close(shg_device *device);
/* Notes the cause, and returns `status`. A broken device keeps the cause that broke it. */
SHG_PRINTF(3) shg_status shg_device_fail(shg_device *, shg_status status, const char *format, ...);

/* Whether this environment variable is 0. */
bool shg_switched_off(const char *variable);

/* Pooled memory, aligned to 64 bytes, for tensors and for kernels' scratch. Null means that it ran
 * out, with the cause noted. Freeing it is ordered after the kernels already launched. */
shg_buffer *shg_device_allocate(shg_device *device, size_t bytes);
void shg_device_free(shg_device *device, shg_buffer *buffer);
/* Returns idle buffers to the system, the longest unused first, until the pool holds `limit` bytes
 * at most. */
void shg_device_trim(shg_device *device, int64_t limit);
/* Takes every idle buffer that was freed after the pool's clock read `since`, as a list. */
shg_buffer *shg_device_reserve(shg_device *device, uint64_t since);

SHG_END_DECLS

#endif
