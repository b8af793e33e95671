/* A source's names: one array, a pattern that stacks several, or a list that makes channels. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/source/syntax.h"
#include "io/source/well.h"

enum { MAX_LABELS = 4096 };

/* The length of the longest name that the file has at `at`. It may hold the syntax's characters. */
static size_t known_length(const shg_reader *reader, const char *at, const char *ends) {
    size_t longest = 0;
    for (int64_t i = 0; i < reader->count; i++) {
        const char *name = reader->arrays[i].info.name;
        size_t length = strlen(name);
        if (length > longest && strncmp(at, name, length) == 0 && strchr(ends, at[length]))
            longest = length;
    }
    return longest;
}

static shg_view *view_named(shg_reader *reader, const char *name) {
    shg_array *array = shg_reader_need(reader, name);
    return array ? shg_view_of(reader, array) : NULL;
}

/* A broken link matches if something below it could have, so that its samples are not left out. */
static bool matches(char *pattern, const shg_array *array) {
    const int flags = FNM_PATHNAME | FNM_NOESCAPE;
    bool found = fnmatch(pattern, array->info.name, flags) == 0;
    for (char *slash = pattern; !found && array->broken && (slash = strchr(slash, '/'));) {
        *slash = 0;
        found = fnmatch(pattern, array->info.name, flags) == 0;
        *slash++ = '/';
    }
    return found;
}

static shg_view *stack_matches(shg_reader *reader, char *pattern) {
    shg_view *stack = shg_view_join(reader, 0);
    bool ok = stack != NULL;
    for (int64_t i = 0; ok && i < reader->count; i++) {
        if (!matches(pattern, &reader->arrays[i])) continue;
        const char *name = reader->arrays[i].info.name;
        shg_view *part = view_named(reader, name);
        ok = part && shg_view_entitle(reader, part, name) &&
             shg_view_insert_axis(reader, part, 0, 1);
        if (!ok) shg_view_free(part);
        ok = ok && shg_view_append(reader, stack, part);
    }
    if (ok && stack->count == 0)
        ok = shg_reader_fail(reader, "no array matches '%s'; it has %s", pattern,
                             shg_reader_names(reader).chars);
    if (!ok) shg_view_free(stack);
    return ok ? stack : NULL;
}

/* With no name, a file must have one array, or just one that holds data and can be read. */
static shg_view *view_unnamed(shg_reader *reader) {
    if (shg_is_well_file(reader)) return shg_well_view(reader);
    int64_t readable = 0, data = 0, last_readable = 0, last_data = 0;
    for (int64_t i = 0; i < reader->count; i++) {
        const shg_array *array = &reader->arrays[i];
        /* An array that is numeric but broken may be the very one that is meant. */
        if (array->info.problem && !array->broken) continue;
        readable++;
        last_readable = i;
        data += !array->coordinate;
        if (!array->coordinate) last_data = i;
    }
    if (data == 1 || readable == 1 || reader->count == 1)
        return view_named(reader, reader->arrays[data == 1 ? last_data : last_readable].info.name);
    shg_reader_fail(reader, "%sit has %s",
                    readable ? "name an array, as FILE:NAME; " : "nothing in it can be read; ",
                    shg_reader_names(reader).chars);
    return NULL;
}

/* One name of a list, with the text that it and its own edits take. */
typedef struct {
    shg_view *view;
    const char *text;
    int length;
    bool stacked, edited;
} item;

static item take_name(shg_reader *reader, const char **at, const char *ends) {
    size_t length = strcspn(*at, ends), known = known_length(reader, *at, ends);
    item found = {.text = *at, .length = (int)(known > length ? known : length)};
    char *copy = strndup(*at, (size_t)found.length), *name = copy;
    if (!copy) {
        shg_reader_out_of_memory(reader, found.length);
        return found;
    }
    *at += found.length;
    if (*name == '/' && !shg_reader_find(reader, name)) name++; /* as HDF5 writes paths */
    found.stacked = strchr(name, '*') && !shg_reader_find(reader, name);
    found.view = found.stacked ? stack_matches(reader, name)
                 : *copy       ? view_named(reader, name)
                               : view_unnamed(reader);
    free(copy);
    return found;
}

/* A plain name among patterns counts as a pattern with one match. */
static shg_dims array_shape(const item *name) {
    return name->stacked && !name->edited ? name->view->parts[0]->base : name->view->map.shape;
}

/* Edits after the last name are those of the whole list, as long as the list makes sense without
 * them: no other name has its own, and the arrays have one shape. */
static bool last_edits_are_own(const item *items, int count) {
    shg_dims first = array_shape(items);
    for (int i = 0; i < count; i++) {
        shg_dims shape = array_shape(&items[i]);
        if (items[i].edited || memcmp(&shape, &first, sizeof first) != 0) return true;
    }
    return false;
}

static bool match_stacks(shg_reader *reader, item *items, int count) {
    bool stacked = false;
    for (int i = 0; i < count; i++) {
        if (items[i].edited) return true;
        stacked |= items[i].stacked;
    }
    for (int i = 0; stacked && i < count; i++) {
        if (!items[i].stacked && !shg_view_insert_axis(reader, items[i].view, 0, 1)) return false;
        int64_t own = items[i].view->map.shape.at[0], first = items->view->map.shape.at[0];
        if (own != first)
            return shg_reader_fail(
                reader, "'%.*s' names %" PRId64 " arrays, but the name before it %" PRId64,
                items[i].length, items[i].text, own, first);
    }
    return true;
}

static shg_text text_of(const item *name) {
    shg_text text = {""};
    shg_text_add(&text, "%.*s", name->length, name->text);
    return text;
}

static bool label_channels(shg_reader *reader, shg_view *join, const item *items) {
    if (!(join->axis_names[join->axis] = shg_reader_copy_text(reader, "channel"))) return false;
    if (join->base.at[join->axis] > MAX_LABELS) return true;
    if (!shg_view_add_labels(reader, join)) return false;
    for (int64_t i = 0, channel = 0; i < join->count; i++) {
        int64_t count = join->parts[i]->map.shape.at[join->axis];
        for (int64_t c = 0; c < count; c++) {
            shg_text label = text_of(&items[i]);
            if (count > 1) shg_text_add(&label, "_%" PRId64, c);
            if (!(join->labels[channel++] = shg_reader_copy_text(reader, label.chars)))
                return false;
        }
    }
    return true;
}

/* Those with the fewest axes are one channel each, and the others have theirs on axis 1 already. */
static shg_view *join_channels(shg_reader *reader, item *items, int count) {
    if (!match_stacks(reader, items, count)) return NULL;
    int64_t fewest = SHG_MAX_DIMS;
    for (int i = 0; i < count; i++) fewest = shg_min_i64(fewest, items[i].view->map.shape.count);
    shg_view *join = shg_view_join(reader, fewest > 0);
    bool ok = join != NULL;
    for (int i = 0; ok && i < count; i++) {
        shg_view *part = items[i].view;
        ok = shg_view_entitle(reader, part, text_of(&items[i]).chars) &&
             (part->map.shape.count > fewest || shg_view_insert_axis(reader, part, join->axis, 1));
        if (ok) items[i].view = NULL;
        ok = ok && shg_view_append(reader, join, part);
    }
    ok = ok && label_channels(reader, join, items);
    if (!ok) shg_view_free(join);
    return ok ? join : NULL;
}

/* Fills `items`, and counts them even if it fails. */
static bool take_list(shg_reader *reader, const char **at, bool enclosed, item *items, int *count) {
    for (bool more = true; more; *at += more) {
        item *name = &items[(*count)++];
        *name = take_name(reader, at, enclosed ? ",[@)" : ",[@");
        if (!name->view) return false;
        more = *shg_skip_edits(*at) == ',';
        if (!more && !enclosed && !last_edits_are_own(items, *count)) break;
        const char *start = *at;
        if (!shg_take_edits(reader, name->view, at, !more && !enclosed)) return false;
        name->edited = *at != start;
        name->length += (int)(*at - start);
        more = **at == ',';
    }
    if (enclosed && **at != ')') return shg_reader_fail(reader, "expected ',' or ')' at '%s'", *at);
    *at += enclosed;
    return true;
}

shg_view *shg_parse_names(shg_reader *reader, const char **text) {
    if (**text != ':') return view_unnamed(reader);
    ++*text;
    bool enclosed = **text == '(' && known_length(reader, *text, ",[@") == 0;
    *text += enclosed;
    int64_t capacity = 1;
    for (const char *at = *text; *at; at++) capacity += *at == ',';
    item *items = shg_reader_alloc(reader, capacity * (int64_t)sizeof *items);
    int count = 0;
    shg_view *view = NULL;
    if (items && take_list(reader, text, enclosed, items, &count)) {
        view = count > 1 ? join_channels(reader, items, count) : items->view;
        if (count == 1) items->view = NULL;
    }
    for (int i = 0; i < count; i++) shg_view_free(items[i].view);
    free(items);
    return view;
}
