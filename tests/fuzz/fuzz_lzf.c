/* The input is an LZF stream. It must decode to the size that was measured, and to no less room. */
#include "fuzz.h"
#include "io/formats/lzf.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t decoded = shg_lzf_decode(NULL, SIZE_MAX, data, size);
    if (decoded == 0) return 0;
    unsigned char *to = malloc(decoded);
    if (shg_lzf_decode(to, decoded, data, size) != decoded) abort();
    if (shg_lzf_decode(to + 1, decoded - 1, data, size) != 0) abort();
    free(to);
    return 0;
}
