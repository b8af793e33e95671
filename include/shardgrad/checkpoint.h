/* Checkpoints: all that a training run needs to go on, in one safetensors file.
 *
 * A checkpoint holds the optimiser's parameters and notes, as shg_params_save() writes them, and
 * its state, options and step count; the stream of shg_next_key(); and the loader's place. It loads
 * on any mesh and device. docs/training.md describes the file. */
#ifndef SHARDGRAD_CHECKPOINT_H
#define SHARDGRAD_CHECKPOINT_H

#include "shardgrad/loader.h"
#include "shardgrad/optim.h"

SHG_BEGIN_DECLS

/* Agreed. `loader` may be null. A failure or a kill leaves the earlier file intact. */
SHG_API shg_status shg_checkpoint_save(const shg_optim *optim, const shg_loader *loader,
                                       const char *path);

typedef struct {
    uint64_t size;
    int32_t keep_options; /* keep the optimiser's own rate, schedule and other options */
    int32_t reserved;
} shg_checkpoint_opts;

/* Agreed. Restores into an optimiser of the same kind, whose parameters have the same names and
 * shapes, and into a loader, which may be null, with the same seed. If it fails, nothing has
 * changed. */
SHG_API shg_status shg_checkpoint_load(shg_optim *optim, shg_loader *loader, const char *path,
                                       const shg_checkpoint_opts *opts);

SHG_END_DECLS

#endif
