#include "trainer/settings.h"

#include <math.h>
#include <string.h>

/* In the order of shg_network. */
static const char networks[] = "fno|ffno|sfno|unet|convnext|transolver";
static const double usual_rates[] = {5e-3, 5e-3, 5e-3, 3e-3, 5e-3, 5e-3};
static const double usual_padding = 0.125;
/* A small data set gets small batches, so that its epochs still have some steps. */
enum { MIN_BATCH = 4, MAX_BATCH = 20, WANTED_STEPS = 25 };

typedef enum {
    WEIGHTS,  /* the weights mean nothing without it */
    MODEL,    /* part of the model, but the weights suit other values too */
    TRAINING, /* fixed for a run */
    ADJUSTED  /* may change as a run goes on */
} setting_role;

enum {
    OPTION = 1, /* one of shg_model_opts, which the library stores */
    NEW = 2     /* shg-fno has no flag for it */
};

/* One with no help has no flag, and is only stored. */
typedef struct {
    setting_role role;
    int traits;
    cli_flag flag;
} setting;

typedef struct {
    int count;
    setting at[TRAINER_MAX_SETTINGS];
} setting_table;

static setting_table table_of(trainer_settings *s) {
    enum { LARGE = 1 << 16, LONG = 1000000000 };
    shg_model_opts *m = &s->model;
    const setting rows[] = {
        {WEIGHTS, OPTION | NEW, {"model", networks, "the network", .choice = (int *)&m->network}},
        {WEIGHTS,
         OPTION,
         {"dims", "N", "grid axes; needed if the inputs have a channel axis", .integer = &m->dims,
          .min = 1, .max = TRAINER_MAX_DIMS}},
        {WEIGHTS,
         OPTION,
         {"frames", "N", "step in time, reading N frames to predict the next",
          .integer = &m->frames, .min = 1, .max = LARGE}},
        {TRAINING,
         0,
         {"rollout", "N", "step in time, and backpropagate through N predicted frames",
          .integer = &s->rollout, .min = 1, .max = LARGE}},
        {TRAINING,
         NEW,
         {"series", NULL, "--x is one long series, (frames, [channels,] grid...)",
          .on = &s->series}},
        {WEIGHTS,
         OPTION | NEW,
         {"predict", "frame|change",
          "what the network gives when stepping in time (default: change)",
          .choice = &m->predict_change}},
        {TRAINING,
         OPTION | NEW,
         {"noise", "X", "added to the frames that training reads, in deviations", .real = &m->noise,
          .max = 10}},
        {WEIGHTS,
         OPTION,
         {"width", "N", "channels inside the model", .integer = &m->width, .min = 1, .max = LARGE}},
        {WEIGHTS,
         OPTION,
         {"modes", "M|MxM...",
          s->classic ? "Fourier modes on each axis (default: 12, or all that the grid has)"
                     : "Fourier modes on each axis; sfno's degrees; transolver's slices",
          .sizes = &m->modes}},
        {WEIGHTS,
         OPTION,
         {"layers", "N", s->classic ? "Fourier layers" : "layers; a U-Net's halvings of the grid",
          .integer = &m->layers, .min = 1, .max = 1024}},
        {WEIGHTS,
         OPTION,
         {"hidden", "N", "channels in the head's hidden layer", .integer = &m->hidden, .min = 1,
          .max = LARGE}},
        {WEIGHTS,
         OPTION,
         {"block", "paper|gated", "the FNO paper's model, or neuraloperator's default",
          .choice = (int *)&m->block}},
        {WEIGHTS,
         OPTION,
         {"lift-hidden", "N", "hidden channels of a gated lift (default: twice the width)",
          .integer = &m->lift_hidden, .min = 1, .max = LARGE}},
        {WEIGHTS,
         OPTION,
         {"mlp-hidden", "N", "hidden channels of a gated block (default: half the width)",
          .integer = &m->mlp_hidden, .min = 1, .max = LARGE}},
        {MODEL,
         OPTION,
         {"padding", "X", "zeros added to each axis, as a fraction; 0 if periodic",
          .real = &m->padding, .max = 4}},
        {MODEL,
         OPTION | NEW,
         {"periodic", NULL, "the grid wraps around (default: as the data says)",
          .on = &s->periodic}},
        {MODEL,
         OPTION | NEW,
         {"sphere", "equiangular|gauss", "where sfno's latitudes lie", .choice = &m->gauss_grid}},
        {WEIGHTS,
         OPTION,
         {"no-coords", NULL, "do not add coordinates to the input", .on = &s->no_coords}},
        {WEIGHTS,
         OPTION,
         {"normalize", "channel|global|point|none", "what shares one mean and deviation",
          .choice = (int *)&m->normalize}},
        {MODEL, OPTION, {"dtype", "float32|float64", "the precision", .choice = (int *)&m->dtype}},
        {ADJUSTED,
         0,
         {"epochs", "N", "passes over the data", .integer = &s->epochs, .min = 1, .max = LONG}},
        {ADJUSTED,
         NEW,
         {"patience", "N", "stop after N epochs that do not beat the best", .integer = &s->patience,
          .min = 1, .max = LONG}},
        {TRAINING,
         NEW,
         {"validation", "X", "the share of the training data set aside, to choose the best by",
          .real = &s->validation, .positive = true, .max = 0.9}},
        {TRAINING,
         0,
         {"batch", "N",
          s->classic ? "samples in a step"
                     : "samples in a step (default: 20, or fewer if there are few)",
          .integer = &s->batch, .min = 1, .max = LONG}},
        {s->classic ? TRAINING : ADJUSTED,
         0,
         {"lr", "X", "AdamW's learning rate", .real = &s->lr, .positive = true}},
        {TRAINING,
         NEW,
         {"warmup", "N", "steps in which the rate rises (default: a twentieth, up to 500)",
          .integer = &s->warmup, .max = LONG}},
        {TRAINING,
         0,
         {"schedule", "constant|cosine|step", "how the rate falls; step halves it each fifth",
          .choice = &s->schedule}},
        {TRAINING, 0, {"weight-decay", "X", "AdamW's weight decay", .real = &s->weight_decay}},
        {TRAINING,
         0,
         {"clip", "X", "the largest norm of a gradient", .real = &s->clip, .positive = true}},
        {TRAINING,
         OPTION,
         {"loss", "rmse|l2|h1|mse",
          "each channel's standardised RMSE, relative L2, relative H1, or mean square error",
          .choice = (int *)&m->loss}},
        {TRAINING,
         0,
         {"augment", NULL, "mirror and transpose batches at random, if the problem allows",
          .on = &s->augment}},
        {TRAINING, 0, {"seed", "N", "of the weights and the shuffling", .integer = &s->seed}},
        {WEIGHTS, OPTION, {"in-channels", .integer = &m->in_channels}},
        {WEIGHTS, OPTION, {"out-channels", .integer = &m->out_channels}},
        {WEIGHTS, OPTION, {"static-channels", .integer = &m->static_channels}},
        {WEIGHTS, OPTION, {"grid", .sizes = &m->grid}},
        {MODEL, 0, {"channel-axis", .on = &s->channel_axis}},
        {TRAINING, 0, {"every-window", .on = &s->every_window}},
        {TRAINING, 0, {"samples", .integer = &s->samples, .min = 1}},
        {TRAINING, 0, {"x-shape", .sizes = &s->x_shape}},
        {TRAINING, 0, {"epoch-loss-sum", .real = &s->loss_sum, .positive = true}},
        {TRAINING, 0, {"epoch-seconds", .real = &s->seconds, .positive = true}},
        {TRAINING, 0, {"best-epoch", .integer = &s->best_epoch, .min = 1}},
        {TRAINING, 0, {"best-score", .real = &s->best_score, .positive = true}},
        {TRAINING, 0, {"best-test-error", .real = &s->best_test_error, .positive = true}},
    };
    _Static_assert(sizeof rows <= sizeof(setting[TRAINER_MAX_SETTINGS]), "room for every setting");
    setting_table table = {.count = sizeof rows / sizeof rows[0]};
    memcpy(table.at, rows, sizeof rows);
    for (int i = 0; i < table.count; i++) table.at[i].flag.given = &s->given[i];
    return table;
}

trainer_settings settings_default(bool classic) {
    trainer_settings s = {.classic = classic,
                          .model = {.size = sizeof s.model, .padding = -1, .predict_change = -1},
                          .epochs = 20,
                          .warmup = -1,
                          .weight_decay = 1e-4,
                          .schedule = SHG_SCHEDULE_COSINE,
                          .every_window = true};
    if (!classic) return s;
    s.model = (shg_model_opts){.size = sizeof s.model,
                               .width = 32,
                               .layers = 4,
                               .hidden = 128,
                               .padding = usual_padding,
                               .normalize = SHG_NORMALIZE_GLOBAL,
                               .loss = SHG_LOSS_L2};
    s.lr = usual_rates[SHG_NETWORK_FNO];
    s.batch = MAX_BATCH;
    s.warmup = 0;
    s.every_window = false;
    return s;
}

void settings_complete(trainer_settings *s, bool periodic_data, int64_t epoch_size) {
    shg_model_opts *m = &s->model;
    if (m->padding < 0) {
        s->periodic = s->periodic || periodic_data;
        bool fourier = m->network == SHG_NETWORK_FNO || m->network == SHG_NETWORK_FFNO;
        m->padding = fourier && !s->periodic ? usual_padding : 0;
    }
    if (m->predict_change < 0) m->predict_change = m->frames > 0;
    if (s->lr == 0) s->lr = usual_rates[m->network];
    if (!s->batch)
        s->batch = (int64_t)fmax(fmin((double)epoch_size / WANTED_STEPS, MAX_BATCH), MIN_BATCH);
    m->no_coords = s->no_coords;
    m->periodic = s->periodic;
}

int settings_flags(trainer_settings *settings, cli_flag *flags) {
    setting_table table = table_of(settings);
    int count = 0;
    for (const setting *row = table.at; row < table.at + table.count; row++)
        if (row->flag.help && !(settings->classic && row->traits & NEW)) flags[count++] = row->flag;
    return count;
}

cli_text settings_network(const trainer_settings *settings) {
    int network = (int)settings->model.network;
    return cli_value_text(&(cli_flag){.argument = networks, .choice = &network});
}

static cli_text key_of(const trainer_settings *settings, const cli_flag *flag) {
    cli_text key = settings_network(settings);
    size_t used = strlen(key.chars);
    snprintf(key.chars + used, sizeof key.chars - used, ".%s", flag->name);
    return key;
}

void settings_store(trainer_settings *settings, const shg_model *model) {
    setting_table table = table_of(settings);
    for (const setting *row = table.at; row < table.at + table.count; row++)
        if (!(row->traits & OPTION))
            shg_params_set_note(shg_model_params(model), key_of(settings, &row->flag).chars,
                                cli_value_text(&row->flag).chars);
}

/* A key that is missing or empty means shg-fno's default. */
static trainer_settings saved_settings(cli_command *command, const shg_model *model,
                                       const char *path) {
    trainer_settings saved = settings_default(true);
    saved.model = *shg_model_options(model);
    saved.no_coords = saved.model.no_coords;
    saved.periodic = saved.model.periodic;
    shg_file *file = shg_file_open(command->ctx, path);
    cli_check(command);
    setting_table table = table_of(&saved);
    for (const setting *row = table.at; row < table.at + table.count; row++) {
        cli_text key = key_of(&saved, &row->flag);
        const char *text = row->traits & OPTION ? NULL : shg_file_metadata(file, key.chars);
        if (text && *text && !cli_read_value(&row->flag, text))
            cli_fail(command, "%s: its setting %s is '%s', which this release cannot use", path,
                     key.chars, text);
    }
    shg_file_close(file);
    return saved;
}

static void copy_value(const cli_flag *to, const cli_flag *from) {
    if (to->on) *to->on = *from->on;
    if (to->integer) *to->integer = *from->integer;
    if (to->real) *to->real = *from->real;
    if (to->sizes) *to->sizes = *from->sizes;
    if (to->choice) *to->choice = *from->choice;
}

shg_model *settings_take(cli_command *command, trainer_settings *settings, const char *path,
                         trainer_purpose purpose) {
    shg_model *model = shg_model_load(command->ctx, path);
    cli_check(command);
    trainer_settings saved = saved_settings(command, model, path);
    settings->model.neuraloperator = saved.model.neuraloperator; /* it has no flag */
    shg_dims *modes = &settings->model.modes;
    if (modes->count == 1) /* one count stands for all axes, so 4 and 4x4 are the same */
        *modes = (shg_dims){saved.model.modes.count ? saved.model.modes.count : 1,
                            {modes->at[0], modes->at[0], modes->at[0]}};
    setting_table theirs = table_of(&saved), ours = table_of(settings);
    for (int i = 0; i < ours.count; i++) {
        setting_role role = ours.at[i].role;
        const cli_flag *flag = &ours.at[i].flag;
        if (purpose == TAKE_TO_INIT && role > MODEL) continue;
        bool may_differ = role == (purpose == TAKE_TO_INIT ? MODEL : ADJUSTED);
        cli_text wanted = cli_value_text(flag), found = cli_value_text(&theirs.at[i].flag);
        if (!*flag->given)
            copy_value(flag, &theirs.at[i].flag);
        else if (!may_differ && strcmp(wanted.chars, found.chars) != 0)
            cli_misuse(command, "--%s is %s, but %s in %s; leave the flag out", flag->name,
                       wanted.chars, *found.chars ? found.chars : "not set", path);
    }
    return model;
}
