/* Opening a source, what it says of itself, and reading ranges of it. */
#include "io/source/source.h"

#include <inttypes.h>
#include <stdlib.h>

#include "io/source/paths.h"
#include "io/source/syntax.h"
#include "io/source/well.h"

static void destroy_source(shg_owned *owned) {
    shg_source *source = (shg_source *)owned;
    if (source->constants) destroy_source(&source->constants->file.owned);
    shg_view_free(source->view);
    for (shg_source_file *file = source->files, *next = NULL; file; file = next) {
        next = file->next;
        shg_reader_close(&file->reader);
        free(file);
    }
    free(source->cache.data);
    shg_file_destroy(owned);
}

/* Makes a file's failure the source's. Returns false. */
static bool take_failure(shg_source *source, const shg_reader *failed) {
    if (source->owner->several && failed->path)
        shg_reader_fail(&source->file.reader, "%s: %s", failed->path, failed->why);
    else
        shg_reader_fail(&source->file.reader, "%s", failed->why);
    source->file.reader.status = failed->status;
    return false;
}

/* What `*text` names in the file, or null. It is left at the edits of the whole. */
static shg_view *open_part(shg_source *source, const char *path, const char **text) {
    shg_source_file *file = shg_reader_alloc(&source->file.reader, sizeof *file);
    if (!file) return NULL;
    file->next = source->files;
    source->files = file;
    source->file_count++;
    shg_reader *reader = &file->reader;
    shg_view *view =
        shg_open_reader(source->file.ctx, reader, path) ? shg_parse_names(reader, text) : NULL;
    if (view && shg_view_entitle(reader, view, path)) {
        shg_reader_pool_admit(&source->pool, reader);
        return view;
    }
    shg_view_free(view);
    take_failure(source, reader);
    return NULL;
}

/* Adds `part`, which is null after a failure, to the end of `*all`, the join of `count` so far. */
static bool join_samples(shg_reader *errors, shg_view **all, int64_t count, shg_view *part) {
    if (count == 0) return (*all = part) != NULL;
    if (count == 1) {
        shg_view *first = *all;
        *all = shg_view_join(errors, 0);
        if (!*all) shg_view_free(first);
        if (!*all || !shg_view_append(errors, *all, first)) {
            shg_view_free(part);
            return false;
        }
    }
    return shg_view_append(errors, *all, part);
}

static shg_view *open_text(shg_source *source, const char *text) {
    shg_reader *errors = &source->file.reader;
    shg_paths paths;
    shg_view *view = NULL;
    const char *edits = NULL;
    bool ok = shg_find_paths(errors, text, &paths);
    if (!ok && source->several) {
        char why[SHG_MESSAGE_SIZE];
        memcpy(why, errors->why, sizeof why);
        shg_reader_fail(errors, "%s: %s", text, why);
    }
    source->several |= paths.several;
    for (size_t i = 0; ok && i < paths.files.gl_pathc; i++) {
        const char *rest = text + paths.length, *path = paths.files.gl_pathv[i];
        ok = join_samples(errors, &view, (int64_t)i, open_part(source, path, &rest));
        if (ok && edits && rest != edits)
            ok = shg_reader_fail(errors, "the arrays of %s differ from those before it", path);
        edits = rest;
    }
    globfree(&paths.files);
    ok = ok && shg_parse_edits(errors, view, edits) && shg_view_entitle(errors, view, text);
    if (!ok) shg_view_free(view);
    return ok ? view : NULL;
}

static bool open_constants(shg_source *source) {
    shg_view *view = NULL;
    if (!shg_well_take_constants(&source->file.reader, source->view, &view)) return false;
    if (!view) return true;
    shg_source *constants = source->constants =
        shg_file_new(source->file.ctx, source->file.label, sizeof *source, destroy_source);
    if (!constants) {
        shg_view_free(view);
        return true; /* the context has failed already */
    }
    shg_disown(source->file.ctx, &constants->file.owned);
    constants->view = view;
    constants->owner = source;
    return true;
}

static bool open_texts(shg_source *source, const char *const *texts, int count) {
    source->owner = source;
    source->several = count > 1;
    for (int i = 0; i < count; i++)
        if (!join_samples(&source->file.reader, &source->view, i, open_text(source, texts[i])))
            return false;
    return open_constants(source);
}

/* "a.npy + b.npy", to be freed. */
static char *joined_label(shg_ctx *ctx, const char *const *texts, int count) {
    size_t size = 1;
    for (int i = 0; i < count; i++) size += strlen(texts[i]) + 3;
    char *label = shg_host_alloc(&ctx->world, size), *end = label;
    for (int i = 0; label && i < count; i++) end = stpcpy(stpcpy(end, i ? " + " : ""), texts[i]);
    return label;
}

shg_source *shg_source_open_many(shg_ctx *ctx, const char *const *sources, int count) {
    if (!ctx) return NULL;
    bool named = sources && count > 0;
    for (int i = 0; named && i < count; i++) named = sources[i] && *sources[i];
    char *label = named && !shg_failed(ctx) ? joined_label(ctx, sources, count) : NULL;
    shg_source *source = shg_file_new(ctx, label, sizeof *source, destroy_source);
    free(label);
    if (!shg_failed(ctx) && !open_texts(source, sources, count)) shg_file_fail(&source->file);
    if (!shg_failed(ctx)) {
        shg_note_call(&ctx->world, (uint64_t)source->file_count);
        shg_note_bytes(&ctx->world, &source->view->map.shape, sizeof(shg_dims));
    }
    bool agreed = shg_consensus_wait(&ctx->world) == SHG_OK;
    for (shg_source_file *file = agreed ? source->files : NULL; file; file = file->next) {
        if (shg_checksum_holds(&ctx->world, &file->reader)) continue;
        take_failure(source, &file->reader);
        shg_file_fail(&source->file);
        agreed = shg_consensus_wait(&ctx->world) == SHG_OK;
        break;
    }
    if (!agreed) shg_source_close(source);
    return agreed ? source : NULL;
}

shg_source *shg_source_open(shg_ctx *ctx, const char *source) {
    return shg_source_open_many(ctx, &source, 1);
}

void shg_source_close(shg_source *source) {
    if (source && (!source->owner || source->owner == source)) destroy_source(&source->file.owned);
}

shg_dims shg_source_shape(const shg_source *source) {
    return source ? source->view->map.shape : SHG_NO_DIMS;
}

shg_dtype shg_source_dtype(const shg_source *source) {
    return source ? source->view->dtype : SHG_F32;
}

static bool has_axis(const shg_source *source, int *axis) {
    int64_t ndim = shg_source_shape(source).count;
    if (*axis < 0) *axis += (int)ndim;
    return *axis >= 0 && *axis < ndim;
}

const char *shg_source_axis_name(const shg_source *source, int axis) {
    return has_axis(source, &axis) ? shg_view_axis_name(source->view, axis) : NULL;
}

const char *shg_source_label(const shg_source *source, int axis, int64_t index) {
    bool inside = has_axis(source, &axis) && index >= 0 && index < source->view->map.shape.at[axis];
    return inside ? shg_view_label(source->view, axis, index) : NULL;
}

bool shg_source_is_periodic(const shg_source *source, int axis) {
    return has_axis(source, &axis) && shg_view_is_periodic(source->view, axis);
}

shg_source *shg_source_static(shg_source *source) {
    return source ? source->constants : NULL;
}

bool shg_source_fill(shg_source *source, const shg_block *host) {
    shg_reader *failed = NULL;
    return shg_view_read(source->view, host, &failed) || take_failure(source, failed) ||
           shg_file_fail(&source->file);
}

typedef struct {
    shg_source *source;
    int64_t first;
} range_request;

static bool fill_from_range(const shg_block *host, void *arg) {
    const range_request *request = arg;
    shg_block shifted = *host;
    shifted.offset[0] += request->first;
    return shg_source_fill(request->source, &shifted);
}

shg_tensor shg_source_read(shg_source *source, int64_t first, int64_t count, shg_dtype dtype,
                           const shg_layout *layout) {
    if (!source) return shg_poison(NULL);
    const shg_file *file = &source->file;
    shg_dims shape = shg_source_shape(source);
    if (shape.count == 0 || first < 0 || count < 0 || count > shape.at[0] - first)
        return shg_fail(
            file->ctx, SHG_ERR_ARGUMENT,
            "cannot read %" PRId64 " samples from sample %" PRId64 " of %s, whose shape is %s",
            count, first, file->label, shg_shape_text((int)shape.count, shape.at).chars);
    shape.at[0] = count;
    shg_note_name(&file->ctx->world, "source_read");
    shg_note_call(&file->ctx->world, (uint64_t)first);
    return shg_tensor_filled(file->ctx, file->label, dtype, shape, layout, fill_from_range,
                             &(range_request){source, first});
}

shg_tensor shg_load(shg_ctx *ctx, const char *text, shg_dtype dtype, const shg_layout *layout) {
    shg_source *source = shg_source_open(ctx, text);
    if (!source) return shg_poison(ctx);
    shg_tensor x = shg_tensor_filled(ctx, text, dtype, shg_source_shape(source), layout,
                                     fill_from_range, &(range_request){source, 0});
    shg_source_close(source);
    shg_consensus_wait(&ctx->world);
    return x;
}
