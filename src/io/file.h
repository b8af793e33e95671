/* Open files, which belong to a context. */
#ifndef SHG_IO_FILE_H
#define SHG_IO_FILE_H

#include "io/reader.h"
#include "tensor/value.h"

struct shg_file {
    shg_owned owned;
    shg_ctx *ctx;
    char *label; /* what the user called it, for messages */
    shg_reader reader;
};

/* A zeroed object of `size` bytes that starts with a file, which is not open yet. Its `destroy`
 * must end by calling shg_file_destroy(). */
void *shg_file_new(shg_ctx *ctx, const char *label, size_t size, void (*destroy)(shg_owned *));
void shg_file_destroy(shg_owned *owned);
/* Fails the context with the cause that the reader holds. Returns false. */
bool shg_file_fail(const shg_file *file);

/* As shg_reader_open(). It also makes the arrays' shapes part of the call, since ranks that see
 * different files would go on to make different calls, and sums this rank's share of the file. */
bool shg_open_reader(shg_ctx *ctx, shg_reader *reader, const char *path);
/* Collective, once all have opened it. False, with the cause in the reader, if the file is damaged.
 */
bool shg_checksum_holds(shg_world *world, shg_reader *reader);

/* Fills a dense host block that is not empty, and whose offset is set, or fails the context. */
typedef bool shg_block_filler(const shg_block *host, void *arg);
/* A tensor of which each rank fills its own block. */
shg_tensor shg_tensor_filled(shg_ctx *ctx, const char *name, shg_dtype dtype, shg_dims shape,
                             const shg_layout *layout, shg_block_filler *fill, void *arg);

#endif
