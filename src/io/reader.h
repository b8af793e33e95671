/* One rank's view of an array file. Nothing here communicates, or knows of tensors.
 *
 * A format lists a file's arrays. Those whose elements lie plainly in the file need no more; for
 * the others it reads either a hyperslab or the whole array. */
#ifndef SHG_IO_READER_H
#define SHG_IO_READER_H

#include "base/text.h"
#include "io/element.h"
#include "shardgrad/io.h"

/* Limits on what a file may claim. */
#define SHG_FILE_MAX_ELEMENTS (INT64_C(1) << 56)
enum {
    SHG_NPY_MAX_HEADER = 1 << 20,
    SHG_SAFETENSORS_MAX_HEADER = 100000000,
    SHG_DEFLATE_MAX_RATIO = 1032 /* the most that deflate can compress */
};

typedef struct {
    shg_array_info info;
    shg_element element;
    bool column_major;           /* it is stored with its axes reversed */
    int64_t chunk[SHG_MAX_DIMS]; /* the sizes of the tiles that are decoded whole, as stored */
    int64_t offset;              /* the byte at which its elements start, in the file or an entry */
    int64_t entry;               /* the format's own way to find it */
    char *values;                /* all its elements, once a format has loaded them */
} shg_array;

/* Indices start, start + step, ... on each axis. */
typedef struct {
    int64_t start[SHG_MAX_DIMS], count[SHG_MAX_DIMS], step[SHG_MAX_DIMS];
} shg_hyperslab;

typedef struct shg_reader shg_reader;

typedef struct {
    const char *name;
    const char *library; /* what a build needs to read it; without that, the functions are null */
    bool (*open)(shg_reader *reader);
    /* At most one of these two. The hyperslab is not empty, has positive steps and is on the stored
     * axes; `to` gets its elements densely. `load` sets array->values. */
    bool (*read)(shg_reader *reader, const shg_array *array, const shg_hyperslab *slab, void *to);
    bool (*load)(shg_reader *reader, shg_array *array);
    const char *(*metadata)(const shg_reader *reader, const char *key);
    void (*close)(shg_reader *reader); /* called if there is a state */
} shg_format;

extern const shg_format shg_npy_format, shg_npz_format, shg_safetensors_format, shg_mat5_format,
    shg_hdf5_format, shg_mat73_format;

struct shg_reader {
    const shg_format *format;
    void *state; /* the format's own */
    char *path;
    int descriptor;
    int64_t size;
    shg_array *arrays; /* sorted by name once open, with numbers in names compared by value */
    int64_t count, capacity;
    char *scratch;
    int64_t scratch_size;
    shg_status status;
    char why[SHG_MESSAGE_SIZE];
};

/* Tells the format from the content. The reader must be closed even if this fails. */
bool shg_reader_open(shg_reader *reader, const char *path);
void shg_reader_close(shg_reader *reader);

shg_array *shg_reader_find(const shg_reader *reader, const char *name);
/* As shg_reader_find(), but fails unless the array is there and can be read. */
shg_array *shg_reader_need(shg_reader *reader, const char *name);
/* "a, b, c and 12 more" */
shg_text shg_reader_names(const shg_reader *reader);

/* Fills a host block from the array: its element i on each axis is index start + i * step. */
bool shg_reader_read(shg_reader *reader, shg_array *array, const int64_t *start,
                     const int64_t *step, const shg_block *to);
/* Frees the arrays that were loaded whole. They are loaded again if need be. */
void shg_reader_unload(shg_reader *reader);

/* The rest is for formats. Each fails with a cause, and then returns false or null. */
SHG_PRINTF(2) bool shg_reader_fail(shg_reader *reader, const char *format, ...);
bool shg_reader_out_of_memory(shg_reader *reader, int64_t bytes);
void *shg_reader_alloc(shg_reader *reader, int64_t bytes);
bool shg_reader_fetch(shg_reader *reader, int64_t offset, void *to, int64_t bytes);
/* Lists an array, which is valid until the next is added. With too many axes, it gets a problem. */
shg_array *shg_reader_add(shg_reader *reader, const char *name, shg_element element, int64_t ndim,
                          const int64_t *shape);
/* Notes why an array cannot be read, which does not spoil the rest of the file. */
SHG_PRINTF(3) bool shg_array_refuse(shg_reader *reader, shg_array *array, const char *format, ...);

static inline int64_t shg_array_bytes(const shg_array *array) {
    return shg_product(array->info.shape.at, (int)array->info.shape.count) *
           shg_element_size(array->element);
}

/* Where axis `dim` comes in storage. The mapping is its own inverse. */
static inline int shg_stored_axis(const shg_array *array, int dim) {
    return array->column_major ? (int)array->info.shape.count - 1 - dim : dim;
}

#endif
