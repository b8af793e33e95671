/* Making the header of a safetensors file. */
#ifndef SHG_IO_FORMATS_SAFETENSORS_H
#define SHG_IO_FORMATS_SAFETENSORS_H

#include "base/text.h"
#include "shardgrad/io.h"

typedef struct {
    const char *name;
    shg_dtype dtype;
    shg_dims shape;
    int64_t offset; /* where its elements go, counted from the end of the header */
} shg_entry;

/* Sets the entries' offsets so that each is aligned, and returns the bytes that they take. */
int64_t shg_safetensors_arrange(shg_entry *entries, int count);
/* The `size` bytes that start the file, to be freed. Null if text is not UTF-8, a name is taken or
 * memory runs out; `why` then says which. */
char *shg_safetensors_header(const shg_entry *entries, int count, const shg_metadata *metadata,
                             int metadata_count, int64_t *size, shg_text *why);

#endif
