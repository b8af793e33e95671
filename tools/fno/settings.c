#include "fno/settings.h"

#include <string.h>

#define KEY_PREFIX "fno."

typedef enum {
    WEIGHTS,  /* the weights mean nothing without it */
    MODEL,    /* part of the model, but the weights suit other values too */
    TRAINING, /* fixed for a run */
    LENGTH    /* may change as a run goes on */
} setting_role;

/* One with no help has no flag, and is only stored. */
typedef struct {
    setting_role role;
    cli_flag flag;
} setting;

typedef struct {
    int count;
    setting at[FNO_MAX_SETTINGS];
} setting_table;

static setting_table table_of(fno_settings *s) {
    enum { LARGE = 1 << 16, LONG = 1000000000 };
    const setting rows[] = {
        {WEIGHTS,
         {"dims", "N", "grid axes; needed if the inputs have a channel axis", .integer = &s->dims,
          .min = 1, .max = FNO_MAX_DIMS}},
        {WEIGHTS,
         {"frames", "N", "step in time, reading N frames to predict the next",
          .integer = &s->frames, .min = 1, .max = LARGE}},
        {TRAINING,
         {"rollout", "N", "step in time, and backpropagate through N predicted frames",
          .integer = &s->rollout, .min = 1, .max = LARGE}},
        {WEIGHTS,
         {"width", "N", "channels inside the model", .integer = &s->width, .min = 1, .max = LARGE}},
        {WEIGHTS,
         {"modes", "M|MxM...", "Fourier modes on each axis (default: 12, or all that the grid has)",
          .sizes = &s->modes}},
        {WEIGHTS, {"layers", "N", "Fourier layers", .integer = &s->layers, .min = 1, .max = 1024}},
        {WEIGHTS,
         {"hidden", "N", "channels in the head's hidden layer", .integer = &s->hidden, .min = 1,
          .max = LARGE}},
        {WEIGHTS,
         {"block", "paper|gated", "the FNO paper's model, or neuraloperator's default",
          .choice = &s->block}},
        {WEIGHTS,
         {"lift-hidden", "N", "hidden channels of a gated lift (default: twice the width)",
          .integer = &s->lift_hidden, .min = 1, .max = LARGE}},
        {WEIGHTS,
         {"mlp-hidden", "N", "hidden channels of a gated block (default: half the width)",
          .integer = &s->mlp_hidden, .min = 1, .max = LARGE}},
        {MODEL,
         {"padding", "X", "zeros added to each axis, as a fraction; 0 if periodic",
          .real = &s->padding, .max = 4}},
        {WEIGHTS, {"no-coords", NULL, "do not add coordinates to the input", .on = &s->no_coords}},
        {WEIGHTS,
         {"normalize", "global|channel|point|none", "what shares one mean and deviation",
          .choice = &s->normalize}},
        {MODEL, {"dtype", "float32|float64", "the precision", .choice = &s->dtype}},
        {LENGTH,
         {"epochs", "N", "passes over the data", .integer = &s->epochs, .min = 1, .max = LONG}},
        {TRAINING,
         {"batch", "N", "samples in a step", .integer = &s->batch, .min = 1, .max = LONG}},
        {TRAINING, {"lr", "X", "AdamW's learning rate", .real = &s->lr, .positive = true}},
        {TRAINING,
         {"schedule", "constant|cosine|step", "how the rate falls; step halves it each fifth",
          .choice = &s->schedule}},
        {TRAINING, {"weight-decay", "X", "AdamW's weight decay", .real = &s->weight_decay}},
        {TRAINING,
         {"clip", "X", "the largest norm of a gradient", .real = &s->clip, .positive = true}},
        {TRAINING,
         {"loss", "l2|h1|mse", "relative L2, relative H1, or mean square error",
          .choice = &s->loss}},
        {TRAINING,
         {"augment", NULL, "mirror and transpose batches at random, if the problem allows",
          .on = &s->augment}},
        {TRAINING, {"seed", "N", "of the weights and the shuffling", .integer = &s->seed}},
        {WEIGHTS, {"in-channels", .integer = &s->in_channels, .min = 1, .max = LONG}},
        {WEIGHTS, {"out-channels", .integer = &s->out_channels, .min = 1, .max = LONG}},
        {MODEL, {"channel-axis", .on = &s->channel_axis}},
        {WEIGHTS, {"grid", .sizes = &s->grid}},
        {TRAINING, {"samples", .integer = &s->samples, .min = 1}},
        {TRAINING, {"x-shape", .sizes = &s->x_shape}},
        {TRAINING, {"epoch-loss-sum", .real = &s->loss_sum, .positive = true}},
        {TRAINING, {"epoch-seconds", .real = &s->seconds, .positive = true}},
    };
    _Static_assert(sizeof rows <= sizeof(setting[FNO_MAX_SETTINGS]), "room for every setting");
    setting_table table = {.count = sizeof rows / sizeof rows[0]};
    memcpy(table.at, rows, sizeof rows);
    for (int i = 0; i < table.count; i++) table.at[i].flag.given = &s->given[i];
    return table;
}

fno_settings settings_default(void) {
    return (fno_settings){.width = 32,
                          .layers = 4,
                          .hidden = 128,
                          .padding = 0.125,
                          .epochs = 20,
                          .batch = 20,
                          .lr = 5e-3,
                          .weight_decay = 1e-4,
                          .schedule = SHG_SCHEDULE_COSINE};
}

int settings_flags(fno_settings *settings, cli_flag *flags) {
    setting_table table = table_of(settings);
    int count = 0;
    for (int i = 0; i < table.count; i++)
        if (table.at[i].flag.help) flags[count++] = table.at[i].flag;
    return count;
}

static cli_text key_of(const cli_flag *flag) {
    cli_text key;
    snprintf(key.chars, sizeof key.chars, KEY_PREFIX "%s", flag->name);
    return key;
}

/* One count stands for all axes, so 4 and 4x4 are the same. */
static void spell_out_modes(fno_settings *s, int64_t dims) {
    if (s->modes.count == 1)
        s->modes = (shg_dims){dims, {s->modes.at[0], s->modes.at[0], s->modes.at[0]}};
}

void settings_store(fno_settings *settings, shg_params *params) {
    spell_out_modes(settings, settings->dims);
    setting_table table = table_of(settings);
    for (int i = 0; i < table.count; i++) {
        const cli_flag *flag = &table.at[i].flag;
        shg_params_set_note(params, key_of(flag).chars, cli_value_text(flag).chars);
    }
}

/* A key that is missing or empty leaves the default. */
static void take(cli_command *command, const shg_file *file, const char *path,
                 const cli_flag *flag) {
    const char *text = shg_file_metadata(file, key_of(flag).chars);
    if (text && *text && !cli_read_value(flag, text))
        cli_fail(command, "%s: its setting %s is '%s', which this release cannot use", path,
                 key_of(flag).chars, text);
}

static void check_file(cli_command *command, const fno_settings *saved, const char *path) {
    if (!saved->dims || !saved->modes.count || !saved->in_channels || !saved->out_channels)
        cli_fail(command, "%s is not a model of shg-fno: its metadata lacks the settings", path);
    if ((saved->normalize == NORMALIZE_POINT && saved->grid.count != saved->dims) ||
        (saved->modes.count > 1 && saved->modes.count != saved->dims))
        cli_fail(command, "%s is damaged: its grid or modes do not match its number of axes", path);
}

void settings_take(cli_command *command, fno_settings *settings, const char *path,
                   fno_purpose purpose) {
    shg_file *file = shg_file_open(command->ctx, path);
    cli_check(command);
    fno_settings saved = settings_default();
    setting_table theirs = table_of(&saved), ours = table_of(settings);
    for (int i = 0; i < theirs.count; i++) take(command, file, path, &theirs.at[i].flag);
    check_file(command, &saved, path);
    spell_out_modes(&saved, saved.dims);
    spell_out_modes(settings, saved.dims);
    for (int i = 0; i < ours.count; i++) {
        setting_role role = ours.at[i].role;
        const cli_flag *flag = &ours.at[i].flag;
        if (purpose == TAKE_TO_INIT && role > MODEL) continue;
        bool may_differ = role == (purpose == TAKE_TO_INIT ? MODEL : LENGTH);
        cli_text wanted = cli_value_text(flag), found = cli_value_text(&theirs.at[i].flag);
        if (!*flag->given)
            take(command, file, path, flag);
        else if (!may_differ && strcmp(wanted.chars, found.chars) != 0)
            cli_misuse(command, "--%s is %s, but %s in %s; leave the flag out", flag->name,
                       wanted.chars, *found.chars ? found.chars : "not set", path);
    }
    shg_file_close(file);
}
