/* Arrays that are described and not yet read: slices, transposes and joins of stored arrays.
 *
 * A view maps its axes, with a start and a step, onto those of its base. The base is one stored
 * array, or other views laid end to end. Nothing here communicates, or knows of tensors.
 *
 * A function that fails leaves its cause in `reader`. */
#ifndef SHG_IO_SOURCE_VIEW_H
#define SHG_IO_SOURCE_VIEW_H

#include "io/reader.h"

/* Stands for a base axis where a view's axis has none. The values repeat along such an axis. */
enum { SHG_NEW_AXIS = SHG_MAX_DIMS };

typedef struct {
    shg_dims shape;
    int along[SHG_MAX_DIMS]; /* the base axis that each axis runs along */
    /* By base axis. One that no axis runs along stays at its start. */
    int64_t start[SHG_MAX_DIMS + 1], step[SHG_MAX_DIMS + 1];
} shg_axis_map;

typedef struct shg_view shg_view;
struct shg_view {
    shg_axis_map map;
    shg_dtype dtype;
    shg_dims base; /* the base's shape */
    char *title;   /* "'u' is (3, 4)", for the message if it does not fit a join */

    shg_reader *reader; /* for a stored array */
    shg_array *array;

    int axis; /* for a join: the base axis on which its parts follow each other */
    int64_t count, capacity;
    shg_view **parts;
    int64_t end; /* as a part: where it ends on that axis */

    /* What is known of the base's axes, beyond what its parts know. */
    char *axis_names[SHG_MAX_DIMS];
    char **labels; /* null, or one for each index of `axis` */
    unsigned periodic;

    shg_view *constants; /* The Well's: the base's axes, and then one for the constant channels */
    uint64_t fields;     /* a hash of the names of both kinds of channel */
};

shg_view *shg_view_of(shg_reader *reader, shg_array *array);
/* A join with no parts yet. */
shg_view *shg_view_join(shg_reader *reader, int axis);
/* Takes over `part`, which is null after a failure. The join's map must not have been changed. */
bool shg_view_append(shg_reader *reader, shg_view *join, shg_view *part);
void shg_view_free(shg_view *view);

/* Sets the title from a name and the present shape. */
bool shg_view_entitle(shg_reader *reader, shg_view *view, const char *name);
/* Makes room for a join's labels, once it has all its parts. */
bool shg_view_add_labels(shg_reader *reader, shg_view *join);

/* These change the map. */
bool shg_view_insert_axis(shg_reader *reader, shg_view *view, int dim, int64_t size);
/* Keeps one index of an axis, and drops the axis. */
void shg_view_select(shg_view *view, int dim, int64_t index);
void shg_view_move_axis(shg_view *view, int from, int to);

/* Null or false if it is not known. */
const char *shg_view_axis_name(const shg_view *view, int dim);
const char *shg_view_label(const shg_view *view, int dim, int64_t index);
bool shg_view_is_periodic(const shg_view *view, int dim);
/* Whether one index of an axis can be read without reading or decoding the others. */
bool shg_view_is_stored_apart(const shg_view *view, int dim);

/* Fills a host block with the elements at its offset. On failure, `failed` is the file's reader. */
bool shg_view_read(const shg_view *view, const shg_block *to, shg_reader **failed);

#endif
