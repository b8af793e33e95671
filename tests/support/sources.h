/* What the tests of files and sources share. */
#ifndef SHG_TESTS_SOURCES_H
#define SHG_TESTS_SOURCES_H

#include "support/harness.h"
#include "support/scratch.h"

/* 0, 1, 2, ... in row-major order, and n - n i if complex. */
shg_tensor counting(shg_ctx *ctx, shg_dtype dtype, shg_dims shape);
/* The source has the type and values of `want`, whichever axis is split. */
void assert_source(shg_ctx *ctx, const char *text, shg_tensor want);
/* Loading fails, with a message that names the source and holds `cause`. */
void assert_source_refused(shg_ctx *ctx, const char *text, const char *cause);
/* Rank 0 calls `write`, while the others wait. */
void write_on_rank_0(void (*write)(void));
/* Rank 0 cuts a file in the scratch folder by `bytes`, while the others wait. */
void shorten(const char *name, int64_t bytes);

/* A source or a path in the scratch folder, as text that lasts to the end of the statement. */
#define SCRATCH(name) (scratch_path(name).chars)

#ifdef SHG_WITH_HDF5
#include <hdf5.h>

/* A file whose objects all close with it. */
hid_t create_hdf5(const char *name);
/* A dataset of `type`, with its groups, that holds first, first + 1, ... It is left open. */
hid_t put_counting(hid_t file, const char *name, hid_t type, shg_dims shape, double first,
                   hid_t settings);
void put_number(hid_t object, const char *name, hid_t type, double value);
/* `texts` has a space between each two. */
void put_texts(hid_t object, const char *name, const char *texts);
#endif

#endif
