/* A bounded map from bytes to plans, which drops the least recently used. Zeroed is empty. */
#ifndef SHG_BASE_CACHE_H
#define SHG_BASE_CACHE_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

enum { SHG_CACHE_CAPACITY = 256 };

/* Frees a value. It also tells kinds of plan apart, so keys need only differ within a kind. */
typedef void shg_cache_drop(void *value);

typedef struct {
    struct shg_cache_entry *entries[SHG_CACHE_CAPACITY]; /* most recently used first */
    int count;
    int64_t dropped; /* so far */
} shg_cache;

/* The value stored under the key, or null. Keys are compared as bytes, padding included. */
void *shg_cache_find(shg_cache *cache, shg_cache_drop *drop, const void *key, size_t key_size);
/* Takes over `value`. If memory runs out, drops it and returns false. */
bool shg_cache_add(shg_cache *cache, shg_cache_drop *drop, const void *key, size_t key_size,
                   void *value);
void shg_cache_clear(shg_cache *cache);

SHG_END_DECLS

#endif
