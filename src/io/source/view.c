#include "io/source/view.h"

#include <stdio.h>
#include <stdlib.h>

static void set_base(shg_view *view, shg_dims base) {
    view->base = view->map.shape = base;
    for (int d = 0; d < SHG_MAX_DIMS; d++) view->map.along[d] = d;
    for (int d = 0; d <= SHG_MAX_DIMS; d++) view->map.step[d] = 1;
}

shg_view *shg_view_of(shg_reader *reader, shg_array *array) {
    shg_view *view = shg_reader_alloc(reader, sizeof *view);
    if (!view) return NULL;
    *view = (shg_view){.dtype = array->info.dtype, .reader = reader, .array = array};
    set_base(view, array->info.shape);
    return view;
}

shg_view *shg_view_join(shg_reader *reader, int axis) {
    shg_view *view = shg_reader_alloc(reader, sizeof *view);
    if (view) view->axis = axis;
    return view;
}

static bool check_fit(shg_reader *reader, const shg_view *join, const shg_view *part) {
    const shg_view *first = join->count ? join->parts[0] : part;
    const shg_dims *shape = &part->map.shape;
    if (shape->count <= join->axis)
        return shg_reader_fail(reader, "%s, which has no axis to join along", part->title);
    bool fits = shape->count == first->map.shape.count;
    for (int d = 0; fits && d < shape->count; d++)
        fits = d == join->axis || shape->at[d] == first->map.shape.at[d];
    return fits ||
           shg_reader_fail(reader, "%s and %s, but arrays that are joined must have one shape",
                           first->title, part->title);
}

static bool make_room(shg_reader *reader, shg_view *join) {
    if (join->count < join->capacity) return true;
    int64_t capacity = 2 * join->capacity + 2, bytes = capacity * (int64_t)sizeof *join->parts;
    shg_view **parts = realloc(join->parts, (size_t)bytes);
    if (!parts) return shg_reader_out_of_memory(reader, bytes);
    join->parts = parts;
    join->capacity = capacity;
    return true;
}

bool shg_view_append(shg_reader *reader, shg_view *join, shg_view *part) {
    if (!part) return false;
    if ((!part->title && !shg_view_entitle(reader, part, "a part")) ||
        !check_fit(reader, join, part) || !make_room(reader, join)) {
        shg_view_free(part);
        return false;
    }
    shg_dims base = part->map.shape;
    part->end = base.at[join->axis] += join->base.at[join->axis];
    join->dtype = join->count ? shg_promote(join->dtype, part->dtype) : part->dtype;
    join->parts[join->count++] = part;
    set_base(join, base);
    return shg_is_within_file_limits(base.count, base.at) ||
           shg_reader_fail(reader, "it would have more than 2^56 elements");
}

void shg_view_free(shg_view *view) {
    if (!view) return;
    for (int64_t i = 0; i < view->count; i++) shg_view_free(view->parts[i]);
    for (int64_t i = 0; view->labels && i < view->base.at[view->axis]; i++) free(view->labels[i]);
    for (int d = 0; d < SHG_MAX_DIMS; d++) free(view->axis_names[d]);
    shg_view_free(view->constants);
    free(view->labels);
    free(view->parts);
    free(view->title);
    free(view);
}

bool shg_view_entitle(shg_reader *reader, shg_view *view, const char *name) {
    char title[SHG_MESSAGE_SIZE];
    snprintf(title, sizeof title, "'%.400s' is %s", name,
             shg_shape_text((int)view->map.shape.count, view->map.shape.at).chars);
    free(view->title);
    view->title = shg_reader_copy_text(reader, title);
    return view->title != NULL;
}

bool shg_view_add_labels(shg_reader *reader, shg_view *join) {
    join->labels =
        shg_reader_alloc(reader, join->base.at[join->axis] * (int64_t)sizeof *join->labels);
    return join->labels != NULL;
}

void shg_view_move_axis(shg_view *view, int from, int to) {
    shg_axis_map *map = &view->map;
    int along = map->along[from], step = to > from ? 1 : -1;
    int64_t size = map->shape.at[from];
    for (int d = from; d != to; d += step) {
        map->along[d] = map->along[d + step];
        map->shape.at[d] = map->shape.at[d + step];
    }
    map->along[to] = along;
    map->shape.at[to] = size;
}

bool shg_view_insert_axis(shg_reader *reader, shg_view *view, int dim, int64_t size) {
    shg_axis_map *map = &view->map;
    int last = (int)map->shape.count;
    if (last == SHG_MAX_DIMS)
        return shg_reader_fail(reader, "it would have more than %d axes", SHG_MAX_DIMS);
    map->along[last] = SHG_NEW_AXIS;
    map->shape.at[map->shape.count++] = size;
    shg_view_move_axis(view, last, dim);
    return true;
}

void shg_view_select(shg_view *view, int dim, int64_t index) {
    shg_axis_map *map = &view->map;
    if (map->along[dim] != SHG_NEW_AXIS)
        map->start[map->along[dim]] += index * map->step[map->along[dim]];
    shg_view_move_axis(view, dim, (int)map->shape.count - 1);
    map->shape.at[--map->shape.count] = 0;
}

const char *shg_view_axis_name(const shg_view *view, int dim) {
    int axis = view->map.along[dim];
    if (axis == SHG_NEW_AXIS) return NULL;
    if (view->axis_names[axis]) return view->axis_names[axis];
    return view->array ? view->array->info.axis_names[axis]
                       : shg_view_axis_name(view->parts[0], axis);
}

const char *shg_view_label(const shg_view *view, int dim, int64_t index) {
    int axis = view->map.along[dim];
    if (axis == SHG_NEW_AXIS || view->array) return NULL;
    index = view->map.start[axis] + index * view->map.step[axis];
    if (axis == view->axis && view->labels) return view->labels[index];
    return axis != view->axis || view->count == 1 ? shg_view_label(view->parts[0], axis, index)
                                                  : NULL;
}

/* A slice of a periodic axis is periodic if it spans one period. */
bool shg_view_is_periodic(const shg_view *view, int dim) {
    int axis = view->map.along[dim];
    if (axis == SHG_NEW_AXIS || view->array ||
        view->map.shape.at[dim] * llabs(view->map.step[axis]) != view->base.at[axis])
        return false;
    if (view->periodic >> axis & 1U) return true;
    bool all = axis != view->axis || view->count == 1;
    for (int64_t i = 0; all && i < view->count; i++)
        all = shg_view_is_periodic(view->parts[i], axis);
    return all;
}

bool shg_view_is_stored_apart(const shg_view *view, int dim) {
    int axis = dim == SHG_NEW_AXIS ? dim : view->map.along[dim];
    if (view->array)
        return !view->reader->format->load &&
               (axis == SHG_NEW_AXIS ||
                (shg_stored_axis(view->array, axis) == 0 && view->array->chunk[0] == 1));
    bool all = true;
    for (int64_t i = 0; all && i < view->count; i++)
        all = shg_view_is_stored_apart(view->parts[i], axis);
    return all;
}

/* Element i of the block, on each axis, is the element at start + i * step. */
typedef struct {
    shg_block to;
    int64_t start[SHG_MAX_DIMS], step[SHG_MAX_DIMS];
} request;

static bool read_request(const shg_view *view, const request *wanted, shg_reader **failed);

/* The first part that ends after `index`. */
static const shg_view *part_at(const shg_view *join, int64_t index) {
    int64_t low = 0, high = join->count - 1;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (join->parts[middle]->end > index)
            high = middle;
        else
            low = middle + 1;
    }
    return join->parts[low];
}

static bool read_parts(const shg_view *join, const request *wanted, shg_reader **failed) {
    int axis = join->axis;
    int64_t step = wanted->step[axis], count = wanted->to.shape[axis];
    for (int64_t done = 0, run = 0; done < count; done += run) {
        int64_t index = wanted->start[axis] + done * step;
        const shg_view *part = part_at(join, index);
        int64_t first = part->end - part->map.shape.at[axis];
        int64_t room = step > 0 ? part->end - 1 - index : index - first;
        run = shg_min_i64(count - done, room / llabs(step) + 1);
        request piece = *wanted;
        piece.start[axis] = index - first;
        shg_block_narrow(&piece.to, axis, done, run, 1);
        if (!read_request(part, &piece, failed)) return false;
    }
    return true;
}

/* Copies index 0 of each new axis to its other indices. */
static void repeat_along_new_axes(const shg_view *view, const shg_block *to) {
    shg_block filled = *to;
    for (int d = 0; d < to->ndim; d++)
        if (view->map.along[d] == SHG_NEW_AXIS) filled.shape[d] = 1;
    for (int d = to->ndim - 1; d >= 0; d--) {
        if (filled.shape[d] == to->shape[d]) continue;
        shg_block from = filled, rest = filled;
        shg_block_narrow(&from, d, 0, to->shape[d] - 1, 0);
        shg_block_narrow(&rest, d, 1, to->shape[d] - 1, 1);
        shg_copy_elements(&rest, &from);
        filled.shape[d] = to->shape[d];
    }
}

static bool read_request(const shg_view *view, const request *wanted, shg_reader **failed) {
    const shg_axis_map *map = &view->map;
    const shg_block *to = &wanted->to;
    request base = {.to = {.data = to->data, .dtype = to->dtype, .ndim = (int)view->base.count}};
    for (int axis = 0; axis < base.to.ndim; axis++) {
        base.start[axis] = map->start[axis];
        base.step[axis] = base.to.shape[axis] = 1;
    }
    for (int d = 0; d < to->ndim; d++) {
        int axis = map->along[d];
        if (axis == SHG_NEW_AXIS) continue;
        base.start[axis] += wanted->start[d] * map->step[axis];
        if (to->shape[d] > 1) base.step[axis] = wanted->step[d] * map->step[axis];
        base.to.shape[axis] = to->shape[d];
        base.to.strides[axis] = to->strides[d];
    }
    if (view->array &&
        !shg_reader_read(view->reader, view->array, base.start, base.step, &base.to)) {
        *failed = view->reader;
        return false;
    }
    if (!view->array && !read_parts(view, &base, failed)) return false;
    repeat_along_new_axes(view, to);
    return true;
}

bool shg_view_read(const shg_view *view, const shg_block *to, shg_reader **failed) {
    request wanted = {.to = *to};
    for (int d = 0; d < to->ndim; d++) {
        wanted.start[d] = to->offset[d];
        wanted.step[d] = 1;
    }
    return shg_block_count(to) == 0 || read_request(view, &wanted, failed);
}
