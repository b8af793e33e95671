/* Open files and sources, which belong to a context. */
#ifndef SHG_IO_FILE_H
#define SHG_IO_FILE_H

#include "io/source/view.h"
#include "tensor/value.h"

struct shg_file {
    shg_owned owned;
    shg_ctx *ctx;
    char *label; /* what the user called it, for messages */
    shg_reader reader;
};

struct shg_source {
    shg_file file;
    shg_view view;
    shg_block cache; /* this rank's part of every sample, if a loader has kept it */
};

/* Fails the context with the cause that the reader holds. Returns false. */
bool shg_file_fail(const shg_file *file);

/* Fills a dense host block that is not empty, and whose offset is set, or fails the context. */
typedef bool shg_block_filler(const shg_block *host, void *arg);
/* A tensor of which each rank fills its own block. */
shg_tensor shg_tensor_filled(shg_ctx *ctx, const char *name, shg_dtype dtype, shg_dims shape,
                             const shg_layout *layout, shg_block_filler *fill, void *arg);

#endif
