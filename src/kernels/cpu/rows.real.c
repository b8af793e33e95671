#include "kernels/cpu/rows.h"

#include "kernels/cpu/vmath.h"

/* `from` has dense columns, at least 8 of at least 4. The last blocks overlap their neighbours. */
static void transpose(shg_real_t *to, int64_t pitch, const shg_real_t *from, int64_t rows,
                      int64_t columns, int64_t column_step) {
    enum { BAND = 16 }; /* a cache line or two of each row that is written */
    for (int64_t band = 0; band < columns; band += BAND)
        for (int64_t row = 0; row < rows; row += 4)
            for (int64_t column = band; column < shg_min_i64(band + BAND, columns); column += 8) {
                int64_t r = shg_min_i64(row, rows - 4), c = shg_min_i64(column, columns - 8);
                shg_transpose_8x4(to + r * pitch + c, pitch, from + c * column_step + r,
                                  column_step);
            }
}

void shg_pack(shg_real_t *to, int64_t pitch, const shg_real_t *from, int64_t rows, int64_t columns,
              int64_t row_step, int64_t column_step) {
    if (column_step == 1 || columns == 1) {
        for (int64_t r = 0; r < rows; r++, to += pitch) {
            const shg_real_t *row = from + r * row_step;
            int64_t c = 0;
            for (; c + SHG_LANES <= columns; c += SHG_LANES) {
                shg_vec v = shg_vload(row + c);
                SHG_KEEP_ORDER(v); /* or the loop becomes a call to memcpy, which is slower here */
                shg_vstore(to + c, v);
            }
            int rest = (int)(columns - c);
            if (rest > 0) shg_vstore_part(to + c, shg_vload_part(row + c, rest), rest);
        }
    } else if (row_step == 1 && rows >= 4 && columns >= 8) {
        transpose(to, pitch, from, rows, columns, column_step);
    } else {
        for (int64_t r = 0; r < rows; r++)
            for (int64_t c = 0; c < columns; c++)
                to[r * pitch + c] = from[r * row_step + c * column_step];
    }
}

void shg_add_rows(shg_real_t *sums, const shg_real_t *from, int64_t pitch, int64_t rows,
                  int64_t columns) {
    for (int64_t c = 0; c < columns; c += SHG_LANES) {
        int lanes = shg_lanes_of(columns - c);
        shg_vec sum[4] = {{0}};
        int64_t r = 0;
        for (; r + 4 <= rows; r += 4)
            SHG_UNROLL (i, 4) sum[i] += shg_vload_part(from + (r + i) * pitch + c, lanes);
        for (; r < rows; r++) sum[0] += shg_vload_part(from + r * pitch + c, lanes);
        shg_vec total = sum[0] + sum[1] + (sum[2] + sum[3]);
        shg_vstore_part(sums + c, shg_vload_part(sums + c, lanes) + total, lanes);
    }
}

double shg_dot(const shg_real_t *a, const shg_real_t *b, int64_t count) {
    enum { STEP = 4 * SHG_LANES, CHUNK = 64 * STEP };
    double total = 0;
    for (int64_t i = 0; i < count;) {
        shg_vec sum[4] = {{0}};
        int64_t end = shg_min_i64(i + CHUNK, count);
        for (; i + STEP <= end; i += STEP)
            SHG_UNROLL (v, 4)
                sum[v] += shg_vload(a + i + v * SHG_LANES) * shg_vload(b + i + v * SHG_LANES);
        for (; i < end; i += SHG_LANES) {
            int lanes = shg_lanes_of(end - i);
            sum[0] += shg_vload_part(a + i, lanes) * shg_vload_part(b + i, lanes);
        }
        total += shg_vsum(sum[0] + sum[1] + (sum[2] + sum[3]));
    }
    return total;
}

SHG_INLINE void gelu_loop(shg_real_t *values, shg_real_t *derivatives, bool both,
                          const shg_real_t *x, int64_t count) {
    shg_vec value[SHG_GELU_BATCH], derivative[SHG_GELU_BATCH];
    int64_t i = 0;
    for (; i + SHG_GELU_BATCH * SHG_LANES <= count; i += SHG_GELU_BATCH * SHG_LANES) {
        SHG_UNROLL (j, SHG_GELU_BATCH) value[j] = shg_vload(x + i + j * SHG_LANES);
        shg_vgelu_many(value, both ? derivative : NULL, SHG_GELU_BATCH);
        SHG_UNROLL (j, SHG_GELU_BATCH) {
            shg_vstore(values + i + j * SHG_LANES, value[j]);
            if (both) shg_vstore(derivatives + i + j * SHG_LANES, derivative[j]);
        }
    }
    for (; i < count; i += SHG_LANES) {
        int lanes = shg_lanes_of(count - i);
        value[0] = shg_vgelu_both(shg_vload_part(x + i, lanes), both ? derivative : NULL);
        shg_vstore_part(values + i, value[0], lanes);
        if (both) shg_vstore_part(derivatives + i, derivative[0], lanes);
    }
}

void shg_gelu_row(shg_real_t *values, shg_real_t *derivatives, const shg_real_t *x, int64_t count) {
    if (derivatives)
        gelu_loop(values, derivatives, true, x, count);
    else
        gelu_loop(values, NULL, false, x, count);
}
