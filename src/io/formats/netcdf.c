/* netCDF, in every form that its library reads. A variable in a group is named "group/variable". */
#include "io/reader.h"

#ifdef SHG_WITH_NETCDF

#include <errno.h>
#include <netcdf.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/formats/netcdf_classic.h"

#ifdef SHG_WITH_HDF5
#include "io/formats/hdf5.h"
#endif

typedef struct {
    int id;
    bool open, classic;
#ifdef SHG_WITH_HDF5
    shg_hdf5_watch watch; /* set for netCDF-4 */
#endif
} archive;

/* An array's `entry` is its variable's number, and its `offset` is its group's place in the file.
 * The library keeps that place in the low bits of a group's identifier. */
enum { GROUP_BITS = 0xFFFF, MAX_DEPTH = 64 };

typedef struct {
    int group, number;
} variable;

static bool succeeded(shg_reader *reader, int status) {
    if (status == NC_ENOMEM) return shg_reader_out_of_memory(reader, 0);
    return status == NC_NOERR || shg_reader_fail(reader, "%s", nc_strerror(status));
}

static bool number_of(nc_type type, shg_number *number) {
    static const struct {
        nc_type type;
        shg_number number;
    } known[] = {{NC_BYTE, SHG_NUMBER_I8},   {NC_SHORT, SHG_NUMBER_I16},
                 {NC_INT, SHG_NUMBER_I32},   {NC_INT64, SHG_NUMBER_I64},
                 {NC_UBYTE, SHG_NUMBER_U8},  {NC_USHORT, SHG_NUMBER_U16},
                 {NC_UINT, SHG_NUMBER_U32},  {NC_UINT64, SHG_NUMBER_U64},
                 {NC_FLOAT, SHG_NUMBER_F32}, {NC_DOUBLE, SHG_NUMBER_F64}};
    for (int i = 0; i < SHG_LENGTH(known); i++)
        if (known[i].type == type) {
            *number = known[i].number;
            return true;
        }
    return false;
}

/* An enumeration is its integers, and a compound of a real and then an imaginary part is complex.
 */
static bool element_of(int group, nc_type type, shg_element *element) {
    if (type <= NC_MAX_ATOMIC_TYPE) return number_of(type, &element->number);
    size_t size = 0, fields = 0;
    nc_type base = NC_NAT;
    int class = 0;
    if (nc_inq_user_type(group, type, NULL, &size, &base, &fields, &class) != NC_NOERR)
        return false;
    if (class == NC_ENUM) return number_of(base, &element->number);
    element->pair = class == NC_COMPOUND && fields == 2;
    for (int i = 0; element->pair && i < 2; i++) {
        char name[NC_MAX_NAME + 1] = "";
        size_t offset = 0;
        nc_type part = NC_NAT;
        nc_inq_compound_field(group, type, i, name, &offset, &part, NULL, NULL);
        size_t length = strlen(name);
        element->pair = length > 0 && strncasecmp(name, i ? "imag" : "real", length) == 0 &&
                        (i == 0 || part == base) && number_of(part, &element->number) &&
                        offset == (size_t)i * size / 2 &&
                        shg_element_size(*element) == (int64_t)size;
        base = part;
    }
    return element->pair;
}

static bool read_attribute(const variable *v, const char *name, nc_type type, size_t length,
                           shg_attribute *found) {
    if (type == NC_CHAR) {
        char text[sizeof found->text];
        return length < sizeof text &&
               nc_get_att_text(v->group, v->number, name, text) == NC_NOERR &&
               shg_attribute_add_text(found, text, strnlen(text, length));
    }
    if (type == NC_STRING) {
        char *text = NULL;
        if (length != 1 || nc_get_att_string(v->group, v->number, name, &text) != NC_NOERR)
            return false;
        bool fits = shg_attribute_add_text(found, text ? text : "", text ? strlen(text) : 0);
        nc_free_string(1, &text);
        return fits;
    }
    if (length > SHG_LENGTH(found->numbers)) return false;
    found->count = (int)length;
    shg_element element = {0};
    if (!element_of(v->group, type, &element) || element.pair) return false;
    found->is_wide = element.number != SHG_NUMBER_F32 && shg_element_size(element) > 2;
    int64_t raw[SHG_LENGTH(found->numbers)];
    shg_block numbers = shg_dense_block(found->numbers, SHG_F64, 1, (int64_t[]){found->count});
    return nc_get_att(v->group, v->number, name, raw) == NC_NOERR &&
           shg_convert_elements(&numbers, raw, element, NULL);
}

static void get_attribute(const void *object, const char *name, shg_attribute *found) {
    const variable *v = object;
    nc_type type = NC_NAT;
    size_t length = 0;
    shg_attribute_clear(found);
    if (nc_inq_att(v->group, v->number, name, &type, &length) == NC_NOERR && length > 0 &&
        !read_attribute(v, name, type, length, found))
        found->count = -1;
}

static bool name_axes(shg_reader *reader, shg_array *array, variable v, const char *name,
                      const int *dimensions) {
    size_t chunk[SHG_MAX_DIMS] = {0};
    int storage = NC_CONTIGUOUS;
    nc_inq_var_chunking(v.group, v.number, &storage, chunk);
    for (int d = 0; d < array->info.shape.count; d++) {
        char axis[NC_MAX_NAME + 1] = "";
        if (!succeeded(reader, nc_inq_dimname(v.group, dimensions[d], axis)) ||
            !(array->info.axis_names[d] = shg_reader_copy_text(reader, axis)))
            return false;
        array->coordinate = array->info.shape.count == 1 && strcmp(axis, name) == 0;
        if (storage == NC_CHUNKED) array->chunk[d] = shg_max_i64((int64_t)chunk[d], 1);
    }
    return true;
}

static bool list_variable(shg_reader *reader, const char *prefix, variable v) {
    char name[NC_MAX_NAME + 1] = "", *path = NULL;
    int ndim = 0, dimensions[SHG_MAX_DIMS] = {0};
    int64_t shape[SHG_MAX_DIMS] = {0};
    nc_type type = NC_NAT;
    int status = nc_inq_var(v.group, v.number, name, &type, &ndim, NULL, NULL);
    if (status == NC_NOERR && ndim <= SHG_MAX_DIMS)
        status = nc_inq_vardimid(v.group, v.number, dimensions);
    for (int d = 0; status == NC_NOERR && ndim <= SHG_MAX_DIMS && d < ndim; d++) {
        size_t length = 0;
        status = nc_inq_dimlen(v.group, dimensions[d], &length);
        shape[d] = (int64_t)length;
    }
    if (!succeeded(reader, status)) return false;
    if (asprintf(&path, "%s%s", prefix, name) < 0)
        return shg_reader_out_of_memory(reader, NC_MAX_NAME);
    shg_element element = {0};
    bool numeric = element_of(v.group, type, &element);
    shg_array *array = shg_reader_add(reader, path, element, ndim, shape);
    free(path);
    if (!array || !name_axes(reader, array, v, name, dimensions)) return false;
    array->entry = v.number;
    array->offset = v.group & GROUP_BITS;
    if (!numeric) return shg_array_refuse(reader, array, "its elements are not numbers");
    if (!shg_array_take_attributes(reader, array, get_attribute, &v)) return false;
    /* Cells that were never written hold this, unless the variable names another fill value. An
     * integer type's default is left alone, since it may well be data. */
    if ((type == NC_FLOAT || type == NC_DOUBLE) &&
        nc_inq_attid(v.group, v.number, "_FillValue", &(int){0}) != NC_NOERR)
        shg_packing_add_missing(&array->packing, element, NC_FILL_DOUBLE);
    array->broken = array->info.problem != NULL;
    return true;
}

/* Marks the variables that others name as their coordinates, cell bounds or projection. The group's
 * arrays start at `first`, in the order of their numbers. */
static void mark_coordinates(shg_reader *reader, int group, int64_t first) {
    static const char *const roles[] = {"coordinates", "bounds", "climatology", "grid_mapping"};
    for (int64_t i = first; i < reader->count; i++)
        for (int r = 0; r < SHG_LENGTH(roles); r++) {
            shg_attribute found;
            get_attribute(&(variable){group, (int)(i - first)}, roles[r], &found);
            char *rest = found.count == 1 && found.is_text ? found.text : NULL;
            int number = 0;
            for (const char *name; (name = strsep(&rest, " :"));)
                if (nc_inq_varid(group, name, &number) == NC_NOERR && first + number != i &&
                    first + number < reader->count)
                    reader->arrays[first + number].coordinate = true;
        }
}

static bool list_group(shg_reader *reader, const char *prefix, int group, int depth) {
    int variables = 0, count = 0;
    int64_t first = reader->count;
    bool ok = succeeded(reader, nc_inq_nvars(group, &variables));
    for (int i = 0; ok && i < variables; i++)
        ok = list_variable(reader, prefix, (variable){group, i});
    if (!ok || !succeeded(reader, nc_inq_grps(group, &count, NULL))) return false;
    mark_coordinates(reader, group, first);
    if (count == 0) return true;
    if (depth == MAX_DEPTH) return shg_reader_fail(reader, "its groups nest too deep");
    int *groups = shg_reader_alloc(reader, count * (int64_t)sizeof *groups);
    ok = groups && succeeded(reader, nc_inq_grps(group, NULL, groups));
    for (int i = 0; ok && i < count; i++) {
        char name[NC_MAX_NAME + 1] = "", *path = NULL;
        nc_inq_grpname(groups[i], name);
        if (asprintf(&path, "%s%s/", prefix, name) < 0) path = NULL;
        ok = path ? list_group(reader, path, groups[i], depth + 1)
                  : shg_reader_out_of_memory(reader, NC_MAX_NAME);
        free(path);
    }
    free(groups);
    return ok;
}

/* The library takes some relative paths for addresses on the web, but no absolute one. */
static bool open_and_list(shg_reader *reader, archive *state) {
    char *path = realpath(reader->path, NULL);
    if (!path) return shg_reader_fail(reader, "%s", strerror(errno));
    state->open = succeeded(reader, nc_open(path, NC_NOWRITE, &state->id));
    free(path);
    return state->open && list_group(reader, "", state->id, 0);
}

static bool open_netcdf(shg_reader *reader) {
    char magic[3] = "";
    archive *state = reader->state = shg_reader_alloc(reader, sizeof *state);
    if (!state || !shg_reader_fetch(reader, 0, magic, sizeof magic)) return false;
    state->classic = memcmp(magic, "CDF", sizeof magic) == 0;
    if (state->classic && !shg_netcdf_check_length(reader)) return false;
#ifdef SHG_WITH_HDF5
    /* The library's first call turns off HDF5's error reports for the whole program. */
    shg_hdf5_reporting old = shg_hdf5_silence();
    if (!state->classic) shg_hdf5_watch_begin(&state->watch);
    bool ok = open_and_list(reader, state);
    shg_hdf5_restore(old);
    return ok;
#else
    return open_and_list(reader, state);
#endif
}

static bool is_stale(const archive *state) {
#ifdef SHG_WITH_HDF5
    return state->watch.closed;
#else
    return !state;
#endif
}

/* From a classic file, the library reads any hyperslab with a step one element at a time. So the
 * outer axes that have a step are walked here. */
static int read_hyperslab(const archive *state, const shg_array *array, shg_hyperslab slab,
                          char *to) {
    int ndim = (int)array->info.shape.count, status = NC_NOERR;
    size_t start[SHG_MAX_DIMS], count[SHG_MAX_DIMS];
    ptrdiff_t step[SHG_MAX_DIMS];
    int outermost = -1;
    bool stepped = false;
    for (int d = 0; d < ndim; d++) {
        start[d] = (size_t)slab.start[d];
        count[d] = (size_t)slab.count[d];
        step[d] = slab.step[d];
        if (outermost < 0 && count[d] > 1) outermost = d;
        stepped |= d + 1 < ndim && count[d] > 1 && step[d] > 1;
    }
    if (!state->classic || !stepped)
        return nc_get_vars(state->id | (int)array->offset, (int)array->entry, start, count, step,
                           to);
    slab.count[outermost] = slab.step[outermost] = 1;
    int64_t bytes = shg_product(slab.count, ndim) * shg_element_size(array->element);
    for (size_t i = 0; status == NC_NOERR && i < count[outermost]; i++, to += bytes) {
        status = read_hyperslab(state, array, slab, to);
        slab.start[outermost] += step[outermost];
    }
    return status;
}

static bool read_netcdf(shg_reader *reader, const shg_array *array, const shg_hyperslab *slab,
                        void *to) {
    if (is_stale(reader->state) && !shg_reader_reopen(reader)) return false;
#ifdef SHG_WITH_HDF5
    shg_hdf5_reporting old = shg_hdf5_silence();
#endif
    int status = read_hyperslab(reader->state, array, *slab, to);
#ifdef SHG_WITH_HDF5
    shg_hdf5_restore(old);
#endif
    return status == NC_NOERR ||
           shg_reader_fail(reader, "array '%s': %s", array->info.name, nc_strerror(status));
}

/* After the host's H5close(), nc_close() would close whatever has taken its identifiers since. */
static void close_netcdf(shg_reader *reader) {
    archive *state = reader->state;
    if (state->open && !is_stale(state)) nc_close(state->id);
#ifdef SHG_WITH_HDF5
    shg_hdf5_watch_end(&state->watch);
#endif
    free(state);
}

const shg_format shg_netcdf_format = {
    .name = "netCDF", .open = open_netcdf, .read = read_netcdf, .close = close_netcdf};

#else

const shg_format shg_netcdf_format = {.name = "netCDF", .library = "the netCDF C library"};

#endif
