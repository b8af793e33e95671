/* A random graph of the ops that fuse, with shared values, reads and writes among them. */
#ifndef SHG_TESTS_PROPERTY_GRAPH_H
#define SHG_TESTS_PROPERTY_GRAPH_H

#include "property/chain.h"

/* Gives a float64 scalar that depends on every value still held. Each is (batch, points, channels),
 * with up to `points` points. It never stops at an error, so allocations may fail in it. */
shg_tensor run_graph(chain *run, int64_t points);

#endif
