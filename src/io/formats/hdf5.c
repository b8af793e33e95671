/* HDF5, and MATLAB v7.3, which is HDF5 with reversed axes and a few attributes. The library
 * converts each element to the nearest native type as it reads. */
#include "io/reader.h"

#ifdef SHG_WITH_HDF5

#include <hdf5.h>
#include <stdlib.h>

#include "io/formats/lzf.h"

enum {
    CHUNK_CACHE_BYTES = 32 << 20,
    CHUNK_CACHE_SLOTS = 10007,
    LZF_FILTER = 32000,
    MAX_UNWRITTEN_BYTES = 1 << 30
};

typedef struct {
    hid_t file;
    const shg_array *array; /* the one read last, whose dataset stays open to keep its chunks */
    hid_t dataset, memory_type;
} archive;

/* HDF5 prints its errors unless told not to. The caller's own setting is put back afterwards. */
typedef struct {
    H5E_auto2_t report;
    void *data;
} reporting;

static reporting silence(void) {
    reporting old = {0};
    H5Eget_auto2(H5E_DEFAULT, &old.report, &old.data);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    return old;
}

static void restore(reporting old) {
    H5Eset_auto2(H5E_DEFAULT, old.report, old.data);
}

static herr_t note_deepest(unsigned depth, const H5E_error2_t *error, void *text) {
    if (depth == 0 && error->desc) shg_text_add(text, "%s", error->desc);
    return 0;
}

/* Call this straight after the call that failed: the next one clears the cause. */
static shg_text last_cause(void) {
    shg_text cause = {""};
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note_deepest, &cause);
    return cause;
}

static bool fail_with_cause(shg_reader *reader, const char *name) {
    shg_text cause = last_cause();
    if (name) return shg_reader_fail(reader, "array '%s': %s", name, cause.chars);
    return shg_reader_fail(reader, "HDF5 reports: %s", cause.chars);
}

static void release(hid_t id) {
    if (id > 0) H5Idec_ref(id);
}

static size_t lzf_filter(unsigned flags, size_t value_count, const unsigned *values, size_t size,
                         size_t *capacity, void **buffer) {
    (void)value_count, (void)values;
    size_t decoded = flags & H5Z_FLAG_REVERSE ? shg_lzf_decode(NULL, UINT32_MAX, *buffer, size) : 0;
    unsigned char *to = decoded ? H5allocate_memory(decoded, false) : NULL;
    if (!to) return 0;
    shg_lzf_decode(to, decoded, *buffer, size);
    H5free_memory(*buffer);
    *buffer = to;
    *capacity = decoded;
    return decoded;
}

static bool has_filter(H5Z_filter_t filter) {
    static const H5Z_class2_t lzf = {H5Z_CLASS_T_VERS, LZF_FILTER, 0, 1, "lzf", NULL, NULL,
                                     lzf_filter};
    return H5Zfilter_avail(filter) > 0 || (filter == LZF_FILTER && H5Zregister(&lzf) >= 0);
}

static bool number_of(hid_t type, shg_number *number) {
    int64_t bytes = (int64_t)H5Tget_size(type), whole = 1;
    while (whole < bytes && whole < 8) whole *= 2;
    switch (H5Tget_class(type)) {
    case H5T_FLOAT: return shg_number_of('f', shg_max_i64(whole, 4), number);
    case H5T_INTEGER:
        return shg_number_of(H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i', whole, number);
    case H5T_BITFIELD: /* PyTables' bool */ return shg_number_of('b', bytes, number);
    case H5T_ENUM:
        /* h5py's bool */
        if (H5Tget_nmembers(type) == 2 && H5Tget_member_index(type, "FALSE") >= 0 &&
            H5Tget_member_index(type, "TRUE") >= 0 && shg_number_of('b', bytes, number))
            return true;
        return shg_number_of(H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i', bytes, number);
    default: return false;
    }
}

/* The names of a complex type's parts, or null if it is not one. */
static const char *const *part_names(hid_t type) {
    static const char *const names[][2] = {
        {"r", "i"}, {"real", "imag"}, {"re", "im"}, {"Re", "Im"}};
    if (H5Tget_class(type) != H5T_COMPOUND || H5Tget_nmembers(type) != 2) return NULL;
    for (int i = 0; i < SHG_LENGTH(names); i++)
        if (H5Tget_member_index(type, names[i][0]) >= 0 &&
            H5Tget_member_index(type, names[i][1]) >= 0)
            return names[i];
    return NULL;
}

static bool element_of(hid_t type, shg_element *element) {
    element->pair = part_names(type) != NULL;
    if (!element->pair) return number_of(type, &element->number);
    hid_t part = H5Tget_member_type(type, 0);
    bool known = number_of(part, &element->number);
    release(part);
    return known;
}

static hid_t memory_type_for(hid_t type, shg_element element) {
    const hid_t natives[SHG_NUMBER_COUNT] = {
        H5T_NATIVE_UINT8, H5T_NATIVE_INT8,   H5T_NATIVE_INT16,  H5T_NATIVE_INT32,  H5T_NATIVE_INT64,
        H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_UINT32, H5T_NATIVE_UINT64, H5I_INVALID_HID,
        H5I_INVALID_HID,  H5T_NATIVE_FLOAT,  H5T_NATIVE_DOUBLE};
    const char *const *names = part_names(type);
    if (H5Tget_class(type) == H5T_BITFIELD) return H5Tcopy(H5T_NATIVE_B8);
    if (!names) return H5Tcopy(natives[element.number]);
    size_t bytes = (size_t)shg_element_size(element);
    hid_t pair = H5Tcreate(H5T_COMPOUND, bytes);
    H5Tinsert(pair, names[0], 0, natives[element.number]);
    H5Tinsert(pair, names[1], bytes / 2, natives[element.number]);
    return pair;
}

/* Such as "double", "logical" or "char"; empty if the dataset does not say. */
static shg_text matlab_class(hid_t dataset) {
    shg_text name = {""};
    hid_t attribute = H5Aopen(dataset, "MATLAB_class", H5P_DEFAULT);
    hid_t type = H5Aget_type(attribute), space = H5Aget_space(attribute);
    if (H5Tget_class(type) == H5T_STRING && H5Tis_variable_str(type) == 0 &&
        H5Tget_size(type) < sizeof name.chars && H5Sget_simple_extent_npoints(space) == 1)
        H5Aread(attribute, type, name.chars);
    release(space);
    release(type);
    release(attribute);
    return name;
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
    release(space);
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

/* An array may rightly be larger than its file, if it is compressed or only partly written. */
static bool check_size(shg_reader *reader, shg_array *array, hid_t dataset, hid_t type,
                       bool chunked) {
    int64_t count = shg_product(array->info.shape.at, (int)array->info.shape.count);
    bool fits = count <= reader->size / shg_max_i64((int64_t)H5Tget_size(type), 1);
    bool small = shg_array_bytes(array) <= MAX_UNWRITTEN_BYTES;
    if (fits || (chunked && small)) return true;
    if (H5Dget_storage_size(dataset) > 0)
        return chunked || shg_array_refuse(reader, array, "it claims more than the file can hold");
    return small || shg_array_refuse(
                        reader, array, "it claims the shape %s, but was never written",
                        shg_shape_text((int)array->info.shape.count, array->info.shape.at).chars);
}

static bool note_storage(shg_reader *reader, shg_array *array, hid_t dataset, hid_t type) {
    hid_t settings = H5Dget_create_plist(dataset);
    H5D_layout_t layout = H5Pget_layout(settings);
    hsize_t chunk[SHG_MAX_DIMS] = {0};
    if (layout == H5D_CHUNKED) H5Pget_chunk(settings, SHG_MAX_DIMS, chunk);
    for (int d = 0; d < SHG_MAX_DIMS; d++) array->chunk[d] = shg_max_i64((int64_t)chunk[d], 1);
    bool ok = true;
    for (int i = 0; ok && i < H5Pget_nfilters(settings); i++) {
        char name[64] = "";
        H5Z_filter_t filter =
            H5Pget_filter2(settings, (unsigned)i, NULL, NULL, NULL, sizeof name - 1, name, NULL);
        if (!has_filter(filter))
            ok = shg_array_refuse(reader, array,
                                  "it needs HDF5 filter %d (%s); set "
                                  "HDF5_PLUGIN_PATH to a folder that has it",
                                  filter, name);
    }
    bool elsewhere = layout == H5D_VIRTUAL || H5Pget_external_count(settings) > 0;
    release(settings);
    return ok && (elsewhere || check_size(reader, array, dataset, type, layout == H5D_CHUNKED));
}

static bool list_dataset(shg_reader *reader, const char *name, hid_t dataset, hid_t type) {
    bool matlab = reader->format == &shg_mat73_format;
    shg_text class = matlab ? matlab_class(dataset) : (shg_text){""};
    shg_element element = {0};
    int64_t shape[H5S_MAX_RANK] = {0};
    int ndim = shape_of(dataset, matlab, shape);
    bool numeric = element_of(type, &element);
    /* The class is the true type of a logical array, and of an empty one. */
    if (strcmp(class.chars, "logical") == 0) element.number = SHG_NUMBER_BOOL;
    if (strcmp(class.chars, "single") == 0) element.number = SHG_NUMBER_F32;
    if (strcmp(class.chars, "double") == 0) element.number = SHG_NUMBER_F64;
    shg_array *array = shg_reader_add(reader, name, element, ndim < 0 ? 0 : ndim, shape);
    if (!array) return false;
    array->column_major = matlab;
    if (H5Tget_class(type) == H5T_FLOAT && H5Tget_size(type) == 2) array->info.stored = "float16";
    if (!is_numeric_class(class.chars))
        return shg_array_refuse(reader, array, "its MATLAB class is %s", class.chars);
    if (!numeric) return shg_array_refuse(reader, array, "its elements are not numbers");
    if (ndim < 0) return shg_array_refuse(reader, array, "it has no shape");
    return array->info.problem || note_storage(reader, array, dataset, type);
}

static bool list_unopened(shg_reader *reader, const char *name) {
    shg_text cause = last_cause();
    shg_array *array = shg_reader_add(reader, name, (shg_element){0}, 0, NULL);
    return array && shg_array_refuse(reader, array, "it is damaged, or too new for HDF5 %d.%d: %s",
                                     H5_VERS_MAJOR, H5_VERS_MINOR, cause.chars);
}

/* A result above zero ends the visit with the reader failed. */
static herr_t visit_link(hid_t root, const char *name, const H5L_info_t *link, void *data) {
    shg_reader *reader = data;
    if (reader->format == &shg_mat73_format && *name == '#') return 0; /* MATLAB's own groups */
    hid_t object = H5Oopen(root, name, H5P_DEFAULT);
    if (object < 0) return link->type == H5L_TYPE_HARD && !list_unopened(reader, name);
    bool ok = true;
    if (H5Iget_type(object) == H5I_DATASET) {
        hid_t type = H5Dget_type(object);
        ok = list_dataset(reader, name, object, type);
        release(type);
    }
    release(object);
    return !ok;
}

static bool open_hdf5(shg_reader *reader) {
    archive *state = reader->state = shg_reader_alloc(reader, sizeof *state);
    if (!state) return false;
    reporting old = silence();
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_cache(access, 0, CHUNK_CACHE_SLOTS, CHUNK_CACHE_BYTES, 1);
    state->file = H5Fopen(reader->path, H5F_ACC_RDONLY, access);
    herr_t result = state->file < 0
                        ? -1
                        : H5Lvisit(state->file, H5_INDEX_NAME, H5_ITER_NATIVE, visit_link, reader);
    if (result < 0) fail_with_cause(reader, NULL);
    release(access);
    restore(old);
    return result == 0;
}

static void close_dataset(archive *state) {
    release(state->memory_type);
    release(state->dataset);
    *state = (archive){.file = state->file};
}

static bool open_dataset(archive *state, const shg_array *array) {
    if (state->array == array) return true;
    close_dataset(state);
    state->dataset = H5Dopen2(state->file, array->info.name, H5P_DEFAULT);
    if (state->dataset < 0) return false;
    hid_t type = H5Dget_type(state->dataset);
    state->memory_type = memory_type_for(type, array->element);
    release(type);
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
    release(dense);
    release(stored);
    return ok;
}

static bool read_hdf5(shg_reader *reader, const shg_array *array, const shg_hyperslab *slab,
                      void *to) {
    reporting old = silence();
    bool ok = open_dataset(reader->state, array) ? read_selection(reader, slab, to)
                                                 : fail_with_cause(reader, array->info.name);
    restore(old);
    return ok;
}

static void close_hdf5(shg_reader *reader) {
    archive *state = reader->state;
    reporting old = silence();
    close_dataset(state);
    release(state->file);
    restore(old);
    free(state);
}

const shg_format shg_hdf5_format = {
    .name = "HDF5", .open = open_hdf5, .read = read_hdf5, .close = close_hdf5};
const shg_format shg_mat73_format = {
    .name = "MATLAB v7.3", .open = open_hdf5, .read = read_hdf5, .close = close_hdf5};

#else

const shg_format shg_hdf5_format = {.name = "HDF5", .library = "HDF5"};
const shg_format shg_mat73_format = {.name = "MATLAB v7.3", .library = "HDF5"};

#endif
