/* The groups t0_fields, t1_fields and t2_fields hold arrays of (trajectory, time, grid...), with
 * one or two trailing axes of components for the last two. A false `sample_varying` or
 * `time_varying` attribute drops that axis, and a false entry of `dim_varying` leaves it one index.
 * The group `scalars` holds parameters, which have no grid axes. */
#include "io/source/well.h"

#include <stdlib.h>

enum { TRAJECTORY, TIME, CHANNEL, GRID, MAX_GRID_AXES = 4, MAX_FIELDS = 256, SCALARS = 3 };

/* A field's group is its order as a tensor, or SCALARS. */
static const char *const groups[] = {"t0_fields", "t1_fields", "t2_fields", "scalars"};

typedef struct {
    shg_array *array;
    int group;
    bool by_sample, by_time;
} field;

typedef struct {
    shg_reader *reader;
    int dims;
    int64_t trajectories, frames, grid[MAX_GRID_AXES];
    shg_text axis_names[MAX_GRID_AXES];
    int count;
    field fields[MAX_FIELDS];
    shg_attribute found; /* the latest attribute */
} layout;

static shg_text path_of(const char *group, const char *name) {
    shg_text path = {""};
    shg_text_add(&path, "%s/%s", group, name);
    return path;
}

static const shg_attribute *attribute(layout *well, const char *object, const char *name) {
    well->reader->format->attribute(well->reader, object, name, &well->found);
    return &well->found;
}

static int64_t integer_or(layout *well, const char *object, const char *name, int64_t fallback) {
    const shg_attribute *found = attribute(well, object, name);
    bool usable = found->count == 1 && !found->is_text && found->numbers[0] >= 0 &&
                  found->numbers[0] <= (double)SHG_FILE_MAX_ELEMENTS;
    return usable ? (int64_t)found->numbers[0] : fallback;
}

static const char *next_text(const char *text) {
    return text + strlen(text) + 1;
}

static bool has_arrays_in(const shg_reader *reader, const char *group) {
    shg_text prefix = path_of(group, "");
    for (int64_t i = 0; i < reader->count; i++)
        if (strncmp(reader->arrays[i].info.name, prefix.chars, strlen(prefix.chars)) == 0)
            return true;
    return false;
}

bool shg_is_well_file(shg_reader *reader) {
    shg_attribute found;
    if (!reader->format->attribute) return false;
    reader->format->attribute(reader, "/", "n_spatial_dims", &found);
    bool has_fields = false;
    for (int group = 0; group < SCALARS; group++)
        has_fields |= has_arrays_in(reader, groups[group]);
    return found.count == 1 && has_fields;
}

/* Notes a field, and lets it raise the sizes, which must agree in the end. */
static bool add_field(layout *well, int group, const char *name) {
    shg_text path = path_of(groups[group], name);
    field next = {.array = shg_reader_need(well->reader, path.chars), .group = group};
    if (!next.array) return false;
    const shg_dims *shape = &next.array->info.shape;
    bool scalar = group == SCALARS;
    next.by_sample = integer_or(well, path.chars, "sample_varying", !scalar || shape->count > 0);
    next.by_time = integer_or(well, path.chars, "time_varying", !scalar || shape->count > 1);
    if (scalar && next.by_time) return true;
    int leading = next.by_sample + next.by_time;
    bool lone_number = scalar && shape->count == leading + 1 && shape->at[leading] == 1;
    if (shape->count != leading + (scalar ? lone_number : well->dims + group))
        return shg_reader_fail(well->reader,
                               "'%s' is %s, which does not suit its sample_varying and "
                               "time_varying attributes, with n_spatial_dims = %d",
                               path.chars, shg_shape_text((int)shape->count, shape->at).chars,
                               well->dims);
    if (well->count == MAX_FIELDS)
        return shg_reader_fail(well->reader, "it has more than %d fields", MAX_FIELDS);
    well->fields[well->count++] = next;
    if (next.by_sample) well->trajectories = shg_max_i64(well->trajectories, shape->at[0]);
    if (next.by_time) well->frames = shg_max_i64(well->frames, shape->at[leading - 1]);
    for (int d = 0; !scalar && d < well->dims; d++)
        well->grid[d] = shg_max_i64(well->grid[d], shape->at[leading + d]);
    return true;
}

static bool list_fields(layout *well) {
    for (int group = 0; group < SHG_LENGTH(groups); group++) {
        shg_attribute names = *attribute(well, groups[group], "field_names");
        if (names.count <= 0 || !names.is_text) {
            if ((group != SCALARS || names.count < 0) && has_arrays_in(well->reader, groups[group]))
                return shg_reader_fail(well->reader, "its group %s lacks field_names",
                                       groups[group]);
            continue;
        }
        const char *name = names.text;
        for (int i = 0; i < names.count; i++, name = next_text(name))
            if (!add_field(well, group, name)) return false;
    }
    return true;
}

static bool read_layout(layout *well) {
    int64_t dims = integer_or(well, "/", "n_spatial_dims", 0);
    if (dims < 1 || dims > MAX_GRID_AXES)
        return shg_reader_fail(well->reader, "its n_spatial_dims is not 1 to %d", MAX_GRID_AXES);
    well->dims = (int)dims;
    const shg_attribute *names = attribute(well, "dimensions", "spatial_dims");
    bool named = names->is_text && names->count == dims;
    const char *name = named ? names->text : "x\0y\0z\0w";
    for (int d = 0; d < dims; d++, name = next_text(name))
        shg_text_add(&well->axis_names[d], "%s", name);
    if (!list_fields(well)) return false;
    /* Only the coordinates give the size of an axis along which no field varies. */
    for (int d = 0; d < dims; d++) {
        const shg_array *axis =
            shg_reader_find(well->reader, path_of("dimensions", well->axis_names[d].chars).chars);
        if (well->grid[d] == 1 && axis && axis->info.shape.count > 0)
            well->grid[d] = axis->info.shape.at[axis->info.shape.count - 1];
    }
    if (well->trajectories == 0) well->trajectories = integer_or(well, "/", "n_trajectories", 1);
    return true;
}

/* Appends a field as (trajectory, time, channel, grid...). Of a tensor field, it takes one row. */
static bool append_row(const layout *well, shg_view *join, const field *f, int row) {
    shg_reader *reader = well->reader;
    shg_view *view = shg_view_of(reader, f->array);
    bool ok = view && shg_view_entitle(reader, view, f->array->info.name);
    const shg_dims *shape = ok ? &view->map.shape : NULL;
    int order = f->group == SCALARS ? 0 : f->group;
    for (int i = 1; ok && i <= order; i++)
        if (shape->at[shape->count - i] != well->dims)
            ok = shg_reader_fail(reader, "%s, but its components must number n_spatial_dims, %d",
                                 view->title, well->dims);
    if (ok && order == 2) shg_view_select(view, (int)shape->count - 2, row);
    if (ok && f->group == SCALARS && shape->count > f->by_sample)
        shg_view_select(view, f->by_sample, 0);
    ok = ok &&
         (f->by_sample || shg_view_insert_axis(reader, view, TRAJECTORY, well->trajectories)) &&
         (f->by_time || shg_view_insert_axis(reader, view, TIME, well->frames)) &&
         (order > 0 || shg_view_insert_axis(reader, view, CHANNEL, 1));
    if (ok && order > 0) shg_view_move_axis(view, (int)shape->count - 1, CHANNEL);
    for (int d = 0; ok && d < well->dims; d++) {
        if (f->group != SCALARS && shape->at[GRID + d] != 1) continue;
        if (f->group != SCALARS) shg_view_select(view, GRID + d, 0);
        ok = shg_view_insert_axis(reader, view, GRID + d, well->grid[d]);
    }
    if (!ok) shg_view_free(view);
    return ok && shg_view_append(reader, join, view);
}

static int components(const layout *well, const field *f) {
    return f->group == 1 ? well->dims : f->group == 2 ? well->dims * well->dims : 1;
}

static bool name_axes_and_channels(const layout *well, shg_view *join, bool by_time) {
    static const char *const leading[] = {"trajectory", "time", "channel"};
    for (int d = 0; d < GRID + well->dims; d++) {
        const char *name = d < GRID ? leading[d] : well->axis_names[d - GRID].chars;
        if (!(join->axis_names[d] = shg_reader_copy_text(well->reader, name))) return false;
    }
    if (!shg_view_add_labels(well->reader, join)) return false;
    char **label = join->labels;
    for (const field *f = well->fields; f < well->fields + well->count; f++)
        for (int c = 0; f->by_time == by_time && c < components(well, f); c++) {
            shg_text text = {""};
            shg_text_add(&text, "%s", strchr(f->array->info.name, '/') + 1);
            if (f->group == 1) shg_text_add(&text, "_%s", well->axis_names[c].chars);
            if (f->group == 2)
                shg_text_add(&text, "_%s%s", well->axis_names[c / well->dims].chars,
                             well->axis_names[c % well->dims].chars);
            if (!(*label++ = shg_reader_copy_text(well->reader, text.chars))) return false;
        }
    return true;
}

/* The fields that vary in time, or the others. The join has no parts if there are none. */
static shg_view *join_fields(const layout *well, bool by_time) {
    shg_view *join = shg_view_join(well->reader, CHANNEL);
    bool ok = join != NULL;
    for (const field *f = well->fields; ok && f < well->fields + well->count; f++)
        for (int row = 0; ok && f->by_time == by_time && row < (f->group == 2 ? well->dims : 1);
             row++)
            ok = append_row(well, join, f, row);
    ok = ok && name_axes_and_channels(well, join, by_time);
    if (!ok) shg_view_free(join);
    return ok ? join : NULL;
}

static unsigned periodic_axes(layout *well) {
    shg_attribute members;
    well->reader->format->members(well->reader, "boundary_conditions", &members);
    unsigned periodic = 0;
    const char *member = members.text;
    for (int i = 0; i < members.count; i++, member = next_text(member)) {
        shg_text path = path_of("boundary_conditions", member);
        const shg_attribute *found = attribute(well, path.chars, "bc_type");
        if (found->count != 1 || !found->is_text || strcasecmp(found->text, "periodic") != 0)
            continue;
        found = attribute(well, path.chars, "associated_dims");
        const char *name = found->text;
        for (int j = 0; found->is_text && j < found->count; j++, name = next_text(name))
            for (int d = 0; d < well->dims; d++)
                if (strcmp(name, well->axis_names[d].chars) == 0) periodic |= 1U << (GRID + d);
    }
    return periodic;
}

/* Gives the constants the axes of the fields, so that one map can slice both. */
static bool attach_constants(const layout *well, shg_view *view) {
    shg_view *constants = view->constants = join_fields(well, false);
    if (!constants) return false;
    for (const field *f = well->fields; f < well->fields + well->count; f++)
        view->fields = shg_hash_bytes(view->fields + f->by_time, f->array->info.name,
                                      strlen(f->array->info.name));
    constants->periodic = view->periodic;
    if (constants->count == 0) return true;
    shg_view_move_axis(constants, CHANNEL, GRID + well->dims - 1);
    return shg_view_insert_axis(well->reader, constants, CHANNEL, view->base.at[CHANNEL]);
}

shg_view *shg_well_view(shg_reader *reader) {
    layout *well = shg_reader_alloc(reader, sizeof *well);
    if (!well) return NULL;
    well->reader = reader;
    shg_view *view = read_layout(well) ? join_fields(well, true) : NULL;
    bool ok =
        view && (view->count > 0 || shg_reader_fail(reader, "none of its fields varies in time"));
    if (ok) view->periodic = periodic_axes(well);
    ok = ok && attach_constants(well, view);
    if (!ok) shg_view_free(view);
    free(well);
    return ok ? view : NULL;
}

/* The first of a view's files, if all are in this layout. `odd` gets one whose fields differ. */
static const shg_view *first_file(const shg_view *view, const shg_view **odd) {
    if (view->constants || view->array) return view->constants ? view : NULL;
    const shg_view *first = first_file(view->parts[0], odd);
    for (int64_t i = 1; first && i < view->count; i++) {
        const shg_view *other = first_file(view->parts[i], odd);
        if (!other) return NULL;
        if (other->fields != first->fields) *odd = other;
    }
    return first;
}

/* A view like `view`, with each file's constants for its fields, and their extra axis last. */
static shg_view *mirror(shg_reader *reader, shg_view *view) {
    shg_view *join = shg_view_join(reader, view->axis);
    bool ok = join != NULL;
    if (ok && view->constants) {
        ok = shg_view_append(reader, join, view->constants);
        view->constants = NULL;
    } else {
        for (int64_t i = 0; ok && i < view->count; i++)
            ok = shg_view_append(reader, join, mirror(reader, view->parts[i]));
    }
    if (ok) {
        int extra = (int)view->base.count, last = (int)view->map.shape.count;
        join->map = view->map;
        ok = shg_view_insert_axis(reader, join, last, join->base.at[extra]);
        if (ok) join->map.along[last] = extra;
    }
    if (!ok) shg_view_free(join);
    return ok ? join : NULL;
}

bool shg_well_take_constants(shg_reader *reader, shg_view *view, shg_view **constants) {
    const shg_view *odd = NULL, *first = first_file(view, &odd);
    if (first && odd)
        return shg_reader_fail(reader, "the fields or scalars of %s are not those of %s",
                               odd->parts[0]->reader->path, first->parts[0]->reader->path);
    if (!first || first->constants->count == 0) return true;
    shg_view *made = *constants = mirror(reader, view);
    if (!made) return false;
    for (int d = (int)view->map.shape.count - 1; d >= 0; d--) {
        const char *name = shg_view_axis_name(view, d);
        bool dropped = name && (strcmp(name, "time") == 0 || strcmp(name, "channel") == 0);
        if (dropped && view->map.shape.at[d] > 0) shg_view_select(made, d, 0);
    }
    int last = (int)made->map.shape.count - 1;
    const char *leading = last > 0 ? shg_view_axis_name(made, 0) : "";
    shg_view_move_axis(made, last, !leading || strcmp(leading, "trajectory") == 0);
    return true;
}
