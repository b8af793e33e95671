/* A model's options: their defaults and limits, and their text in a file's metadata. The key
 * "network" names the network, and each option's key is that name, a dot and its own name. */
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "nn/model.h"

#define NETWORK_KEY "network"

enum { MAX_AXES = 3, MAX_SIZE = 1 << 24, MAX_REAL = 16 };

typedef enum { COUNT, SIZES, REAL, SWITCH, CHOICE, BITS } option_type;

typedef struct {
    const char *name;
    option_type type;
    size_t offset;
    const char *choices[5]; /* the names of an int32's values, ending with null */
} option;

#define AT(field) offsetof(shg_model_opts, field)
static const option options[] = {
    {"dims", COUNT, AT(dims), {0}},
    {"in-channels", COUNT, AT(in_channels), {0}},
    {"out-channels", COUNT, AT(out_channels), {0}},
    {"frames", COUNT, AT(frames), {0}},
    {"static-channels", COUNT, AT(static_channels), {0}},
    {"width", COUNT, AT(width), {0}},
    {"layers", COUNT, AT(layers), {0}},
    {"hidden", COUNT, AT(hidden), {0}},
    {"lift-hidden", COUNT, AT(lift_hidden), {0}},
    {"mlp-hidden", COUNT, AT(mlp_hidden), {0}},
    {"modes", SIZES, AT(modes), {0}},
    {"grid", SIZES, AT(grid), {0}},
    {"padding", REAL, AT(padding), {0}},
    {"noise", REAL, AT(noise), {0}},
    {"block", CHOICE, AT(block), {"paper", "gated"}},
    {"dtype", CHOICE, AT(dtype), {"float32", "float64"}},
    {"normalize", CHOICE, AT(normalize), {"channel", "global", "point", "none"}},
    {"loss", CHOICE, AT(loss), {"rmse", "l2", "h1", "mse"}},
    {"no-coords", SWITCH, AT(no_coords), {"false", "true"}},
    {"predict-change", SWITCH, AT(predict_change), {"false", "true"}},
    {"periodic", SWITCH, AT(periodic), {"false", "true"}},
    {"gauss-grid", SWITCH, AT(gauss_grid), {"false", "true"}},
    {"neuraloperator", BITS, AT(neuraloperator), {0}},
};

static bool in_range(const option *which, const shg_model_opts *opts) {
    const void *value = (const char *)opts + which->offset;
    if (which->type == COUNT) return *(const uint64_t *)value <= MAX_SIZE;
    if (which->type == REAL)
        return *(const double *)value >= 0 && *(const double *)value <= MAX_REAL;
    if (which->type == CHOICE) {
        uint32_t choice = *(const uint32_t *)value;
        return choice < SHG_LENGTH(which->choices) && which->choices[choice];
    }
    if (which->type == BITS) return *(const uint32_t *)value <= UINT8_MAX;
    if (which->type == SWITCH) return true;
    const shg_dims *sizes = value;
    bool good = sizes->count >= 0 && sizes->count <= MAX_AXES;
    for (int a = 0; good && a < sizes->count; a++) good = sizes->at[a] >= 1;
    return good;
}

static void fill_modes(shg_model_opts *opts, const shg_network_traits *network) {
    bool given = opts->modes.count > 0;
    int64_t usual = given ? opts->modes.at[0] : network->modes;
    if (opts->modes.count > 1 || usual == 0) return;
    opts->modes = (shg_dims){.count = network->fourier ? opts->dims : 1};
    bool limited = !given && opts->grid.count && opts->network != SHG_NETWORK_TRANSOLVER;
    for (int a = 0; a < opts->modes.count; a++)
        opts->modes.at[a] = limited ? shg_min_i64(usual, (opts->grid.at[a] + 1) / 2) : usual;
}

/* What is wrong with options that are each in range, or null. */
static const char *conflict(const shg_model_opts *opts, const shg_network_traits *network) {
    bool fno = opts->network == SHG_NETWORK_FNO, sfno = opts->network == SHG_NETWORK_SFNO;
    if (opts->dims > MAX_AXES) return "takes 1 to 3 grid axes";
    if (sfno && opts->dims != 2) return "takes 2 grid axes, latitude and longitude";
    if (opts->layers > network->max_layers) return "cannot have so many layers";
    if (opts->modes.count && !network->modes) return "has no modes";
    if (opts->modes.count > 1 && !network->fourier) return "takes one count of modes";
    if (opts->modes.count > 1 && opts->modes.count != opts->dims)
        return "takes one count of modes, or one for each grid axis";
    if (opts->hidden && !network->hidden) return "has no hidden layer to size";
    if (opts->padding != 0 && !network->fourier) return "takes no padding";
    if (opts->padding != 0 && opts->periodic) return "takes no padding on a periodic grid";
    if (!fno && (opts->block || opts->lift_hidden || opts->mlp_hidden || opts->neuraloperator))
        return "has no gated block; fno has";
    if (opts->gauss_grid && !sfno) return "has no use for a Gauss grid; sfno has";
    if (opts->grid.count && opts->grid.count != opts->dims)
        return "needs a size in its grid for each axis";
    if (opts->normalize == SHG_NORMALIZE_POINT && !opts->grid.count)
        return "needs a grid, to normalize point by point";
    if (opts->frames && opts->in_channels != opts->out_channels)
        return "reads its own output when stepping in time, so needs as many channels in as out";
    if (opts->predict_change && !opts->frames) return "needs frames, to predict a change";
    return NULL;
}

bool shg_model_complete_opts(shg_ctx *ctx, const char *op, shg_model_opts *opts) {
    const char *bad = (unsigned)opts->network < SHG_LENGTH(shg_networks) ? NULL : "network";
    for (int i = 0; !bad && i < SHG_LENGTH(options); i++)
        if (!in_range(&options[i], opts)) bad = options[i].name;
    if (bad) {
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the option %s is out of range", op, bad);
        return false;
    }
    const shg_network_traits *network = &shg_networks[opts->network];
    opts->size = sizeof *opts;
    for (int64_t a = 0; a < SHG_MAX_DIMS; a++) { /* ranks compare these bytes */
        if (a >= opts->modes.count) opts->modes.at[a] = 0;
        if (a >= opts->grid.count) opts->grid.at[a] = 0;
    }
    if (!opts->dims) opts->dims = opts->grid.count ? opts->grid.count : 2;
    if (!opts->in_channels) opts->in_channels = 1;
    if (!opts->out_channels) opts->out_channels = opts->in_channels;
    if (!opts->width) opts->width = network->width;
    if (!opts->layers) opts->layers = network->layers;
    if (!opts->hidden) opts->hidden = network->hidden;
    const char *problem = conflict(opts, network);
    if (problem)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: %s %s", op, network->name, problem);
    else
        fill_modes(opts, network);
    return !problem;
}

/* Numbers are written and read in the C locale, whatever the host program's is. */
static locale_t enter_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t before) {
    locale_t ours = uselocale(before);
    if (ours != before) freelocale(ours);
}

/* The shortest text that reads back the same. */
static void write_real(shg_text *text, double value) {
    for (int digits = 6; digits <= 17; digits++) {
        snprintf(text->chars, sizeof text->chars, "%.*g", digits, value);
        if (strtod(text->chars, NULL) == value) return;
    }
}

/* A count of 0 and an empty list have no text. */
static shg_text text_of(const option *which, const void *value) {
    shg_text text = {""};
    const shg_dims *sizes = value;
    if (which->type == COUNT && *(const int64_t *)value)
        shg_text_add(&text, "%" PRId64, *(const int64_t *)value);
    for (int a = 0; which->type == SIZES && a < sizes->count; a++)
        shg_text_add(&text, "%s%" PRId64, a ? "x" : "", sizes->at[a]);
    if (which->type == BITS) shg_text_add(&text, "%" PRId32, *(const int32_t *)value);
    if (which->type == REAL) write_real(&text, *(const double *)value);
    if (which->type == CHOICE) shg_text_add(&text, "%s", which->choices[*(const int32_t *)value]);
    if (which->type == SWITCH) shg_text_add(&text, "%s", which->choices[!!*(const int32_t *)value]);
    return text;
}

static bool read_value(const option *which, const char *text, void *value) {
    char *end = NULL;
    errno = 0;
    if (which->type == COUNT) *(int64_t *)value = strtoll(text, &end, 10);
    if (which->type == BITS)
        *(int32_t *)value = (int32_t)shg_min_i64(strtoll(text, &end, 10), INT32_MAX);
    if (which->type == REAL) *(double *)value = strtod(text, &end);
    if (which->type == SIZES) {
        shg_dims *sizes = value;
        do sizes->at[sizes->count++] = strtoll(end ? end + 1 : text, &end, 10);
        while (*end == 'x' && sizes->count < MAX_AXES);
    }
    for (int32_t i = 0; which->choices[i]; i++) {
        *(int32_t *)value = i;
        if (strcmp(which->choices[i], text) == 0) return true;
    }
    return end && !*end && errno == 0;
}

static shg_text key_of(const shg_model_opts *opts, const option *which) {
    shg_text key = {""};
    shg_text_add(&key, "%s.%s", shg_networks[opts->network].name, which->name);
    return key;
}

void shg_model_store_opts(shg_params *params, const shg_model_opts *opts) {
    shg_params_set_note(params, NETWORK_KEY, shg_networks[opts->network].name);
    locale_t before = enter_c_locale();
    for (const option *which = options; which < options + SHG_LENGTH(options); which++)
        shg_params_set_note(params, key_of(opts, which).chars,
                            text_of(which, (const char *)opts + which->offset).chars);
    leave_c_locale(before);
}

static void refuse_setting(shg_ctx *ctx, const char *path, const char *key, const char *text) {
    shg_fail(ctx, SHG_ERR_FILE,
             "model_load: %s: its setting %s is '%s', which this release cannot use", path, key,
             text);
}

/* A file that names no network holds an FNO. */
static shg_network network_in(shg_ctx *ctx, const shg_file *file, const char *path) {
    const char *name = shg_file_metadata(file, NETWORK_KEY);
    for (int i = 0; name && i < SHG_LENGTH(shg_networks); i++)
        if (strcmp(shg_networks[i].name, name) == 0) return (shg_network)i;
    if (name) refuse_setting(ctx, path, NETWORK_KEY, name);
    return SHG_NETWORK_FNO;
}

bool shg_model_read_opts(shg_ctx *ctx, const char *path, shg_model_opts *opts) {
    shg_file *file = shg_file_open(ctx, path);
    if (!file) return false;
    /* What a missing key means is part of the format, and is not always the option's default. */
    *opts = (shg_model_opts){.network = network_in(ctx, file, path),
                             .padding = 0.125,
                             .normalize = SHG_NORMALIZE_GLOBAL,
                             .loss = SHG_LOSS_L2};
    locale_t before = enter_c_locale();
    for (const option *which = options; which < options + SHG_LENGTH(options); which++) {
        shg_text key = key_of(opts, which);
        const char *text = shg_file_metadata(file, key.chars);
        if (!text || !*text) continue;
        if (!read_value(which, text, (char *)opts + which->offset) || !in_range(which, opts))
            refuse_setting(ctx, path, key.chars, text);
    }
    leave_c_locale(before);
    /* The first release did not mark its exports, but only they name neither network nor epochs. */
    if (opts->block == SHG_FNO_GATED && !shg_file_metadata(file, "fno.neuraloperator") &&
        !shg_file_metadata(file, NETWORK_KEY) && !shg_file_metadata(file, "fno.epochs"))
        opts->neuraloperator = 1;
    if (!opts->dims || !opts->in_channels || !opts->out_channels)
        shg_fail(ctx, SHG_ERR_FILE,
                 "model_load: %s is not a model: its metadata lacks the settings; "
                 "shg_params_load() reads bare weights",
                 path);
    shg_file_close(file);
    return !shg_failed(ctx);
}
