/* Device memory that ends at an unmapped page, so that a kernel that overruns it crashes. With
 * SHG_POOL=0, each tensor has such a buffer of its own, and freed ones are unmapped too.
 * AddressSanitizer also stops at the first read of the bytes that only align a buffer. */
#ifndef SHG_EMULATOR_GUARDED_H
#define SHG_EMULATOR_GUARDED_H

#include <stddef.h>

namespace emulator {

/* Null if memory ran out. It starts with NaNs. */
void *allocate(size_t bytes);
/* Aborts if the bytes that only align the buffer were written. */
void release(void *memory);

} // namespace emulator

#endif
