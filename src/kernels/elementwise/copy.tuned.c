/* Copies between any strides and types. */
#include "kernels/cpu/basic.h"
#include "kernels/elementwise/scalar.h"

enum { SHORT_ROW = 8 };

SHG_INLINE void move_strided(shg_matrix to, shg_matrix from, int64_t rows, int64_t cols,
                             int64_t size) {
    for (int64_t r = 0; r < rows; r++) {
        char *restrict out = (char *)to.data + r * to.row_step * size;
        const char *restrict in = (const char *)from.data + r * from.row_step * size;
        if (to.col_step == 1 && from.col_step == 0)
            for (int64_t c = 0; c < cols; c++) memcpy(out + c * size, in, (size_t)size);
        else if (to.col_step == 1 && from.col_step == 2)
            for (int64_t c = 0; c < cols; c++)
                memcpy(out + c * size, in + 2 * c * size, (size_t)size);
        else
            for (int64_t c = 0; c < cols; c++)
                memcpy(out + c * to.col_step * size, in + c * from.col_step * size, (size_t)size);
    }
}

static shg_matrix transposed(shg_matrix m) {
    return (shg_matrix){m.data, m.dtype, m.col_step, m.row_step};
}

static void move_elements(shg_matrix to, shg_matrix from, int64_t rows, int64_t cols) {
    if (cols < SHORT_ROW && rows > cols) {
        int64_t longer = rows;
        to = transposed(to);
        from = transposed(from);
        rows = cols;
        cols = longer;
    }
    switch (shg_dtype_size(to.dtype)) {
    case 1: move_strided(to, from, rows, cols, 1); break;
    case 4: move_strided(to, from, rows, cols, 4); break;
    case 8: move_strided(to, from, rows, cols, 8); break;
    default: move_strided(to, from, rows, cols, 16); break;
    }
}

static void move_rows(shg_matrix to, shg_matrix from, int64_t rows, int64_t cols) {
    int64_t size = shg_dtype_size(to.dtype), bytes = cols * size, vector = sizeof(shg_vec);
    for (int64_t r = 0; r < rows; r++) {
        char *out = (char *)to.data + r * to.row_step * size;
        const char *in = (const char *)from.data + r * from.row_step * size;
        if (bytes < vector) {
            memcpy(out, in, (size_t)bytes);
            continue;
        }
        for (int64_t at = 0; at < bytes - vector; at += vector)
            shg_vstore((float *)(out + at), shg_vload((const float *)(in + at)));
        memcpy(out + bytes - vector, in + bytes - vector, sizeof(shg_vec));
    }
}

#if SHG_LANES >= 8
/* Both transpose a square whose side is 32 bytes. Steps count floats. */
SHG_INLINE void transpose_8x8(float *to, int64_t to_step, const float *from, int64_t from_step) {
    shg_transpose_8x4(to, to_step, from, from_step);
    shg_transpose_8x4(to + 4 * to_step, to_step, from + 4, from_step);
}

SHG_INLINE void transpose_4x4(float *to, int64_t to_step, const float *from, int64_t from_step) {
    for (int64_t half = 0; half < 4; half += 2) {
        const float *at = from + 2 * half;
        __m256 even = shg_vload_halves(at, at + 2 * from_step);
        __m256 odd = shg_vload_halves(at + from_step, at + 3 * from_step);
        _mm256_storeu_ps(to + half * to_step, _mm256_shuffle_ps(even, odd, 0x44));
        _mm256_storeu_ps(to + (half + 1) * to_step, _mm256_shuffle_ps(even, odd, 0xEE));
    }
}

/* `to` has dense rows and `from` dense columns. The last squares overlap their neighbours. */
SHG_INLINE void transpose_squares(shg_matrix to, shg_matrix from, int64_t rows, int64_t cols,
                                  int64_t floats) {
    int64_t side = 8 / floats, to_step = to.row_step * floats, from_step = from.col_step * floats;
    for (int64_t col = 0; col < cols; col += side) {
        int64_t c = shg_min_i64(col, cols - side);
        for (int64_t row = 0; row < rows; row += side) {
            int64_t r = shg_min_i64(row, rows - side);
            float *out = (float *)to.data + r * to_step + c * floats;
            const float *in = (const float *)from.data + c * from_step + r * floats;
            if (floats == 1)
                transpose_8x8(out, to_step, in, from_step);
            else
                transpose_4x4(out, to_step, in, from_step);
        }
    }
}
#endif

static void move_transposed(shg_matrix to, shg_matrix from, int64_t rows, int64_t cols) {
#if SHG_LANES >= 8
    int64_t size = shg_dtype_size(to.dtype), shorter = shg_min_i64(rows, cols);
    if (size == 4 && shorter >= 8)
        transpose_squares(to, from, rows, cols, 1);
    else if (size == 8 && shorter >= 4)
        transpose_squares(to, from, rows, cols, 2);
    else
#endif
        move_elements(to, from, rows, cols);
}

SHG_INLINE void convert_as(shg_matrix to, shg_dtype to_type, shg_matrix from, shg_dtype from_type,
                           int64_t rows, int64_t cols) {
    for (int64_t r = 0; r < rows; r++) {
        void *restrict out = shg_matrix_at(&to, r, 0);
        const void *restrict in = shg_matrix_at(&from, r, 0);
        if (to.col_step == 1 && from.col_step == 1)
            for (int64_t c = 0; c < cols; c++) shg_convert(out, to_type, c, in, from_type, c);
        else
            for (int64_t c = 0; c < cols; c++)
                shg_convert(out, to.dtype, c * to.col_step, in, from.dtype, c * from.col_step);
    }
}

/* The common pairs of types get loops of their own. */
static void convert(shg_matrix to, shg_matrix from, int64_t rows, int64_t cols) {
#define EITHER_WAY(A, B)                                                                           \
    if (to.dtype == (A) && from.dtype == (B))                                                      \
        convert_as(to, A, from, B, rows, cols);                                                    \
    else if (to.dtype == (B) && from.dtype == (A))                                                 \
        convert_as(to, B, from, A, rows, cols);                                                    \
    else
    /* clang-format off */
    EITHER_WAY(SHG_F32, SHG_F64)
    EITHER_WAY(SHG_F32, SHG_C64)
    EITHER_WAY(SHG_F32, SHG_BOOL)
    EITHER_WAY(SHG_F64, SHG_BOOL)
    EITHER_WAY(SHG_C64, SHG_C128)
    convert_as(to, to.dtype, from, from.dtype, rows, cols);
    /* clang-format on */
#undef EITHER_WAY
}

void SHG_THIS_ISA(shg_copy_matrix)(shg_matrix to, shg_matrix from, int64_t rows, int64_t cols) {
    if (to.dtype != from.dtype)
        convert(to, from, rows, cols);
    else if (to.col_step == 1 && from.col_step == 1 && cols >= SHORT_ROW)
        move_rows(to, from, rows, cols);
    else if (to.col_step == 1 && from.row_step == 1 && from.col_step != 0)
        move_transposed(to, from, rows, cols);
    else
        move_elements(to, from, rows, cols);
}

static void copy_tile(const shg_tile *tile, const void *arg) {
    (void)arg;
    SHG_THIS_ISA(shg_copy_matrix)(tile->of[0], tile->of[1], tile->rows, tile->cols);
}

shg_status SHG_THIS_ISA(shg_cpu_copy)(shg_device *device, const shg_block *blocks,
                                      const void *params) {
    shg_walk(device, blocks, 2, 1, copy_tile, params);
    return SHG_OK;
}
