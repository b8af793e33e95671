/* The last rank dies in mid-run, by a signal or by leaving, perhaps after a first context has been
 * closed. The job must end, and not hang. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "shardgrad/shardgrad.h"

static void die(const char *way) {
    puts("dying");
    fflush(stdout);
    if (strcmp(way, "kill") == 0) raise(SIGKILL);
    exit(3);
}

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "exit";
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    bool last = shg_rank(ctx) == shg_ranks(ctx) - 1, between = strcmp(way, "closed") == 0;
    if (between || strcmp(way, "reopened") == 0) {
        shg_close(ctx);
        if (between && last) die(way);
        ctx = shg_open(MPI_COMM_WORLD, NULL);
    }
    for (int step = 0;; step++) {
        if (step == 3 && last) die(way);
        shg_step_begin(ctx);
        shg_item(shg_sum(shg_arange(ctx, SHG_F32, 9, shg_split(ctx, SHG_DIMS(0)))));
        shg_step_end(ctx);
    }
}
