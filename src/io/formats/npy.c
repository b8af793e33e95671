/* NumPy's .npy, versions 1 to 3: a preamble, a Python dictionary, and the elements. */
#include "io/formats/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum { MAGIC = 6, SHORT_PREAMBLE = 10, ALIGNMENT = 64, MAX_DESCR = 32 };

typedef struct {
    char descr[MAX_DESCR];
    bool structured, fortran_order;
    int64_t ndim, shape[SHG_MAX_DIMS];
} fields;

static void skip_spaces(const char **at) {
    while (isspace((unsigned char)**at)) ++*at;
}

static bool take(const char **at, const char *word) {
    skip_spaces(at);
    if (strncmp(*at, word, strlen(word)) != 0) return false;
    *at += strlen(word);
    return true;
}

/* A quoted string, of which as much is kept as fits. */
static bool take_string(const char **at, char text[MAX_DESCR]) {
    if (!take(at, "'") && !take(at, "\"")) return false;
    char quote = (*at)[-1];
    int length = 0;
    for (; **at && **at != quote; ++*at) {
        if (**at == '\\' && (*at)[1]) ++*at;
        if (length < MAX_DESCR - 1) text[length++] = **at;
    }
    text[length] = 0;
    return **at && *(*at)++;
}

/* The rest of a structured type's list of fields. */
static bool skip_list(const char **at) {
    char ignored[MAX_DESCR];
    for (int depth = 1; depth > 0;) {
        if (take_string(at, ignored)) continue;
        if (!**at) return false;
        depth += (**at == '[') - (**at == ']');
        ++*at;
    }
    return true;
}

static bool take_shape(const char **at, fields *found) {
    if (!take(at, "(")) return false;
    for (found->ndim = 0; !take(at, ")"); found->ndim++) {
        if (!isdigit((unsigned char)**at)) return false;
        char *end = NULL;
        int64_t size = strtoll(*at, &end, 10);
        if (found->ndim < SHG_MAX_DIMS) found->shape[found->ndim] = size;
        *at = end;
        take(at, "L"); /* Python 2's long integers */
        if (!take(at, ",") && **at != ')') return false;
    }
    return true;
}

/* Gives a bit for the field that was read, or 0. */
static unsigned take_field(const char **at, fields *found) {
    char key[MAX_DESCR];
    if (!take_string(at, key) || !take(at, ":")) return 0;
    if (strcmp(key, "descr") == 0) {
        found->structured = take(at, "[");
        return (found->structured ? skip_list(at) : take_string(at, found->descr)) ? 1 : 0;
    }
    if (strcmp(key, "fortran_order") == 0) {
        found->fortran_order = take(at, "True");
        return found->fortran_order || take(at, "False") ? 2 : 0;
    }
    return strcmp(key, "shape") == 0 && take_shape(at, found) ? 4 : 0;
}

static bool parse_dictionary(const char *at, fields *found) {
    unsigned seen = 0;
    if (!take(&at, "{")) return false;
    while (!take(&at, "}")) {
        unsigned field = take_field(&at, found);
        if (!field || (!take(&at, ",") && *at != '}')) return false;
        seen |= field;
    }
    return seen == 7;
}

static bool parse_descr(const char *descr, shg_element *element) {
    bool big_endian = *descr == '>';
    if (*descr && strchr("<>|=", *descr)) descr++;
    if (!*descr || !isdigit((unsigned char)descr[1])) return false;
    char *end = NULL;
    int64_t bytes = strtoll(descr + 1, &end, 10);
    shg_element found = {.pair = *descr == 'c', .big_endian = big_endian};
    bool known = found.pair ? bytes % 2 == 0 && shg_number_of('f', bytes / 2, &found.number)
                            : shg_number_of(*descr, bytes, &found.number);
    if (*end || !known) return false;
    *element = found;
    return true;
}

/* Gives the offset of the elements, or 0 after a failure. */
static int64_t read_header(shg_reader *reader, int64_t size, shg_next_bytes *next, void *stream,
                           fields *found) {
    unsigned char lead[MAGIC + 2];
    uint32_t length = 0;
    if (!next(reader, stream, lead, sizeof lead)) return 0;
    if (memcmp(lead, "\223NUMPY", MAGIC) != 0 || lead[MAGIC] < 1 || lead[MAGIC] > 3)
        return shg_reader_fail(reader, "it is not in .npy version 1, 2 or 3");
    int64_t length_bytes = lead[MAGIC] == 1 ? 2 : 4;
    if (!next(reader, stream, &length, length_bytes)) return 0;
    int64_t offset = (int64_t)sizeof lead + length_bytes + length;
    if (length > SHG_NPY_MAX_HEADER)
        return shg_reader_fail(reader, "its header claims %" PRIu32 " bytes, and the limit is %d",
                               length, SHG_NPY_MAX_HEADER);
    if (offset > size) return shg_reader_fail(reader, "it is truncated within its header");
    char *text = shg_reader_alloc(reader, (int64_t)length + 1);
    bool ok = text && next(reader, stream, text, length) &&
              (parse_dictionary(text, found) ||
               shg_reader_fail(reader, "its header is not a dictionary of descr, fortran_order "
                                       "and shape"));
    free(text);
    return ok ? offset : 0;
}

static bool check_array(shg_reader *reader, shg_array *array, int64_t size) {
    const shg_dims *shape = &array->info.shape;
    if (array->info.problem || shg_array_bytes(array) <= size - array->offset) return true;
    return shg_reader_fail(reader,
                           "it is truncated: %s %s takes %" PRId64 " bytes, and it has %" PRId64,
                           array->info.stored, shg_shape_text((int)shape->count, shape->at).chars,
                           shg_array_bytes(array), size - array->offset);
}

shg_array *shg_npy_list(shg_reader *reader, const char *name, int64_t size, shg_next_bytes *next,
                        void *stream) {
    fields found = {0};
    shg_element element = {0};
    int64_t offset = read_header(reader, size, next, stream, &found);
    if (!offset) return NULL;
    bool numeric = !found.structured && parse_descr(found.descr, &element);
    shg_array *array = shg_reader_add(reader, name, element, found.ndim, found.shape);
    if (!array) return NULL;
    array->offset = offset;
    array->column_major = found.fortran_order;
    bool ok = numeric ? check_array(reader, array, size)
                      : shg_array_refuse(reader, array,
                                         "its type is %s, not a bool, integer, float or complex "
                                         "type of up to 64 bits a number",
                                         found.structured ? "structured" : found.descr);
    return ok ? array : NULL;
}

static bool next_in_file(shg_reader *reader, void *stream, void *to, int64_t bytes) {
    int64_t *offset = stream;
    *offset += bytes;
    return shg_reader_fetch(reader, *offset - bytes, to, bytes);
}

static bool open_npy(shg_reader *reader) {
    int64_t offset = 0;
    return shg_npy_list(reader, "", reader->size, next_in_file, &offset) != NULL;
}

const shg_format shg_npy_format = {.name = ".npy", .open = open_npy};

shg_npy_header shg_npy_header_for(shg_dtype dtype, shg_dims shape) {
    static const char *const descrs[] = {"<f4", "<f8", "<c8", "<c16", "<i8", "|b1"};
    shg_text text = {""};
    shg_text_add(&text, "{'descr': '%s', 'fortran_order': False, 'shape': (", descrs[dtype]);
    for (int d = 0; d < shape.count; d++)
        shg_text_add(&text, "%s%" PRId64, d ? ", " : "", shape.at[d]);
    shg_text_add(&text, "%s), }", shape.count == 1 ? "," : "");

    size_t length = strlen(text.chars);
    shg_npy_header header = {"\223NUMPY\1",
                             shg_round_up(SHORT_PREAMBLE + (int64_t)length + 1, ALIGNMENT)};
    uint16_t padded = (uint16_t)(header.size - SHORT_PREAMBLE);
    memcpy(header.bytes + MAGIC + 2, &padded, sizeof padded);
    memset(header.bytes + SHORT_PREAMBLE, ' ', padded);
    memcpy(header.bytes + SHORT_PREAMBLE, text.chars, length);
    header.bytes[header.size - 1] = '\n';
    return header;
}
