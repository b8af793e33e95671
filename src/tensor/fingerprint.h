/* Fingerprints, by which a recomputed region shows that it read and did the same as the first time.
 *
 * An op's result has the hash of the call and of its inputs' fingerprints, so rounding plays no
 * part and no element is read. A tensor from outside the region has a serial number, until it is
 * written. Only what a user's code supplies is checksummed: wrapped memory, and host data that the
 * region brings in. Fingerprints are local to a rank, and are set only while a region runs. */
#ifndef SHG_TENSOR_FINGERPRINT_H
#define SHG_TENSOR_FINGERPRINT_H

#include "tensor/value.h"

/* A checksum may allocate, and so fail the context. */
uint64_t shg_fingerprint(shg_ctx *ctx, shg_value *value);

enum { SHG_BY_CHECKSUM = 0 };

/* For a value that has just been made or written, and may be null. SHG_BY_CHECKSUM has its elements
 * summed when it is next read. */
static inline void shg_set_fingerprint(const shg_ctx *ctx, shg_value *value, uint64_t hash) {
    if (!ctx->tape.region || !value) return;
    value->fingerprint = hash;
    value->fingerprinted = value->version + 1;
}

/* For a value whose elements follow from those of `source`. Returns `value`. */
static inline shg_value *shg_inherit_fingerprint(shg_ctx *ctx, shg_value *value,
                                                 shg_value *source) {
    if (ctx->tape.region && value) shg_set_fingerprint(ctx, value, shg_fingerprint(ctx, source));
    return value;
}

/* shg_value_alias(), with the same fingerprint. */
static inline shg_value *shg_value_twin(shg_ctx *ctx, shg_value *value) {
    return shg_inherit_fingerprint(ctx, shg_value_alias(ctx, value), value);
}

#endif
