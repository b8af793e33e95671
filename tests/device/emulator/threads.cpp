/* Runs a grid's threads on one core. A thread runs until it waits, and a warp as far as it can, in
 * an order that flips from block to block, so that a missing barrier changes the result. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#include <algorithm>
#include <vector>

#include "language.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;
void *emulator::dynamic_shared;

void emulator::require(bool condition, const char *message) {
    if (condition) return;
    fprintf(stderr, "emulated GPU: %s\n", message);
    abort();
}

namespace {

using emulator::require;

enum { WARP = 32, MAX_THREADS = 1024, STACK_BYTES = 1 << 16 };
enum state { NEW, READY, AT_WARP, AT_BLOCK, DONE };

/* A thread that never waits hands its fiber on to the next one. Fibers switch by _longjmp, which
 * makes no system call. */
struct fiber {
    jmp_buf place;
    char stack[STACK_BYTES];
};

struct {
    const std::function<void()> *kernel;
    size_t shared_bytes;
    uint64_t block, blocks, launches;
    int threads, turn; /* `turn` counts through the threads in this block's order */
    state states[MAX_THREADS];
    fiber *fibers[MAX_THREADS];
    uint64_t passed[MAX_THREADS];
    std::vector<fiber *> idle;
    jmp_buf host;
} grid;

int thread_at(int turn) {
    bool flipped = (grid.block + grid.launches) % 2 && grid.threads % WARP == 0;
    return flipped ? grid.threads - 1 - turn : turn;
}

void start_block() {
    blockIdx = dim3(grid.block % gridDim.x, grid.block / gridDim.x % gridDim.y,
                    grid.block / gridDim.x / gridDim.y);
    std::fill_n(grid.states, grid.threads, NEW);
    memset(emulator::dynamic_shared, 0xFF, grid.shared_bytes);
}

/* Lets turns `first` to `end` go on, if they wait at this kind of barrier. */
bool release(int first, int end, state barrier) {
    bool any = false, others = false;
    for (int turn = first; turn < end; turn++) {
        others |= grid.states[turn] != barrier && grid.states[turn] != DONE;
        any |= grid.states[turn] == barrier;
        if (grid.states[turn] == barrier) grid.states[turn] = READY;
    }
    require(!any || !others, "a warp's threads wait at different barriers");
    return any;
}

/* Moves to the next thread that can run. False if the grid has ended. */
bool advance() {
    do {
        int warp = grid.turn++ / WARP * WARP;
        bool warp_ended = grid.turn % WARP == 0 || grid.turn == grid.threads;
        if (warp_ended && release(warp, grid.turn, AT_WARP)) grid.turn = warp;
        if (grid.turn < grid.threads) continue;
        grid.turn = 0;
        if (release(0, grid.threads, AT_BLOCK)) continue;
        if (++grid.block == grid.blocks) return false;
        start_block();
    } while (grid.states[grid.turn] > READY);
    return true;
}

void take_turn() {
    unsigned thread = thread_at(grid.turn);
    threadIdx = dim3(thread % blockDim.x, thread / blockDim.x % blockDim.y,
                     thread / blockDim.x / blockDim.y);
    grid.states[grid.turn] = READY;
}

void run_fiber() {
    for (fiber *const own = grid.fibers[grid.turn];; grid.fibers[grid.turn] = own) {
        take_turn();
        (*grid.kernel)();
        grid.states[grid.turn] = DONE;
        bool more = advance();
        if (more && grid.states[grid.turn] == NEW) continue;
        grid.idle.push_back(own);
        if (!_setjmp(own->place)) _longjmp(more ? grid.fibers[grid.turn]->place : grid.host, 1);
    }
}

/* Goes to the thread whose turn it is. */
void resume() {
    if (grid.states[grid.turn] != NEW) _longjmp(grid.fibers[grid.turn]->place, 1);
    if (!grid.idle.empty()) {
        fiber *f = grid.fibers[grid.turn] = grid.idle.back();
        grid.idle.pop_back();
        _longjmp(f->place, 1);
    }
    fiber *f = grid.fibers[grid.turn] = new fiber;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {f->stack, 0, sizeof f->stack};
    context.uc_link = nullptr;
    makecontext(&context, run_fiber, 0);
    setcontext(&context);
}

void wait_at(state barrier) {
    grid.states[grid.turn] = barrier;
    if (!_setjmp(grid.fibers[grid.turn]->place)) {
        advance();
        resume();
    }
    take_turn();
}

} // namespace

void __syncthreads() {
    wait_at(AT_BLOCK);
}

void __syncwarp() {
    wait_at(AT_WARP);
}

uint64_t emulator::exchange(uint64_t bytes, int apart) {
    grid.passed[grid.turn] = bytes;
    __syncwarp();
    require(grid.states[grid.turn ^ apart] != DONE, "a shuffle reads a thread that has ended");
    bytes = grid.passed[grid.turn ^ apart];
    __syncwarp();
    return bytes;
}

void emulator::run_grid(dim3 blocks, dim3 threads, size_t shared_bytes,
                        const std::function<void()> &kernel) {
    gridDim = blocks;
    blockDim = threads;
    grid.kernel = &kernel;
    grid.shared_bytes = shared_bytes;
    grid.blocks = (uint64_t)blocks.x * blocks.y * blocks.z;
    grid.threads = threads.x * threads.y * threads.z;
    grid.block = grid.turn = 0;
    grid.launches++;
    require(grid.blocks > 0 && blocks.x <= INT32_MAX && blocks.y < 65536 && blocks.z < 65536 &&
                grid.threads > 0 && grid.threads <= MAX_THREADS,
            "a launch has an invalid size");
    require(posix_memalign(&dynamic_shared, 32, shared_bytes) == 0, "no room for shared memory");
    start_block();
    if (!_setjmp(grid.host)) resume();
    free(dynamic_shared);
}
