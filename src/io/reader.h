/* One rank's view of an array file. Nothing here communicates, or knows of tensors.
 *
 * A format lists a file's arrays. Those whose elements lie plainly in the file need no more; for
 * the others it reads either a hyperslab or the whole array. */
#ifndef SHG_IO_READER_H
#define SHG_IO_READER_H

#include "base/text.h"
#include "io/element.h"
#include "shardgrad/io.h"

/* Limits on what a file may claim, and one fact of our own files. */
#define SHG_FILE_MAX_ELEMENTS (INT64_C(1) << 56)
enum {
    SHG_NPY_MAX_HEADER = 1 << 20,
    SHG_SAFETENSORS_MAX_HEADER = 100000000,
    SHG_FILE_ALIGNMENT = 16,     /* of the values in the files that we write */
    SHG_DEFLATE_MAX_RATIO = 1032 /* the most that deflate can compress */
};

/* Another file that holds some of an array: indices `first` to `last` of its first stored axis. */
typedef struct shg_needed_file {
    struct shg_needed_file *next;
    int64_t size; /* that it must keep */
    int64_t first, last;
    bool is_hdf5; /* and not bare values */
    char path[];
} shg_needed_file;

typedef struct {
    shg_array_info info;
    shg_element element;
    bool column_major;           /* it is stored with its axes reversed */
    int64_t chunk[SHG_MAX_DIMS]; /* the sizes of the tiles that are decoded whole, as stored */
    int64_t offset;              /* the byte at which its elements start, in the file or an entry */
    int64_t entry;               /* the format's own way to find it */
    char *values;                /* all its elements, once a format has loaded them */
    shg_packing packing;
    shg_needed_file *needs;
    bool coordinate; /* it describes other arrays' axes, so it is never a file's only data */
    bool broken;     /* it cannot be read, but may be numbers, or a group of arrays */
} shg_array;

/* The value of an attribute: some numbers, or some texts. */
typedef struct {
    int count; /* 0 if it is absent; -1 if it is of another type, or too long */
    bool is_text;
    bool is_wide; /* its type holds more than float32 does */
    double numbers[16];
    size_t used;
    char text[8192]; /* each with its terminator */
} shg_attribute;

typedef void shg_attribute_getter(const void *object, const char *name, shg_attribute *found);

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
    /* For a format with groups: an attribute of the object at a path, and a group's members. */
    void (*attribute)(const shg_reader *reader, const char *path, const char *name,
                      shg_attribute *found);
    void (*members)(const shg_reader *reader, const char *group, shg_attribute *found);
    void (*close)(shg_reader *reader); /* called if there is a state */
} shg_format;

extern const shg_format shg_npy_format, shg_npz_format, shg_safetensors_format, shg_mat5_format,
    shg_hdf5_format, shg_mat73_format, shg_netcdf_format;

/* Readers that take turns at being open, so that a source may have more files than a process may
 * have descriptors. One that has been closed keeps its list, and opens again when it is read. */
typedef struct {
    shg_reader *open[16];
    int oldest;
} shg_reader_pool;

struct shg_reader {
    const shg_format *format;
    void *state; /* the format's own */
    char *path;
    int descriptor;
    shg_reader_pool *pool;
    bool is_netcdf4, lockless; /* facts about an HDF5 file */
    struct {
        bool stated;
        uint64_t wanted, share; /* of the values: by the header, and from this rank's share */
    } checksum;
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
/* Opens the file afresh. It fails if the arrays are no longer those that were listed. */
bool shg_reader_reopen(shg_reader *reader);
/* Counts an open reader among the pool's, and closes the oldest if that makes too many. */
void shg_reader_pool_admit(shg_reader_pool *pool, shg_reader *reader);

/* As strcmp(), but numbers compare by value: "run2" precedes "run10", and "t=0.25" "t=0.5". */
int shg_compare_names(const char *first, const char *second);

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
char *shg_reader_copy_text(shg_reader *reader, const char *text);
bool shg_is_within_file_limits(int64_t ndim, const int64_t *shape);
bool shg_reader_fetch(shg_reader *reader, int64_t offset, void *to, int64_t bytes);
/* Lists an array, which is valid until the next is added. With too many axes, it gets a problem. */
shg_array *shg_reader_add(shg_reader *reader, const char *name, shg_element element, int64_t ndim,
                          const int64_t *shape);
/* Notes why an array cannot be read, which does not spoil the rest of the file. */
SHG_PRINTF(3) bool shg_array_refuse(shg_reader *reader, shg_array *array, const char *format, ...);

/* Notes a file that must not shrink while the array is read. */
bool shg_array_needs_file(shg_reader *reader, shg_array *array, const char *path, int64_t size,
                          int64_t first, int64_t last);
/* Sets the array's units, packing and type from the attributes that `get` finds on `object`. */
bool shg_array_take_attributes(shg_reader *reader, shg_array *array, shg_attribute_getter *get,
                               const void *object);
void shg_packing_add_missing(shg_packing *packing, shg_element stored, double value);
void shg_attribute_clear(shg_attribute *attribute);
/* False if there is no room. */
bool shg_attribute_add_text(shg_attribute *attribute, const char *text, size_t length);

static inline int64_t shg_array_bytes(const shg_array *array) {
    return shg_product(array->info.shape.at, (int)array->info.shape.count) *
           shg_element_size(array->element);
}

/* Where axis `dim` comes in storage. The mapping is its own inverse. */
static inline int shg_stored_axis(const shg_array *array, int dim) {
    return array->column_major ? (int)array->info.shape.count - 1 - dim : dim;
}

#endif
