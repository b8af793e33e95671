/* The checksum of a safetensors file. docs/files.md defines it, and it must never change.
 *
 * It is a sum over the bytes of each named piece, so ranks can take any shares of a file, and the
 * order of the arrays in the file does not count. */
#ifndef SHG_IO_CHECKSUM_H
#define SHG_IO_CHECKSUM_H

#include "io/reader.h"

#define SHG_CHECKSUM_KEY "shardgrad.checksum"
enum { SHG_CHECKSUM_DIGITS = 16 };

/* The terms for `count` bytes, which start at `position` in the piece of that name. */
uint64_t shg_checksum_bytes(const char *name, int64_t position, const void *bytes, int64_t count);
/* The terms for a whole piece of text, with a line feed after it. */
uint64_t shg_checksum_text(const char *name, const char *text);
/* Sums one of `ranks` shares of the file's values, if it states a checksum. */
bool shg_checksum_take_share(shg_reader *reader, int rank, int ranks);

#endif
