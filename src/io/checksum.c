#include "io/checksum.h"

#include <stdlib.h>

enum { PIECE_BYTES = 1 << 20 };

/* SplitMix64's output function. */
static uint64_t mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL;
    return bits ^ (bits >> 31);
}

/* Odd, so that any change within one word changes the sum. */
static uint64_t weight(uint64_t key, int64_t word) {
    return mix(key + (uint64_t)word) | 1;
}

uint64_t shg_checksum_bytes(const char *name, int64_t position, const void *bytes, int64_t count) {
    uint64_t key = 1, sum = 0;
    for (; *name; name++) key = mix(key + (unsigned char)*name);
    const unsigned char *at = bytes;
    for (int64_t end = position + count; position < end;) {
        uint32_t word = 0;
        int64_t skipped = position % 4, taken = shg_min_i64(4 - skipped, end - position);
        if (taken == 4)
            memcpy(&word, at, 4);
        else
            memcpy((char *)&word + skipped, at, (size_t)taken);
        sum += word * weight(key, position / 4);
        position += taken;
        at += taken;
    }
    return sum;
}

uint64_t shg_checksum_text(const char *name, const char *text) {
    int64_t length = (int64_t)strlen(text);
    return shg_checksum_bytes(name, 0, text, length) + shg_checksum_bytes(name, length, "\n", 1);
}

bool shg_checksum_take_share(shg_reader *reader, int rank, int ranks) {
    if (!reader->checksum.stated || reader->count == 0) return true;
    int64_t first = shg_even_offset(reader->size, ranks, rank);
    int64_t end = shg_even_offset(reader->size, ranks, rank + 1);
    char *buffer = shg_reader_alloc(reader, shg_min_i64(end - first, PIECE_BYTES));
    bool ok = buffer != NULL;
    for (const shg_array *array = reader->arrays; ok && array < reader->arrays + reader->count;
         array++) {
        int64_t stop = shg_min_i64(end, array->offset + array->entry);
        for (int64_t at = shg_max_i64(first, array->offset); ok && at < stop; at += PIECE_BYTES) {
            int64_t count = shg_min_i64(PIECE_BYTES, stop - at);
            ok = shg_reader_fetch(reader, at, buffer, count);
            reader->checksum.share +=
                shg_checksum_bytes(array->info.name, at - array->offset, buffer, count);
        }
    }
    free(buffer);
    return ok;
}
