/* A hash table of items that the caller allocates and compares. Zeroed is empty. */
#ifndef SHG_BASE_TABLE_H
#define SHG_BASE_TABLE_H

#include "shardgrad/types.h"

/* Make this the first member of the item. */
typedef struct shg_table_item {
    struct shg_table_item *next;
    uint64_t hash;
} shg_table_item;

typedef struct {
    shg_table_item **buckets;
    int64_t capacity, count;
} shg_table;

/* The next item with this hash, or null. The first follows a null `after`. */
void *shg_table_find(const shg_table *table, uint64_t hash, const void *after);
/* False if memory runs out. */
bool shg_table_add(shg_table *table, shg_table_item *item, uint64_t hash);
/* Visits every item, and removes each for which `keeps` is false. It may free that item. A table
 * that this leaves empty holds no memory. */
void shg_table_filter(shg_table *table, bool (*keeps)(void *item));
/* Forgets the items, without freeing them. */
void shg_table_clear(shg_table *table);

#endif
