/* Writing tensors and sources, a bounded piece at a time. */
#include <stdlib.h>
#include <sys/stat.h>

#include "autograd/op.h"
#include "io/file.h"
#include "io/formats/npy.h"
#include "io/formats/safetensors.h"
#include "io/writer.h"

/* A source's pieces are larger, since each may decode chunks that the next needs again. */
enum { TENSOR_PIECE_BYTES = 1 << 20, SOURCE_PIECE_BYTES = 64 << 20 };

/* One array on its way to a file, from a tensor's block or from a source. */
typedef struct {
    shg_ctx *ctx;
    shg_writer *writer;
    int64_t start;
    const int64_t *shape;
    const shg_source *source;
    int64_t limit; /* the elements in a piece */
    void *buffer;
} transfer;

static bool write_pieces(const transfer *job, const shg_block *block) {
    int64_t count = shg_block_count(block);
    if (count <= job->limit) {
        shg_block host = *block;
        host.data = job->buffer;
        shg_block_set_order(&host, SHG_ORDER_DENSE);
        bool ok = job->source ? shg_view_read(&job->source->view, &host) ||
                                    shg_file_fail(&job->source->file)
                              : shg_download(job->ctx, &host, block);
        return ok && shg_writer_put(job->writer, job->start, job->shape, &host);
    }
    int dim = 0;
    while (block->shape[dim] == 1) dim++;
    int64_t size = block->shape[dim], stride = shg_max_i64(1, job->limit / (count / size));
    for (int64_t first = 0; first < size; first += stride) {
        shg_block piece = *block;
        shg_block_narrow(&piece, dim, first, shg_min_i64(stride, size - first), 1);
        if (!write_pieces(job, &piece)) return false;
    }
    return true;
}

static void write_block(transfer job, const shg_block *block, int64_t piece_bytes) {
    int64_t size = shg_dtype_size(block->dtype);
    job.limit = shg_min_i64(shg_block_count(block), piece_bytes / size);
    if (job.limit == 0) return;
    job.buffer = shg_host_alloc(&job.ctx->world, (size_t)(job.limit * size));
    if (job.buffer) write_pieces(&job, block);
    free(job.buffer);
}

/* Of the ranks that hold the same block, the first writes it. */
static void write_tensor(shg_writer *writer, int64_t start, shg_tensor x) {
    shg_ctx *ctx = x.ctx;
    const shg_mesh_view *mesh = &ctx->world.mesh;
    shg_scope_begin(ctx);
    shg_no_grad_begin(ctx);
    const shg_value *value = shg_get(shg_reduce_partial(x), "save");
    if (value &&
        shg_mesh_is_first(mesh, shg_mesh_axes(mesh) & ~shg_sharding_sharded(&value->sharding))) {
        shg_block block = shg_value_block(ctx, value);
        write_block((transfer){ctx, writer, start, .shape = value->sharding.shape}, &block,
                    TENSOR_PIECE_BYTES);
    }
    shg_no_grad_end(ctx);
    shg_scope_end(ctx, SHG_NONE);
}

static bool open_npy(shg_writer *writer, shg_ctx *ctx, const char *path, shg_dtype dtype,
                     shg_dims shape) {
    shg_npy_header header = shg_npy_header_for(dtype, shape);
    return shg_writer_open(writer, &ctx->world, path, header.bytes, header.size,
                           shg_product(shape.at, (int)shape.count) * shg_dtype_size(dtype));
}

shg_status shg_save(shg_tensor x, const char *path) {
    if (!x.ctx) return SHG_ERR_ARGUMENT;
    const shg_value *value = shg_get(x, "save");
    if (!value) return shg_consensus_wait(&x.ctx->world);
    shg_writer writer;
    if (open_npy(&writer, x.ctx, path, value->dtype, shg_sharding_shape(&value->sharding)))
        write_tensor(&writer, 0, x);
    return shg_writer_close(&writer);
}

static bool is_read_by(const shg_source *source, const char *path) {
    struct stat read, written;
    return path && fstat(source->file.reader.descriptor, &read) == 0 && stat(path, &written) == 0 &&
           read.st_dev == written.st_dev && read.st_ino == written.st_ino;
}

shg_status shg_source_save(shg_source *source, shg_dtype dtype, const char *path) {
    if (!source) return SHG_ERR_ARGUMENT;
    shg_ctx *ctx = source->file.ctx;
    if ((unsigned)dtype > SHG_BOOL)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "source_save: %d is not a type", (int)dtype);
    if (is_read_by(source, path))
        shg_fail(ctx, SHG_ERR_FILE, "cannot write %s: it is the file that is being read", path);
    if (shg_failed(ctx)) return shg_consensus_wait(&ctx->world);
    shg_dims shape = source->view.shape;
    shg_block block = shg_dense_block(NULL, dtype, (int)shape.count, shape.at);
    int rank = shg_rank(ctx), ranks = shg_ranks(ctx);
    if (shape.count > 0) {
        int64_t first = shg_even_offset(shape.at[0], ranks, rank);
        shg_block_narrow(&block, 0, first, shg_even_offset(shape.at[0], ranks, rank + 1) - first,
                         1);
    }
    shg_writer writer;
    if (open_npy(&writer, ctx, path, dtype, shape) && (shape.count > 0 || rank == 0))
        write_block((transfer){ctx, &writer, .shape = shape.at, .source = source}, &block,
                    SOURCE_PIECE_BYTES);
    return shg_writer_close(&writer);
}

static bool check_lists(shg_ctx *ctx, const shg_named_tensor *tensors, int count,
                        const shg_metadata *metadata, int metadata_count) {
    bool ok =
        count >= 0 && metadata_count >= 0 && (tensors || !count) && (metadata || !metadata_count);
    for (int i = 0; ok && i < count; i++) ok = tensors[i].name != NULL;
    for (int i = 0; ok && i < metadata_count; i++) ok = metadata[i].key && metadata[i].value;
    if (!ok) shg_fail(ctx, SHG_ERR_ARGUMENT, "save_many: a list, name, key or value is null");
    for (int i = 0; ok && i < count; i++)
        if (tensors[i].tensor.ctx != ctx)
            shg_fail(ctx, SHG_ERR_ARGUMENT, "save_many: '%s' is absent, or of another context",
                     tensors[i].name);
    return !shg_failed(ctx);
}

static shg_entry *list_entries(shg_ctx *ctx, const shg_named_tensor *tensors, int count) {
    shg_entry *entries = shg_host_alloc(&ctx->world, ((size_t)count + 1) * sizeof *entries);
    for (int i = 0; entries && i < count; i++) {
        const shg_value *value = shg_get(tensors[i].tensor, "save_many");
        if (value)
            entries[i] =
                (shg_entry){tensors[i].name, value->dtype, shg_sharding_shape(&value->sharding), 0};
    }
    if (!shg_failed(ctx)) return entries;
    free(entries);
    return NULL;
}

shg_status shg_save_many(shg_ctx *ctx, const char *path, const shg_named_tensor *tensors, int count,
                         const shg_metadata *metadata, int metadata_count) {
    if (!ctx) return SHG_ERR_USAGE;
    shg_entry *entries = check_lists(ctx, tensors, count, metadata, metadata_count)
                             ? list_entries(ctx, tensors, count)
                             : NULL;
    if (!entries) return shg_consensus_wait(&ctx->world);
    int64_t data_bytes = shg_safetensors_arrange(entries, count), header_bytes = 0;
    shg_note_call(&ctx->world, (uint64_t)data_bytes);
    char *header = NULL;
    if (shg_rank(ctx) == 0) {
        shg_text why = {""};
        header =
            shg_safetensors_header(entries, count, metadata, metadata_count, &header_bytes, &why);
        if (!header)
            shg_fail(ctx, SHG_ERR_ARGUMENT, "cannot write %s: %s", path ? path : "", why.chars);
    }
    shg_writer writer;
    shg_writer_open(&writer, &ctx->world, path, header, header_bytes, data_bytes);
    free(header);
    for (int i = 0; i < count && !shg_failed(ctx); i++)
        write_tensor(&writer, entries[i].offset, tensors[i].tensor);
    free(entries);
    return shg_writer_close(&writer);
}
