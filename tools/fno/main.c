/* shg-fno: trains Fourier neural operators, predicts with them, and makes Darcy data. */
#include <signal.h>
#include <string.h>

#include "fno/commands.h"

static const struct {
    const char *word, *name;
    int (*run)(cli_command *command, int argc, char **argv);
} subcommands[] = {{"train", "shg-fno train", fno_train},
                   {"predict", "shg-fno predict", fno_predict},
                   {"generate", "shg-fno generate", fno_generate}};

static const cli_usage usage = {
    .synopsis = "train|predict|generate [options]",
    .about = "Fourier neural operators, alone or under mpirun. Each command has its own --help.\n\n"
             "  train      fits a model to arrays of inputs and targets\n"
             "  predict    applies a model, at any resolution\n"
             "  generate   solves Darcy flow problems, to make data",
    .flags = (const cli_flag[]){{0}},
    .min_operands = 1,
    .max_operands = 1};

int main(int argc, char **argv) {
    cli_command command = cli_start("shg-fno");
    /* A file size limit, or a closed terminal, is then an error on a write and not a sudden end. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; argc > 1 && i < sizeof subcommands / sizeof subcommands[0]; i++) {
        if (strcmp(argv[1], subcommands[i].word) != 0) continue;
        command.name = subcommands[i].name;
        return subcommands[i].run(&command, argc - 1, argv + 1);
    }
    int word = cli_parse(&command, argc > 2 ? 2 : argc, argv, &usage);
    cli_misuse(&command, "unknown command '%s'; use train, predict or generate", argv[word]);
}
