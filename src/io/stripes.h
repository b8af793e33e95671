/* Two-phase output: ranks pass their values to whoever writes that part of the file.
 *
 * A file is cut into stripes at multiples of a fixed size, and each is written by one rank in one
 * call. NFS clients write back whole pages, so two hosts that wrote within one page could undo each
 * other's bytes; and Lustre passes a lock to and fro between hosts that write in one stripe. */
#ifndef SHG_IO_STRIPES_H
#define SHG_IO_STRIPES_H

#include "io/source/source.h"
#include "io/writer.h"

/* An array of the file, which comes from a tensor with no pending sum, or from a source. */
typedef struct {
    const char *name; /* for the checksum; null if the file has none */
    int64_t start;    /* bytes after the header */
    shg_dtype dtype;
    shg_dims shape;
    const shg_value *value;
    shg_source *source;
} shg_section;

/* Collective. Writes rank 0's header, and then the sections, which follow each other with no gaps.
 * `checksum` gets the terms for this rank's stripes. */
void shg_write_stripes(shg_ctx *ctx, shg_writer *writer, const void *header,
                       const shg_section *sections, int count, uint64_t *checksum);

#endif
