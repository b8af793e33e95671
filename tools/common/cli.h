/* What every command shares: flags, the mesh, the context, and how it ends.
 *
 *     cli_command command = cli_start("shg-example");
 *     int64_t epochs = 20;
 *     const cli_flag flags[] = {
 *         {"epochs", "N", "passes over the data", .integer = &epochs, .min = 1},
 *         CLI_MESH_FLAG(&command), CLI_DEVICE_FLAG(&command), {0}};
 *     cli_parse(&command, argc, argv, &(cli_usage){.synopsis = "[options]", .flags = flags});
 *     shg_ctx *ctx = cli_open(&command, NULL);
 *     ...
 *     return cli_finish(&command);
 *
 * Every rank makes the same calls, those that exit too. Rank 0 alone prints. */
#ifndef SHG_TOOLS_CLI_H
#define SHG_TOOLS_CLI_H

#include <sys/queue.h>

#include "shardgrad/shardgrad.h"

#define CLI_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* On rank 0: the folder that cli_claim_folder() has taken. */
typedef struct {
    const char *path;
    bool held;
    int lock; /* a file descriptor */
    int made; /* the folders on the path that were made for it */
} cli_folder;

typedef struct {
    const char *name; /* starts each error line; a subcommand may change it */
    int rank, ranks;
    shg_dims mesh; /* from --mesh; empty for the default */
    int device;    /* from --device: a shg_device_kind */
    shg_ctx *ctx;  /* from cli_open() */
    cli_folder folder;
    LIST_HEAD(, cli_memory) memory; /* from cli_allocate() */
} cli_command;

/* The values of a flag that may be repeated. */
enum { CLI_MAX_REPEATS = 256 };
typedef struct {
    int count;
    const char *at[CLI_MAX_REPEATS];
} cli_list;

/* One flag. Set exactly one of the pointers; what it points to is the default, shown by --help
 * unless it is null, empty or below `min`. A table of flags ends with {0}. */
typedef struct {
    const char *name;     /* without the dashes */
    const char *argument; /* "N" or "FILE"; for a choice "a|b|c"; null for a switch */
    const char *help;
    bool *on;          /* a switch */
    const char **text; /* if it is repeated the last one counts, with a warning */
    cli_list *list;    /* or else all do */
    int64_t *integer;
    double *real;    /* finite */
    shg_dims *sizes; /* AxBxC, each at least 1 */
    int *choice;     /* the position of the value in `argument` */
    double min, max; /* of an integer or a real; a max of 0 is no limit */
    bool positive;   /* a real may not be 0 */
    bool required;
    bool *given; /* if not null, set when the flag appears */
} cli_flag;

#define CLI_MESH_FLAG(command)                                                                     \
    {                                                                                              \
        "mesh", "BxHxW", "split the batch B ways, and the first two grid axes H and W ways",       \
            .sizes = &(command)->mesh                                                              \
    }
#define CLI_DEVICE_FLAG(command)                                                                   \
    { "device", "cpu|cuda", "where to compute", .choice = &(command)->device }

typedef struct {
    const char *synopsis; /* follows the command's name: "[options] FILE..." */
    const char *about;    /* printed before the flags; may be null */
    const cli_flag *flags;
    int min_operands, max_operands; /* arguments that are not flags */
} cli_usage;

/* Starts MPI. */
cli_command cli_start(const char *name);
/* Reads argv[1] onward, and returns the position of the first operand; they run to argc. It answers
 * --help and --version, and exits on bad usage. For a subcommand, pass argc - 1 and argv + 1. */
int cli_parse(cli_command *command, int argc, char **argv, const cli_usage *usage);

/* Opens a context on a mesh of three axes, B x H x W, and on the chosen device. By default the
 * grid is split and the batch is not. `opts`, which may be null, gives the other options, and may
 * give another default mesh. */
shg_ctx *cli_open(cli_command *command, const shg_ctx_opts *opts);
/* What that mesh means for a (batch, channel, grid...) tensor. A 1-D grid is split H x W ways. */
const shg_layout *cli_layout(shg_ctx *ctx, int grid_axes);

/* If a library call has failed on any rank, prints its message and exits with status 1. */
void cli_check(cli_command *command);
/* These print "name: message" once, and exit: with status 1, and with status 2 for bad usage. */
CLI_PRINTF(2) _Noreturn void cli_fail(cli_command *command, const char *format, ...);
CLI_PRINTF(2) _Noreturn void cli_misuse(cli_command *command, const char *format, ...);
/* Prints "warning: message" once, on stderr. */
CLI_PRINTF(2) void cli_warn(const cli_command *command, const char *format, ...);
/* Zeroed host memory. If it runs out on any rank, all exit with a message. A command that exits
 * early frees what it still has. cli_free() takes null too. */
void *cli_allocate(cli_command *command, size_t bytes);
void cli_free(void *memory);
/* Closes the context, ends MPI and exits. */
_Noreturn void cli_exit(cli_command *command, int status);
/* As cli_check(), and then closes the context and ends MPI. Returns 0, for main() to return. */
int cli_finish(cli_command *command);

/* Makes the folder `path`, from `flag`, and keeps other runs out of it until this one ends. Call
 * this before looking at what the folder holds. */
void cli_claim_folder(cli_command *command, const char *flag, const char *path);
/* Removes the lock, and any folder that was made for it and is still empty. Every exit calls it. */
void cli_release_folder(cli_command *command);
/* Refuses a `path`, from `out_flag`, that is the file of `source`, which may be null. */
void cli_check_not_input(cli_command *command, const char *out_flag, const char *path,
                         const char *flag, const char *source);
/* Refuses to write .npy under another format's name: that is a slip, and may hold a user's data. */
void cli_check_npy_name(cli_command *command, const char *path);

/* Strict parsers: all of `text` must be the value. */
bool cli_read_integer(const char *text, int64_t *value);
bool cli_read_real(const char *text, double *value);
bool cli_read_sizes(const char *text, shg_dims *sizes);

typedef struct {
    char chars[256];
} cli_text;

/* A flag's value from text, and as text that reads back the same; a switch's is true or false. A
 * value that is out of range does not read, and has no text. */
bool cli_read_value(const cli_flag *flag, const char *text);
cli_text cli_value_text(const cli_flag *flag);
/* "AxBxC" */
cli_text cli_sizes_text(shg_dims sizes);

#endif
