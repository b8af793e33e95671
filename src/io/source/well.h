/* Files in the layout of The Well (Ohana et al., arXiv 2412.00568). */
#ifndef SHG_IO_SOURCE_WELL_H
#define SHG_IO_SOURCE_WELL_H

#include "io/source/view.h"

bool shg_is_well_file(shg_reader *reader);
/* The fields that vary in time, as (trajectory, time, channel, grid...), with the channels in the
 * order that the `the_well` package gives. Null after a failure. */
shg_view *shg_well_view(shg_reader *reader);

/* Takes the constant fields and scalars out of a view that is made of such files. They come as
 * (trajectory, channel, grid...), sliced and ordered as the view is, or as null if there are none.
 * It fails if the files' fields differ. */
bool shg_well_take_constants(shg_reader *reader, shg_view *view, shg_view **constants);

#endif
