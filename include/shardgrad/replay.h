/* Recording a step's work once and replaying it, so that a GPU never waits for the host.
 *
 *     shg_step_begin(ctx);
 *     shg_tensor loss = shg_replay_run(replay, (shg_tensor[]){x, y}, 2);
 *     shg_step_end(ctx);
 *
 * The results are those of calling the function each time, which is what happens on the CPU. */
#ifndef SHARDGRAD_REPLAY_H
#define SHARDGRAD_REPLAY_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

typedef struct shg_replay shg_replay;

/* The work of a step, such as a forward pass, a backward pass and an optimiser's update. It must
 * make the same calls each time, and is not always called, so keep what varies in tensors. It runs
 * in a scope of its own, and returns one tensor or SHG_NONE. */
typedef shg_tensor (*shg_replay_fn)(const shg_tensor *inputs, void *user);

/* Local. */
SHG_API shg_replay *shg_replay_new(shg_ctx *ctx, shg_replay_fn function, void *user);
SHG_API void shg_replay_free(shg_replay *replay);

/* Does the function's work on `inputs`, and returns its result. Both are cut off from the tape.
 *
 * On a GPU the work becomes a CUDA graph after a few runs with inputs of the same shapes, and then
 * holds its working memory until it is freed. A function is called instead for as long as it reads
 * or sends host memory, asks for a block, draws a random key, or leaves a tensor or a gradient
 * behind; and always with SHG_GRAPHS=0. */
SHG_API shg_tensor shg_replay_run(shg_replay *replay, const shg_tensor *inputs, int count);

/* Local. How many runs were replayed, without calling the function. */
SHG_API int64_t shg_replay_count(const shg_replay *replay);

SHG_END_DECLS

#endif
