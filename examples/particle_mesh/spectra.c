#include "particle_mesh/spectra.h"

#include <math.h>

/* Ones in the shell and zeros elsewhere. The margin keeps bins on its edges clear of rounding. */
static shg_tensor mask_of(shg_tensor spectrum, pm_shell shell) {
    const double margin = 1 + 1e-5;
    shg_tensor k2 = shg_square(shg_wavenumbers(spectrum, 0));
    for (int d = 1; d < shg_shape(spectrum).count; d++)
        k2 = shg_add(k2, shg_square(shg_wavenumbers(spectrum, d)));
    shg_tensor k = shg_sqrt(k2);
    return shg_sub(shg_greater(k, shg_scalar_like(k, shell.low * margin)),
                   shg_greater(k, shg_scalar_like(k, shell.high * margin)));
}

double pm_cross_power(shg_tensor a, shg_tensor b, pm_shell shell) {
    shg_ctx *ctx = shg_ctx_of(a);
    shg_scope_begin(ctx);
    const shg_fft_opts *ortho = SHG_OPTS(shg_fft_opts, .norm = SHG_FFT_ORTHO);
    shg_tensor cross = shg_real(shg_mul(shg_fftn(a, ortho), shg_conj(shg_fftn(b, ortho))));
    shg_tensor mask = mask_of(cross, shell);
    double power = shg_item(shg_div(shg_sum(shg_mul(cross, mask)), shg_sum(mask)));
    shg_scope_end(ctx, SHG_NONE);
    return power;
}

double pm_correlation(shg_tensor a, shg_tensor b, pm_shell shell) {
    double cross = pm_cross_power(a, b, shell), of_a = pm_cross_power(a, a, shell);
    return cross / sqrt(of_a * pm_cross_power(b, b, shell));
}
