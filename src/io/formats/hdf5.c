/* HDF5, and MATLAB v7.3, which is HDF5 with reversed axes and a few attributes. The library
 * converts each element to the nearest native type as it reads. */
#include "io/reader.h"

#ifdef SHG_WITH_HDF5

#include <stdio.h>
#include <stdlib.h>

#include "io/formats/hdf5.h"

enum { MAX_DEPTH = 64, MIN_LINK_BUDGET = 1 << 18 };

typedef struct {
    shg_hdf5_watch watch;
    hid_t file, link_access;
    const shg_array *array; /* the one read last, whose dataset stays open to keep its chunks */
    hid_t dataset, memory_type;
    hid_t *others; /* the other files that hold its values */
    int64_t other_count;
} archive;

#if H5_VERSION_GE(1, 12, 0)
typedef H5O_info2_t object_info;
#define get_object_info(object, info) H5Oget_info3(object, info, H5O_INFO_BASIC)
#define is_same_place(a, b) (memcmp(&(a).token, &(b).token, sizeof(H5O_token_t)) == 0)
#else
typedef H5O_info_t object_info;
#define get_object_info(object, info) H5Oget_info2(object, info, H5O_INFO_BASIC)
#define is_same_place(a, b) ((a).addr == (b).addr)
#endif

/* A walk over every path in the file. H5Lvisit() would pass over a group that is behind a soft or
 * external link, or that has a second name. */
typedef struct {
    shg_reader *reader;
    const char *prefix;
    int depth;
    object_info ancestors[MAX_DEPTH];
    int64_t links_left; /* groups that link to each other can have exponentially many paths */
    bool netcdf;        /* netCDF-4 has left its marks */
} walk;

static bool fail_with_cause(shg_reader *reader, const char *name) {
    shg_text cause = shg_hdf5_cause();
    if (name) return shg_reader_fail(reader, "array '%s': %s", name, cause.chars);
    return shg_reader_fail(reader, "HDF5 reports: %s", cause.chars);
}

/* Empty if the object has no such text. */
static shg_text text_attribute(hid_t object, const char *name) {
    shg_attribute found;
    shg_text text = {""};
    shg_hdf5_attribute(&object, name, &found);
    if (found.count == 1 && found.is_text) shg_text_add(&text, "%s", found.text);
    return text;
}

static bool is_numeric_class(const char *name) {
    return !*name || strcmp(name, "double") == 0 || strcmp(name, "single") == 0 ||
           strcmp(name, "logical") == 0 || strncmp(name + (*name == 'u'), "int", 3) == 0;
}

/* Gives the number of axes, or -1 if there is no shape. */
static int shape_of(hid_t dataset, bool matlab, int64_t shape[H5S_MAX_RANK]) {
    hsize_t sizes[H5S_MAX_RANK] = {0};
    hid_t space = H5Dget_space(dataset);
    bool shaped = H5Sget_simple_extent_type(space) != H5S_NULL &&
                  H5Sget_simple_extent_ndims(space) <= H5S_MAX_RANK;
    int ndim = shaped ? H5Sget_simple_extent_dims(space, sizes, NULL) : -1;
    shg_hdf5_release(space);
    for (int d = 0; d < ndim; d++) shape[d] = (int64_t)sizes[matlab ? ndim - 1 - d : d];
    if (!matlab || H5Aexists(dataset, "MATLAB_empty") <= 0) return ndim;
    /* The dataset of an empty MATLAB array holds its shape. */
    if (ndim != 1 || sizes[0] > H5S_MAX_RANK ||
        H5Dread(dataset, H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, shape) < 0)
        return -1;
    for (hsize_t d = 0; d < sizes[0]; d++)
        if (shape[d] == 0) return (int)sizes[0];
    return -1;
}

static bool list_dataset(shg_reader *reader, const char *name, hid_t dataset, hid_t type) {
    bool matlab = reader->format == &shg_mat73_format;
    shg_text class = matlab ? text_attribute(dataset, "MATLAB_class") : (shg_text){""};
    shg_element element = {0};
    int64_t shape[H5S_MAX_RANK] = {0};
    bool numeric = shg_hdf5_element(type, &element),
         sound = numeric && shg_hdf5_type_is_sound(type);
    int ndim = sound || !matlab ? shape_of(dataset, matlab, shape) : 0;
    /* The class is the true type of a logical array, and of an empty one. */
    if (strcmp(class.chars, "logical") == 0) element.number = SHG_NUMBER_BOOL;
    if (strcmp(class.chars, "single") == 0) element.number = SHG_NUMBER_F32;
    if (strcmp(class.chars, "double") == 0) element.number = SHG_NUMBER_F64;
    shg_array *array = shg_reader_add(reader, name, element, ndim < 0 ? 0 : ndim, shape);
    if (!array) return false;
    array->column_major = matlab;
    array->coordinate = strcmp(text_attribute(dataset, "CLASS").chars, "DIMENSION_SCALE") == 0;
    if (H5Tget_class(type) == H5T_FLOAT && H5Tget_size(type) == 2) array->info.stored = "float16";
    if (!is_numeric_class(class.chars))
        return shg_array_refuse(reader, array, "its MATLAB class is %s", class.chars);
    if (!numeric) return shg_array_refuse(reader, array, "its elements are not numbers");
    if (ndim < 0) return shg_array_refuse(reader, array, "it has no shape");
    bool ok = sound || shg_array_refuse(reader, array,
                                        "it is damaged: no number is stored as its %zu bytes are",
                                        H5Tget_size(type));
    ok = ok && (array->info.problem || shg_hdf5_note_storage(reader, array, dataset, type)) &&
         shg_array_take_attributes(reader, array, shg_hdf5_attribute, &dataset);
    array->broken = array->info.problem != NULL;
    return ok;
}

/* netCDF-4 stores a dimension that has no coordinates as a dataset with no values. */
static bool visit_dataset(walk *w, const char *name, hid_t dataset) {
    static const char dimension[] = "This is a netCDF dimension but not a netCDF variable";
    bool empty = strncmp(text_attribute(dataset, "NAME").chars, dimension, strlen(dimension)) == 0;
    w->netcdf = w->netcdf || empty || H5Aexists(dataset, "_Netcdf4Dimid") > 0;
    if (empty) return true;
    hid_t type = H5Dget_type(dataset);
    bool ok = list_dataset(w->reader, name, dataset, type);
    shg_hdf5_release(type);
    return ok;
}

static shg_text link_target(hid_t group, const char *name, const H5L_info_t *link) {
    shg_text target = {""};
    char value[sizeof target.chars] = "";
    const char *file = NULL, *path = value;
    if (link->u.val_size < sizeof value &&
        H5Lget_val(group, name, value, sizeof value - 1, H5P_DEFAULT) >= 0 &&
        link->type == H5L_TYPE_EXTERNAL)
        H5Lunpack_elink_val(value, link->u.val_size, NULL, &file, &path);
    shg_text_add(&target, "'%s'%s%s", path, file ? " in " : "", file ? file : "");
    return target;
}

static bool list_unopened(shg_reader *reader, const char *path, hid_t group, const char *name,
                          const H5L_info_t *link) {
    shg_text cause = shg_hdf5_cause();
    shg_array *array = shg_reader_add(reader, path, (shg_element){0}, 0, NULL);
    if (!array) return false;
    array->broken = true;
    if (link->type != H5L_TYPE_HARD)
        return shg_array_refuse(reader, array, "it is a broken link to %s",
                                link_target(group, name, link).chars);
    return shg_array_refuse(reader, array, "it is damaged, or too new for HDF5 %d.%d: %s",
                            H5_VERS_MAJOR, H5_VERS_MINOR, cause.chars);
}

static herr_t visit_link(hid_t group, const char *name, const H5L_info_t *link, void *data);

static bool visit_group(walk *w, const char *path, hid_t group) {
    object_info info;
    if (get_object_info(group, &info) < 0) return fail_with_cause(w->reader, NULL);
    for (int i = 0; i < w->depth; i++)
        if (w->ancestors[i].fileno == info.fileno && is_same_place(w->ancestors[i], info))
            return true;
    if (w->depth == MAX_DEPTH)
        return shg_reader_fail(w->reader, "its groups nest more than %d deep", MAX_DEPTH);
    const char *prefix = w->prefix;
    w->prefix = path;
    w->ancestors[w->depth++] = info;
    herr_t result = H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, visit_link, w);
    w->depth--;
    w->prefix = prefix;
    return result == 0 || (result < 0 && fail_with_cause(w->reader, NULL));
}

/* A result above zero ends the walk with the reader failed. */
static herr_t visit_link(hid_t group, const char *name, const H5L_info_t *link, void *data) {
    walk *w = data;
    shg_reader *reader = w->reader;
    /* MATLAB keeps its own groups under such names. */
    if (reader->format == &shg_mat73_format && w->depth == 1 && *name == '#') return 0;
    if (w->links_left-- == 0) return !shg_reader_fail(reader, "its links make too many paths");
    char *path = NULL;
    if (asprintf(&path, "%s%s%s", w->prefix, w->depth > 1 ? "/" : "", name) < 0)
        return !shg_reader_out_of_memory(reader, (int64_t)strlen(name));
    hid_t object = H5Oopen(group, name, ((archive *)reader->state)->link_access);
    bool ok = object < 0                           ? list_unopened(reader, path, group, name, link)
              : H5Iget_type(object) == H5I_DATASET ? visit_dataset(w, path, object)
              : H5Iget_type(object) == H5I_GROUP   ? visit_group(w, path, object)
                                                   : true;
    shg_hdf5_release(object);
    free(path);
    return !ok;
}

static bool open_hdf5(shg_reader *reader) {
    archive *state = reader->state = shg_reader_alloc(reader, sizeof *state);
    if (!state) return false;
    shg_hdf5_reporting old = shg_hdf5_silence();
    shg_hdf5_watch_begin(&state->watch);
    state->file = shg_hdf5_open_file(reader->path, &reader->lockless);
    walk w = {reader, "", .links_left = shg_max_i64(MIN_LINK_BUDGET, reader->size / 16)};
    bool ok = state->file >= 0 || fail_with_cause(reader, NULL);
    state->link_access = shg_hdf5_link_access(reader->lockless);
    ok = ok && visit_group(&w, "", state->file);
    reader->is_netcdf4 = ok && (w.netcdf || H5Aexists(state->file, "_NCProperties") > 0 ||
                                H5Aexists(state->file, "_nc3_strict") > 0);
    shg_hdf5_restore(old);
    return ok;
}

static void close_dataset(archive *state) {
    shg_hdf5_release(state->memory_type);
    shg_hdf5_release(state->dataset);
    while (state->other_count > 0) shg_hdf5_release(state->others[--state->other_count]);
    free(state->others);
    state->others = NULL;
    state->memory_type = state->dataset = 0;
    state->array = NULL;
}

/* HDF5 gives zeros for a virtual data set's source that it fails to open, as when it runs out of
 * descriptors. It cannot fail on one that is open already. */
static bool hold_other_files(shg_reader *reader, archive *state, const shg_array *array) {
    int64_t count = 0;
    for (const shg_needed_file *file = array->needs; file; file = file->next) count++;
    state->others = shg_reader_alloc(reader, count * (int64_t)sizeof *state->others);
    for (const shg_needed_file *file = array->needs; state->others && file; file = file->next) {
        if (!file->is_hdf5) continue;
        hid_t other = state->others[state->other_count++] =
            shg_hdf5_open_file(file->path, &(bool){false});
        if (other < 0)
            return shg_reader_fail(reader, "array '%s': %s can no longer be opened: %s",
                                   array->info.name, file->path, shg_hdf5_cause().chars);
    }
    return state->others != NULL;
}

static bool open_dataset(shg_reader *reader, const shg_array *array) {
    archive *state = reader->state;
    if (state->array == array) return true;
    close_dataset(state);
    if (array->needs && !hold_other_files(reader, state, array)) return false;
    state->dataset = H5Dopen2(state->file, array->info.name, state->link_access);
    if (state->dataset < 0) return fail_with_cause(reader, array->info.name);
    hid_t type = H5Dget_type(state->dataset);
    state->memory_type = shg_hdf5_memory_type(type, array->element);
    shg_hdf5_release(type);
    state->array = array;
    return true;
}

static bool read_selection(shg_reader *reader, const shg_hyperslab *slab, void *to) {
    const archive *state = reader->state;
    int ndim = (int)state->array->info.shape.count;
    hsize_t start[SHG_MAX_DIMS], count[SHG_MAX_DIMS], step[SHG_MAX_DIMS];
    for (int d = 0; d < SHG_MAX_DIMS; d++) {
        start[d] = (hsize_t)slab->start[d];
        count[d] = (hsize_t)slab->count[d];
        step[d] = (hsize_t)slab->step[d];
    }
    hid_t stored = H5Dget_space(state->dataset), dense = H5Screate_simple(ndim, count, NULL);
    bool ok =
        (ndim == 0 || H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, step, count, NULL) >= 0) &&
        H5Dread(state->dataset, state->memory_type, dense, stored, H5P_DEFAULT, to) >= 0;
    if (!ok) fail_with_cause(reader, state->array->info.name);
    shg_hdf5_release(dense);
    shg_hdf5_release(stored);
    return ok;
}

static bool read_hdf5(shg_reader *reader, const shg_array *array, const shg_hyperslab *slab,
                      void *to) {
    if (((archive *)reader->state)->watch.closed && !shg_reader_reopen(reader)) return false;
    shg_hdf5_reporting old = shg_hdf5_silence();
    bool ok = open_dataset(reader, array) && read_selection(reader, slab, to);
    shg_hdf5_restore(old);
    return ok;
}

static void get_attribute(const shg_reader *reader, const char *path, const char *name,
                          shg_attribute *found) {
    shg_hdf5_reporting old = shg_hdf5_silence();
    hid_t object = H5Oopen(((const archive *)reader->state)->file, path, H5P_DEFAULT);
    shg_hdf5_attribute(&object, name, found);
    shg_hdf5_release(object);
    shg_hdf5_restore(old);
}

static herr_t add_member(hid_t group, const char *name, const H5L_info_t *link, void *found) {
    (void)group, (void)link;
    return !shg_attribute_add_text(found, name, strlen(name));
}

static void get_members(const shg_reader *reader, const char *group, shg_attribute *found) {
    shg_hdf5_reporting old = shg_hdf5_silence();
    shg_attribute_clear(found);
    H5Literate_by_name(((const archive *)reader->state)->file, group, H5_INDEX_NAME, H5_ITER_INC,
                       NULL, add_member, found, H5P_DEFAULT);
    shg_hdf5_restore(old);
}

static void close_hdf5(shg_reader *reader) {
    archive *state = reader->state;
    if (!state->watch.closed) {
        shg_hdf5_reporting old = shg_hdf5_silence();
        close_dataset(state);
        shg_hdf5_release(state->link_access);
        shg_hdf5_release(state->file);
        shg_hdf5_watch_end(&state->watch);
        shg_hdf5_restore(old);
    }
    free(state);
}

const shg_format shg_hdf5_format = {.name = "HDF5",
                                    .open = open_hdf5,
                                    .read = read_hdf5,
                                    .attribute = get_attribute,
                                    .members = get_members,
                                    .close = close_hdf5};
const shg_format shg_mat73_format = {
    .name = "MATLAB v7.3", .open = open_hdf5, .read = read_hdf5, .close = close_hdf5};

#else

const shg_format shg_hdf5_format = {.name = "HDF5", .library = "HDF5"};
const shg_format shg_mat73_format = {.name = "MATLAB v7.3", .library = "HDF5"};

#endif
