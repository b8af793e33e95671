/* Finds out whether a region of a program can be replayed from its captured kernels alone. */
#ifndef SHG_TENSOR_CAPTURE_GUARD_H
#define SHG_TENSOR_CAPTURE_GUARD_H

#include "tensor/value.h"

typedef struct {
    struct shg_guarded
        *tensors; /* those from before the captured region; after it, those that it used */
    int64_t count;
    int64_t live_bytes, host_turns, plans_dropped;
    uint64_t keys_drawn;
    int no_grad, evaluating;
} shg_capture_guard;

void shg_capture_guard_begin(shg_ctx *ctx, shg_capture_guard *capture_guard);
/* Whether the captured region kept to the device, and left only `result` behind, in memory of its
 * own. */
bool shg_capture_guard_end(shg_ctx *ctx, shg_capture_guard *capture_guard, shg_tensor result);
/* Tells the tensors that the captured region wrote that they will change again. Returns whether all
 * that it used is still as it was, and where it was. */
bool shg_capture_guard_renew(shg_ctx *ctx, const shg_capture_guard *capture_guard);
void shg_capture_guard_free(shg_capture_guard *capture_guard);

#endif
