/* shardgrad: trains models, predicts with them, and makes and converts data. With CLASSIC set, this
 * is shg-fno. */
#include <signal.h>
#include <string.h>

#include "convert/convert.h"
#include "trainer/commands.h"

#define NAME (CLASSIC ? "shg-fno" : "shardgrad")

static const cli_usage usage = {
    .synopsis =
        CLASSIC ? "train|predict|generate [options]" : "train|predict|generate|convert [options]",
    .about = CLASSIC
                 ? "Fourier neural operators, alone or under mpirun. Each command has its own "
                   "--help.\n\n"
                   "  train      fits a model to arrays of inputs and targets\n"
                   "  predict    applies a model, at any resolution\n"
                   "  generate   solves Darcy flow problems, to make data"
                 : "Models of fields, alone or under mpirun. Each command has its own --help.\n\n"
                   "  train      fits a model to inputs and targets, or to trajectories\n"
                   "  predict    applies a model, or rolls it forward in time\n"
                   "  generate   solves Darcy flow or Navier-Stokes problems, to make data\n"
                   "  convert    lists a file's arrays, or writes one as .npy",
    .flags = (const cli_flag[]){{0}},
    .min_operands = 1,
    .max_operands = 1};

int main(int argc, char **argv) {
    cli_command command = cli_start(NAME);
    /* A file size limit, or a closed terminal, is then an error on a write and not a sudden end. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    const char *word = argc > 1 ? argv[1] : "";
    char name[32];
    snprintf(name, sizeof name, "%s %s", NAME, word);
    command.name = name;
    if (strcmp(word, "train") == 0) return trainer_train(&command, argc - 1, argv + 1, CLASSIC);
    if (strcmp(word, "predict") == 0) return trainer_predict(&command, argc - 1, argv + 1, CLASSIC);
    if (strcmp(word, "generate") == 0) return trainer_generate(&command, argc - 1, argv + 1);
    if (strcmp(word, "convert") == 0 && !CLASSIC) return convert_main(&command, argc - 1, argv + 1);
    command.name = NAME;
    word = argv[cli_parse(&command, argc > 2 ? 2 : argc, argv, &usage)];
    cli_misuse(&command, "unknown command '%s'; use train, predict%s", word,
               CLASSIC ? " or generate" : ", generate or convert");
}
