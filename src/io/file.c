/* Files and sources as the user sees them: errors agreed among ranks, and tensors. */
#include "io/file.h"

#include <inttypes.h>
#include <stdlib.h>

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
    if ((unsigned)dtype > SHG_BOOL)
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: %d is not a type", name, (int)dtype);
    if (shg_failed(ctx) || !shg_place(ctx, name, shape, layout, &sharding)) return shg_poison(ctx);
    shg_value *value = shg_value_new(ctx, dtype, &sharding, SHG_ORDER_DENSE);
    if (value && !fill_value(ctx, value, fill, arg)) {
        shg_value_unref(ctx, value);
        value = NULL;
    }
    return shg_adopt(ctx, value);
}

static void destroy_file(shg_owned *owned) {
    shg_file *file = (shg_file *)owned;
    shg_disown(file->ctx, owned);
    shg_reader_close(&file->reader);
    free(file->label);
    free(file);
}

static void destroy_source(shg_owned *owned) {
    shg_source *source = (shg_source *)owned;
    shg_view_close(&source->view);
    free(source->cache.data);
    destroy_file(owned);
}

/* An object of `size` bytes that starts with a file, which is not open yet. */
static void *new_file(shg_ctx *ctx, const char *label, size_t size, void (*destroy)(shg_owned *)) {
    if (!label || !*label) shg_fail(ctx, SHG_ERR_ARGUMENT, "cannot read a file with no name");
    if (!label || shg_failed(ctx)) return NULL;
    shg_file *file = shg_host_alloc(&ctx->world, size);
    if (!file) return NULL;
    *file = (shg_file){.owned.destroy = destroy, .ctx = ctx, .reader.descriptor = -1};
    shg_own(ctx, &file->owned);
    file->label = shg_host_alloc(&ctx->world, strlen(label) + 1);
    if (file->label) memcpy(file->label, label, strlen(label) + 1);
    return file;
}

/* Keeps the file only if it is open on every rank. Ranks that see different arrays would go on to
 * make different calls, so the shapes count as part of this one. */
static void *agree_on(shg_ctx *ctx, shg_file *file) {
    for (int64_t i = 0; file && i < file->reader.count; i++)
        shg_note_call(&ctx->world,
                      shg_hash_bytes(0, &file->reader.arrays[i].info.shape, sizeof(shg_dims)));
    if (shg_consensus_wait(&ctx->world) == SHG_OK) return file;
    shg_file_close(file);
    return NULL;
}

shg_file *shg_file_open(shg_ctx *ctx, const char *path) {
    if (!ctx) return NULL;
    shg_file *file = new_file(ctx, path, sizeof *file, destroy_file);
    if (!shg_failed(ctx) && !shg_reader_open(&file->reader, path)) shg_file_fail(file);
    return agree_on(ctx, file);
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
    if (request->array->values) shg_reader_unload(reader);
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
    return shg_tensor_filled(file->ctx, file->label, dtype, request.array->info.shape, layout,
                             fill_from_array, &request);
}

static bool open_source(shg_source *source) {
    char *text = source->file.label, *rest = text + shg_source_path_length(text), first = *rest;
    *rest = 0;
    bool ok = shg_reader_open(&source->file.reader, text);
    *rest = first;
    return ok && shg_view_open(&source->view, &source->file.reader, rest);
}

shg_source *shg_source_open(shg_ctx *ctx, const char *text) {
    if (!ctx) return NULL;
    shg_source *source = new_file(ctx, text, sizeof *source, destroy_source);
    if (!shg_failed(ctx) && !open_source(source)) shg_file_fail(&source->file);
    return agree_on(ctx, (shg_file *)source);
}

void shg_source_close(shg_source *source) {
    shg_file_close((shg_file *)source);
}

shg_dims shg_source_shape(const shg_source *source) {
    return source ? source->view.shape : SHG_NO_DIMS;
}

shg_dtype shg_source_dtype(const shg_source *source) {
    return source ? source->view.dtype : SHG_F32;
}

typedef struct {
    const shg_source *source;
    int64_t first;
} range_request;

static bool fill_from_range(const shg_block *host, void *arg) {
    const range_request *request = arg;
    shg_block shifted = *host;
    shifted.offset[0] += request->first;
    return shg_view_read(&request->source->view, &shifted) || shg_file_fail(&request->source->file);
}

shg_tensor shg_source_read(shg_source *source, int64_t first, int64_t count, shg_dtype dtype,
                           const shg_layout *layout) {
    if (!source) return shg_poison(NULL);
    const shg_file *file = &source->file;
    shg_dims shape = source->view.shape;
    if (shape.count == 0 || first < 0 || count < 0 || count > shape.at[0] - first)
        return shg_fail(
            file->ctx, SHG_ERR_ARGUMENT,
            "cannot read %" PRId64 " samples from sample %" PRId64 " of %s, whose shape is %s",
            count, first, file->label, shg_shape_text((int)shape.count, shape.at).chars);
    shape.at[0] = count;
    return shg_tensor_filled(file->ctx, file->label, dtype, shape, layout, fill_from_range,
                             &(range_request){source, first});
}

shg_tensor shg_load(shg_ctx *ctx, const char *text, shg_dtype dtype, const shg_layout *layout) {
    shg_source *source = shg_source_open(ctx, text);
    if (!source) return shg_poison(ctx);
    shg_tensor x = shg_tensor_filled(ctx, text, dtype, source->view.shape, layout, fill_from_range,
                                     &(range_request){source, 0});
    shg_source_close(source);
    shg_consensus_wait(&ctx->world);
    return x;
}
