/* A file that several ranks write at once, and that appears whole or not at all.
 *
 * Rank 0 makes a temporary file beside the target. Once every rank has written and synced its part,
 * rank 0 renames it. Its name is new each time, since an NFS client remembers which file a name
 * meant, and would write the next save into the last one.
 *
 * A second file, the claim, has a name that the next save can find, and holds the first one's. Rank
 * 0 locks it, so a claim that is not locked was left by a kill. The lock is not on the temporary
 * file because SMB's locks are mandatory, and would shut out every other descriptor. */
#ifndef SHG_IO_WRITER_H
#define SHG_IO_WRITER_H

#include <limits.h>

#include "dist/world.h"

typedef struct {
    shg_world *world;
    const char *path;
    int descriptor; /* opened at a rank's first write */
    int claim;      /* rank 0's descriptor of it */
    struct {
        int64_t data_start;
        char temporary[PATH_MAX];
    } shared;
    char target[PATH_MAX], claim_path[PATH_MAX]; /* on rank 0; the target has its links followed */
} shg_writer;

/* Collective. Only rank 0's `header_bytes` count. The writer must be closed even if this fails. */
bool shg_writer_open(shg_writer *writer, shg_world *world, const char *path, int64_t header_bytes,
                     int64_t data_bytes);
/* Local. No two ranks may write in one page of the file. */
bool shg_writer_put(shg_writer *writer, int64_t offset, const void *bytes, int64_t count);
/* Collective. Puts the file in place unless the world has failed. All get the same verdict. */
shg_status shg_writer_close(shg_writer *writer);

#endif
