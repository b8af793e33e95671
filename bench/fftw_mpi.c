/* Times a float32 round trip through FFTW's own MPI transforms, with timed plans and the spectrum
 * left transposed, as a peer of shg-bench's FFT workloads. FFTW does not divide by the number of
 * points, and neither does the timed part here. */
#include <fftw3-mpi.h>
#include <stdlib.h>

#include "common/cli.h"

enum { MOST_AXES = 3, FEWEST_TRIPS = 5, MOST_TRIPS = 1 << 16 };

typedef struct {
    float *values;
    fftwf_complex *spectrum;
    ptrdiff_t room; /* in complex values */
    fftwf_plan forward, inverse;
} round_trip;

static round_trip plan(shg_dims grid) {
    int axes = (int)grid.count;
    ptrdiff_t sizes[MOST_AXES], halved[MOST_AXES], unused[4];
    for (int d = 0; d < axes; d++) sizes[d] = halved[d] = grid.at[d];
    halved[axes - 1] = sizes[axes - 1] / 2 + 1;
    round_trip trip = {.room = fftwf_mpi_local_size_transposed(axes, halved, MPI_COMM_WORLD, unused,
                                                               unused + 1, unused + 2, unused + 3)};
    trip.values = fftwf_alloc_real(2 * (size_t)trip.room);
    trip.spectrum = fftwf_alloc_complex((size_t)trip.room);
    if (!trip.values || !trip.spectrum) MPI_Abort(MPI_COMM_WORLD, 1);
    unsigned flags = FFTW_MEASURE | FFTW_DESTROY_INPUT;
    trip.forward = fftwf_mpi_plan_dft_r2c(axes, sizes, trip.values, trip.spectrum, MPI_COMM_WORLD,
                                          flags | FFTW_MPI_TRANSPOSED_OUT);
    trip.inverse = fftwf_mpi_plan_dft_c2r(axes, sizes, trip.spectrum, trip.values, MPI_COMM_WORLD,
                                          flags | FFTW_MPI_TRANSPOSED_IN);
    return trip;
}

/* The slowest rank's seconds. Values grow on each trip, so they are set anew. */
static double time_trip(const round_trip *trip) {
    for (ptrdiff_t i = 0; i < 2 * trip->room; i++) trip->values[i] = (float)(i & 15);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    fftwf_execute(trip->forward);
    fftwf_execute(trip->inverse);
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static int by_value(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

int main(int argc, char **argv) {
    cli_command command = cli_start("fftw-mpi-peer");
    shg_dims grid = {0};
    double seconds = 1, spent = 0;
    const cli_flag flags[] = {
        {"grid", "AxB", "two or three sizes", .sizes = &grid, .required = true},
        {"seconds", "S", "about how long to measure", .real = &seconds},
        {0},
    };
    cli_parse(&command, argc, argv, &(cli_usage){.synopsis = "--grid AxB", .flags = flags});
    if (grid.count < 2 || grid.count > MOST_AXES) cli_misuse(&command, "--grid takes 2 or 3 sizes");

    fftwf_mpi_init();
    round_trip trip = plan(grid);
    if (!trip.forward || !trip.inverse) cli_fail(&command, "FFTW has no plan for this grid");
    static double times[MOST_TRIPS];
    int count = 0;
    while (count < FEWEST_TRIPS || (spent < seconds && count < MOST_TRIPS))
        spent += times[count++] = time_trip(&trip);
    qsort(times, (size_t)count, sizeof *times, by_value);
    if (command.rank == 0)
        printf("{\"peer\": \"fftw-mpi\", \"step_ms\": %.4f, \"best_ms\": %.4f}\n",
               1e3 * times[count / 2], 1e3 * times[0]);

    fftwf_destroy_plan(trip.forward);
    fftwf_destroy_plan(trip.inverse);
    fftwf_free(trip.values);
    fftwf_free(trip.spectrum);
    fftwf_mpi_cleanup();
    return cli_finish(&command);
}
