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

typedef struct {
    char *bytes; /* that start the file; to be freed */
    int64_t size;
    int64_t checksum_at; /* where its digits go, once the values have been summed */
    uint64_t checksum;   /* the header's own terms */
} shg_safetensors_header;

/* False if text is not UTF-8, a name is taken or memory runs out; `why` then says which. */
bool shg_safetensors_make_header(shg_safetensors_header *header, const shg_entry *entries,
                                 int count, const shg_metadata *metadata, int metadata_count,
                                 shg_text *why);

#endif
