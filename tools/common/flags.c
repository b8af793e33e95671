/* Reading flags from a table, and printing it as help. */
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/cli.h"

enum { MAX_FLAGS = 96, HELP = 'h', VERSION = 256, FIRST_FLAG, HELP_COLUMN = 26 };

bool cli_read_integer(const char *text, int64_t *value) {
    char *end = NULL;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return !errno && end != text && !*end && !isspace((unsigned char)*text);
}

bool cli_read_real(const char *text, double *value) {
    char *end = NULL;
    *value = strtod(text, &end);
    return isfinite(*value) && end != text && !*end && !isspace((unsigned char)*text);
}

bool cli_read_sizes(const char *text, shg_dims *sizes) {
    *sizes = SHG_NO_DIMS;
    while (sizes->count < SHG_MAX_DIMS && isdigit((unsigned char)*text)) {
        char *end = NULL;
        errno = 0;
        int64_t size = strtoll(text, &end, 10);
        if (errno || size < 1) return false;
        sizes->at[sizes->count++] = size;
        if (*end != 'x') return !*end;
        text = end + 1;
    }
    return false;
}

/* The choice at `position` in "a|b|c", which ends at a bar or the end; or null. */
static const char *choice_at(const char *choices, int position) {
    for (; choices && position > 0; position--) {
        choices = strchr(choices, '|');
        if (choices) choices++;
    }
    return choices;
}

static bool read_choice(const char *choices, const char *text, int *position) {
    for (*position = 0; choice_at(choices, *position); ++*position) {
        const char *choice = choice_at(choices, *position);
        size_t length = strcspn(choice, "|");
        if (strlen(text) == length && memcmp(text, choice, length) == 0) return true;
    }
    return false;
}

static bool in_range(const cli_flag *flag, double value) {
    return value >= flag->min && (flag->max == 0 || value <= flag->max) &&
           (!flag->positive || value > 0);
}

static _Noreturn void refuse_number(cli_command *command, const cli_flag *flag, const char *text) {
    const char *kind = flag->integer ? "a whole number" : "a number";
    const char *bound = flag->positive && flag->min <= 0 ? "above" : "of at least";
    if (flag->max != 0)
        cli_misuse(command, "--%s takes %s %s %.15g and at most %.15g, not '%s'", flag->name, kind,
                   bound, flag->min, flag->max, text);
    cli_misuse(command, "--%s takes %s %s %.15g, not '%s'", flag->name, kind, bound, flag->min,
               text);
}

bool cli_read_value(const cli_flag *flag, const char *text) {
    if (flag->integer)
        return cli_read_integer(text, flag->integer) && in_range(flag, (double)*flag->integer);
    if (flag->real) return cli_read_real(text, flag->real) && in_range(flag, *flag->real);
    if (flag->sizes) return cli_read_sizes(text, flag->sizes);
    if (flag->choice) return read_choice(flag->argument, text, flag->choice);
    if (flag->text) {
        *flag->text = text;
        return *text != 0;
    }
    if (flag->list) {
        if (flag->list->count == CLI_MAX_REPEATS) return false;
        flag->list->at[flag->list->count++] = text;
        return *text != 0;
    }
    *flag->on = strcmp(text, "true") == 0;
    return *flag->on || strcmp(text, "false") == 0;
}

cli_text cli_sizes_text(shg_dims sizes) {
    cli_text text = {""};
    for (int i = 0, used = 0; i < sizes.count; i++)
        used += snprintf(text.chars + used, sizeof text.chars - (size_t)used, "%s%" PRId64,
                         i ? "x" : "", sizes.at[i]);
    return text;
}

cli_text cli_value_text(const cli_flag *flag) {
    if (flag->sizes) return cli_sizes_text(*flag->sizes);
    cli_text text = {""};
    const char *choice = flag->choice ? choice_at(flag->argument, *flag->choice) : NULL;
    if (flag->on) {
        snprintf(text.chars, sizeof text.chars, "%s", *flag->on ? "true" : "false");
    } else if (flag->integer && in_range(flag, (double)*flag->integer)) {
        snprintf(text.chars, sizeof text.chars, "%" PRId64, *flag->integer);
    } else if (flag->real && in_range(flag, *flag->real)) {
        snprintf(text.chars, sizeof text.chars, "%.15g", *flag->real);
        if (strtod(text.chars, NULL) != *flag->real)
            snprintf(text.chars, sizeof text.chars, "%.17g", *flag->real);
    } else if (choice && *flag->choice >= 0) {
        snprintf(text.chars, sizeof text.chars, "%.*s", (int)strcspn(choice, "|"), choice);
    } else if (flag->text && *flag->text) {
        snprintf(text.chars, sizeof text.chars, "%s", *flag->text);
    }
    return text;
}

static void set_flag(cli_command *command, const cli_flag *flag, const char *text) {
    if (flag->given) *flag->given = true;
    if (cli_read_value(flag, flag->on ? "true" : text)) return;
    if (flag->list && *text)
        cli_misuse(command, "--%s is given more than %d times; use a pattern of files", flag->name,
                   CLI_MAX_REPEATS);
    if (flag->text || flag->list)
        cli_misuse(command, "--%s needs a value, and this one is empty", flag->name);
    if (flag->integer || flag->real) refuse_number(command, flag, text);
    cli_misuse(command, "--%s takes %s%s, not '%s'", flag->name,
               flag->sizes ? "positive sizes as " : "", flag->argument, text);
}

static void print_default(const cli_flag *flag) {
    cli_text value = cli_value_text(flag);
    if (flag->required)
        printf(" (required)");
    else if (!flag->on && *value.chars)
        printf(" (default: %s)", value.chars);
}

static void print_flag(const cli_flag *flag) {
    int used = printf("  --%s %s", flag->name, flag->argument ? flag->argument : "");
    if (used >= HELP_COLUMN) printf("\n");
    printf("%*s%s", used >= HELP_COLUMN ? HELP_COLUMN : HELP_COLUMN - used, "", flag->help);
    print_default(flag);
    printf("\n");
}

static void print_help(const cli_command *command, const cli_usage *usage) {
    printf("Usage: %s %s\n\n", command->name, usage->synopsis);
    if (usage->about) printf("%s\n\n", usage->about);
    for (const cli_flag *flag = usage->flags; flag->name; flag++) print_flag(flag);
    print_flag(&(cli_flag){.name = "version", .help = "print the version"});
    print_flag(&(cli_flag){.name = "help", .help = "print this text"});
}

/* Answers these first, so that help shows the defaults and other flags cannot get in its way. */
static void answer_questions(cli_command *command, int argc, char **argv, const cli_usage *usage,
                             const struct option *options) {
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, "-:h", options, NULL)) != -1;) {
        if (code != HELP && code != VERSION) continue;
        if (command->rank == 0 && code == HELP) print_help(command, usage);
        if (command->rank == 0 && code == VERSION) printf("%s %s\n", command->name, CLI_VERSION);
        cli_exit(command, 0);
    }
}

static _Noreturn void refuse_flag(cli_command *command, const cli_usage *usage, int code,
                                  const char *text) {
    if (code == ':') cli_misuse(command, "%s needs a value", text);
    if (optopt >= FIRST_FLAG)
        cli_misuse(command, "--%s takes no value", usage->flags[optopt - FIRST_FLAG].name);
    if (optopt > 0 && optopt < VERSION && optopt != HELP)
        cli_misuse(command, "unknown flag -%c; see --help", optopt);
    cli_misuse(command, "unknown or ambiguous flag %s; see --help", text);
}

int cli_parse(cli_command *command, int argc, char **argv, const cli_usage *usage) {
    struct option options[MAX_FLAGS + 3] = {{"help", no_argument, NULL, HELP},
                                            {"version", no_argument, NULL, VERSION}};
    int count = 0;
    for (const cli_flag *flag = usage->flags; flag->name; flag++, count++) {
        assert(count < MAX_FLAGS);
        options[count + 2] = (struct option){flag->name, flag->on ? no_argument : required_argument,
                                             NULL, FIRST_FLAG + count};
    }
    answer_questions(command, argc, argv, usage, options);

    bool seen[MAX_FLAGS] = {false};
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, ":", options, NULL)) != -1;) {
        if (code < FIRST_FLAG) refuse_flag(command, usage, code, argv[optind - 1]);
        const cli_flag *flag = &usage->flags[code - FIRST_FLAG];
        if (seen[code - FIRST_FLAG] && flag->text && strcmp(*flag->text, optarg) != 0)
            cli_warn(command, "--%s is repeated: %s is used, and %s is ignored", flag->name, optarg,
                     *flag->text);
        set_flag(command, flag, optarg);
        seen[code - FIRST_FLAG] = true;
    }
    if (argc - optind > usage->max_operands)
        cli_misuse(command, "unexpected argument '%s'; see --help",
                   argv[optind + usage->max_operands]);
    for (int i = 0; i < count; i++)
        if (usage->flags[i].required && !seen[i])
            cli_misuse(command, "--%s is required; see --help", usage->flags[i].name);
    if (argc - optind < usage->min_operands)
        cli_misuse(command, "too few arguments; usage: %s %s", command->name, usage->synopsis);
    return optind;
}
