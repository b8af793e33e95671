/* A folder for a test program's files. Rank 0 makes it, and removes it when the program ends. */
#ifndef SHG_TESTS_SCRATCH_H
#define SHG_TESTS_SCRATCH_H

#include "base/text.h"

/* The path of `name` in that folder. Every rank makes the first call together. */
shg_text scratch_path(const char *name);
/* Rank 0 writes a file there, and the others wait for it. Returns its path. */
shg_text scratch_file(const char *name, const void *bytes, size_t size);
/* A whole file, to be freed. A zero byte follows it. */
char *file_bytes(const char *path, size_t *size);

#endif
