/* The last rank dies in mid-run, by a signal or by leaving. The job must end, and not hang. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "shardgrad/shardgrad.h"

int main(int argc, char **argv) {
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    for (int step = 0;; step++) {
        if (step == 3 && shg_rank(ctx) == shg_ranks(ctx) - 1) {
            puts("dying");
            fflush(stdout);
            if (argc > 1 && strcmp(argv[1], "kill") == 0) raise(SIGKILL);
            exit(3);
        }
        shg_step_begin(ctx);
        shg_item(shg_sum(shg_arange(ctx, SHG_F32, 9, shg_split(ctx, SHG_DIMS(0)))));
        shg_step_end(ctx);
    }
}
