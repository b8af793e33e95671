/* Files as the user sees them: errors agreed among ranks, and tensors. */
#include "io/file.h"

#include <stdlib.h>

#include "dist/transport.h"
#include "io/checksum.h"
#include "kernels/elementwise/kernel.h"

bool shg_file_fail(const shg_file *file) {
    shg_fail(file->ctx, file->reader.status, "cannot read %s: %s", file->label, file->reader.why);
    return false;
}

static bool fill_value(shg_ctx *ctx, const shg_value *value, shg_block_filler *fill, void *arg) {
    shg_block block = shg_value_block(ctx, value), host = block;
    int64_t bytes = shg_block_count(&block) * shg_dtype_size(block.dtype);
    if (bytes == 0) return true;
    if (!shg_mesh_is_first(&ctx->world.mesh, value->sharding.partial))
        return shg_world_launch(&ctx->world, &shg_kernel_fill, &block, 1, &(shg_fill_params){0});
    if (ctx->device.backend->host_memory) return fill(&block, arg);
    host.data = shg_host_alloc(&ctx->world, (size_t)bytes);
    bool ok = host.data && fill(&host, arg) && shg_upload(ctx, &block, &host);
    free(host.data);
    return ok;
}

shg_tensor shg_tensor_filled(shg_ctx *ctx, const char *name, shg_dtype dtype, shg_dims shape,
                             const shg_layout *layout, shg_block_filler *fill, void *arg) {
    shg_sharding sharding;
    if (!shg_is_dtype(dtype))
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: %d is not a type", name, (int)dtype);
    if (shg_failed(ctx) || !shg_place(ctx, name, shape, layout, &sharding)) return shg_poison(ctx);
    shg_note_text(&ctx->world, name);
    shg_note_call(&ctx->world, shg_sharding_hash(dtype, &sharding));
    shg_value *value = shg_value_new(ctx, dtype, &sharding, SHG_ORDER_DENSE);
    if (value && !fill_value(ctx, value, fill, arg)) {
        shg_value_unref(ctx, value);
        value = NULL;
    }
    return shg_adopt(ctx, value);
}

void shg_file_destroy(shg_owned *owned) {
    shg_file *file = (shg_file *)owned;
    shg_disown(file->ctx, owned);
    shg_reader_close(&file->reader);
    free(file->label);
    free(file);
}

void *shg_file_new(shg_ctx *ctx, const char *label, size_t size, void (*destroy)(shg_owned *)) {
    if (!label || !*label) shg_fail(ctx, SHG_ERR_ARGUMENT, "cannot read a file with no name");
    if (!label || shg_failed(ctx)) return NULL;
    shg_note_name(&ctx->world, "open a file");
    shg_note_text(&ctx->world, label);
    shg_file *file = shg_host_alloc(&ctx->world, size);
    if (!file) return NULL;
    *file = (shg_file){.owned.destroy = destroy, .ctx = ctx, .reader.descriptor = -1};
    shg_own(ctx, &file->owned);
    file->label = shg_host_alloc(&ctx->world, strlen(label) + 1);
    if (file->label) memcpy(file->label, label, strlen(label) + 1);
    return file;
}

bool shg_open_reader(shg_ctx *ctx, shg_reader *reader, const char *path) {
    if (!shg_reader_open(reader, path)) return false;
    for (int64_t i = 0; i < reader->count; i++)
        shg_note_bytes(&ctx->world, &reader->arrays[i].info.shape, sizeof(shg_dims));
    shg_note_call(&ctx->world, reader->checksum.wanted + reader->checksum.stated);
    return shg_checksum_take_share(reader, shg_rank(ctx), shg_ranks(ctx));
}

bool shg_checksum_holds(shg_world *world, shg_reader *reader) {
    uint64_t sum = reader->checksum.share;
    if (!reader->checksum.stated || (shg_host_sum(world, &sum) && sum == reader->checksum.wanted))
        return true;
    return shg_reader_fail(reader,
                           "it is damaged: it does not match its checksum. If it was edited on "
                           "purpose, remove " SHG_CHECKSUM_KEY " from its metadata");
}

shg_file *shg_file_open(shg_ctx *ctx, const char *path) {
    if (!ctx) return NULL;
    shg_file *file = shg_file_new(ctx, path, sizeof *file, shg_file_destroy);
    if (!shg_failed(ctx) && !shg_open_reader(ctx, &file->reader, path)) shg_file_fail(file);
    if (shg_consensus_wait(&ctx->world) == SHG_OK) {
        if (shg_checksum_holds(&ctx->world, &file->reader)) return file;
        shg_file_fail(file);
        shg_consensus_wait(&ctx->world);
    }
    shg_file_close(file);
    return NULL;
}

void shg_file_close(shg_file *file) {
    if (file) file->owned.destroy(&file->owned);
}

int64_t shg_file_count(const shg_file *file) {
    return file ? file->reader.count : 0;
}

const shg_array_info *shg_file_array(const shg_file *file, int64_t index) {
    return index >= 0 && index < shg_file_count(file) ? &file->reader.arrays[index].info : NULL;
}

const shg_array_info *shg_file_find(const shg_file *file, const char *name) {
    const shg_array *array = file && name ? shg_reader_find(&file->reader, name) : NULL;
    return array ? &array->info : NULL;
}

const char *shg_file_metadata(const shg_file *file, const char *key) {
    if (!file || !key || !file->reader.format->metadata) return NULL;
    return file->reader.format->metadata(&file->reader, key);
}

typedef struct {
    shg_file *file;
    shg_array *array;
} array_request;

static bool fill_from_array(const shg_block *host, void *arg) {
    static const int64_t steps[SHG_MAX_DIMS] = {1, 1, 1, 1, 1, 1, 1, 1};
    const array_request *request = arg;
    shg_reader *reader = &request->file->reader;
    bool ok = shg_reader_read(reader, request->array, host->offset, steps, host);
    free(request->array->values);
    request->array->values = NULL;
    return ok || shg_file_fail(request->file);
}

shg_tensor shg_file_read(shg_file *file, const char *name, shg_dtype dtype,
                         const shg_layout *layout) {
    if (!file || shg_failed(file->ctx)) return shg_poison(file ? file->ctx : NULL);
    array_request request = {file, shg_reader_need(&file->reader, name ? name : "")};
    if (!request.array) {
        shg_file_fail(file);
        return shg_poison(file->ctx);
    }
    shg_note_name(&file->ctx->world, "file_read");
    shg_note_text(&file->ctx->world, name);
    return shg_tensor_filled(file->ctx, file->label, dtype, request.array->info.shape, layout,
                             fill_from_array, &request);
}
