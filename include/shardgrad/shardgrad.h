/* All of shardgrad. Each header below is the reference for its topic. */
#ifndef SHARDGRAD_H
#define SHARDGRAD_H

#include "shardgrad/attention.h"
#include "shardgrad/checkpoint.h"
#include "shardgrad/context.h"
#include "shardgrad/conv.h"
#include "shardgrad/custom.h"
#include "shardgrad/einsum.h"
#include "shardgrad/elementwise.h"
#include "shardgrad/fft.h"
#include "shardgrad/fno.h"
#include "shardgrad/gradcheck.h"
#include "shardgrad/halo.h"
#include "shardgrad/index.h"
#include "shardgrad/io.h"
#include "shardgrad/layers.h"
#include "shardgrad/layout.h"
#include "shardgrad/loader.h"
#include "shardgrad/model.h"
#include "shardgrad/optim.h"
#include "shardgrad/params.h"
#include "shardgrad/particles.h"
#include "shardgrad/reduce.h"
#include "shardgrad/replay.h"
#include "shardgrad/shape.h"
#include "shardgrad/spectral.h"
#include "shardgrad/sphere.h"
#include "shardgrad/tape.h"
#include "shardgrad/tensor.h"
#include "shardgrad/types.h"

#endif
