/* The files that a source's text starts with: one file, a pattern, or a folder. */
#ifndef SHG_IO_SOURCE_PATHS_H
#define SHG_IO_SOURCE_PATHS_H

#include <glob.h>

#include "io/reader.h"

typedef struct {
    glob_t files;  /* gl_pathc of them in gl_pathv, in the order of their samples */
    size_t length; /* of the text that names them */
    bool several;  /* it is a pattern or a folder, even if that gave one file */
} shg_paths;

/* A failure leaves its cause in `reader`. Call globfree() on the files either way. */
bool shg_find_paths(shg_reader *reader, const char *source, shg_paths *paths);

#endif
