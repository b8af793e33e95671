#include "convert/convert.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

static const char about[] =
    "Writes an array of a .npy, .npz, safetensors, MATLAB, HDF5 or netCDF file as row-major .npy.\n"
    "SOURCE is FILE or FILE:NAME. It may also slice, reorder, join and stack arrays:\n"
    "\n"
    "  'ns.mat:u[:1000,::2,::2]'     NumPy's slices\n"
    "  'ns.mat:u@0,3,1,2'            the axes in another order\n"
    "  'flow.h5:density,pressure'    several names, joined along a new axis 1\n"
    "  'runs.h5:*/data'              all that match, stacked along a new axis 0\n"
    "  'flow.h5:p,v[...,0]'          names with their own slices\n"
    "  'sst_*.nc:sst'                all files that match, joined along axis 0\n"
    "  data/train                    a folder in The Well's layout";

/* In the order of shg_dtype. */
static const char dtypes[] = "float32|float64|complex64|complex128|int64|bool";

/* A name must not break its line, or drive the terminal. */
static void print_padded(const char *text, int width) {
    for (; *text; text++, width--) putchar((unsigned char)*text < ' ' ? '?' : *text);
    printf("%*s", width > 0 ? width : 0, "");
}

static const char *name_of(const shg_array_info *array) {
    return *array->name ? array->name : "(unnamed)";
}

static void print_form(const char *type, shg_dims shape, const char *const *axis_names) {
    printf("  %-10s  (", type);
    for (int d = 0; d < shape.count; d++) {
        printf("%s", d ? ", " : "");
        if (axis_names[d]) print_padded(axis_names[d], 0);
        printf("%s%" PRId64, axis_names[d] ? "=" : "", shape.at[d]);
    }
    putchar(')');
}

static void list_arrays(const shg_file *file) {
    enum { WIDEST_COLUMN = 48 };
    int width = 0;
    for (int64_t i = 0; i < shg_file_count(file); i++) {
        int length = (int)strnlen(name_of(shg_file_array(file, i)), WIDEST_COLUMN);
        if (length > width) width = length;
    }
    for (int64_t i = 0; i < shg_file_count(file); i++) {
        const shg_array_info *array = shg_file_array(file, i);
        print_padded(name_of(array), width);
        if (array->problem) {
            printf("  cannot be read: ");
            print_padded(array->problem, 0);
        } else {
            print_form(array->stored, array->shape, array->axis_names);
            if (array->units) printf("  ");
            if (array->units) print_padded(array->units, 0);
        }
        putchar('\n');
    }
}

static void print_source(const char *title, const shg_source *source) {
    int dtype = (int)shg_source_dtype(source);
    shg_dims shape = shg_source_shape(source);
    const char *axis_names[SHG_MAX_DIMS];
    for (int d = 0; d < shape.count; d++) axis_names[d] = shg_source_axis_name(source, d);
    print_padded(title, 0);
    print_form(cli_value_text(&(cli_flag){.argument = dtypes, .choice = &dtype}).chars, shape,
               axis_names);
    putchar('\n');
    for (int d = 0; d < shape.count; d++) {
        if (shg_source_is_periodic(source, d)) printf("  axis %d is periodic\n", d);
        for (int64_t i = 0; i < shape.at[d] && shg_source_label(source, d, i); i++) {
            printf("  channel %" PRId64 ": ", i);
            print_padded(shg_source_label(source, d, i), 0);
            putchar('\n');
        }
    }
}

/* A file's arrays; or else, if `text` is a source, the one array that it makes. */
static void list_file_or_source(const cli_command *command, const char *text) {
    struct stat facts;
    int is_file = command->rank == 0 && stat(text, &facts) == 0 && !S_ISDIR(facts.st_mode);
    MPI_Bcast(&is_file, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (is_file) {
        const shg_file *file = shg_file_open(command->ctx, text);
        if (command->rank == 0) list_arrays(file);
        return;
    }
    shg_source *source = shg_source_open(command->ctx, text);
    if (shg_check(command->ctx) != SHG_OK || command->rank != 0) return;
    print_source(text, source);
    if (shg_source_static(source)) print_source("static inputs", shg_source_static(source));
}

int convert_main(cli_command *command, int argc, char **argv) {
    bool list = false;
    int dtype = -1;
    const cli_flag flags[] = {
        {"list", NULL, "print each array's name, type, shape, dimensions and units", .on = &list},
        {"dtype", dtypes, "the type to write, if not the one that holds the source's",
         .choice = &dtype},
        CLI_MESH_FLAG(command),
        CLI_DEVICE_FLAG(command),
        {0}};
    int first = cli_parse(command, argc, argv,
                          &(cli_usage){"SOURCE OUT.npy [options] | FILE --list", about, flags,
                                       .min_operands = 1, .max_operands = 2});
    if (argc - first != (list ? 1 : 2))
        cli_misuse(command, list ? "--list takes one FILE, and no OUT.npy"
                                 : "give OUT.npy after the source, or --list");
    if (!list) cli_check_npy_name(command, argv[first + 1]);
    shg_ctx *ctx = cli_open(command, NULL);
    if (list) {
        list_file_or_source(command, argv[first]);
    } else {
        shg_source *source = shg_source_open(ctx, argv[first]);
        shg_source_save(source, dtype < 0 ? shg_source_dtype(source) : (shg_dtype)dtype,
                        argv[first + 1]);
    }
    return cli_finish(command);
}
