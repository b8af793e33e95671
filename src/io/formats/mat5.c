/* MATLAB's v5 format, which -v6 and -v7 also write. A variable is loaded whole. The fields of a
 * single struct are named "struct/field", as they are in v7.3. */
#include "io/reader.h"

#ifdef SHG_WITH_MATIO

#include <inttypes.h>
#include <matio.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

enum { HEADER = 128, TAG = 8, MAX_NESTING = 16, BUFFER = 16 << 10 };

/* Where a variable lies in the file, after its tag. */
typedef struct {
    int64_t start, bytes;
    bool compressed;
} extent;

/* matio would trust the sizes, and fill what is missing with zeros. */
static bool read_tag(shg_reader *reader, int64_t offset, extent *found) {
    char order = 0;
    uint32_t tag[2];
    if (!shg_reader_fetch(reader, HEADER - 2, &order, 1) ||
        !shg_reader_fetch(reader, offset, tag, TAG))
        return false;
    for (int i = 0; order == 'M' && i < 2; i++) tag[i] = __builtin_bswap32(tag[i]);
    if (tag[0] != MAT_T_MATRIX && tag[0] != MAT_T_COMPRESSED)
        return shg_reader_fail(reader, "it is damaged at byte %" PRId64, offset);
    *found = (extent){offset + TAG, tag[1], tag[0] == MAT_T_COMPRESSED};
    return found->bytes <= reader->size - found->start ||
           shg_reader_fail(reader,
                           "it is truncated: a variable ends at byte %" PRId64 " of %" PRId64,
                           found->start + found->bytes, reader->size);
}

/* matio ignores errors in a compressed variable, and its checksum. */
static bool check_compression(shg_reader *reader, const shg_array *array, extent at) {
    unsigned char in[BUFFER], out[BUFFER];
    z_stream stream = {0};
    int result = inflateInit(&stream);
    while (result == Z_OK) {
        if (stream.avail_in == 0) {
            int64_t bytes = shg_min_i64(at.bytes, BUFFER);
            if (!shg_reader_fetch(reader, at.start, in, bytes)) break;
            stream.next_in = in;
            stream.avail_in = (uInt)bytes;
            at.start += bytes;
            at.bytes -= bytes;
        }
        stream.next_out = out;
        stream.avail_out = BUFFER;
        result = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    if (result == Z_MEM_ERROR) return shg_reader_out_of_memory(reader, BUFFER);
    int64_t count = shg_product(array->info.shape.at, (int)array->info.shape.count);
    return (result == Z_STREAM_END && count <= (int64_t)stream.total_out) ||
           shg_reader_fail(reader, "'%s' is damaged: it does not decompress", array->info.name);
}

static bool element_of(const matvar_t *variable, shg_element *element) {
    static const shg_number numbers[] = {
        SHG_NUMBER_F64, SHG_NUMBER_F32, SHG_NUMBER_I8,  SHG_NUMBER_U8,  SHG_NUMBER_I16,
        SHG_NUMBER_U16, SHG_NUMBER_I32, SHG_NUMBER_U32, SHG_NUMBER_I64, SHG_NUMBER_U64};
    if (variable->class_type < MAT_C_DOUBLE || variable->class_type > MAT_C_UINT64) return false;
    element->number = numbers[variable->class_type - MAT_C_DOUBLE];
    element->pair = variable->isComplex != 0;
    if (variable->isLogical && element->number == SHG_NUMBER_U8) element->number = SHG_NUMBER_BOOL;
    return true;
}

static const char *kind_of(const matvar_t *variable) {
    switch (variable->class_type) {
    case MAT_C_CELL: return "a cell array";
    case MAT_C_STRUCT: return "an array of structs";
    case MAT_C_CHAR: return "text";
    case MAT_C_SPARSE: return "sparse";
    default: return "an object";
    }
}

static bool is_single_struct(const matvar_t *variable) {
    bool single = variable->class_type == MAT_C_STRUCT && variable->data && variable->dims;
    for (int d = 0; single && d < variable->rank; d++) single = variable->dims[d] == 1;
    return single;
}

static bool list_array(shg_reader *reader, const char *name, const matvar_t *variable, extent at) {
    shg_element element = {0};
    int64_t shape[SHG_MAX_DIMS] = {0}, ndim = variable->dims ? variable->rank : 0;
    for (int d = 0; d < ndim && d < SHG_MAX_DIMS; d++) shape[d] = (int64_t)variable->dims[d];
    bool numeric = element_of(variable, &element);
    shg_array *array = shg_reader_add(reader, name, element, numeric ? ndim : 0, shape);
    if (!array) return false;
    array->column_major = true;
    array->entry = at.start - TAG;
    if (!numeric) return shg_array_refuse(reader, array, "it is %s", kind_of(variable));
    int64_t limit = at.bytes * (at.compressed ? SHG_DEFLATE_MAX_RATIO : 1);
    return array->info.problem || shg_product(shape, (int)ndim) <= limit ||
           shg_reader_fail(reader, "'%s' claims the shape %s, more than the file can hold", name,
                           shg_shape_text((int)ndim, shape).chars);
}

static bool list_variable(shg_reader *reader, const char *name, matvar_t *variable, extent at,
                          int depth) {
    if (!is_single_struct(variable) || depth == MAX_NESTING)
        return list_array(reader, name, variable, at);
    char *const *names = Mat_VarGetStructFieldnames(variable);
    bool ok = true;
    for (unsigned i = 0; ok && names && i < Mat_VarGetNumberOfFields(variable); i++) {
        matvar_t *field = Mat_VarGetStructFieldByIndex(variable, i, 0);
        char *path = NULL;
        if (!field || !names[i]) continue;
        if (asprintf(&path, "%s/%s", name, names[i]) < 0)
            return shg_reader_out_of_memory(reader, (int64_t)strlen(name));
        ok = list_variable(reader, path, field, at, depth + 1);
        free(path);
    }
    return ok;
}

static bool open_mat5(shg_reader *reader) {
    reader->state = Mat_Open(reader->path, MAT_ACC_RDONLY);
    if (!reader->state) return shg_reader_fail(reader, "its MATLAB header is damaged");
    extent at = {0};
    for (int64_t offset = HEADER; offset < reader->size; offset = at.start + at.bytes) {
        if (!read_tag(reader, offset, &at)) return false;
        matvar_t *variable = Mat_VarReadNextInfo(reader->state);
        if (!variable) return shg_reader_fail(reader, "it is damaged at byte %" PRId64, offset);
        /* The data behind MATLAB's objects has no name. */
        bool ok = !variable->name || !*variable->name ||
                  list_variable(reader, variable->name, variable, at, 0);
        Mat_VarFree(variable);
        if (!ok) return false;
    }
    return true;
}

/* Interleaves the parts of a complex variable, which MATLAB keeps apart. */
static bool take_values(shg_reader *reader, shg_array *array, matvar_t *variable) {
    int64_t bytes = shg_array_bytes(array), part = shg_element_size(array->element) / 2;
    shg_element element = {0};
    if (!variable || !variable->data || !element_of(variable, &element) ||
        element.number != array->element.number || element.pair != array->element.pair ||
        (int64_t)variable->nbytes != (element.pair ? bytes / 2 : bytes))
        return shg_reader_fail(reader, "'%s' is damaged, or memory ran out", array->info.name);
    if (!element.pair) {
        array->values = variable->data;
        variable->data = NULL;
        return true;
    }
    const mat_complex_split_t *parts = variable->data;
    array->values = shg_reader_alloc(reader, bytes);
    for (int64_t at = 0; array->values && 2 * at < bytes; at += part) {
        memcpy(array->values + 2 * at, (const char *)parts->Re + at, (size_t)part);
        memcpy(array->values + 2 * at + part, (const char *)parts->Im + at, (size_t)part);
    }
    return array->values != NULL;
}

static bool load_variable(shg_reader *reader, shg_array *array) {
    extent at = {0};
    if (!read_tag(reader, array->entry, &at) ||
        (at.compressed && !check_compression(reader, array, at)))
        return false;
    char *names = strdup(array->info.name), *rest = names;
    if (!names) return shg_reader_out_of_memory(reader, (int64_t)strlen(array->info.name));
    matvar_t *whole = Mat_VarRead(reader->state, strsep(&rest, "/")), *variable = whole;
    while (variable && rest)
        variable = Mat_VarGetStructFieldByName(variable, strsep(&rest, "/"), 0);
    bool ok = take_values(reader, array, variable);
    Mat_VarFree(whole);
    free(names);
    return ok;
}

static void close_mat5(shg_reader *reader) {
    Mat_Close(reader->state);
}

const shg_format shg_mat5_format = {
    .name = "MATLAB v5", .open = open_mat5, .load = load_variable, .close = close_mat5};

#else

const shg_format shg_mat5_format = {.name = "MATLAB v5", .library = "matio"};

#endif
