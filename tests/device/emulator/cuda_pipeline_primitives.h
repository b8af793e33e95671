/* Stands in for CUDA's asynchronous copies to shared memory. The target holds NaNs until the thread
 * that started the copy waits for it. */
#ifndef SHG_EMULATOR_PIPELINE_H
#define SHG_EMULATOR_PIPELINE_H

#include <vector>

#include "language.h"

namespace emulator {

struct pending_copy {
    void *to;
    const void *from;
    size_t bytes;
};

inline std::vector<pending_copy> pending_copies[1024];

} // namespace emulator

inline void __pipeline_memcpy_async(void *to, const void *from, size_t bytes) {
    emulator::require(((uintptr_t)to | (uintptr_t)from) % bytes == 0, "a copy is misaligned");
    memset(to, 0xFF, bytes);
    emulator::pending_copies[threadIdx.x].push_back({to, from, bytes});
}

inline void __pipeline_commit() {}

inline void __pipeline_wait_prior(size_t batches) {
    emulator::require(batches == 0, "the emulator waits for all copies or none");
    for (auto copy : emulator::pending_copies[threadIdx.x]) memcpy(copy.to, copy.from, copy.bytes);
    emulator::pending_copies[threadIdx.x].clear();
}

#endif
