/* An open source: its files, and the view that its text makes of them. */
#ifndef SHG_IO_SOURCE_SOURCE_H
#define SHG_IO_SOURCE_SOURCE_H

#include "io/file.h"
#include "io/source/view.h"

typedef struct shg_source_file {
    struct shg_source_file *next;
    shg_reader reader;
} shg_source_file;

struct shg_source {
    shg_file file; /* its reader is never opened, and only holds the cause of a failure */
    shg_source_file *files;
    int64_t file_count;
    bool several; /* the label does not tell which file failed */
    shg_reader_pool pool;
    shg_view *view;
    shg_source *constants; /* The Well's; they share this one's files */
    shg_source *owner;     /* of the files */
    shg_block cache;       /* this rank's part of every sample, once a gather has kept it */
    int64_t memory;        /* that this rank may count on; 0 until it is needed */
};

/* Fills a host block with the elements at its offset, or fails the context. */
bool shg_source_fill(shg_source *source, const shg_block *host);
/* shg_source_gather(), with the loader's option for the size of the cache. */
shg_tensor shg_source_gather_within(shg_source *source, int64_t count, const int64_t *samples,
                                    const int64_t *starts, int64_t frames, shg_dtype dtype,
                                    const shg_layout *layout, int64_t cache_bytes);

#endif
