/* Copies between any strides and types. */
#include "kernels/cpu/basic.h"
#include "kernels/cpu/rows.h"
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

/* Elements of 4, 8 or 16 bytes move as floats. */
static void move_rows(shg_matrix to, shg_matrix from, int64_t rows, int64_t cols) {
    int64_t floats = shg_dtype_size(to.dtype) / (int64_t)sizeof(float);
    if (floats > 0)
        shg_pack(to.data, to.row_step * floats, from.data, rows, cols * floats,
                 from.row_step * floats, 1);
    else
        for (int64_t r = 0; r < rows; r++)
            memcpy(shg_matrix_at(&to, r, 0), shg_matrix_at(&from, r, 0), (size_t)cols);
}

/* The float64 build of shg_pack(), which moves any elements of 8 bytes. */
void SHG_THIS_ISA(shg_pack_f64)(double *to, int64_t pitch, const double *from, int64_t rows,
                                int64_t columns, int64_t row_step, int64_t column_step);

/* `to` has dense rows, and `from` dense columns. */
static void move_transposed(shg_matrix to, shg_matrix from, int64_t rows, int64_t cols) {
    int64_t size = shg_dtype_size(to.dtype);
    bool aligned = ((uintptr_t)to.data | (uintptr_t)from.data) % sizeof(double) == 0;
    if (size == sizeof(float) && cols >= SHORT_ROW)
        shg_pack(to.data, to.row_step, from.data, rows, cols, 1, from.col_step);
    else if (size == sizeof(double) && cols >= SHORT_ROW && aligned)
        SHG_THIS_ISA(shg_pack_f64)(to.data, to.row_step, from.data, rows, cols, 1, from.col_step);
    else
        move_elements(to, from, rows, cols);
}

#define EACH_TYPE(CASE)                                                                            \
    CASE(SHG_F32) CASE(SHG_F64) CASE(SHG_C64) CASE(SHG_C128) CASE(SHG_I64) CASE(SHG_BOOL)

/* Each pair of types gets a loop of its own, which the compiler vectorises. */
SHG_INLINE void convert_dense_to(void *restrict to, shg_dtype to_type, const void *restrict from,
                                 shg_dtype from_type, int64_t count) {
    switch (from_type) {
#define FROM(type)                                                                                 \
    case type:                                                                                     \
        for (int64_t i = 0; (type) != to_type && i < count; i++)                                   \
            shg_convert(to, to_type, i, from, type, i);                                            \
        break;
        EACH_TYPE(FROM)
    }
}

static void convert_dense(void *to, shg_dtype to_type, const void *from, shg_dtype from_type,
                          int64_t count) {
    switch (to_type) {
#define TO(type)                                                                                   \
    case type: convert_dense_to(to, type, from, from_type, count); break;
        EACH_TYPE(TO)
    }
}

/* A row that is not dense passes through a dense buffer. */
static void convert(shg_matrix to, shg_matrix from, int64_t rows, int64_t cols) {
    enum { CHUNK = 512 };
    union {
        float singles[2 * CHUNK];
        double doubles[2 * CHUNK];
        int64_t integers[CHUNK];
    } buffers[2];
    for (int64_t r = 0; r < rows; r++)
        for (int64_t c = 0; c < cols; c += CHUNK) {
            int64_t count = shg_min_i64(CHUNK, cols - c);
            shg_matrix out = {shg_matrix_at(&to, r, c), to.dtype, 0, to.col_step};
            shg_matrix in = {shg_matrix_at(&from, r, c), from.dtype, 0, from.col_step};
            shg_matrix dense_out = {out.col_step == 1 ? out.data : &buffers[0], to.dtype, 0, 1};
            shg_matrix dense_in = {in.col_step == 1 ? in.data : &buffers[1], from.dtype, 0, 1};
            if (in.col_step != 1) move_elements(dense_in, in, 1, count);
            convert_dense(dense_out.data, to.dtype, dense_in.data, from.dtype, count);
            if (out.col_step != 1) move_elements(out, dense_out, 1, count);
        }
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
