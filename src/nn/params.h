/* The inside of a parameter set, and what model files and checkpoints share. */
#ifndef SHG_NN_PARAMS_H
#define SHG_NN_PARAMS_H

#include "base/table.h"
#include "shardgrad/io.h"
#include "shardgrad/params.h"
#include "tensor/value.h"

/* Starts the names and metadata keys that the library itself writes. */
#define SHG_RESERVED "shardgrad."

typedef struct {
    char *name;
    shg_tensor tensor; /* dense, and never partial */
    bool buffer;
} shg_param_entry;

typedef struct {
    char *key, *text;
} shg_note;

struct shg_params {
    shg_owned owned;
    shg_ctx *ctx;
    int refs; /* the user's, and one for each optimiser */
    bool freed;
    int count, note_count;
    shg_param_entry *entries;
    shg_note *notes;
    shg_table entry_index, note_index; /* from a name to its place in those lists */
};

void shg_params_unref(shg_params *params);
/* Whether the context is well and the set not freed. */
bool shg_params_usable(const shg_params *params, const char *op);
/* A host array of `bytes` bytes, which is null or came from here, with room for `more`, zeroed. It
 * moves only when its size passes a power of two. Null fails the context, and keeps the old one. */
void *shg_grown(shg_ctx *ctx, void *array, size_t bytes, size_t more);
/* `first` followed by `second`, to be freed; or null, having failed the context. */
char *shg_joined(shg_ctx *ctx, const char *first, const char *second);

/* Tensors and metadata on their way to or from a file. Start with {.ctx, .op}, inside a scope. */
typedef struct {
    shg_ctx *ctx;
    const char *op;
    int count, metadata_count;
    shg_named_tensor *tensors;
    shg_metadata *metadata;
    shg_tensor *targets; /* where each tensor that was read will go */
    shg_file *file;
    const char *path;
} shg_archive;

void shg_archive_free(shg_archive *archive);

void shg_archive_put(shg_archive *archive, const char *prefix, const char *name, shg_tensor tensor);
void shg_archive_put_text(shg_archive *archive, const char *key, const char *text);
/* Puts the set's tensors and notes, the format's name and the version. */
void shg_archive_put_params(shg_archive *archive, const shg_params *params, const char *format);
shg_status shg_archive_save(shg_archive *archive, const char *path);

/* Fails on a file of a later version. */
bool shg_archive_open(shg_archive *archive, const char *path);
bool shg_archive_has(shg_archive *archive, const char *prefix, const char *name);
/* Reads the array that will overwrite `target`. */
void shg_archive_get(shg_archive *archive, const char *prefix, const char *name, shg_tensor target);
void shg_archive_get_params(shg_archive *archive, const shg_params *params, bool allow_missing);
/* Notes that `value`, which is placed as `target` is, will overwrite it. */
void shg_archive_stage(shg_archive *archive, shg_tensor target, shg_tensor value);
/* Agrees, and then overwrites all the targets, or none. */
bool shg_archive_commit(shg_archive *archive);

#endif
