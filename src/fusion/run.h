/* A run: the recipes that one kernel launch computes. */
#ifndef SHG_FUSION_RUN_H
#define SHG_FUSION_RUN_H

#include "fusion/recipe.h"

typedef struct {
    shg_ctx *ctx;
    uint64_t mark; /* equal to the `mark` of each of its recipes */
    int64_t points;
    int count;
    shg_recipe *recipes[SHG_MAX_RUN]; /* each after those that it reads */
} shg_fused_run;

/* Sets each recipe's `cost`: that of computing it again from stored values. */
void shg_add_up_costs(const shg_fused_run *run);
/* Whether it is cheaper to compute and store `recipe` now, along with the run's first `count`
 * recipes, than to store or recompute what it reads of them. The rest of the run is its own cone.
 */
bool shg_gains_by_joining(const shg_fused_run *run, int count, const shg_recipe *recipe);
/* Sets `stored` on the recipes whose values will be wanted again, and cost less to keep than to
 * recompute. Those that the run was made for have it set already. */
void shg_choose_stored(const shg_fused_run *run);
/* Launches the run, and gives the stored recipes' storages their memory, which frees the recipes.
 */
void shg_launch_run(const shg_fused_run *run);

#endif
