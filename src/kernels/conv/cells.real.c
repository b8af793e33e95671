#include "kernels/conv/cells.h"

#include "kernels/cpu/rows.h"

shg_cells shg_cells_within(const shg_conv_array *array, const shg_tile_part *part,
                           int64_t *skipped) {
    shg_cells cells;
    int64_t start = 0;
    bool empty = array->size[1] == 0;
    for (int a = 0; a < SHG_TILE_AXES; a++) {
        int64_t first = part->first[a], step = part->step[a], d = shg_tile_dim(a);
        int64_t low = first < 0 ? shg_ceil_div(-first, step) : 0;
        cells.size[a] =
            shg_min_i64(part->used[a], shg_ceil_div(array->size[d] - first, step)) - low;
        cells.step[a] = step * array->step[d];
        start += (first + low * step) * array->step[d];
        empty |= cells.size[a] <= 0;
        if (skipped) skipped[a] = low;
    }
    cells.data = empty ? NULL : (shg_real_t *)array->data + start;
    if (empty) memset(cells.size, 0, sizeof cells.size);
    return cells;
}

/* It writes zeros on to the end of a vector. */
SHG_INLINE void clear_run(shg_real_t *to, int64_t count) {
    for (int64_t i = 0; i < count; i += SHG_LANES) {
        shg_vec zero = {0};
        SHG_KEEP_ORDER(zero); /* or the loop becomes a call, which short runs cannot repay */
        shg_vstore(to + i, zero);
    }
}

shg_cells shg_read_cells(shg_real_t *buffer, const shg_conv_array *array, const shg_tile_part *part,
                         bool dense_rows) {
    int64_t channels = array->size[1], channel_step = channels == 1 ? 1 : array->step[1];
    int64_t low[SHG_TILE_AXES];
    shg_cells from = shg_cells_within(array, part, low);
    bool joined = channel_step == 1 && from.step[3] == channels;
    if ((dense_rows ? joined : channel_step == 1) && from.data &&
        memcmp(from.size, part->cells, sizeof from.size) == 0)
        return from;
    shg_cells copy = shg_dense_cells(buffer, part->cells, channels);
    int64_t done = 0, length = from.size[3] * channels;
    for (int64_t i = 0; i < from.size[0]; i++)
        for (int64_t j = 0; j < from.size[1]; j++)
            for (int64_t k = 0; k < from.size[2]; k++) {
                const shg_real_t *row =
                    from.data + i * from.step[0] + j * from.step[1] + k * from.step[2];
                int64_t at = (i + low[0]) * copy.step[0] + (j + low[1]) * copy.step[1] +
                             (k + low[2]) * copy.step[2] + low[3] * channels;
                clear_run(buffer + done, at - done);
                if (joined)
                    shg_pack(buffer + at, 0, row, 1, length, 0, 1);
                else
                    shg_pack(buffer + at, channels, row, from.size[3], channels, from.step[3],
                             channel_step);
                done = at + length;
            }
    clear_run(buffer + done, copy.size[0] * copy.step[0] - done);
    return copy;
}

void shg_activate_cells(const shg_conv_problem *p, const shg_tile_part *part) {
    if (!p->gelu) return;
    shg_conv_array array = shg_conv_sums(p);
    shg_cells y = shg_cells_within(&p->y, part, NULL), sums = shg_cells_within(&array, part, NULL);
    int64_t channels = p->y.size[1], together = y.step[3] == channels ? y.size[3] : 1;
    for (int64_t row = 0; row < shg_count_rows(&y); row++) {
        int64_t at = shg_row_offset(y.size, y.step, row);
        for (int64_t i = 0; i < y.size[3]; i += together, at += y.step[3])
            shg_gelu_row(y.data + at, NULL, sums.data + at, together * channels);
    }
}

void shg_lookahead_start(shg_lookahead *ahead, const shg_conv_problem *p,
                         const shg_conv_tile *next) {
    enum { FIRST_PACE = 8, MAX_PACE = 256 };
    int64_t ticks = ahead->ticks, lines = 0;
    *ahead = (shg_lookahead){0};
    const shg_conv_array arrays[] = {p->x, shg_conv_sums(p)};
    for (int i = 0; next && i < 2; i++) {
        shg_cells box = shg_cells_within(&arrays[i], i ? &next->y : &next->x, NULL);
        int64_t channels = arrays[i].size[1];
        if ((channels > 1 && arrays[i].step[1] != 1) || box.step[3] < 0 ||
            box.step[3] > 2 * channels)
            continue;
        ahead->boxes[i] = box;
        ahead->row_bytes[i] = ((box.size[3] - 1) * box.step[3] + channels) * SHG_REAL_BYTES;
        lines += shg_count_rows(&box) * (ahead->row_bytes[i] / 64 + 1);
    }
    ahead->pace = ticks ? (int)shg_min_i64(shg_ceil_div(lines, ticks), MAX_PACE) : FIRST_PACE;
}

void shg_lookahead_next_row(shg_lookahead *ahead) {
    for (; ahead->box < 2; ahead->box++, ahead->row = 0) {
        if (ahead->row == shg_count_rows(&ahead->boxes[ahead->box])) continue;
        ahead->at = (const char *)shg_row_of(&ahead->boxes[ahead->box], ahead->row++);
        ahead->end = ahead->at + ahead->row_bytes[ahead->box];
        return;
    }
    ahead->pace = 0;
}
