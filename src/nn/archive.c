/* Model files, and the gathering and restoring of tensors that checkpoints share with them. */
#include <stdlib.h>

#include "autograd/op.h"
#include "kernels/elementwise/kernel.h"
#include "nn/params.h"

#define FORMAT_VERSION "1"

void shg_archive_free(shg_archive *archive) {
    for (int i = 0; i < archive->count; i++) free((char *)archive->tensors[i].name);
    free(archive->tensors);
    free(archive->targets);
    free(archive->metadata);
    shg_file_close(archive->file);
}

void shg_archive_put(shg_archive *archive, const char *prefix, const char *name,
                     shg_tensor tensor) {
    if (shg_failed(archive->ctx)) return;
    size_t size = sizeof *archive->tensors;
    shg_named_tensor *tensors =
        shg_grown(archive->ctx, archive->tensors, (size_t)archive->count * size, size);
    if (!tensors) return;
    archive->tensors = tensors;
    tensors[archive->count++] = (shg_named_tensor){shg_joined(archive->ctx, prefix, name), tensor};
}

void shg_archive_put_text(shg_archive *archive, const char *key, const char *text) {
    if (shg_failed(archive->ctx)) return;
    size_t size = sizeof *archive->metadata;
    shg_metadata *metadata =
        shg_grown(archive->ctx, archive->metadata, (size_t)archive->metadata_count * size, size);
    if (!metadata) return;
    archive->metadata = metadata;
    metadata[archive->metadata_count++] = (shg_metadata){key, text};
}

void shg_archive_put_params(shg_archive *archive, const shg_params *params, const char *format) {
    shg_archive_put_text(archive, SHG_RESERVED "format", format);
    shg_archive_put_text(archive, SHG_RESERVED "version", FORMAT_VERSION);
    for (int i = 0; i < params->note_count; i++)
        shg_archive_put_text(archive, params->notes[i].key, params->notes[i].text);
    for (int i = 0; i < params->count; i++)
        shg_archive_put(archive, "", params->entries[i].name, params->entries[i].tensor);
}

shg_status shg_archive_save(shg_archive *archive, const char *path) {
    return shg_save_many(archive->ctx, path, archive->tensors, archive->count, archive->metadata,
                         archive->metadata_count);
}

bool shg_archive_open(shg_archive *archive, const char *path) {
    archive->path = path;
    archive->file = shg_file_open(archive->ctx, path);
    if (!archive->file) return false;
    const char *version = shg_file_metadata(archive->file, SHG_RESERVED "version");
    if (version && strcmp(version, FORMAT_VERSION) != 0)
        shg_fail(archive->ctx, SHG_ERR_FILE,
                 "%s: %s has format version %s, and this release reads up to " FORMAT_VERSION
                 "; use a later one",
                 archive->op, path, version);
    return !shg_failed(archive->ctx);
}

bool shg_archive_has(shg_archive *archive, const char *prefix, const char *name) {
    char *whole = shg_failed(archive->ctx) ? NULL : shg_joined(archive->ctx, prefix, name);
    bool found = whole && shg_file_find(archive->file, whole);
    free(whole);
    return found;
}

void shg_archive_stage(shg_archive *archive, shg_tensor target, shg_tensor value) {
    if (shg_failed(archive->ctx)) return;
    size_t size = sizeof *archive->targets;
    shg_tensor *targets =
        shg_grown(archive->ctx, archive->targets, (size_t)archive->count * size, size);
    if (!targets) return;
    archive->targets = targets;
    targets[archive->count] = target;
    shg_archive_put(archive, "", "", value);
}

static bool check_fit(shg_archive *archive, const shg_array_info *info, const shg_value *target) {
    int ndim = (int)info->shape.count;
    if (ndim != target->sharding.ndim ||
        memcmp(info->shape.at, target->sharding.shape, (size_t)ndim * sizeof(int64_t)) != 0)
        shg_fail(archive->ctx, SHG_ERR_FILE, "%s: \"%s\" has shape %s in %s, but %s in the model",
                 archive->op, info->name, shg_shape_text(ndim, info->shape.at).chars, archive->path,
                 shg_shape_text(target->sharding.ndim, target->sharding.shape).chars);
    else if (shg_is_complex(info->dtype) && !shg_is_complex(target->dtype))
        shg_fail(archive->ctx, SHG_ERR_FILE, "%s: \"%s\" is complex in %s, but %s in the model",
                 archive->op, info->name, archive->path, shg_dtype_name(target->dtype));
    return !shg_failed(archive->ctx);
}

void shg_archive_get(shg_archive *archive, const char *prefix, const char *name,
                     shg_tensor target) {
    const shg_value *value = shg_get(target, archive->op);
    char *whole = value ? shg_joined(archive->ctx, prefix, name) : NULL;
    if (!whole) return;
    const shg_array_info *info = shg_file_find(archive->file, whole);
    if (!info || info->problem || check_fit(archive, info, value))
        shg_archive_stage(archive, target,
                          shg_file_read(archive->file, whole, value->dtype, shg_layout_of(target)));
    free(whole);
}

void shg_archive_get_params(shg_archive *archive, const shg_params *params, bool allow_missing) {
    for (int i = 0; i < params->count; i++) {
        const shg_param_entry *entry = &params->entries[i];
        if (!allow_missing || shg_archive_has(archive, "", entry->name))
            shg_archive_get(archive, "", entry->name, entry->tensor);
    }
}

bool shg_archive_commit(shg_archive *archive) {
    shg_ctx *ctx = archive->ctx;
    for (int i = 0; i < archive->count; i++) {
        shg_value *target = shg_get(archive->targets[i], archive->op);
        if (target) shg_value_will_change(ctx, target);
    }
    if (!shg_agree(&ctx->world)) return false;
    for (int i = 0; i < archive->count; i++) {
        shg_block blocks[] = {shg_value_block(ctx, shg_peek(archive->targets[i])),
                              shg_value_block(ctx, shg_peek(archive->tensors[i].tensor))};
        shg_world_launch(&ctx->world, &shg_kernel_copy, blocks, SHG_LENGTH(blocks), NULL);
    }
    return true;
}

shg_status shg_params_save(const shg_params *params, const char *path) {
    shg_archive archive = {.ctx = shg_params_ctx(params), .op = "params_save"};
    if (!shg_params_usable(params, archive.op)) return shg_status_of(archive.ctx);
    shg_archive_put_params(&archive, params, "model");
    shg_status status = shg_archive_save(&archive, path);
    shg_archive_free(&archive);
    return status;
}

shg_status shg_params_load(shg_params *params, const char *path,
                           const shg_params_load_opts *given) {
    shg_archive archive = {.ctx = shg_params_ctx(params), .op = "params_load"};
    shg_params_load_opts opts;
    if (!shg_params_usable(params, archive.op) ||
        !shg_read_opts(archive.ctx, archive.op, given, &opts, sizeof opts))
        return shg_status_of(archive.ctx);
    shg_scope_begin(archive.ctx);
    if (shg_archive_open(&archive, path)) {
        shg_archive_get_params(&archive, params, opts.allow_missing != 0);
        shg_archive_commit(&archive);
    }
    shg_archive_free(&archive);
    shg_scope_end(archive.ctx, SHG_NONE);
    return shg_status_of(archive.ctx);
}
