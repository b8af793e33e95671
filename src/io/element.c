#include "io/element.h"

#include <math.h>

enum { TILE = 256 };

static const struct {
    char kind;
    int bytes;
    const char *name;
} numbers[SHG_NUMBER_COUNT] = {
    {'b', 1, "bool"},    {'i', 1, "int8"},    {'i', 2, "int16"},    {'i', 4, "int32"},
    {'i', 8, "int64"},   {'u', 1, "uint8"},   {'u', 2, "uint16"},   {'u', 4, "uint32"},
    {'u', 8, "uint64"},  {'f', 2, "float16"}, {'f', 2, "bfloat16"}, {'f', 4, "float32"},
    {'f', 8, "float64"},
};

bool shg_number_of(char kind, int64_t bytes, shg_number *number) {
    for (int i = 0; i < SHG_NUMBER_COUNT; i++)
        if (numbers[i].kind == kind && numbers[i].bytes == bytes) {
            *number = (shg_number)i;
            return true;
        }
    return false;
}

int64_t shg_element_size(shg_element element) {
    return (int64_t)numbers[element.number].bytes * (element.pair ? 2 : 1);
}

const char *shg_element_name(shg_element element) {
    return element.pair ? shg_dtype_name(shg_element_dtype(element)) : numbers[element.number].name;
}

shg_dtype shg_element_dtype(shg_element element) {
    bool real = numbers[element.number].kind == 'f';
    bool wide = numbers[element.number].bytes >= (real ? 8 : 4);
    if (element.pair) return wide ? SHG_C128 : SHG_C64;
    if (real) return wide ? SHG_F64 : SHG_F32;
    return element.number == SHG_NUMBER_BOOL ? SHG_BOOL : SHG_I64;
}

static void swap_bytes(void *data, int bytes, int64_t count) {
    uint16_t *two = data;
    uint32_t *four = data;
    uint64_t *eight = data;
    for (int64_t i = 0; bytes == 2 && i < count; i++) two[i] = __builtin_bswap16(two[i]);
    for (int64_t i = 0; bytes == 4 && i < count; i++) four[i] = __builtin_bswap32(four[i]);
    for (int64_t i = 0; bytes == 8 && i < count; i++) eight[i] = __builtin_bswap64(eight[i]);
}

static float float_from_bits(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float from_half(uint32_t half) {
    uint32_t magnitude = half & 0x7FFFU;
    float value = magnitude < 0x400U    ? (float)magnitude * 0x1p-24F
                  : magnitude < 0x7C00U ? float_from_bits((magnitude << 13) + (112U << 23))
                                        : float_from_bits((magnitude << 13) | 0x7F800000U);
    return half & 0x8000U ? -value : value;
}

static float from_bfloat(uint32_t half) {
    return float_from_bits(half << 16);
}

#define GATHER(type, convert)                                                                      \
    for (int64_t i = 0; i < count; i++) to[i] = convert(((const type *)from)[i * stride]);         \
    break

static void gather_reals(double *to, const void *from, int64_t stride, int64_t count,
                         shg_number number) {
    switch (number) {
    case SHG_NUMBER_BOOL: GATHER(uint8_t, (bool));
    case SHG_NUMBER_I8: GATHER(int8_t, (double));
    case SHG_NUMBER_I16: GATHER(int16_t, (double));
    case SHG_NUMBER_I32: GATHER(int32_t, (double));
    case SHG_NUMBER_I64: GATHER(int64_t, (double));
    case SHG_NUMBER_U8: GATHER(uint8_t, (double));
    case SHG_NUMBER_U16: GATHER(uint16_t, (double));
    case SHG_NUMBER_U32: GATHER(uint32_t, (double));
    case SHG_NUMBER_U64: GATHER(uint64_t, (double));
    case SHG_NUMBER_F16: GATHER(uint16_t, from_half);
    case SHG_NUMBER_BF16: GATHER(uint16_t, from_bfloat);
    case SHG_NUMBER_F32: GATHER(float, (double));
    default: GATHER(double, (double));
    }
}

/* One line of at most TILE elements. Strides count elements. */
typedef struct {
    char *to;
    const char *from;
    int64_t to_stride, from_stride, count;
} line;

/* 64-bit integers do not pass through a double, which would round them. */
static bool copy_integers(line at, shg_element element) {
    bool fits = true;
    for (int64_t i = 0; i < at.count; i++) {
        int64_t value = ((const int64_t *)at.from)[i * at.from_stride * (element.pair ? 2 : 1)];
        fits &= value >= 0 || element.number == SHG_NUMBER_I64;
        ((int64_t *)at.to)[i * at.to_stride] = value;
    }
    return fits;
}

static bool scatter(line at, shg_dtype dtype, const double *real, const double *imag) {
    float *single = (float *)at.to;
    double *wide = (double *)at.to;
    int64_t count = at.count, stride = at.to_stride * (shg_is_complex(dtype) ? 2 : 1);
    if (shg_is_double(dtype))
        for (int64_t i = 0; i < count; i++) wide[i * stride] = real[i];
    else if (shg_is_float(dtype))
        for (int64_t i = 0; i < count; i++) single[i * stride] = (float)real[i];
    for (int64_t i = 0; dtype == SHG_C128 && i < count; i++)
        wide[i * stride + 1] = imag ? imag[i] : 0;
    for (int64_t i = 0; dtype == SHG_C64 && i < count; i++)
        single[i * stride + 1] = imag ? (float)imag[i] : 0;
    for (int64_t i = 0; dtype == SHG_BOOL && i < count; i++)
        at.to[i * stride] = (char)(real[i] != 0 || (imag && imag[i] != 0));
    for (int64_t i = 0; dtype == SHG_I64 && i < count; i++) {
        if (!(real[i] >= -0x1p63 && real[i] < 0x1p63)) return false;
        ((int64_t *)at.to)[i * stride] = (int64_t)real[i];
    }
    return true;
}

/* Returns whether no value is missing. */
static bool unpack(double *values, int64_t count, const shg_packing *packing) {
    int missing = 0;
    for (int m = 0; m < packing->missing_count; m++)
        for (int64_t i = 0; i < count; i++) {
            missing |= values[i] == packing->missing[m];
            values[i] = values[i] == packing->missing[m] ? NAN : values[i];
        }
    for (int64_t i = 0; packing->scaled && i < count; i++)
        values[i] = values[i] * packing->scale + packing->offset;
    return !missing;
}

static bool convert_line(line at, shg_dtype dtype, shg_element element,
                         const shg_packing *packing) {
    double real[TILE], imag[TILE];
    int64_t stride = at.from_stride * (element.pair ? 2 : 1);
    gather_reals(real, at.from, stride, at.count, element.number);
    bool complete = unpack(real, at.count, packing);
    bool integer64 = element.number == SHG_NUMBER_I64 || element.number == SHG_NUMBER_U64;
    if (dtype == SHG_I64 && integer64 && !packing->scaled)
        return complete && copy_integers(at, element);
    if (element.pair)
        gather_reals(imag, at.from + numbers[element.number].bytes, stride, at.count,
                     element.number);
    return scatter(at, dtype, real, element.pair ? imag : NULL);
}

static bool convert_row(line row, shg_dtype dtype, shg_element element,
                        const shg_packing *packing) {
    int64_t to_size = shg_dtype_size(dtype), from_size = shg_element_size(element);
    bool same = element.number >= SHG_NUMBER_F32 && shg_element_dtype(element) == dtype &&
                !shg_packing_changes_values(packing);
    if (same && row.to_stride == 1 && row.from_stride == 1) {
        memcpy(row.to, row.from, (size_t)(row.count * to_size));
        return true;
    }
    for (int64_t done = 0; done < row.count; done += TILE) {
        line tile = row;
        tile.to += done * row.to_stride * to_size;
        tile.from += done * row.from_stride * from_size;
        tile.count = shg_min_i64(TILE, row.count - done);
        if (!convert_line(tile, dtype, element, packing)) return false;
    }
    return true;
}

/* Row `number` of two blocks that have been simplified together. */
static line row_of(const shg_block both[2], int64_t from_size, int64_t number) {
    int last = both->ndim - 1;
    line row = {both[0].data, both[1].data, both[0].strides[last], both[1].strides[last],
                both->shape[last]};
    for (int d = last - 1; d >= 0; number /= both->shape[d--]) {
        row.to += number % both->shape[d] * both[0].strides[d] * shg_dtype_size(both->dtype);
        row.from += number % both->shape[d] * both[1].strides[d] * from_size;
    }
    return row;
}

bool shg_convert_elements(const shg_block *to, void *from, shg_element element,
                          const shg_packing *packing) {
    static const shg_packing plain = {0};
    if (!packing) packing = &plain;
    int64_t count = shg_block_count(to);
    if (element.big_endian)
        swap_bytes(from, numbers[element.number].bytes, count * (element.pair ? 2 : 1));
    if (packing->flip_sign)
        shg_number_of(numbers[element.number].kind == 'i' ? 'u' : 'i',
                      numbers[element.number].bytes, &element.number);
    shg_block both[2] = {*to, shg_dense_block(from, to->dtype, to->ndim, to->shape)};
    shg_blocks_simplify(both, 2);
    for (int64_t r = 0; r * both->shape[both->ndim - 1] < count; r++)
        if (!convert_row(row_of(both, shg_element_size(element), r), to->dtype, element, packing))
            return false;
    return true;
}

void shg_copy_elements(const shg_block *to, const shg_block *from) {
    int64_t count = shg_block_count(to), size = shg_dtype_size(to->dtype);
    shg_block both[2] = {*to, *from};
    shg_blocks_simplify(both, 2);
    for (int64_t r = 0; r * both->shape[both->ndim - 1] < count; r++) {
        line row = row_of(both, size, r);
        int64_t run = row.to_stride == 1 && row.from_stride == 1 ? row.count : 1;
        for (int64_t i = 0; i < row.count; i += run)
            memcpy(row.to + i * row.to_stride * size, row.from + i * row.from_stride * size,
                   (size_t)(run * size));
    }
}
