/* One run of a case, in one precision and with one placement for each input. */
#ifndef SHG_CONFORMANCE_TRIAL_H
#define SHG_CONFORMANCE_TRIAL_H

#include "conformance/placement.h"

enum { FAULT_SIZE = 1200 };

typedef struct {
    shg_ctx *ctx;
    const test_case *test;
    bool wide;        /* float64, not float32 */
    bool accumulates; /* takes gradients by shg_backward(), not by shg_grads() */
    placement inputs[MAX_INPUTS], cotangent;
    char fault[FAULT_SIZE]; /* the first thing that this rank found wrong, or "" */
} trial;

/* Every rank makes the same calls, whatever it finds. */
void run_trial(trial *run, const op_adapter *adapter);

#endif
