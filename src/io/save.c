/* Saving tensors and sources as .npy and safetensors files. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "autograd/op.h"
#include "dist/transport.h"
#include "io/checksum.h"
#include "io/formats/npy.h"
#include "io/formats/safetensors.h"
#include "io/stripes.h"

/* A tensor's section. Its pending sum, if it has one, is taken into the innermost scope. */
static shg_section section_of(shg_tensor x, const char *op) {
    shg_no_grad_begin(x.ctx);
    const shg_value *value = shg_get(x, op) ? shg_get(shg_reduce_partial(x), op) : NULL;
    shg_no_grad_end(x.ctx);
    if (!value) return (shg_section){0};
    /* Ranks that held it in different ways would wait for each other's messages. */
    shg_note_name(&x.ctx->world, op);
    shg_note_call(&x.ctx->world, shg_sharding_hash(value->dtype, &value->sharding));
    return (shg_section){
        .dtype = value->dtype, .shape = shg_sharding_shape(&value->sharding), .value = value};
}

static shg_status save_npy(shg_ctx *ctx, const shg_section *array, const char *path) {
    if (shg_failed(ctx)) return shg_consensus_wait(&ctx->world);
    shg_npy_header header = shg_npy_header_for(array->dtype, array->shape);
    int64_t bytes =
        shg_product(array->shape.at, (int)array->shape.count) * shg_dtype_size(array->dtype);
    shg_writer writer;
    if (shg_writer_open(&writer, &ctx->world, path, header.size, bytes))
        shg_write_stripes(ctx, &writer, header.bytes, array, 1, &(uint64_t){0});
    return shg_writer_close(&writer);
}

shg_status shg_save(shg_tensor x, const char *path) {
    if (!x.ctx) return SHG_ERR_ARGUMENT;
    shg_scope_begin(x.ctx);
    shg_section array = section_of(x, "save");
    shg_status status = save_npy(x.ctx, &array, path);
    shg_scope_end(x.ctx, SHG_NONE);
    return status;
}

static bool is_same_file(const char *path, const struct stat *other) {
    struct stat facts;
    return stat(path, &facts) == 0 && facts.st_dev == other->st_dev &&
           facts.st_ino == other->st_ino;
}

static bool is_read_by(const shg_source *source, const char *path) {
    struct stat written;
    if (!path || stat(path, &written) != 0) return false;
    for (const shg_source_file *file = source->owner->files; file; file = file->next)
        if (is_same_file(file->reader.path, &written)) return true;
    return false;
}

shg_status shg_source_save(shg_source *source, shg_dtype dtype, const char *path) {
    if (!source) return SHG_ERR_ARGUMENT;
    shg_ctx *ctx = source->file.ctx;
    if (!shg_is_dtype(dtype))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "source_save: %d is not a type", (int)dtype);
    if (is_read_by(source, path))
        shg_fail(ctx, SHG_ERR_FILE, "cannot write %s: it is the file that is being read", path);
    shg_note_name(&ctx->world, "source_save");
    shg_note_text(&ctx->world, source->file.label);
    shg_note_call(&ctx->world, dtype);
    return save_npy(
        ctx, &(shg_section){.dtype = dtype, .shape = shg_source_shape(source), .source = source},
        path);
}

static bool check_lists(shg_ctx *ctx, const shg_named_tensor *tensors, int count,
                        const shg_metadata *metadata, int metadata_count) {
    bool ok =
        count >= 0 && metadata_count >= 0 && (tensors || !count) && (metadata || !metadata_count);
    for (int i = 0; ok && i < count; i++) ok = tensors[i].name != NULL;
    for (int i = 0; ok && i < metadata_count; i++) ok = metadata[i].key && metadata[i].value;
    if (!ok) shg_fail(ctx, SHG_ERR_ARGUMENT, "save_many: a list, name, key or value is null");
    for (int i = 0; ok && i < count; i++)
        if (shg_is_none(tensors[i].tensor))
            shg_fail(ctx, SHG_ERR_ARGUMENT, "save_many: '%s' is absent", tensors[i].name);
        else
            shg_check_context(ctx, "save_many", "tensor", tensors[i].tensor.ctx);
    return !shg_failed(ctx);
}

/* Lists the tensors for the header in their own order, and as sections in the file's. The format
 * allows no gaps, so the widest types go first, which keeps each aligned. Returns their size. */
static int64_t arrange(const shg_named_tensor *tensors, int count, shg_entry *entries,
                       shg_section *sections) {
    shg_section *given = sections + count;
    for (int i = 0; i < count; i++) {
        given[i] = section_of(tensors[i].tensor, "save_many");
        given[i].name = tensors[i].name;
        shg_note_text(&tensors[i].tensor.ctx->world, tensors[i].name);
    }
    int64_t end = 0;
    for (int64_t size = SHG_FILE_ALIGNMENT; size > 0; size /= 2)
        for (int i = 0; i < count; i++) {
            if (shg_dtype_size(given[i].dtype) != size) continue;
            given[i].start = end;
            entries[i] = (shg_entry){given[i].name, given[i].dtype, given[i].shape, end};
            *sections++ = given[i];
            end += shg_product(given[i].shape.at, (int)given[i].shape.count) * size;
        }
    return end;
}

/* The checksum is known last, and rank 0 then puts it in the header, which is in its own stripe. */
static void write_safetensors(shg_ctx *ctx, shg_writer *writer,
                              const shg_safetensors_header *header, const shg_section *sections,
                              int count) {
    uint64_t sum = header->checksum;
    shg_write_stripes(ctx, writer, header->bytes, sections, count, &sum);
    if (!shg_host_sum(&ctx->world, &sum) || shg_rank(ctx) != 0) return;
    char digits[SHG_CHECKSUM_DIGITS + 1];
    snprintf(digits, sizeof digits, "%016" PRIx64, sum);
    shg_writer_put(writer, header->checksum_at, digits, SHG_CHECKSUM_DIGITS);
}

shg_status shg_save_many(shg_ctx *ctx, const char *path, const shg_named_tensor *tensors, int count,
                         const shg_metadata *metadata, int metadata_count) {
    if (!ctx) return SHG_ERR_USAGE;
    if (!check_lists(ctx, tensors, count, metadata, metadata_count))
        return shg_consensus_wait(&ctx->world);
    shg_scope_begin(ctx);
    shg_entry *entries = shg_host_alloc(&ctx->world, ((size_t)count + 1) * sizeof *entries);
    shg_section *sections = shg_host_alloc(&ctx->world, (2 * (size_t)count + 1) * sizeof *sections);
    int64_t data_bytes = entries && sections ? arrange(tensors, count, entries, sections) : 0;
    shg_safetensors_header header = {0};
    shg_text why = {""};
    if (shg_rank(ctx) == 0 && !shg_failed(ctx) &&
        !shg_safetensors_make_header(&header, entries, count, metadata, metadata_count, &why))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "cannot write %s: %s", path ? path : "", why.chars);
    shg_writer writer;
    if (shg_writer_open(&writer, &ctx->world, path, header.size, data_bytes))
        write_safetensors(ctx, &writer, &header, sections, count);
    free(header.bytes);
    free(sections);
    free(entries);
    shg_scope_end(ctx, SHG_NONE);
    return shg_writer_close(&writer);
}
