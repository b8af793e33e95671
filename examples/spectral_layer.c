/* A spectral layer written by hand from rfft2, index_select and irfft2, on a grid whose rows are
 * split. It gives the values and gradients of shg_spectral_conv(), which is the fast way. */
#include <stdio.h>

#include <shardgrad/shardgrad.h>

enum { BATCH = 2, CHANNELS = 3, ROWS = 15, COLUMNS = 12, MODES = 3 };

/* x is (batch, in, rows, columns), and the weight is (in, out, 2 modes, modes). */
static shg_tensor spectral_layer(shg_tensor x, shg_tensor weight) {
    shg_ctx *ctx = shg_ctx_of(x);
    shg_tensor low = shg_arange(ctx, SHG_I64, MODES, NULL);
    shg_tensor both_ends = shg_cat((shg_tensor[]){low, shg_add_scalar(low, ROWS - MODES)}, 2, 0);

    shg_tensor strip = shg_index_select(shg_rfft2(x, NULL), 3, low);
    shg_tensor modes = shg_index_select(strip, 2, both_ends);
    shg_tensor mixed = shg_sum_over(shg_mul(shg_unsqueeze(modes, 2), weight), SHG_DIMS(1), false);

    shg_tensor zeros = shg_zeros(ctx, SHG_C128, SHG_DIMS(BATCH, CHANNELS, ROWS, MODES), NULL);
    shg_tensor spectrum = shg_index_add(zeros, 2, both_ends, mixed);
    shg_tensor y = shg_irfft2(spectrum, SHG_OPTS(shg_fft_opts, .lengths = SHG_DIMS(ROWS, COLUMNS)));
    return shg_redistribute(y, shg_layout_of(x));
}

int main(void) {
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    shg_tensor x = shg_normal(ctx, SHG_F64, SHG_DIMS(BATCH, CHANNELS, ROWS, COLUMNS),
                              shg_split(ctx, SHG_DIMS(2)), shg_next_key(ctx));
    shg_tensor weight = shg_require_grad(shg_normal(
        ctx, SHG_C128, SHG_DIMS(CHANNELS, CHANNELS, 2 * MODES, MODES), NULL, shg_next_key(ctx)));

    shg_tensor by_hand = spectral_layer(x, weight), built_in = shg_spectral_conv(x, weight);
    double values = shg_item(shg_mse(by_hand, built_in));
    double gradients = shg_item(
        shg_mse(shg_grad(shg_square(by_hand), weight), shg_grad(shg_square(built_in), weight)));

    if (shg_check(ctx) != SHG_OK && shg_rank(ctx) == 0)
        fprintf(stderr, "%s\n", shg_error(ctx));
    else if (shg_rank(ctx) == 0)
        printf("mean squared differences: %.1e in values, %.1e in gradients\n", values, gradients);
    shg_close(ctx);
    return !(values < 1e-20 && gradients < 1e-20);
}
