#include "io/formats/lzf.h"

#include <string.h>

/* The top three bits of a control byte are 0 for literal bytes. Otherwise they give the length of a
 * copy from earlier output, to which 7 adds the next byte. The low five start a count or distance.
 */
size_t shg_lzf_decode(unsigned char *to, size_t capacity, const unsigned char *from, size_t size) {
    size_t made = 0;
    for (size_t at = 0; at < size;) {
        size_t length = from[at] >> 5, low = from[at] & 31U;
        at++;
        if (length == 0) {
            length = low + 1;
            if (length > size - at || length > capacity - made) return 0;
            if (to) memcpy(to + made, from + at, length);
            at += length;
        } else {
            if (length == 7 && at < size) length += from[at++];
            if (at == size) return 0;
            size_t distance = (low << 8) + from[at++] + 1;
            length += 2;
            if (distance > made || length > capacity - made) return 0;
            for (size_t i = made; to && i < made + length; i++) to[i] = to[i - distance];
        }
        made += length;
    }
    return made;
}
