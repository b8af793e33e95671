#include "guarded.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "language.h"

namespace {

enum : size_t { ALIGNMENT = 64, MOST_POISONED = 1 << 22 };
const char POISON = (char)0xFF;
const size_t page = (size_t)sysconf(_SC_PAGESIZE);

struct mapping {
    char *start, *guard;
    size_t bytes;
};

std::map<void *, mapping> mappings;

size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

} // namespace

void *emulator::allocate(size_t bytes) {
    size_t usable = round_up(bytes, page);
    char *start = (char *)mmap(nullptr, usable + page, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    char *guard = start + usable, *memory = guard - round_up(bytes, ALIGNMENT);
    mprotect(guard, page, PROT_NONE);
    std::fill(start, memory + std::min<size_t>(bytes, MOST_POISONED), POISON);
    std::fill(memory + bytes, guard, POISON);
    ASAN_POISON_MEMORY_REGION(start, memory - start);
    ASAN_POISON_MEMORY_REGION(memory + bytes, guard - (memory + bytes));
    mappings[memory] = {start, guard, bytes};
    return memory;
}

void emulator::release(void *memory) {
    require(mappings.count(memory), "memory is freed that was not allocated");
    mapping m = mappings.extract(memory).mapped();
    ASAN_UNPOISON_MEMORY_REGION(m.start, m.guard - m.start);
    auto untouched = [](char byte) { return byte == POISON; };
    require(std::all_of(m.start, (char *)memory, untouched) &&
                std::all_of((char *)memory + m.bytes, m.guard, untouched),
            "a kernel wrote outside its buffer");
    munmap(m.start, (size_t)(m.guard - m.start) + page);
}
