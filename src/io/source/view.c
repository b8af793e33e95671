/* source   = path [":" name {"," name}] {"[" index {"," index} "]" | "@" axis {"," axis}}
 * index    = integer | [integer] ":" [integer] [":" [integer]] | "..." | "None" */
#include "io/source/view.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

size_t shg_source_path_length(const char *source) {
    char path[PATH_MAX];
    struct stat facts;
    for (size_t length = strnlen(source, sizeof path - 1); length > 0; length--) {
        if (!strchr(":[@", source[length])) continue; /* the terminator matches too */
        memcpy(path, source, length);
        path[length] = 0;
        if (stat(path, &facts) == 0 && (!S_ISDIR(facts.st_mode) || !source[length])) return length;
    }
    return strlen(source);
}

static bool take(const char **at, const char *word) {
    while (**at == ' ') ++*at;
    if (strncmp(*at, word, strlen(word)) != 0) return false;
    *at += strlen(word);
    return true;
}

/* Values are clamped far beyond any size, where sums of them cannot overflow. */
static bool take_integer(const char **at, int64_t *value) {
    const int64_t far = 4 * SHG_FILE_MAX_ELEMENTS;
    char *end = NULL;
    int64_t found = strtoll(*at, &end, 10);
    if (end == *at) return false;
    *value = shg_max_i64(-far, shg_min_i64(found, far));
    *at = end;
    return true;
}

static bool expected(const shg_view *view, const char *what, const char *at) {
    return *at ? shg_reader_fail(view->reader, "expected %s at '%s'", what, at)
               : shg_reader_fail(view->reader, "expected %s at its end", what);
}

static shg_array *array_at(const shg_view *view, int64_t channel, int64_t group) {
    return &view->reader->arrays[view->arrays[channel * view->groups + group]];
}

/* The length of the name at `at`. One that the file has may contain the syntax's own characters. */
static size_t name_length(const shg_reader *reader, const char *at) {
    size_t longest = strcspn(at, ",[@");
    for (int64_t i = 0; i < reader->count; i++) {
        const char *name = reader->arrays[i].info.name;
        size_t length = strlen(name);
        if (length > longest && strncmp(at, name, length) == 0 && strchr(",[@", at[length]))
            longest = length;
    }
    return longest;
}

static bool matches(const char *pattern, const shg_array *array) {
    return fnmatch(pattern, array->info.name, FNM_PATHNAME | FNM_NOESCAPE) == 0;
}

/* Makes room for one more channel, of `groups` arrays. */
static int64_t *add_channel(shg_view *view, int64_t groups) {
    int64_t bytes = (view->channels + 1) * groups * (int64_t)sizeof(int64_t);
    int64_t *arrays = realloc(view->arrays, (size_t)bytes);
    if (!arrays) {
        shg_reader_out_of_memory(view->reader, bytes);
        return NULL;
    }
    view->arrays = arrays;
    view->groups = groups;
    return arrays + view->channels++ * groups;
}

static bool add_name(shg_view *view, const char *name, bool *stacked) {
    shg_reader *reader = view->reader;
    if (*name == '/' && !shg_reader_find(reader, name)) name++; /* as HDF5 writes paths */
    bool pattern = strchr(name, '*') && !shg_reader_find(reader, name);
    const shg_array *only = pattern ? NULL : shg_reader_need(reader, name);
    int64_t groups = only != NULL;
    for (int64_t i = 0; pattern && i < reader->count; i++)
        groups += matches(name, &reader->arrays[i]);
    if (groups == 0)
        return pattern && shg_reader_fail(reader, "no array matches '%s'; it has %s", name,
                                          shg_reader_names(reader).chars);
    if (view->channels > 0 && groups != view->groups)
        return shg_reader_fail(reader,
                               "'%s' names %" PRId64 " arrays, but the name before it %" PRId64,
                               name, groups, view->groups);
    int64_t *places = add_channel(view, groups);
    if (places && only) *places = only - reader->arrays;
    for (int64_t i = 0; places && pattern && i < reader->count; i++)
        if (matches(name, &reader->arrays[i])) *places++ = i;
    *stacked |= pattern;
    return places != NULL;
}

static bool take_names(shg_view *view, const char **at, bool *stacked) {
    do {
        size_t length = name_length(view->reader, *at);
        char *name = strndup(*at, length);
        if (!name) return shg_reader_out_of_memory(view->reader, (int64_t)length);
        bool ok = add_name(view, name, stacked);
        free(name);
        if (!ok) return false;
        *at += length;
    } while (**at == ',' && take(at, ","));
    return true;
}

/* With no name, a file must have one array, or just one that can be read. */
static bool take_only_array(shg_view *view, bool *stacked) {
    shg_reader *reader = view->reader;
    int64_t readable = 0, place = 0;
    for (int64_t i = 0; i < reader->count; i++)
        if (!reader->arrays[i].info.problem && readable++ == 0) place = i;
    if (readable == 1 || reader->count == 1)
        return add_name(view, reader->arrays[place].info.name, stacked);
    return shg_reader_fail(reader, "%sit has %s",
                           readable ? "name an array, as FILE:NAME; "
                                    : "nothing in it can be read; ",
                           shg_reader_names(reader).chars);
}

static bool add_axis(shg_view *view, int along, int64_t size) {
    if (view->shape.count == SHG_MAX_DIMS)
        return shg_reader_fail(view->reader, "it would have more than %d axes", SHG_MAX_DIMS);
    view->along[view->shape.count] = along;
    view->shape.at[view->shape.count++] = size;
    return true;
}

static bool check_alike(shg_view *view) {
    const shg_array_info *first = &array_at(view, 0, 0)->info;
    int64_t count = 1, arrays = view->channels * view->groups;
    view->dtype = first->dtype;
    for (int64_t i = 0; i < arrays; i++) {
        const shg_array_info *other = &array_at(view, 0, i)->info;
        if (other->problem) return shg_reader_need(view->reader, other->name) != NULL;
        if (memcmp(&other->shape, &first->shape, sizeof first->shape) != 0)
            return shg_reader_fail(
                view->reader,
                "'%s' is %s and '%s' is %s, but arrays that are "
                "joined must have one shape",
                first->name, shg_shape_text((int)first->shape.count, first->shape.at).chars,
                other->name, shg_shape_text((int)other->shape.count, other->shape.at).chars);
        view->dtype = shg_promote(view->dtype, other->dtype);
    }
    for (int d = 0; d < first->shape.count; d++) count *= shg_max_i64(first->shape.at[d], 1);
    return count <= SHG_FILE_MAX_ELEMENTS / arrays ||
           shg_reader_fail(view->reader, "it would have more than 2^56 elements");
}

/* The groups come first, and the channels after the first axis. */
static bool set_axes(shg_view *view, bool stacked) {
    shg_dims own = array_at(view, 0, 0)->info.shape;
    int d = 0;
    if (stacked)
        add_axis(view, SHG_AXIS_GROUP, view->groups);
    else if (own.count > 0)
        add_axis(view, 0, own.at[d++]);
    if (view->channels > 1) add_axis(view, SHG_AXIS_CHANNEL, view->channels);
    for (; d < own.count; d++)
        if (!add_axis(view, d, own.at[d])) return false;
    return true;
}

static int64_t clamp_bound(int64_t bound, int64_t size, int64_t step) {
    int64_t low = step < 0 ? -1 : 0;
    return shg_max_i64(low, shg_min_i64(bound < 0 ? bound + size : bound, size + low));
}

/* Applies an integer or a slice to axis `dim` of `old`. */
static bool take_index(shg_view *view, const shg_view *old, int dim, const char **at) {
    int along = old->along[dim];
    int64_t size = old->shape.at[dim], start = 0, stop = 0, step = 1;
    bool has_start = take_integer(at, &start);
    if (!take(at, ":")) {
        if (!has_start) return expected(view, "an index or a slice", *at);
        if (start < -size || start >= size)
            return shg_reader_fail(view->reader,
                                   "index %" PRId64 " is outside axis %d, of size %" PRId64, start,
                                   dim, size);
        view->start[along] += (start < 0 ? start + size : start) * view->step[along];
        return true;
    }
    bool has_stop = take_integer(at, &stop);
    if (take(at, ":") && take_integer(at, &step) && step == 0)
        return shg_reader_fail(view->reader, "a slice's step cannot be 0");
    start = has_start ? clamp_bound(start, size, step) : step < 0 ? size - 1 : 0;
    stop = has_stop ? clamp_bound(stop, size, step) : step < 0 ? -1 : size;
    int64_t count =
        shg_max_i64(0, shg_ceil_div(step < 0 ? start - stop : stop - start, llabs(step)));
    if (count > 0) view->start[along] += start * view->step[along];
    if (count > 1) view->step[along] *= step;
    return add_axis(view, along, count);
}

/* The number of axes that the indices after `at` will use up. */
static int axes_after(const char *at) {
    int count = 0;
    while (take(&at, ",") && count <= SHG_MAX_DIMS) {
        count += !take(&at, "None");
        at += strcspn(at, ",]");
    }
    return count;
}

static bool keep_axes(shg_view *view, const shg_view *old, int *dim, int64_t end) {
    for (; *dim < end; ++*dim)
        if (!add_axis(view, old->along[*dim], old->shape.at[*dim])) return false;
    return true;
}

static bool take_indices(shg_view *view, const char **at) {
    const shg_view old = *view;
    int dim = 0;
    view->shape = SHG_NO_DIMS;
    do {
        bool ok = false;
        if (take(at, "None"))
            ok = add_axis(view, SHG_AXIS_NEW, 1);
        else if (take(at, "..."))
            ok = keep_axes(view, &old, &dim, old.shape.count - axes_after(*at));
        else if (dim < old.shape.count)
            ok = take_index(view, &old, dim++, at);
        else
            shg_reader_fail(view->reader, "there are too many indices for the shape %s",
                            shg_shape_text((int)old.shape.count, old.shape.at).chars);
        if (!ok) return false;
    } while (take(at, ","));
    if (!take(at, "]")) return expected(view, "',' or ']'", *at);
    return keep_axes(view, &old, &dim, old.shape.count);
}

static bool take_order(shg_view *view, const char **at) {
    const shg_view old = *view;
    int64_t ndim = old.shape.count, dim = 0;
    unsigned seen = 0;
    bool valid = true;
    view->shape = SHG_NO_DIMS;
    do {
        if (!take_integer(at, &dim)) return expected(view, "an axis", *at);
        if (dim < 0) dim += ndim;
        valid = dim >= 0 && dim < ndim && !(seen >> dim & 1U) &&
                add_axis(view, old.along[dim], old.shape.at[dim]);
        if (valid) seen |= 1U << dim;
    } while (valid && take(at, ","));
    return (valid && view->shape.count == ndim) ||
           shg_reader_fail(view->reader, "the order after '@' must name each axis of %s once",
                           shg_shape_text((int)ndim, old.shape.at).chars);
}

bool shg_view_open(shg_view *view, shg_reader *reader, const char *text) {
    *view = (shg_view){.reader = reader};
    for (int axis = 0; axis < SHG_AXIS_COUNT; axis++) view->step[axis] = 1;
    bool stacked = false, named = *text == ':' && name_length(reader, ++text) > 0;
    bool ok = (named ? take_names(view, &text, &stacked) : take_only_array(view, &stacked)) &&
              check_alike(view) && set_axes(view, stacked);
    while (ok && *text)
        ok = take(&text, "[")   ? take_indices(view, &text)
             : take(&text, "@") ? take_order(view, &text)
                                : expected(view, "'[' or '@'", text);
    return ok;
}

void shg_view_close(shg_view *view) {
    free(view->arrays);
    view->arrays = NULL;
}

bool shg_view_read(const shg_view *view, const shg_block *to) {
    if (shg_block_count(to) == 0) return true;
    int64_t start[SHG_AXIS_COUNT], count[SHG_AXIS_COUNT], strides[SHG_AXIS_COUNT] = {0};
    for (int axis = 0; axis < SHG_AXIS_COUNT; axis++) {
        start[axis] = view->start[axis];
        count[axis] = 1;
    }
    for (int d = 0; d < to->ndim; d++) {
        int axis = view->along[d];
        start[axis] += to->offset[d] * view->step[axis];
        count[axis] = to->shape[d];
        strides[axis] = to->strides[d];
    }
    shg_block part = {.dtype = to->dtype, .ndim = (int)array_at(view, 0, 0)->info.shape.count};
    memcpy(part.shape, count, sizeof part.shape);
    memcpy(part.strides, strides, sizeof part.strides);
    for (int64_t g = 0; g < count[SHG_AXIS_GROUP]; g++)
        for (int64_t c = 0; c < count[SHG_AXIS_CHANNEL]; c++) {
            int64_t first = g * strides[SHG_AXIS_GROUP] + c * strides[SHG_AXIS_CHANNEL];
            part.data = (char *)to->data + first * shg_dtype_size(to->dtype);
            shg_array *array =
                array_at(view, start[SHG_AXIS_CHANNEL] + c * view->step[SHG_AXIS_CHANNEL],
                         start[SHG_AXIS_GROUP] + g * view->step[SHG_AXIS_GROUP]);
            if (!shg_reader_read(view->reader, array, start, view->step, &part)) return false;
        }
    return true;
}

bool shg_view_has_separate_samples(const shg_view *view) {
    const shg_array *array = array_at(view, 0, 0);
    int axis = view->along[0];
    if (view->reader->format->load) return false;
    return axis >= SHG_MAX_DIMS || (shg_stored_axis(array, axis) == 0 && array->chunk[0] == 1);
}
