/* A heat solver that trains a surrogate of itself as it runs, and then calls it.
 *
 * The solver owns MPI, its Cartesian communicator and its ghosted arrays. shardgrad follows that
 * decomposition, and reads and writes the arrays where they lie. */
#include <math.h>
#include <stdlib.h>

#include <shardgrad/shardgrad.h>

enum { N = 30, SUBSTEPS = 20, RUNS = 150, LEAPS = 2 }; /* a leap is SUBSTEPS of the solver */

/* ---- The solver, which knows nothing of shardgrad: a periodic square of N x N cells. ---- */

typedef struct {
    MPI_Comm comm;
    int first[2], size[2], low[2], high[2]; /* this rank's cells, and its neighbours */
    int pitch;
    MPI_Datatype column;
    double *now, *later, *spare; /* each with one ring of ghosts */
} solver;

#define AT(s, field, i, j) ((field)[((i) + 1) * (s)->pitch + (j) + 1])

static solver solver_new(void) {
    solver s = {0};
    int ranks = 0, dims[2] = {0, 0}, periodic[2] = {1, 1}, coords[2];
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 2, dims);
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periodic, 1, &s.comm);
    MPI_Cart_get(s.comm, 2, dims, periodic, coords);
    for (int d = 0; d < 2; d++) {
        s.first[d] = N * coords[d] / dims[d];
        s.size[d] = N * (coords[d] + 1) / dims[d] - s.first[d];
        MPI_Cart_shift(s.comm, d, 1, &s.low[d], &s.high[d]);
    }
    s.pitch = s.size[1] + 2;
    MPI_Type_vector(s.size[0], 1, s.pitch, MPI_DOUBLE, &s.column);
    MPI_Type_commit(&s.column);
    size_t cells = (size_t)(s.size[0] + 2) * (size_t)s.pitch;
    s.now = calloc(3 * cells, sizeof(double));
    if (!s.now || dims[0] > N) MPI_Abort(s.comm, 1);
    s.later = s.now + cells;
    s.spare = s.later + cells;
    return s;
}

/* A sum of waves whose phases and heights differ from run to run. */
static void solver_start(const solver *s, int run) {
    const double turn = 2 * acos(-1);
    for (int i = 0; i < s->size[0]; i++)
        for (int j = 0; j < s->size[1]; j++) {
            double x = (double)(s->first[0] + i) / N, y = (double)(s->first[1] + j) / N, sum = 0;
            for (int p = -2, wave = 1; p <= 2; p++)
                for (int q = 0; q <= 2; q++, wave++)
                    sum += sin(run * wave + 1) * cos(turn * (p * x + q * y) + run * sqrt(wave));
            AT(s, s->now, i, j) = sum / 2;
        }
}

static void shift(const solver *s, double *from, double *to, int count, MPI_Datatype type,
                  int receiver, int sender) {
    MPI_Sendrecv(from, count, type, receiver, 0, to, count, type, sender, 0, s->comm,
                 MPI_STATUS_IGNORE);
}

static void solver_step(const solver *s, double *u, double *next) {
    int h = s->size[0], w = s->size[1];
    shift(s, &AT(s, u, 0, 0), &AT(s, u, h, 0), w, MPI_DOUBLE, s->low[0], s->high[0]);
    shift(s, &AT(s, u, h - 1, 0), &AT(s, u, -1, 0), w, MPI_DOUBLE, s->high[0], s->low[0]);
    shift(s, &AT(s, u, 0, 0), &AT(s, u, 0, w), 1, s->column, s->low[1], s->high[1]);
    shift(s, &AT(s, u, 0, w - 1), &AT(s, u, 0, -1), 1, s->column, s->high[1], s->low[1]);
    for (int i = 0; i < h; i++)
        for (int j = 0; j < w; j++)
            AT(s, next, i, j) = 0.2 * (AT(s, u, i, j) + AT(s, u, i - 1, j) + AT(s, u, i + 1, j) +
                                       AT(s, u, i, j - 1) + AT(s, u, i, j + 1));
}

/* From `now` to `later`. */
static void solver_leap(const solver *s) {
    for (int step = 0; step < SUBSTEPS; step += 2) {
        solver_step(s, step ? s->later : s->now, s->spare);
        solver_step(s, s->spare, s->later);
    }
}

/* ---- The surrogate. ---- */

/* The cells inside the ghosts, as a (batch, channel, x, y) tensor over the solver's own memory. */
static shg_tensor view(shg_ctx *ctx, const solver *s, double *field) {
    return shg_wrap(ctx, SHG_F64, SHG_DIMS(1, 1, s->size[0], s->size[1]),
                    shg_split(ctx, SHG_DIMS(2, 3)), &AT(s, field, 0, 0),
                    (int64_t[]){0, 0, s->pitch, 1});
}

int main(int argc, char **argv) {
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    solver s = solver_new();
    shg_ctx *ctx = shg_open(s.comm, SHG_OPTS(shg_ctx_opts, .seed = 1, .threads = 1));
    shg_tensor now = view(ctx, &s, s.now), later = view(ctx, &s, s.later);

    shg_params *params = shg_params_new(ctx);
    shg_fno *net = shg_fno_new(params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(3, 3), .width = 8,
                                                .layers = 1, .hidden = 16, .dtype = SHG_F64));
    shg_optim *adam =
        shg_adam(params, SHG_OPTS(shg_optim_opts, .rate = 2e-2, .schedule = SHG_SCHEDULE_COSINE,
                                  .period = RUNS * LEAPS));
    bool ok = true;
    for (int leap = 0; ok && leap < RUNS * LEAPS; leap++) {
        shg_edit(now, NULL); /* the solver is about to rewrite both */
        shg_edit(later, NULL);
        if (leap % LEAPS == 0) solver_start(&s, leap / LEAPS);
        solver_leap(&s);

        shg_step_begin(ctx);
        shg_backward(shg_relative_l2(shg_fno_apply(net, now), later));
        shg_optim_step(adam);
        shg_copy(now, later);
        ok = shg_step_end(ctx) == SHG_OK;
    }

    /* On a new field, the surrogate leaps in place, and the solver gives the truth. */
    shg_edit(now, NULL);
    shg_edit(later, NULL);
    solver_start(&s, RUNS);
    solver_leap(&s);
    double standing_still = shg_item(shg_relative_l2(now, later));
    shg_no_grad_begin(ctx);
    shg_copy(now, shg_fno_apply(net, now));
    shg_no_grad_end(ctx);
    double error = shg_item(shg_relative_l2(now, later));

    ok = shg_check(ctx) == SHG_OK && ok;
    if (shg_rank(ctx) == 0 && !ok) fprintf(stderr, "in_situ: %s\n", shg_error(ctx));
    if (shg_rank(ctx) == 0 && ok)
        printf("error after one leap: %.4f (%.4f if the field stood still)\n", error,
               standing_still);
    shg_close(ctx);
    free(s.now);
    MPI_Type_free(&s.column);
    MPI_Comm_free(&s.comm);
    MPI_Finalize();
    return ok && error < standing_still / 10 ? 0 : 1;
}
