/* Random numbers as a function of a key and an index: Philox4x32-10 (Salmon et al., 2011). */
#ifndef SHG_KERNELS_ELEMENTWISE_PHILOX_H
#define SHG_KERNELS_ELEMENTWISE_PHILOX_H

#include "kernels/shared.h"

typedef struct {
    uint64_t first, second;
} shg_random_bits;

SHG_SHARED shg_random_bits shg_philox(uint64_t key, uint64_t index) {
    uint32_t c0 = (uint32_t)index, c1 = (uint32_t)(index >> 32), c2 = 0, c3 = 0;
    uint32_t k0 = (uint32_t)key, k1 = (uint32_t)(key >> 32);
    for (int i = 0; i < 10; i++) {
        uint64_t p0 = (uint64_t)0xD2511F53U * c0, p1 = (uint64_t)0xCD9E8D57U * c2;
        c0 = (uint32_t)(p1 >> 32) ^ c1 ^ k0;
        c1 = (uint32_t)p1;
        c2 = (uint32_t)(p0 >> 32) ^ c3 ^ k1;
        c3 = (uint32_t)p0;
        k0 += 0x9E3779B9U;
        k1 += 0xBB67AE85U;
    }
    shg_random_bits bits = {(uint64_t)c0 << 32 | c1, (uint64_t)c2 << 32 | c3};
    return bits;
}

/* In [0, 1). The float is the double rounded down. */
SHG_SHARED float shg_unit_float(uint64_t bits) {
    return (float)(int32_t)(bits >> 40) * 0x1p-24F;
}

SHG_SHARED double shg_unit_double(uint64_t bits) {
    return (double)(int64_t)(bits >> 11) * 0x1p-53;
}

/* Sets element `at` of a real or complex array to the draw numbered `index`. */
SHG_SHARED void shg_draw(void *data, shg_dtype dtype, int64_t at, uint64_t key, int64_t index,
                         bool normal) {
    shg_random_bits bits = shg_philox(key, (uint64_t)index);
    bool single = dtype == SHG_F32 || dtype == SHG_C64;
    int parts = dtype == SHG_C64 || dtype == SHG_C128 ? 2 : 1;
    double radius = normal ? sqrt(-2 * log(1 - shg_unit_double(bits.first))) : 0;
    double angle = 6.28318530717958647693 * shg_unit_double(bits.second);
    for (int part = 0; part < parts; part++) {
        uint64_t word = part ? bits.second : bits.first;
        double value = single ? shg_unit_float(word) : shg_unit_double(word);
        if (normal) value = radius * (part ? sin(angle) : cos(angle));
        if (single)
            ((float *)data)[at * parts + part] = (float)value;
        else
            ((double *)data)[at * parts + part] = value;
    }
}

/* A block shaped as `block`, with no data, whose strides step through the row-major indices of a
 * tensor of `global_shape`. `*first` gets the index of its first element. */
static inline shg_block shg_index_block(const shg_block *block, const int64_t *global_shape,
                                        int64_t *first) {
    shg_block index = shg_dense_block(NULL, SHG_I64, block->ndim, global_shape);
    *first = 0;
    for (int d = 0; d < block->ndim; d++) {
        index.shape[d] = block->shape[d];
        *first += block->offset[d] * index.strides[d];
    }
    return index;
}

#endif
