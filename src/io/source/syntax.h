/* The part of a source's text that follows its path. docs/files.md says what it means.
 *
 *     rest   = [":" names | ":(" names ")"] edits
 *     names  = name edits {"," name edits}
 *     edits  = {"[" index {"," index} "]" | "@" axis {"," axis}}
 *     index  = integer | [integer] ":" [integer] [":" [integer]] | "..." | "None"
 *
 * A function that fails leaves its cause in `reader`. */
#ifndef SHG_IO_SOURCE_SYNTAX_H
#define SHG_IO_SOURCE_SYNTAX_H

#include "io/source/view.h"

/* What the names select from one file, or null. `*text` is left at the edits of the whole. */
shg_view *shg_parse_names(shg_reader *reader, const char **text);
/* Applies all the edits that remain. */
bool shg_parse_edits(shg_reader *reader, shg_view *view, const char *text);

/* Applies the edits at `*at` as far as they go. With `yield_orders`, it stops before an order that
 * has too many axes for the view, which is then one for the join that the view is part of. */
bool shg_take_edits(shg_reader *reader, shg_view *view, const char **at, bool yield_orders);
/* Where the edits that start at `at` end. */
const char *shg_skip_edits(const char *at);

#endif
