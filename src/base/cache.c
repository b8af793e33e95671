#include "base/cache.h"

#include <stdlib.h>

#include "base/util.h"

typedef struct shg_cache_entry {
    uint64_t hash;
    shg_cache_drop *drop;
    void *value;
    size_t key_size;
    unsigned char key[];
} entry;

static void put_first(shg_cache *cache, int from, entry *item) {
    for (int i = from; i > 0; i--) cache->entries[i] = cache->entries[i - 1];
    cache->entries[0] = item;
}

static void drop_last(shg_cache *cache) {
    entry *item = cache->entries[--cache->count];
    cache->dropped++;
    item->drop(item->value);
    free(item);
}

void *shg_cache_find(shg_cache *cache, shg_cache_drop *drop, const void *key, size_t key_size) {
    uint64_t hash = shg_hash_bytes(0, key, key_size);
    for (int i = 0; i < cache->count; i++) {
        entry *item = cache->entries[i];
        if (item->hash == hash && item->drop == drop && item->key_size == key_size &&
            memcmp(item->key, key, key_size) == 0) {
            put_first(cache, i, item);
            return item->value;
        }
    }
    return NULL;
}

bool shg_cache_add(shg_cache *cache, shg_cache_drop *drop, const void *key, size_t key_size,
                   void *value) {
    entry *item = malloc(sizeof *item + key_size);
    if (!item) {
        drop(value);
        return false;
    }
    *item = (entry){shg_hash_bytes(0, key, key_size), drop, value, key_size};
    memcpy(item->key, key, key_size);
    if (cache->count == SHG_CACHE_CAPACITY) drop_last(cache);
    put_first(cache, cache->count++, item);
    return true;
}

void shg_cache_clear(shg_cache *cache) {
    while (cache->count > 0) drop_last(cache);
}
