/* Opening and closing a context, and asking it about ranks, errors and counters. */
#include "tensor/context.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "dist/nccl.h"
#include "dist/transport.h"
#include "tensor/launcher.h"
#include "tensor/layout.h"
#include "tensor/profile.h"
#include "tensor/value.h"

shg_tensor shg_fail(shg_ctx *ctx, shg_status status, const char *format, ...) {
    if (shg_failed(ctx)) return shg_poison(ctx);
    char message[SHG_MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    shg_world_fail(&ctx->world, status, "%s", message);
    return shg_poison(ctx);
}

static void open_device(shg_ctx *ctx, const shg_ctx_opts *opts, const shg_backend *backend) {
    shg_device *device = &ctx->device;
    if (opts->device != SHG_CPU && opts->device != SHG_CUDA)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "open: the device must be SHG_CPU or SHG_CUDA");
    if (!backend) backend = opts->device == SHG_CUDA ? &shg_cuda_backend : &shg_cpu_backend;
    device->backend = backend;
    device->allow_tf32 = opts->allow_tf32;
    device->timed_plans = opts->timed_plans;
    if (shg_failed(ctx)) return;
    shg_status status = shg_device_open(device);
    ctx->device_opened = status == SHG_OK;
    if (status != SHG_OK) shg_fail(ctx, status, "open: %s", device->why);
}

/* Allocates the context on every rank or on none: a rank without one could not report its failure.
 */
static shg_ctx *allocate_together(MPI_Comm comm) {
    int joins_two_groups = 0;
    MPI_Comm_test_inter(comm, &joins_two_groups);
    if (joins_two_groups) return NULL;
    shg_ctx *ctx = calloc(1, sizeof *ctx);
    int everywhere = ctx != NULL;
    MPI_Allreduce(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_MIN, comm);
    if (everywhere) return ctx;
    free(ctx);
    return NULL;
}

/* A launcher may pass the environment to some hosts only, so SHG_CHECK_NAN on any rank holds for
 * all. */
static void share_settings(shg_ctx *ctx, const shg_ctx_opts *opts) {
    const char *check_nan = getenv("SHG_CHECK_NAN");
    int64_t largest[] = {opts->check_nan || (check_nan && strcmp(check_nan, "1") == 0),
                         (int64_t)opts->seed, ~(int64_t)opts->seed};
    if (shg_host_max(&ctx->world, largest, SHG_LENGTH(largest)) && largest[1] != ~largest[2])
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "open: the ranks have different seeds; give all the same one, and each shard "
                 "still gets random numbers of its own");
    ctx->check_nan = largest[0];
    ctx->seed = opts->seed;
}

/* Fusing changes no communication, so each rank reads its own SHG_FUSE. Smaller ops than the
 * default take longer to plan than to run. */
static void set_fusion(shg_ctx *ctx) {
    enum { MIN_ELEMENTS = 4096 };
    const char *setting = getenv("SHG_FUSE");
    bool off = setting && strcmp(setting, "0") == 0, all = setting && strcmp(setting, "all") == 0;
    if (setting && *setting && !off && !all && strcmp(setting, "1") != 0)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "open: SHG_FUSE is \"%s\"; use 0, 1 or all", setting);
    ctx->fusion.min_elements = off || ctx->check_nan ? INT64_MAX : all ? 1 : MIN_ELEMENTS;
    ctx->fusion.maps_only = !ctx->device.backend->host_memory;
}

shg_ctx *shg_open_on(MPI_Comm comm, const shg_ctx_opts *opts, const shg_backend *backend) {
    if (shg_mpi_has_ended() || comm == MPI_COMM_NULL) return NULL;
    shg_start_mpi();
    shg_ctx *ctx = allocate_together(comm);
    if (!ctx) return NULL;
    shg_count_contexts(1);

    shg_ctx_opts known = {0};
    if (opts) memcpy(&known, opts, opts->size < sizeof known ? opts->size : sizeof known);
    ctx->device.threads = known.threads;
    shg_world_open(&ctx->world, comm, known.mesh, &ctx->device);
    shg_read_opts(ctx, "open", opts, &known, sizeof known);
    if (known.threads < 0)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "open: %d threads; give 1 or more, or 0 for a fair share",
                 known.threads);
    shg_note_caller(&ctx->world, NULL);
    share_settings(ctx, &known);
    open_device(ctx, &known, backend);
    set_fusion(ctx);
    shg_profile_open(ctx);
    if (shg_agree(&ctx->world)) shg_nccl_open(&ctx->world);
    ctx->opened = shg_consensus_wait(&ctx->world) == SHG_OK;
    return ctx;
}

shg_ctx *shg_open(MPI_Comm comm, const shg_ctx_opts *opts) {
    return shg_open_on(comm, opts, NULL);
}

shg_ctx *shg_open_fortran(MPI_Fint comm, const shg_ctx_opts *opts) {
    return shg_mpi_has_started() && !shg_mpi_has_ended() ? shg_open(MPI_Comm_f2c(comm), opts)
                                                         : NULL;
}

static bool free_item(void *item) {
    free(item);
    return false;
}

void shg_close(shg_ctx *ctx) {
    if (!ctx) return;
    if (shg_mpi_has_ended()) ctx->opened = false; /* so the profiler gathers no report */
    shg_profile_close(ctx);
    while (ctx->owned) ctx->owned->destroy(ctx->owned);
    shg_free_handles(ctx);
    shg_table_filter(&ctx->layouts, free_item);
    shg_table_filter(&ctx->custom_ops, free_item);
    shg_nccl_close(&ctx->world);
    shg_world_close(&ctx->world);
    if (ctx->device_opened) shg_device_close(&ctx->device);
    shg_count_contexts(-1);
    free(ctx);
}

void shg_own(shg_ctx *ctx, shg_owned *owned) {
    owned->next = ctx->owned;
    owned->previous = NULL;
    if (ctx->owned) ctx->owned->previous = owned;
    ctx->owned = owned;
}

void shg_disown(shg_ctx *ctx, shg_owned *owned) {
    if (!owned->previous && ctx->owned != owned) return;
    *(owned->previous ? &owned->previous->next : &ctx->owned) = owned->next;
    if (owned->next) owned->next->previous = owned->previous;
    owned->next = owned->previous = NULL;
}

int shg_rank(const shg_ctx *ctx) {
    return ctx ? ctx->world.mesh.rank : 0;
}

int shg_ranks(const shg_ctx *ctx) {
    return ctx ? ctx->world.mesh.ranks : 1;
}

int shg_threads(const shg_ctx *ctx) {
    return ctx && ctx->device.threads > 0 ? ctx->device.threads : 1;
}

static shg_dims mesh_list(const shg_mesh_view *mesh, const int *values) {
    shg_dims list = {.count = mesh->ndim};
    for (int a = 0; a < mesh->ndim; a++) list.at[a] = values[a];
    return list;
}

shg_dims shg_mesh(const shg_ctx *ctx) {
    return ctx ? mesh_list(&ctx->world.mesh, ctx->world.mesh.shape) : SHG_NO_DIMS;
}

shg_dims shg_mesh_coords(const shg_ctx *ctx) {
    return ctx ? mesh_list(&ctx->world.mesh, ctx->world.mesh.coords) : SHG_NO_DIMS;
}

shg_status shg_check(shg_ctx *ctx) {
    if (!ctx) return SHG_ERR_USAGE;
    shg_note_name(&ctx->world, "check");
    return shg_consensus_wait(&ctx->world);
}

/* The rank that failed first may have skipped calls that draw keys. */
static void align_keys(shg_ctx *ctx) {
    int64_t keys_drawn = (int64_t)ctx->keys_drawn;
    if (shg_host_max(&ctx->world, &keys_drawn, 1))
        ctx->keys_drawn = (uint64_t)keys_drawn;
    else
        shg_recover(&ctx->world); /* a failure that lasts, such as a broken device */
}

shg_status shg_clear_error(shg_ctx *ctx) {
    if (!ctx || !ctx->opened) return shg_status_of(ctx);
    shg_note_caller(&ctx->world, NULL);
    shg_note_name(&ctx->world, "clear_error");
    shg_status status = shg_recover(&ctx->world);
    if (status != SHG_OK) align_keys(ctx);
    return status;
}

const char *shg_error(const shg_ctx *ctx) {
    return ctx ? ctx->world.consensus.failure.message
               : "there is no context: the communicator was null or an intercommunicator, MPI "
                 "was not running, or memory ran out";
}

uint64_t shg_next_key(shg_ctx *ctx) {
    if (!ctx) return 0;
    return shg_hash_word(shg_hash_word(shg_hash_word(0, ctx->seed), ctx->keys_drawn++), 0);
}

void shg_seed(shg_ctx *ctx, uint64_t seed) {
    if (!ctx) return;
    shg_note_name(&ctx->world, "seed");
    shg_note_call(&ctx->world, seed);
    if (!shg_agree(&ctx->world)) return;
    ctx->seed = seed;
    ctx->keys_drawn = 0;
}

int64_t shg_count(const shg_ctx *ctx, shg_counter counter) {
    if (!ctx) return 0;
    switch (counter) {
    case SHG_BYTES_SENT: return ctx->world.traffic.bytes;
    case SHG_MESSAGES_SENT: return ctx->world.traffic.messages;
    case SHG_BYTES_LIVE: return ctx->device.pool.live;
    case SHG_BYTES_PEAK: return ctx->device.pool.peak;
    case SHG_BYTES_HELD: return ctx->device.pool.held;
    case SHG_SYSTEM_ALLOCATIONS: return ctx->device.pool.system_allocations;
    }
    return 0;
}

void shg_reset_counters(shg_ctx *ctx) {
    if (!ctx) return;
    ctx->world.traffic = (shg_traffic){.seconds_waited = ctx->world.traffic.seconds_waited};
    ctx->device.pool.peak = ctx->device.pool.live;
    ctx->device.pool.system_allocations = 0;
}
