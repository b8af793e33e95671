/* Array files: reading .npy, .npz, safetensors, MATLAB and HDF5, and writing .npy and safetensors.
 *
 * Every rank must see the same files. Each reads and writes only its own part of a tensor.
 *
 * A source is text that names an array, and may rearrange it. docs/files.md has the whole syntax.
 *
 *     x.npy                       the file's only array
 *     ns.mat:u[:1000,::2,::2]     NumPy's slices, applied to the array `u`
 *     ns.mat:u@0,3,1,2            its axes in another order
 *     flow.h5:density,pressure    two arrays, joined along a new axis 1
 *     runs.h5:run*                all arrays that match, stacked along a new axis 0
 *
 * Values are converted as by shg_cast(), except that one which int64 cannot hold is an error. An
 * array's own type is the one that holds it: int64 for any integer, and float32 for half floats. */
#ifndef SHARDGRAD_IO_H
#define SHARDGRAD_IO_H

#include "shardgrad/layout.h"

SHG_BEGIN_DECLS

/* The whole of a source. */
SHG_API shg_tensor shg_load(shg_ctx *ctx, const char *source, shg_dtype dtype,
                            const shg_layout *layout);

/* Agreed. Writes a .npy file. Like every file that the library writes, it appears whole or not at
 * all: a failure or a kill leaves what was at `path` before. */
SHG_API shg_status shg_save(shg_tensor x, const char *path);

typedef struct {
    const char *name;
    shg_tensor tensor;
} shg_named_tensor;

typedef struct {
    const char *key, *value;
} shg_metadata;

/* Agreed. Writes a safetensors file. All text is UTF-8; rank 0's metadata is what is written. */
SHG_API shg_status shg_save_many(shg_ctx *ctx, const char *path, const shg_named_tensor *tensors,
                                 int count, const shg_metadata *metadata, int metadata_count);

/* An open file of any format, whose arrays are read by their exact names. */
typedef struct shg_file shg_file;

/* Null after a failure. */
SHG_API shg_file *shg_file_open(shg_ctx *ctx, const char *path);
/* Local. */
SHG_API void shg_file_close(shg_file *file);

typedef struct {
    const char *name;    /* "" for the array of a .npy file */
    const char *stored;  /* the element type in the file, such as "uint8" */
    const char *problem; /* why it cannot be read, as for text or a struct; null if it can */
    shg_dims shape;
    shg_dtype dtype;
} shg_array_info;

/* Local. The number of arrays, one by its place in the order of names, and one by its name. Null
 * means that there is none, and is not an error. Pointers last until the file is closed. */
SHG_API int64_t shg_file_count(const shg_file *file);
SHG_API const shg_array_info *shg_file_array(const shg_file *file, int64_t index);
SHG_API const shg_array_info *shg_file_find(const shg_file *file, const char *name);
/* Local. The value of `key` in a safetensors file's metadata, or null. */
SHG_API const char *shg_file_metadata(const shg_file *file, const char *key);
/* The whole of one array. A missing name fails with a list of those that the file has. */
SHG_API shg_tensor shg_file_read(shg_file *file, const char *name, shg_dtype dtype,
                                 const shg_layout *layout);

/* An open source, which is read in pieces, and so may be larger than memory. */
typedef struct shg_source shg_source;

/* Reads no values yet. Null after a failure. */
SHG_API shg_source *shg_source_open(shg_ctx *ctx, const char *source);
/* Local. */
SHG_API void shg_source_close(shg_source *source);
/* Local. The shape after slices and reordering, and the source's own type. */
SHG_API shg_dims shg_source_shape(const shg_source *source);
SHG_API shg_dtype shg_source_dtype(const shg_source *source);
/* `count` samples, which are the entries of axis 0, from `first` on. */
SHG_API shg_tensor shg_source_read(shg_source *source, int64_t first, int64_t count,
                                   shg_dtype dtype, const shg_layout *layout);
/* Agreed. Writes the whole source as a .npy file, a piece at a time. */
SHG_API shg_status shg_source_save(shg_source *source, shg_dtype dtype, const char *path);

SHG_END_DECLS

#endif
