/* A run: the recipes that one kernel launch computes. */
#ifndef SHG_FUSION_RUN_H
#define SHG_FUSION_RUN_H

#include "fusion/recipe.h"

typedef struct {
    shg_ctx *ctx;
    uint64_t mark; /* that its recipes bear */
    int64_t points;
    int count;
    shg_recipe *recipes[SHG_MAX_RUN]; /* each after those that it reads */
} shg_fused_run;

/* Sets `stored` on the recipes whose values will be wanted again, and cost less to keep than to
 * recompute. Those that the run was made for have it set already. */
void shg_choose_stored(const shg_fused_run *run);
/* Launches the run, and gives the stored recipes' storages their memory, which frees the recipes.
 */
void shg_launch_run(const shg_fused_run *run);

#endif
