/* What a source's text selects from a file. Nothing here communicates, or knows of tensors. */
#ifndef SHG_IO_SOURCE_VIEW_H
#define SHG_IO_SOURCE_VIEW_H

#include "io/reader.h"

/* A view's axes run along the arrays' own axes, or along one of these. */
enum { SHG_AXIS_GROUP = SHG_MAX_DIMS, SHG_AXIS_CHANNEL, SHG_AXIS_NEW, SHG_AXIS_COUNT };

typedef struct {
    shg_reader *reader;
    int64_t *arrays; /* places in the reader's list, channel by channel, with `groups` for each */
    int64_t groups, channels;
    shg_dtype dtype;
    shg_dims shape;
    int along[SHG_MAX_DIMS];
    /* Where each underlying axis starts, and its step. One that no axis runs along stays there. */
    int64_t start[SHG_AXIS_COUNT], step[SHG_AXIS_COUNT];
} shg_view;

/* How much of a source's text is its path: the most that names a file, or all if none does. */
size_t shg_source_path_length(const char *source);

/* Parses the text that follows the path. The view must be closed even if this fails the reader. */
bool shg_view_open(shg_view *view, shg_reader *reader, const char *text);
void shg_view_close(shg_view *view);

/* Fills a host block with the elements at its offset. */
bool shg_view_read(const shg_view *view, const shg_block *to);
/* Whether one index of axis 0 can be read without reading or decoding the others. */
bool shg_view_has_separate_samples(const shg_view *view);

#endif
