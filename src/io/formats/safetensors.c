/* safetensors: the length of a JSON header, the header, and the tensors' elements end to end.
 *
 * The format lacks complex128. We store it as float64 with a last axis of 2, and mark it with a
 * metadata key that is COMPLEX_MARK and the tensor's name. */
#include "io/formats/safetensors.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/checksum.h"

#define METADATA "__metadata__"
#define COMPLEX_MARK "shardgrad.complex128:"
enum { LENGTH_BYTES = 8 };

static const char *const number_names[SHG_NUMBER_COUNT] = {
    "BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "BF16", "F32", "F64"};

static bool parse_type(const char *type, shg_element *element) {
    element->pair = strcmp(type, "C64") == 0;
    for (int i = 0; i < SHG_NUMBER_COUNT; i++)
        if (strcmp(element->pair ? "F32" : type, number_names[i]) == 0) {
            element->number = (shg_number)i;
            return true;
        }
    return false;
}

/* To be freed. Null if memory runs out. */
static char *complex_mark(const char *name) {
    char *key = NULL;
    return asprintf(&key, COMPLEX_MARK "%s", name) < 0 ? NULL : key;
}

static const char *find_metadata(const shg_reader *reader, const char *key) {
    return json_string_value(json_object_get(json_object_get(reader->state, METADATA), key));
}

static bool parse_shape(const json_t *sizes, int64_t shape[SHG_MAX_DIMS + 1]) {
    for (size_t d = 0; d < json_array_size(sizes); d++) {
        const json_t *size = json_array_get(sizes, d);
        if (!json_is_integer(size) || json_integer_value(size) < 0) return false;
        if (d <= SHG_MAX_DIMS) shape[d] = json_integer_value(size);
    }
    return json_is_array(sizes);
}

static bool list_tensor(shg_reader *reader, const char *name, json_t *fields, int64_t data_start) {
    const char *type = NULL;
    json_t *sizes = NULL;
    json_int_t begin = 0, end = 0;
    int64_t shape[SHG_MAX_DIMS + 1] = {0};
    if (json_unpack(fields, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &sizes, "data_offsets",
                    &begin, &end) != 0 ||
        !parse_shape(sizes, shape) || begin < 0 || end < begin)
        return shg_reader_fail(reader, "'%s' lacks a valid dtype, shape or data_offsets", name);
    if (end > reader->size - data_start)
        return shg_reader_fail(reader,
                               "it is truncated: '%s' ends at byte %lld of its data, which "
                               "has %" PRId64,
                               name, end, reader->size - data_start);

    shg_element element = {0};
    bool known = parse_type(type, &element);
    int64_t ndim = (int64_t)json_array_size(sizes);
    if (element.number == SHG_NUMBER_F64 && ndim > 0 && ndim <= SHG_MAX_DIMS + 1 &&
        shape[ndim - 1] == 2) {
        char *mark = complex_mark(name);
        if (!mark) return shg_reader_out_of_memory(reader, (int64_t)strlen(name));
        element.pair = find_metadata(reader, mark) != NULL;
        ndim -= element.pair;
        free(mark);
    }
    shg_array *array = shg_reader_add(reader, name, element, ndim, shape);
    if (!array) return false;
    array->offset = data_start + begin;
    array->entry = end - begin;
    if (!known)
        return shg_array_refuse(reader, array, "its type, %s, is not one that we read", type);
    return array->info.problem || shg_array_bytes(array) == end - begin ||
           shg_reader_fail(reader, "'%s' claims the shape %s of %s, but has %lld bytes", name,
                           shg_shape_text((int)ndim, shape).chars, type, end - begin);
}

static bool parse_header(shg_reader *reader, int64_t length) {
    json_error_t error;
    char *text = shg_reader_alloc(reader, length);
    bool ok = text && shg_reader_fetch(reader, LENGTH_BYTES, text, length);
    if (ok) reader->state = json_loadb(text, (size_t)length, JSON_REJECT_DUPLICATES, &error);
    free(text);
    return ok && (reader->state ||
                  shg_reader_fail(reader, "its header is not valid JSON: %s", error.text));
}

/* The checksum's terms for the metadata, and for each array's type and shape. */
static uint64_t header_checksum(json_t *root) {
    uint64_t sum = 0;
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(json_object_get(root, METADATA), name, value) {
        if (json_is_string(value) && strcmp(name, SHG_CHECKSUM_KEY) != 0)
            sum += shg_checksum_text(name, json_string_value(value));
    }
    json_object_foreach(root, name, value) {
        if (strcmp(name, METADATA) == 0) continue;
        const json_t *shape = json_object_get(value, "shape");
        shg_text form = {""};
        shg_text_add(&form, "%s", json_string_value(json_object_get(value, "dtype")));
        for (size_t d = 0; d < json_array_size(shape); d++)
            shg_text_add(&form, " %lld", json_integer_value(json_array_get(shape, d)));
        sum += shg_checksum_text(name, form.chars);
    }
    return sum;
}

static bool note_checksum(shg_reader *reader) {
    const char *digits = find_metadata(reader, SHG_CHECKSUM_KEY);
    if (!digits) return true;
    if (strlen(digits) != SHG_CHECKSUM_DIGITS || digits[strspn(digits, "0123456789abcdef")])
        return shg_reader_fail(reader, "it is damaged: its checksum is '%s'", digits);
    reader->checksum.stated = true;
    reader->checksum.wanted = strtoull(digits, NULL, 16) - header_checksum(reader->state);
    return true;
}

static bool open_safetensors(shg_reader *reader) {
    uint64_t length = 0;
    if (!shg_reader_fetch(reader, 0, &length, LENGTH_BYTES)) return false;
    if (length > SHG_SAFETENSORS_MAX_HEADER)
        return shg_reader_fail(reader, "its header claims %" PRIu64 " bytes, and the limit is %d",
                               length, SHG_SAFETENSORS_MAX_HEADER);
    int64_t data_start = LENGTH_BYTES + (int64_t)length;
    if (data_start > reader->size)
        return shg_reader_fail(reader, "it is truncated within its header");
    if (!parse_header(reader, (int64_t)length)) return false;
    const char *name = NULL;
    json_t *fields = NULL;
    json_object_foreach(reader->state, name, fields) {
        if (strcmp(name, METADATA) != 0 && !list_tensor(reader, name, fields, data_start))
            return false;
    }
    return note_checksum(reader);
}

static void close_safetensors(shg_reader *reader) {
    json_decref(reader->state);
}

const shg_format shg_safetensors_format = {.name = "safetensors",
                                           .open = open_safetensors,
                                           .metadata = find_metadata,
                                           .close = close_safetensors};

static int64_t entry_bytes(const shg_entry *entry) {
    return shg_product(entry->shape.at, (int)entry->shape.count) * shg_dtype_size(entry->dtype);
}

/* Takes over `value`, which is null if it could not be made. */
static bool put(json_t *object, const char *key, json_t *value, shg_text *why) {
    bool taken = json_object_get(object, key) != NULL;
    if (taken) json_decref(value);
    if (!taken && json_object_set_new(object, key, value) == 0) return true;
    shg_text_add(why, taken ? "the name '%s' is taken" : "'%s' is not UTF-8, or memory ran out",
                 key ? key : "");
    return false;
}

static json_t *describe(const shg_entry *entry) {
    static const char *const types[] = {"F32", "F64", "C64", "F64", "I64", "BOOL"};
    json_t *shape = json_array();
    int failed = 0;
    for (int d = 0; d < entry->shape.count; d++)
        failed |= json_array_append_new(shape, json_integer(entry->shape.at[d]));
    if (entry->dtype == SHG_C128) failed |= json_array_append_new(shape, json_integer(2));
    json_int_t begin = entry->offset, end = begin + entry_bytes(entry);
    json_t *fields = failed ? NULL
                            : json_pack("{s:s, s:O, s:[II]}", "dtype", types[entry->dtype], "shape",
                                        shape, "data_offsets", begin, end);
    json_decref(shape);
    return fields;
}

static bool put_entry(json_t *root, const shg_entry *entry, shg_text *why) {
    if (!put(root, entry->name, describe(entry), why)) return false;
    if (entry->dtype != SHG_C128) return true;
    char *mark = complex_mark(entry->name);
    bool ok = put(json_object_get(root, METADATA), mark, json_string("last axis"), why);
    free(mark);
    return ok;
}

static char *encode(const json_t *root, int64_t *size, shg_text *why) {
    size_t length = json_dumpb(root, NULL, 0, JSON_COMPACT);
    *size = shg_round_up(LENGTH_BYTES + (int64_t)length, SHG_FILE_ALIGNMENT);
    uint64_t padded = (uint64_t)(*size - LENGTH_BYTES);
    if (padded > SHG_SAFETENSORS_MAX_HEADER) {
        shg_text_add(why, "its header would exceed %d bytes", SHG_SAFETENSORS_MAX_HEADER);
        return NULL;
    }
    char *bytes = length ? malloc((size_t)*size) : NULL;
    if (bytes) {
        memcpy(bytes, &padded, LENGTH_BYTES);
        memset(bytes + LENGTH_BYTES, ' ', padded);
        if (json_dumpb(root, bytes + LENGTH_BYTES, length, JSON_COMPACT) == length) return bytes;
    }
    free(bytes);
    shg_text_add(why, "memory ran out");
    return NULL;
}

/* A checksum among the given metadata was copied from another file, and is left out. */
bool shg_safetensors_make_header(shg_safetensors_header *header, const shg_entry *entries,
                                 int count, const shg_metadata *metadata, int metadata_count,
                                 shg_text *why) {
    static const char lead[] = "{\"" METADATA "\":{\"" SHG_CHECKSUM_KEY "\":\"";
    json_t *root = json_object();
    bool ok = put(root, METADATA, json_object(), why);
    json_t *notes = json_object_get(root, METADATA);
    ok = ok && put(notes, SHG_CHECKSUM_KEY, json_string("0000000000000000"), why);
    for (int i = 0; ok && i < metadata_count; i++)
        ok = strcmp(metadata[i].key, SHG_CHECKSUM_KEY) == 0 ||
             put(notes, metadata[i].key, json_string(metadata[i].value), why);
    for (int i = 0; ok && i < count; i++) ok = put_entry(root, &entries[i], why);
    if (ok) {
        header->bytes = encode(root, &header->size, why);
        header->checksum_at = LENGTH_BYTES + (int64_t)strlen(lead);
        header->checksum = header_checksum(root);
    }
    json_decref(root);
    return header->bytes != NULL;
}
