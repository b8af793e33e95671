/* A set of named tensors: what a model learns, an optimiser updates and a model file holds.
 *
 * The handles that these functions return belong to the set, and last as long as it does. To change
 * a parameter, write to its handle with shg_copy(). */
#ifndef SHARDGRAD_PARAMS_H
#define SHARDGRAD_PARAMS_H

#include "shardgrad/layout.h"

SHG_BEGIN_DECLS

typedef struct shg_params shg_params;

/* Local. An empty set. */
SHG_API shg_params *shg_params_new(shg_ctx *ctx);
/* Local. Frees the set and its tensors. Models and optimisers that use it then fail. */
SHG_API void shg_params_free(shg_params *params);
/* Local. The context that the set belongs to, or null for a null set. */
SHG_API shg_ctx *shg_params_ctx(const shg_params *params);

typedef enum {
    SHG_INIT_UNIFORM = 0, /* between -scale and scale */
    SHG_INIT_NORMAL,      /* with deviation scale */
    SHG_INIT_ZEROS,
    SHG_INIT_ONES
} shg_init;

typedef struct {
    uint64_t size;
    const shg_layout *layout;
    double scale;   /* default: 1 / sqrt(fan_in), as in PyTorch's layers */
    int64_t fan_in; /* default: the product of the sizes after the first; set it for a bias */
    shg_dtype dtype;
    shg_init init;
} shg_param_opts;

/* Adds a parameter. A random one draws one key, and has the same bits on every mesh. */
SHG_API shg_tensor shg_param(shg_params *params, const char *name, shg_dims shape,
                             const shg_param_opts *opts);
/* Adds a parameter with the type, shape, layout and values of `value`, which is real or complex. */
SHG_API shg_tensor shg_param_from(shg_params *params, const char *name, shg_tensor value);
/* The same, of any type, for what is saved but never trained, such as running statistics. */
SHG_API shg_tensor shg_buffer_from(shg_params *params, const char *name, shg_tensor value);
/* Adds the caller's own `leaf` and not a copy, so that an optimiser or a load writes to it. It is
 * trained while it requires a gradient. It must not be SHG_PARTIAL. */
SHG_API shg_tensor shg_param_share(shg_params *params, const char *name, shg_tensor leaf);

/* Local. The number of parameters and buffers, and their names in the order that they were added.
 */
SHG_API int shg_params_count(const shg_params *params);
SHG_API const char *shg_params_name(const shg_params *params, int index);
/* Local. The parameter or buffer of that name. It fails if there is none. */
SHG_API shg_tensor shg_params_get(const shg_params *params, const char *name);

/* Local. Stops, or resumes, the training of the parameters whose names match `pattern`, in which
 * `*` and `?` are as in a shell. A frozen one costs no gradient. It fails if none matches. */
SHG_API shg_status shg_params_freeze(shg_params *params, const char *pattern, bool frozen);

/* Local. Sets a piece of UTF-8 text, such as a model's options, that is saved with the set as the
 * file's metadata. shg_file_metadata() reads it back. */
SHG_API shg_status shg_params_set_note(shg_params *params, const char *key, const char *text);

/* Agreed. Writes the tensors and notes to a safetensors file. If it fails, an earlier file is
 * intact. */
SHG_API shg_status shg_params_save(const shg_params *params, const char *path);

typedef struct {
    uint64_t size;
    int32_t allow_missing; /* a tensor that the file lacks keeps its values; else it is an error */
    int32_t reserved;
} shg_params_load_opts;

/* Agreed. Fills each tensor from the array of its name in a model file or a checkpoint, converted
 * to its type and layout. Other arrays are ignored. If it fails, nothing has changed. */
SHG_API shg_status shg_params_load(shg_params *params, const char *path,
                                   const shg_params_load_opts *opts);

SHG_END_DECLS

#endif
