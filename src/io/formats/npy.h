/* The header of a .npy file, which .npz entries have too. */
#ifndef SHG_IO_FORMATS_NPY_H
#define SHG_IO_FORMATS_NPY_H

#include "io/reader.h"

/* Reads the next `bytes` bytes of a stream, or fails the reader. */
typedef bool shg_next_bytes(shg_reader *reader, void *stream, void *to, int64_t bytes);

/* Reads a header from a stream of `size` bytes, and lists its array. Null after a failure. */
shg_array *shg_npy_list(shg_reader *reader, const char *name, int64_t size, shg_next_bytes *next,
                        void *stream);

typedef struct {
    char bytes[384];
    int64_t size;
} shg_npy_header;

shg_npy_header shg_npy_header_for(shg_dtype dtype, shg_dims shape);

#endif
