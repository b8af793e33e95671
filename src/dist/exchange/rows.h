/* Reading and adding into rows of a table whose rows may lie on other ranks. */
#ifndef SHG_DIST_EXCHANGE_ROWS_H
#define SHG_DIST_EXCHANGE_ROWS_H

#include "dist/sharding.h"

/* Row k of this rank's list goes with global row index[k] of the table, which is in range. */
typedef struct {
    int dim;
    const shg_partition *partition; /* of the table's rows */
    /* Those of the partition's mesh axes along which rows travel. A row whose owner lies elsewhere
     * along the others is skipped. With none, nothing communicates. */
    shg_axes along;
    const shg_block *table, *list, *index;
} shg_row_lookup;

/* A row crosses to or from a rank once, however often that rank lists it. Both report failure by
 * failing the world. */
void shg_pull_rows(shg_world *world, const shg_row_lookup *lookup);
void shg_push_rows(shg_world *world, const shg_row_lookup *lookup);

#endif
