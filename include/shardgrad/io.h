/* Array files: .npy and safetensors to read and write, and .npz, MATLAB, HDF5 and netCDF to read.
 *
 * Every rank must see the same files, under the same paths. Each reads only its own part of a
 * tensor, and no tensor is gathered to be written.
 *
 * A source is text that names an array, and may rearrange it. docs/files.md has the whole syntax.
 *
 *     x.npy                       the file's only array
 *     ns.mat:u[:1000,::2,::2]     NumPy's slices, applied to the array `u`
 *     ns.mat:u@0,3,1,2            its axes in another order
 *     flow.h5:density,pressure    two arrays, joined along a new axis 1
 *     runs.h5:run*                all arrays that match, stacked along a new axis 0
 *     flow.h5:p,v[...,0],v[...,1] names with their own slices
 *     sst_*.nc:sst                all files that match, joined along axis 0
 *     data/train                  a folder of The Well: (trajectory, time, channel, grid...)
 *
 * Values are converted as by shg_cast(), except that one which int64 cannot hold is an error. An
 * array's own type is the one that holds it: int64 for any integer, and float32 for half floats.
 * netCDF's packing is undone, and its missing cells read as NaN; such an array's type is real. */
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

/* Agreed. Writes a safetensors file. All text is UTF-8; rank 0's metadata is what is written.
 * It gains a checksum, which is tested whenever the file is opened. */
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
    int32_t reserved;
    const char *units;                    /* null if the file does not say */
    const char *axis_names[SHG_MAX_DIMS]; /* netCDF's dimensions; otherwise null */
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

/* Reads no values yet, except to test a checksum. Null after a failure. */
SHG_API shg_source *shg_source_open(shg_ctx *ctx, const char *source);
/* The same for several sources, joined along axis 0. */
SHG_API shg_source *shg_source_open_many(shg_ctx *ctx, const char *const *sources, int count);
/* Local. */
SHG_API void shg_source_close(shg_source *source);
/* Local. The shape after slices and reordering, and the source's own type. */
SHG_API shg_dims shg_source_shape(const shg_source *source);
SHG_API shg_dtype shg_source_dtype(const shg_source *source);
/* Local. What the files say of an axis: its name, the name of one channel on it, and whether it is
 * periodic. They give null or false if nothing is said. Texts last until the source is closed. */
SHG_API const char *shg_source_axis_name(const shg_source *source, int axis);
SHG_API const char *shg_source_label(const shg_source *source, int axis, int64_t index);
SHG_API bool shg_source_is_periodic(const shg_source *source, int axis);
/* Local. What does not vary in time in a source in The Well's layout: its constant fields and then
 * its constant scalars, as (trajectory, channel, grid...), sliced as `source` is. Null if there are
 * none. The result belongs to `source`, and closes with it. */
SHG_API shg_source *shg_source_static(shg_source *source);
/* `count` samples, which are the entries of axis 0, from `first` on. */
SHG_API shg_tensor shg_source_read(shg_source *source, int64_t first, int64_t count,
                                   shg_dtype dtype, const shg_layout *layout);
/* A batch of `count` windows, as (count, frames, ...). Entry i is `frames` frames of axis 1, from
 * starts[i] on, of sample samples[i]. With null `samples`, the source is one series whose axis 0 is
 * time. With null `starts`, the entries are whole samples, and `frames` is ignored. A rank keeps
 * its part of the source in memory if that is small enough, as a loader does. */
SHG_API shg_tensor shg_source_gather(shg_source *source, int64_t count, const int64_t *samples,
                                     const int64_t *starts, int64_t frames, shg_dtype dtype,
                                     const shg_layout *layout);
/* Agreed. Writes the whole source as a .npy file, a piece at a time. */
SHG_API shg_status shg_source_save(shg_source *source, shg_dtype dtype, const char *path);

SHG_END_DECLS

#endif
