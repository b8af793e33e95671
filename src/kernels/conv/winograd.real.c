/* Winograd's F(4, 3) along one axis: y = A' ((G w) * (B' x)), where * multiplies six planes one by
 * one. Backward weights is its adjoint, w = G' ((A y) * (B' x)). On two axes each transform is
 * applied along both, in registers.
 *
 * The planes are values at the points 0, P, -P, Q, -Q and infinity. These P and Q are exact in
 * binary, and lose fewer bits than the usual 1 and 2. */
#include "kernels/conv/cpu.h"

#define P SHG_R(0.625)
#define Q SHG_R(1.5)
#define PP (P * P)
#define QQ (Q * Q)
/* The scales of G's rows. */
#define AT_0 (1 / (PP * QQ))
#define AT_P (1 / (2 * PP * (PP - QQ)))
#define AT_Q (1 / (2 * QQ * (QQ - PP)))

/* Sets planes 1 to 4 from the even and odd parts of a polynomial at P and at Q. */
SHG_INLINE void set_middle(shg_vec *to, shg_vec even_p, shg_vec odd_p, shg_vec even_q,
                           shg_vec odd_q) {
    to[1] = even_p + P * odd_p;
    to[2] = even_p - P * odd_p;
    to[3] = even_q + Q * odd_q;
    to[4] = even_q - Q * odd_q;
}

SHG_INLINE void transform_line(shg_transform_kind kind, shg_vec *to, const shg_vec *v) {
    if (kind == SHG_TRANSFORM_X) {
        to[0] = PP * QQ * v[0] + (v[4] - (PP + QQ) * v[2]);
        set_middle(to, v[4] - QQ * v[2], v[3] - QQ * v[1], v[4] - PP * v[2], v[3] - PP * v[1]);
        to[5] = PP * QQ * v[1] + (v[5] - (PP + QQ) * v[3]);
    } else if (kind == SHG_TRANSFORM_Y) {
        to[0] = v[0];
        set_middle(to, v[0] + PP * v[2], v[1] + PP * v[3], v[0] + QQ * v[2], v[1] + QQ * v[3]);
        to[5] = v[3];
    } else if (kind == SHG_TRANSFORM_W) {
        to[0] = AT_0 * v[0];
        set_middle(to, AT_P * (v[0] + PP * v[2]), AT_P * v[1], AT_Q * (v[0] + QQ * v[2]),
                   AT_Q * v[1]);
        to[5] = v[2];
    } else if (kind == SHG_TRANSFORM_BACK_Y) {
        shg_vec even_p = v[1] + v[2], odd_p = v[1] - v[2], even_q = v[3] + v[4],
                odd_q = v[3] - v[4];
        to[0] = v[0] + even_p + even_q;
        to[1] = P * odd_p + Q * odd_q;
        to[2] = PP * even_p + QQ * even_q;
        to[3] = v[5] + P * PP * odd_p + Q * QQ * odd_q;
    } else {
        shg_vec even_p = AT_P * (v[1] + v[2]), even_q = AT_Q * (v[3] + v[4]);
        to[0] = AT_0 * v[0] + even_p + even_q;
        to[1] = P * AT_P * (v[1] - v[2]) + Q * AT_Q * (v[3] - v[4]);
        to[2] = v[5] + PP * even_p + QQ * even_q;
    }
}

/* One vector of channels, in the cells that share a transform. With one level, it has one row. */
typedef struct {
    shg_real_t *cells, *planes;
    int64_t row_step, column_step, plane_step;
    int rows, columns, lanes; /* those that exist */
    shg_vec bias;
} patch;

/* Hides the sum from the compiler, which would otherwise keep all 72 addresses, in memory. */
SHG_INLINE shg_real_t *step_on(shg_real_t *at, int64_t step) {
    at += step;
    __asm__("" : "+r"(at));
    return at;
}

SHG_INLINE void transform_patch(shg_transform_kind kind, int levels, patch p) {
    bool back = kind == SHG_TRANSFORM_BACK_Y || kind == SHG_TRANSFORM_BACK_W;
    int side = kind == SHG_TRANSFORM_X                                   ? SHG_PLANES
               : kind == SHG_TRANSFORM_W || kind == SHG_TRANSFORM_BACK_W ? 3
                                                                         : SHG_QUAD;
    int given = back ? SHG_PLANES : side, made = back ? side : SHG_PLANES;
    int given_rows = levels == 2 ? given : 1, made_rows = levels == 2 ? made : 1;
    shg_vec half[SHG_PLANES][SHG_PLANES], line[SHG_PLANES], result[SHG_PLANES];
    shg_real_t *plane = p.planes, *cells = p.cells;
    SHG_UNROLL_FULLY (r, given_rows) {
        shg_real_t *from = back ? plane : cells;
        SHG_UNROLL_FULLY (c, given) {
            line[c] = shg_vload_lanes(from, back ? SHG_LANES : p.lanes);
            from = step_on(from, back ? p.plane_step : p.column_step);
        }
        if (back)
            plane = from;
        else
            cells = step_on(cells, p.row_step);
        transform_line(kind, half[r], line);
    }
    SHG_UNROLL_FULLY (c, made) {
        SHG_UNROLL_FULLY (r, given_rows) line[r] = half[r][c];
        if (levels == 2) transform_line(kind, result, line);
        shg_real_t *to = back ? cells : plane;
        SHG_UNROLL_FULLY (r, made_rows) {
            shg_vec v = levels == 2 ? result[r] : line[0];
            if (!back) shg_vstore(to, v);
            if (back && r < p.rows && c < p.columns) shg_vstore_lanes(to, v + p.bias, p.lanes);
            to = step_on(to, back ? p.row_step : SHG_PLANES * p.plane_step);
        }
        if (back)
            cells = step_on(cells, p.column_step);
        else
            plane = step_on(plane, p.plane_step);
    }
}

SHG_INLINE void transform_all(const shg_winograd_args *t, shg_lookahead *ahead,
                              shg_transform_kind kind, int levels) {
    const shg_cells cells = t->cells, planes = t->planes.first;
    int down = t->tiling->level_axis[0], across = t->tiling->level_axis[levels - 1];
    int64_t step[SHG_TILE_AXES], at[SHG_TILE_AXES] = {0}, width = t->width;
    for (int a = 0; a < SHG_TILE_AXES; a++)
        step[a] = cells.step[a] * (a == down || a == across ? SHG_QUAD : 1);
    patch p = {.row_step = cells.step[down],
               .column_step = cells.step[across],
               .plane_step = t->planes.step};
    while (at[0] < planes.size[0]) {
        int64_t cell = 0, quad = 0;
        SHG_UNROLL_FULLY (a, SHG_TILE_AXES) {
            cell += at[a] * step[a];
            quad += at[a] * planes.step[a];
        }
        int64_t rows = cells.size[down] - at[down] * SHG_QUAD;
        int64_t columns = cells.size[across] - at[across] * SHG_QUAD;
        bool whole = kind != SHG_TRANSFORM_BACK_Y || shg_min_i64(rows, columns) >= SHG_QUAD;
        for (int64_t c = 0; c < width; c += SHG_LANES) {
            if (ahead) shg_lookahead_tick(ahead);
            p.cells = cells.data + cell + c;
            p.planes = planes.data + quad + c;
            p.bias = kind == SHG_TRANSFORM_BACK_Y ? shg_vload(t->bias + c) : (shg_vec){0};
            if (kind == SHG_TRANSFORM_W || kind == SHG_TRANSFORM_BACK_W ||
                (whole && c + SHG_LANES <= width)) {
                p.rows = p.columns = SHG_QUAD;
                p.lanes = SHG_LANES;
                transform_patch(kind, levels, p);
            } else {
                p.rows = (int)shg_min_i64(rows, SHG_QUAD);
                p.columns = (int)shg_min_i64(columns, SHG_QUAD);
                p.lanes = shg_lanes_of(width - c);
                transform_patch(kind, levels, p);
            }
        }
        int a = SHG_TILE_AXES - 1;
        for (; ++at[a] == planes.size[a] && a > 0; a--) at[a] = 0;
    }
}

void shg_winograd(const shg_winograd_args *args, shg_lookahead *ahead) {
    SHG_UNROLL_FULLY (kind, SHG_TRANSFORM_BACK_W + 1) {
        if (kind != (int)args->kind) continue;
        if (args->tiling->levels == 2)
            transform_all(args, ahead, (shg_transform_kind)kind, 2);
        else
            transform_all(args, ahead, (shg_transform_kind)kind, 1);
    }
}

/* The pieces of one axis of a box. Each is given by two cells, which are one if it has no more. */
typedef struct {
    int64_t count, size, last, step;
} pieces;

SHG_INLINE int64_t cell_of(pieces p, int64_t piece, int64_t which) {
    int64_t cell = piece * p.size + which * (p.size - 1);
    return shg_min_i64(cell, p.last) * p.step;
}

/* Three taps always span one of the pieces of two cells, so the smallest piece's norm bounds from
 * below what each output reads. A NaN or an overflow makes the total fail its test. */
bool shg_suits_winograd(const shg_tiling *tiling, const shg_cells *box, int piece, int64_t groups,
                        int64_t width) {
    const shg_real_t widest = 64 * 64, limit = SHG_BY_PRECISION(1e24F, 1e200);
    pieces p[SHG_TILE_AXES];
    int down = tiling->level_axis[0], across = tiling->level_axis[tiling->levels - 1];
    for (int a = 0; a < SHG_TILE_AXES; a++) {
        int64_t size = a == down || a == across ? piece : 1;
        p[a] = (pieces){shg_ceil_div(box->size[a], size), size, box->size[a] - 1, box->step[a]};
    }
    for (int64_t g = 0; g < groups; g++) {
        shg_real_t least = limit, most = 0, total = 0;
        for (int64_t row = 0; row < p[0].count * p[1].count * p[2].count; row++) {
            int64_t i = row / p[2].count % p[1].count, k = row % p[2].count;
            const shg_real_t *start =
                box->data + g * width + row / p[2].count / p[1].count * p[0].step;
            /* The piece's four cells, which lie in two rows if the last axis has a level. */
            const shg_real_t *rows[4];
            for (int n = 0; n < 4; n++)
                rows[n] =
                    start + cell_of(p[1], i, across == 3 ? n / 2 : n % 2) + cell_of(p[2], k, n / 2);
            for (int64_t m = 0; m < p[3].count; m++) {
                int64_t sides[] = {cell_of(p[3], m, 0), cell_of(p[3], m, 1)};
                shg_vec sums[4] = {{0}};
                SHG_FOR_VECTORS(
                    c, lanes, width, SHG_UNROLL_FULLY (n, 4) {
                        shg_vec v = shg_vload_lanes(rows[n] + sides[n % 2] + c, lanes);
                        sums[n] += v * v;
                    });
                shg_real_t squares = shg_vsum(sums[0] + sums[1] + (sums[2] + sums[3]));
                least = squares < least ? squares : least;
                most = squares > most ? squares : most;
                total += squares;
            }
        }
        if (!(total < limit && most <= widest * least)) return false;
    }
    return true;
}
