/* A file that all ranks write at once, and that appears whole or not at all.
 *
 * Rank 0 makes a temporary file beside the target. Once every rank has written and synced its part,
 * rank 0 renames it. */
#ifndef SHG_IO_WRITER_H
#define SHG_IO_WRITER_H

#include <limits.h>

#include "dist/world.h"

typedef struct {
    shg_world *world;
    const char *path;
    int descriptor;
    int lock; /* rank 0's hold on the temporary file, which tells it from one that a kill left */
    struct {
        int64_t data_start;
        char temporary[PATH_MAX];
    } shared;
    char target[PATH_MAX]; /* on rank 0: the path with links followed */
} shg_writer;

/* Collective. Only rank 0's header is used. The writer must be closed even if the world fails. */
bool shg_writer_open(shg_writer *writer, shg_world *world, const char *path, const void *header,
                     int64_t header_bytes, int64_t data_bytes);
/* Local. Writes a dense host block at its offset in a row-major array of `shape`, which starts
 * `start` bytes after the header. */
bool shg_writer_put(shg_writer *writer, int64_t start, const int64_t *shape, const shg_block *host);
/* Collective. Puts the file in place unless the world has failed, and gives all the same verdict.
 */
shg_status shg_writer_close(shg_writer *writer);

#endif
