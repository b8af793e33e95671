#include "support/fake_device.h"
#include "kernels/fused/kernel.h"
#include "kernels/reduce/kernel.h"
#include "kernels/scan/kernel.h"

#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/accelerator.h"
#include "kernels/attention/kernel.h"
#include "kernels/elementwise/kernel.h"
#include "kernels/fft/kernel.h"
#include "kernels/fno/kernel.h"
#include "kernels/harmonics/kernel.h"
#include "kernels/optim/kernel.h"

/* No process has addresses with this bit set. */
#define FAR ((uintptr_t)1 << 54)

enum { MAX_MEMBERS = 64 };

/* One piece of recorded work: a kernel, a transfer, an all-reduce or another collective. */
typedef struct work {
    struct work *next;
    const shg_kernel *kernel;
    void *comm, *items, *params; /* the items are blocks, messages or counts */
    int count;
    bool is_sum, is_collective;
} work;

typedef struct {
    shg_device cpu;
    bool recording, faulted;
    work *first, **end;
    shg_peer_check *peer_failed;
    void *peer_arg;
} fake;

static void require(bool condition, const char *what, const char *fault) {
    if (condition) return;
    fprintf(stderr, "fake device: %s %s\n", what, fault);
    abort();
}

static void *copy_of(const void *from, size_t bytes) {
    void *copy = malloc(bytes + 1);
    require(copy != NULL, "the host", "is out of memory");
    return bytes ? memcpy(copy, from, bytes) : copy;
}

static void *near(const void *far, bool needed, const char *what) {
    require(!needed || (uintptr_t)far & FAR, what, "was given host memory");
    return (void *)((uintptr_t)far & ~FAR);
}

static shg_status fake_open(shg_device *device) {
    fake *f = copy_of(&(fake){.cpu = {.backend = &shg_cpu_backend, .threads = device->threads}},
                      sizeof(fake));
    device->state = f;
    require(shg_device_open(&f->cpu) == SHG_OK, "the CPU", "did not open");
    return SHG_OK;
}

static void fake_close(shg_device *device) {
    fake *f = device->state;
    shg_device_close(&f->cpu);
    free(f);
}

static shg_status run_kernel(shg_device *device, const shg_kernel *kernel, const shg_block *blocks,
                             int count, const void *params) {
    shg_device *cpu = &((fake *)device->state)->cpu;
    shg_block *own = copy_of(blocks, (size_t)count * sizeof *blocks);
    for (int i = 0; i < count; i++)
        own[i].data = near(own[i].data, own[i].data && shg_block_count(&own[i]) > 0, kernel->name);
    shg_status status = cpu->backend->launch(cpu, kernel, own, count, params);
    free(own);
    return status == SHG_OK ? SHG_OK : shg_device_fail(device, status, "%s", cpu->why);
}

void fake_fault(shg_device *device) {
    ((fake *)device->state)->faulted = true;
}

static void report_fault(shg_device *device) {
    if (!((fake *)device->state)->faulted) return;
    shg_device_fail(device, SHG_ERR_DEVICE, "a kernel faulted");
    device->broken = true;
}

static void run_transfer(shg_device *device, MPI_Comm comm, const shg_message *messages,
                         int count) {
    const fake *f = device->state;
    if (f->faulted) return;
    MPI_Request *requests = calloc((size_t)count + 1, sizeof(MPI_Request));
    require(requests != NULL, "the host", "is out of memory");
    int posted = 0;
    for (const shg_message *m = messages; m < messages + count; m++) {
        if (m->bytes == 0) continue;
        void *data = near(m->data, true, "NCCL");
        if (m->send)
            MPI_Isend(data, (int)m->bytes, MPI_BYTE, m->peer, 0, comm, &requests[posted++]);
        else
            MPI_Irecv(data, (int)m->bytes, MPI_BYTE, m->peer, 0, comm, &requests[posted++]);
    }
    for (int done = 0; !done && !f->peer_failed(f->peer_arg); sched_yield())
        MPI_Testall(posted, requests, &done, MPI_STATUSES_IGNORE);
    for (int i = 0; i < posted; i++) {
        if (requests[i] == MPI_REQUEST_NULL) continue;
        MPI_Cancel(&requests[i]);
        MPI_Request_free(&requests[i]);
    }
    free(requests);
}

static MPI_Datatype mpi_type(shg_dtype dtype) {
    const MPI_Datatype types[] = {[SHG_F32] = MPI_FLOAT,
                                  [SHG_F64] = MPI_DOUBLE,
                                  [SHG_I64] = MPI_INT64_T,
                                  [SHG_BOOL] = MPI_BYTE};
    return types[dtype];
}

static void run_sum(MPI_Comm comm, const shg_block *block) {
    MPI_Allreduce(MPI_IN_PLACE, near(block->data, true, "NCCL"), (int)block->shape[0],
                  mpi_type(block->dtype), MPI_SUM, comm);
}

/* `counts` are those of the side that has a slot for each member. */
static void run_collective(MPI_Comm comm, const shg_collective *call, const int *counts) {
    void *from = near(call->send.data, true, "NCCL"), *to = near(call->receive.data, true, "NCCL");
    MPI_Datatype type = mpi_type(call->dtype);
    int offsets[MAX_MEMBERS] = {0};
    for (int m = 1; m < call->members; m++) offsets[m] = offsets[m - 1] + counts[m - 1];
    require(call->pattern != SHG_ALL_TO_ALL, "NCCL", "has no all-to-all");
    if (call->pattern == SHG_ALL_GATHER)
        MPI_Allgatherv(from, counts[call->member], type, to, counts, offsets, type, comm);
    else
        MPI_Reduce_scatter(from, to, counts, type, MPI_SUM, comm);
}

static void fake_replay(shg_device *device, void *graph) {
    for (const work *w = graph; w; w = w->next) {
        if (w->kernel)
            device->broken |=
                run_kernel(device, w->kernel, w->items, w->count, w->params) != SHG_OK;
        else if (w->is_sum)
            run_sum(*(MPI_Comm *)w->comm, w->items);
        else if (w->is_collective)
            run_collective(*(MPI_Comm *)w->comm, w->params, w->items);
        else
            run_transfer(device, *(MPI_Comm *)w->comm, w->items, w->count);
    }
}

static void fake_forget(shg_device *device, void *graph) {
    (void)device;
    for (work *w = graph, *next = NULL; w; w = next) {
        next = w->next;
        free(w->items);
        free(w->params);
        free(w);
    }
}

static void fake_record(shg_device *device) {
    fake *f = device->state;
    f->recording = true;
    f->first = NULL;
    f->end = &f->first;
}

static void *fake_finish(shg_device *device) {
    fake *f = device->state;
    if (!f->recording) return NULL;
    f->recording = false;
    fake_replay(device, f->first);
    return f->first;
}

static void host_turn(shg_device *device) {
    device->host_turns++;
    report_fault(device);
    fake_forget(device, fake_finish(device));
}

/* Notes the work, with a copy of its items, if a recording is under way. */
static work *deferred(shg_device *device, work w, const void *items, size_t item_size) {
    fake *f = device->state;
    if (!f->recording) return NULL;
    w.items = copy_of(items, (size_t)w.count * item_size);
    work *noted = *f->end = copy_of(&w, sizeof w);
    f->end = &noted->next;
    return noted;
}

/* A real recording copies a kernel's parameters at launch, so this one must know their sizes. */
static size_t params_size(const shg_kernel *kernel, const void *params) {
    if (kernel == &shg_kernel_fused)
        return shg_fused_params_size(((const shg_fused_params *)params)->op_count);
    static const struct {
        const shg_kernel *kernel;
        size_t size;
    } sizes[] = {{&shg_kernel_fill, sizeof(shg_fill_params)},
                 {&shg_kernel_random, sizeof(shg_random_params)},
                 {&shg_kernel_map, sizeof(shg_map_params)},
                 {&shg_kernel_reduce, sizeof(shg_reduce_params)},
                 {&shg_kernel_scan, sizeof(shg_scan_params)},
                 {&shg_kernel_fft, sizeof(shg_fft_params)},
                 {&shg_kernel_optim_squares, sizeof(int)},
                 {&shg_kernel_optim_tick, sizeof(shg_optim_opts)},
                 {&shg_kernel_optim_update, sizeof(shg_update_params)},
                 {&shg_kernel_truncated_dft, sizeof(shg_spectral_params)},
                 {&shg_kernel_block, sizeof(shg_spectral_params)},
                 {&shg_kernel_block_grad, sizeof(shg_spectral_params)},
                 {&shg_kernel_attention, sizeof(shg_attention_params)},
                 {&shg_kernel_attention_grad, sizeof(shg_attention_params)},
                 {&shg_kernel_analysis, sizeof(shg_basis)},
                 {&shg_kernel_synthesis, sizeof(shg_basis)},
                 {&shg_kernel_mix, sizeof(shg_mix_params)}};
    for (int i = 0; i < SHG_LENGTH(sizes); i++)
        if (sizes[i].kernel == kernel) return sizes[i].size;
    require(false, kernel->name, "cannot be recorded until params_size() lists it");
    return 0;
}

static shg_status fake_launch(shg_device *device, const shg_kernel *kernel, const shg_block *blocks,
                              int count, const void *params) {
#ifdef SHG_WITH_CUDA
    require(kernel->cuda != NULL, kernel->name, "has no CUDA kernel");
#endif
    work *w = deferred(device, (work){.kernel = kernel, .count = count}, blocks, sizeof *blocks);
    if (!w) return run_kernel(device, kernel, blocks, count, params);
    if (params) w->params = copy_of(params, params_size(kernel, params));
    return SHG_OK;
}

static void *fake_allocate(shg_device *device, size_t bytes) {
    void *memory = NULL;
    report_fault(device);
    if (device->broken || posix_memalign(&memory, 64, bytes) != 0) return NULL;
    memset(memory, 0xFF, (size_t)shg_min_i64((int64_t)bytes, 1 << 24));
    return (void *)((uintptr_t)memory | FAR);
}

static void fake_free(shg_device *device, void *memory, size_t bytes) {
    (void)bytes;
    host_turn(device);
    free(near(memory, true, "free"));
}

static void *allocate_pinned(shg_device *device, size_t bytes) {
    host_turn(device);
    return malloc(bytes);
}

static void free_pinned(shg_device *device, void *memory) {
    host_turn(device);
    free(memory);
}

static void fake_upload(shg_device *device, void *to, const void *from, size_t bytes) {
    host_turn(device);
    if (bytes > 0) memcpy(near(to, true, "an upload"), from, bytes);
}

static void fake_download(shg_device *device, void *to, const void *from, size_t bytes) {
    host_turn(device);
    if (bytes > 0) memcpy(to, near(from, true, "a download"), bytes);
}

static void mark(const char *name) {
    (void)name;
}

static bool one_for_all(shg_device *device, char *id) {
    (void)device;
    memset(id, 1, SHG_DEVICE_ID_BYTES);
    return true;
}

/* Serves as a device's id and as a communicator's unique id. */
static bool write_rank(shg_device *device, char *bytes) {
    (void)device;
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memcpy(bytes, &rank, sizeof rank);
    return true;
}

/* The members report to the one that made the unique id, which tells them who they all are. */
static void *comm_init(shg_device *device, const char *unique_id, int members, int member) {
    enum { TAG = 7001 };
    int ranks[MAX_MEMBERS] = {0}, own = 0;
    require(members <= MAX_MEMBERS, "NCCL", "has too many members");
    host_turn(device);
    memcpy(ranks, unique_id, sizeof *ranks);
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    if (member > 0)
        MPI_Sendrecv(&own, 1, MPI_INT, ranks[0], TAG + member, ranks, members, MPI_INT, ranks[0],
                     TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int m = 1; member == 0 && m < members; m++)
        MPI_Recv(&ranks[m], 1, MPI_INT, MPI_ANY_SOURCE, TAG + m, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int m = 1; member == 0 && m < members; m++)
        MPI_Send(ranks, members, MPI_INT, ranks[m], TAG, MPI_COMM_WORLD);
    MPI_Group everyone = MPI_GROUP_NULL, group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &everyone);
    MPI_Group_incl(everyone, members, ranks, &group);
    MPI_Comm_create_group(MPI_COMM_WORLD, group, TAG, &comm);
    MPI_Group_free(&group);
    MPI_Group_free(&everyone);
    return copy_of(&comm, sizeof(MPI_Comm));
}

/* A faulted member has left its peers' messages unreceived. MPICH would deliver them on the next
 * communicator that takes this one's place, so it stays. */
static void comm_destroy(shg_device *device, void *comm) {
    if (!((fake *)device->state)->faulted) MPI_Comm_free(comm);
    free(comm);
}

static void transfer(shg_device *device, void *comm, const shg_message *messages, int count) {
    if (!deferred(device, (work){.comm = comm, .count = count}, messages, sizeof *messages))
        run_transfer(device, *(MPI_Comm *)comm, messages, count);
}

static void all_reduce(shg_device *device, void *comm, void *data, shg_dtype dtype, int64_t count) {
    shg_block block = shg_dense_block(data, dtype, 1, &count);
    if (!deferred(device, (work){.comm = comm, .count = 1, .is_sum = true}, &block, sizeof block))
        run_sum(*(MPI_Comm *)comm, &block);
}

static void collective(shg_device *device, void *comm, const shg_collective *call) {
    const int *counts = (call->pattern == SHG_ALL_GATHER ? call->receive : call->send).counts;
    work *w = deferred(device, (work){.comm = comm, .count = call->members, .is_collective = true},
                       counts, sizeof *counts);
    if (w)
        w->params = copy_of(call, sizeof *call);
    else
        run_collective(*(MPI_Comm *)comm, call, counts);
}

static void watch(shg_device *device, shg_peer_check *peer_failed, void *arg) {
    fake *f = device->state;
    f->peer_failed = peer_failed;
    f->peer_arg = arg;
}

#define FAKE_BACKEND(identify)                                                                     \
    {                                                                                              \
        "fake device", false, fake_open, fake_close, fake_allocate, fake_free, fake_upload,        \
            fake_download, host_turn, fake_launch, &(const shg_accelerator) {                      \
            allocate_pinned, free_pinned, fake_record, fake_finish, fake_replay, fake_forget,      \
                mark, &(const shg_nccl) {                                                          \
                identify, write_rank, comm_init, comm_destroy, transfer, all_reduce, collective,   \
                    watch                                                                          \
            }                                                                                      \
        }                                                                                          \
    }

const shg_backend fake_backend = FAKE_BACKEND(one_for_all);
const shg_backend fake_linked_backend = FAKE_BACKEND(write_rank);

const shg_backend *test_backend(void) {
    const char *name = getenv("SHG_TEST_DEVICE");
    if (!name || strcmp(name, "cpu") == 0) return &shg_cpu_backend;
    if (strcmp(name, "fake") == 0) return &fake_backend;
    if (strcmp(name, "fake-linked") == 0) return &fake_linked_backend;
    require(strcmp(name, "cuda") == 0, name, "is no value for SHG_TEST_DEVICE");
    return &shg_cuda_backend;
}

void keep_off_gpu(void) {
    if (test_backend() == &shg_cuda_backend) unsetenv("SHG_TEST_DEVICE");
}
