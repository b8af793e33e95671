/* Whether an HDF5 array's values are all there.
 *
 * HDF5 gives the fill value, with no error, for a virtual data set's missing sources and for
 * whatever lies beyond the end of a file. So we find those files ourselves, as it would. */
#include "io/reader.h"

#ifdef SHG_WITH_HDF5

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "io/formats/hdf5.h"

enum { MAX_UNWRITTEN_BYTES = 1 << 30, MAX_NESTING = 8 };

typedef struct {
    shg_reader *reader;
    shg_array *array;
    int64_t first, last; /* the indices, on the array's first stored axis, that are in question */
    int depth;
} inquiry;

typedef struct {
    char chars[PATH_MAX];
} path_text;

static bool check_elsewhere(inquiry asked, hid_t dataset);

/* An array may rightly be larger than its file, if it is compressed or only partly written. */
static bool check_size(shg_reader *reader, shg_array *array, hid_t dataset, hid_t type,
                       bool chunked) {
    int64_t count = shg_product(array->info.shape.at, (int)array->info.shape.count);
    hsize_t file_size = 0; /* behind an external link, this is not the reader's file */
    hid_t file = H5Iget_file_id(dataset);
    H5Fget_filesize(file, &file_size);
    shg_hdf5_release(file);
    bool fits = count <= (int64_t)file_size / shg_max_i64((int64_t)H5Tget_size(type), 1);
    bool small = shg_array_bytes(array) <= MAX_UNWRITTEN_BYTES;
    int64_t stored = chunked && (fits || small) ? 0 : (int64_t)H5Dget_storage_size(dataset);
    if (!chunked && stored > 0 && stored / shg_max_i64((int64_t)H5Tget_size(type), 1) < count)
        return shg_array_refuse(reader, array, "it is damaged: it claims more than it stores");
    if (fits || (chunked && small)) return true;
    if (stored > 0)
        return chunked || shg_array_refuse(reader, array, "it claims more than the file can hold");
    return small || shg_array_refuse(
                        reader, array, "it claims the shape %s, but was never written",
                        shg_shape_text((int)array->info.shape.count, array->info.shape.at).chars);
}

/* With `bytes` below zero, it is an HDF5 file, which must stay as long as it is now. */
static bool need_file(inquiry asked, const char *path, int64_t bytes) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return shg_array_refuse(asked.reader, asked.array, "its values are in %s, which is missing",
                                path);
    if (facts.st_size < bytes)
        return shg_array_refuse(asked.reader, asked.array,
                                "its values are in %s, which is truncated: it has %" PRId64
                                " of %" PRId64 " bytes",
                                path, (int64_t)facts.st_size, bytes);
    if (!shg_array_needs_file(asked.reader, asked.array, path, bytes < 0 ? facts.st_size : bytes,
                              asked.first, asked.last))
        return false;
    asked.array->needs->is_hdf5 = bytes < 0;
    return true;
}

static path_text joined(const char *folder, int length, const char *name) {
    path_text path;
    if (snprintf(path.chars, sizeof path.chars, "%.*s%s%s", length, folder, length ? "/" : "",
                 name) >= PATH_MAX)
        *path.chars = 0;
    return path;
}

static bool check_external(inquiry asked, hid_t dataset, hid_t settings) {
    path_text prefix = {""};
    hid_t access = H5Dget_access_plist(dataset);
    H5Pget_efile_prefix(access, prefix.chars, sizeof prefix.chars - 1);
    shg_hdf5_release(access);
    hid_t space = H5Dget_space(dataset), type = H5Dget_type(dataset);
    hsize_t left = (hsize_t)H5Sget_simple_extent_npoints(space) * H5Tget_size(type);
    shg_hdf5_release(type);
    shg_hdf5_release(space);
    for (int i = 0; left > 0 && i < H5Pget_external_count(settings); i++) {
        path_text name = {""};
#if H5_VERSION_GE(2, 0, 0)
        HDoff_t offset = 0;
#else
        off_t offset = 0;
#endif
        hsize_t size = 0;
        H5Pget_external(settings, (unsigned)i, sizeof name.chars - 1, name.chars, &offset, &size);
        if (size > left) size = left;
        left -= size;
        int length = *name.chars == '/' ? 0 : (int)strlen(prefix.chars);
        if (!need_file(asked, joined(prefix.chars, length, name.chars).chars,
                       (int64_t)(((hsize_t)offset + size) & INT64_MAX)))
            return false;
    }
    return true;
}

/* HDF5 tries an absolute name as it is. It then tries the rest of the name under each prefix,
 * beside the file that names it, and in the working folder. */
static hid_t open_source_file(hid_t dataset, const char *name) {
    if (strcmp(name, ".") == 0) return H5Iget_file_id(dataset);
    hid_t file = *name == '/' ? shg_hdf5_open_file(name, NULL) : H5I_INVALID_HID;
    if (*name == '/') name = strrchr(name, '/') + 1;
    path_text prefixes = {""}, own = {""}, real = {""};
    hid_t access = H5Dget_access_plist(dataset);
    H5Pget_virtual_prefix(access, prefixes.chars, sizeof prefixes.chars - 1);
    shg_hdf5_release(access);
    for (char *rest = prefixes.chars, *prefix; file < 0 && (prefix = strsep(&rest, ":"));)
        if (*prefix)
            file = shg_hdf5_open_file(joined(prefix, (int)strlen(prefix), name).chars, NULL);
    H5Fget_name(dataset, own.chars, sizeof own.chars - 1);
    const char *beside[] = {own.chars, "", realpath(own.chars, real.chars) ? real.chars : ""};
    for (int i = 0; file < 0 && i < SHG_LENGTH(beside); i++) {
        const char *slash = strrchr(beside[i], '/');
        int length = slash ? (int)shg_max_i64(slash - beside[i], 1) : 0;
        file = shg_hdf5_open_file(joined(beside[i], length, name).chars, NULL);
    }
    return file;
}

/* A selection with no end has no count, and HDF5 then sizes the array by what it finds. */
static bool holds_selection(hid_t source, hid_t wanted, hid_t place) {
    hsize_t sizes[H5S_MAX_RANK], low[H5S_MAX_RANK], high[H5S_MAX_RANK];
    hid_t space = H5Dget_space(source);
    int ndim = H5Sget_simple_extent_dims(space, sizes, NULL);
    hssize_t needed = H5Sget_select_npoints(place);
    bool holds = H5Sget_simple_extent_npoints(space) >= needed;
    shg_hdf5_release(space);
    if (needed <= 0 || H5Sget_select_type(wanted) != H5S_SEL_HYPERSLABS) return holds;
    holds = holds && H5Sget_simple_extent_ndims(wanted) == ndim &&
            H5Sget_select_bounds(wanted, low, high) >= 0;
    for (int d = 0; holds && d < ndim; d++) holds = high[d] < sizes[d];
    return holds;
}

static bool check_mapping(inquiry asked, hid_t dataset, hid_t settings, size_t index, hid_t place) {
    path_text name = {""}, member = {""};
    H5Pget_virtual_filename(settings, index, name.chars, sizeof name.chars - 1);
    H5Pget_virtual_dsetname(settings, index, member.chars, sizeof member.chars - 1);
    if (strchr(name.chars, '%') || strchr(member.chars, '%')) return true; /* a numbered series */
    /* HDF5 1.10 wants locks on the sources whatever we ask, and gives zeros if it gets none. */
    if (asked.reader->lockless && strcmp(name.chars, ".") != 0)
        return shg_array_refuse(
            asked.reader, asked.array,
            "it is virtual, and its file system has no locks; set HDF5_USE_FILE_LOCKING=FALSE");
    hsize_t low[H5S_MAX_RANK] = {0}, high[H5S_MAX_RANK] = {0};
    if (asked.depth++ == 0 && H5Sget_select_npoints(place) > 0 &&
        H5Sget_select_bounds(place, low, high) >= 0) {
        asked.first = (int64_t)low[0];
        asked.last = (int64_t)high[0];
    }
    hid_t file = open_source_file(dataset, name.chars);
    hid_t source = H5Dopen2(file, member.chars, H5P_DEFAULT);
    hid_t wanted = H5Pget_virtual_srcspace(settings, index), type = H5Dget_type(source);
    const char *fault = file < 0                                  ? "is missing, damaged or locked"
                        : source < 0                              ? "lacks that array"
                        : !holds_selection(source, wanted, place) ? "has too little of it"
                        : !shg_hdf5_type_is_sound(type)           ? "has no numbers there"
                        : asked.depth > MAX_NESTING               ? "leads in a circle"
                                                                  : NULL;
    bool ok =
        fault ? shg_array_refuse(asked.reader, asked.array, "part of it is '%s' in %s, which %s",
                                 member.chars, name.chars, fault)
              : check_elsewhere(asked, source);
    shg_hdf5_release(type);
    shg_hdf5_release(wanted);
    shg_hdf5_release(source);
    shg_hdf5_release(file);
    return ok;
}

/* Cells that no source maps are taken as meant if the writer chose a fill value for them. */
static bool check_virtual(inquiry asked, hid_t dataset, hid_t settings) {
    size_t count = 0;
    H5Pget_virtual_count(settings, &count);
    hid_t space = H5Dget_space(dataset);
    int64_t unmapped = H5Sget_simple_extent_npoints(space);
    shg_hdf5_release(space);
    bool ok = true;
    for (size_t i = 0; ok && !asked.array->info.problem && i < count; i++) {
        hid_t place = H5Pget_virtual_vspace(settings, i);
        int64_t points = H5Sget_select_npoints(place);
        unmapped = points < 0 ? 0 : shg_max_i64(unmapped - points, 0);
        ok = check_mapping(asked, dataset, settings, i, place);
        shg_hdf5_release(place);
    }
    H5D_fill_value_t fill = H5D_FILL_VALUE_DEFAULT;
    H5Pfill_value_defined(settings, &fill);
    return ok && (unmapped == 0 || fill == H5D_FILL_VALUE_USER_DEFINED ||
                  shg_array_refuse(asked.reader, asked.array,
                                   "it is virtual, and %" PRId64 " of its cells have no source",
                                   unmapped));
}

static bool check_elsewhere(inquiry asked, hid_t dataset) {
    path_text own = {""};
    H5Fget_name(dataset, own.chars, sizeof own.chars - 1);
    if (strcmp(own.chars, asked.reader->path) != 0 && !need_file(asked, own.chars, -1))
        return false;
    hid_t settings = H5Dget_create_plist(dataset);
    bool ok = H5Pget_layout(settings) == H5D_VIRTUAL ? check_virtual(asked, dataset, settings)
              : H5Pget_external_count(settings) > 0  ? check_external(asked, dataset, settings)
                                                     : true;
    for (int i = 0; ok && i < H5Pget_nfilters(settings); i++) {
        char name[64] = "";
        H5Z_filter_t filter =
            H5Pget_filter2(settings, (unsigned)i, NULL, NULL, NULL, sizeof name - 1, name, NULL);
        if (!shg_hdf5_has_filter(filter))
            ok = shg_array_refuse(asked.reader, asked.array,
                                  "it needs HDF5 filter %d (%s); set "
                                  "HDF5_PLUGIN_PATH to a folder that has it",
                                  filter, name);
    }
    shg_hdf5_release(settings);
    return ok;
}

bool shg_hdf5_note_storage(shg_reader *reader, shg_array *array, hid_t dataset, hid_t type) {
    hid_t settings = H5Dget_create_plist(dataset);
    H5D_layout_t layout = H5Pget_layout(settings);
    hsize_t chunk[SHG_MAX_DIMS] = {0};
    if (layout == H5D_CHUNKED) H5Pget_chunk(settings, SHG_MAX_DIMS, chunk);
    for (int d = 0; d < SHG_MAX_DIMS; d++) array->chunk[d] = shg_max_i64((int64_t)chunk[d], 1);
    bool elsewhere = layout == H5D_VIRTUAL || H5Pget_external_count(settings) > 0;
    shg_hdf5_release(settings);
    return check_elsewhere((inquiry){reader, array, .last = INT64_MAX}, dataset) &&
           (elsewhere || check_size(reader, array, dataset, type, layout == H5D_CHUNKED));
}

#endif
