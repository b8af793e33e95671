/* The ops of harmonics.jsonl. */
#include "conformance/adapter.h"

static shg_tensor spectral_conv_along(op_call *call) {
    return shg_spectral_conv_along(call->x[0], call->x[1], (int)integer_arg(call, "dim"));
}

static shg_sphere_opts sphere_opts(op_call *call) {
    static const char *const grids[] = {"gauss", "equiangular", NULL};
    return (shg_sphere_opts){.size = sizeof(shg_sphere_opts),
                             .grid = (shg_sphere_grid)choice_arg(call, "grid", grids),
                             .south_to_north = bool_arg(call, "south_to_north")};
}

static shg_tensor sht(op_call *call) {
    shg_sphere_opts opts = sphere_opts(call);
    opts.degrees = integer_arg(call, "degrees");
    opts.orders = integer_arg(call, "orders");
    return shg_sht(call->x[0], &opts);
}

static shg_tensor isht(op_call *call) {
    shg_sphere_opts opts = sphere_opts(call);
    opts.latitudes = integer_arg(call, "latitudes");
    opts.longitudes = integer_arg(call, "longitudes");
    return shg_isht(call->x[0], &opts);
}

static shg_tensor spherical_conv(op_call *call) {
    shg_sphere_opts opts = sphere_opts(call);
    return shg_spherical_conv(call->x[0], call->x[1], &opts);
}

const op_adapter harmonic_ops[] = {
    {"spectral_conv_along", .run = spectral_conv_along},
    {"sht", .run = sht},
    {"isht", .run = isht},
    {"spherical_conv", .run = spherical_conv},
    {0},
};
