/* Integer and hashing helpers. */
#ifndef SHG_BASE_UTIL_H
#define SHG_BASE_UTIL_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SHG_LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define SHG_JOIN(a, b) SHG_JOIN_EXPANDED(a, b)
#define SHG_JOIN_EXPANDED(a, b) a##b
#define SHG_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

static inline int64_t shg_min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t shg_max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* Division and remainder that round down, for a positive `b` and any `a`. */
static inline int64_t shg_floor_mod(int64_t a, int64_t b) {
    int64_t rest = a % b;
    return rest < 0 ? rest + b : rest;
}

static inline int64_t shg_floor_div(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

static inline int64_t shg_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b > 0);
}

static inline int64_t shg_gcd(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static inline int64_t shg_round_up(int64_t a, int64_t multiple) {
    return shg_ceil_div(a, multiple) * multiple;
}

/* Where chunk `part` of `parts` starts, when `size` items are split evenly, larger chunks first. */
static inline int64_t shg_even_offset(int64_t size, int64_t parts, int64_t part) {
    return part * (size / parts) + shg_min_i64(part, size % parts);
}

static inline uint64_t shg_hash_word(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15ULL + 1;
    return hash ^ (hash >> 29);
}

static inline uint64_t shg_hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    const unsigned char *at = (const unsigned char *)bytes;
    uint64_t word = 0;
    for (; size >= sizeof word; size -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = shg_hash_word(hash, word);
    }
    for (word = 0; size > 0; size--) word = word << 8 | *at++;
    return shg_hash_word(hash, word);
}

#endif
