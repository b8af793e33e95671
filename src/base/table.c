#include "base/table.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 64 };

static shg_table_item **bucket_of(const shg_table *table, uint64_t hash) {
    return &table->buckets[hash & (uint64_t)(table->capacity - 1)];
}

void *shg_table_find(const shg_table *table, uint64_t hash, const void *after) {
    if (table->count == 0) return NULL;
    shg_table_item *item = after ? ((const shg_table_item *)after)->next : *bucket_of(table, hash);
    while (item && item->hash != hash) item = item->next;
    return item;
}

static void insert(const shg_table *table, shg_table_item *item) {
    shg_table_item **bucket = bucket_of(table, item->hash);
    item->next = *bucket;
    *bucket = item;
}

static bool grow(shg_table *table) {
    int64_t capacity = table->capacity ? 2 * table->capacity : FIRST_CAPACITY;
    shg_table grown = {calloc((size_t)capacity, sizeof(shg_table_item *)), capacity, table->count};
    if (!grown.buckets) return false;
    for (int64_t b = 0; b < table->capacity; b++)
        for (shg_table_item *item = table->buckets[b], *next = NULL; item; item = next) {
            next = item->next;
            insert(&grown, item);
        }
    free(table->buckets);
    *table = grown;
    return true;
}

bool shg_table_add(shg_table *table, shg_table_item *item, uint64_t hash) {
    if (table->count == table->capacity && !grow(table)) return false;
    item->hash = hash;
    insert(table, item);
    table->count++;
    return true;
}

void shg_table_filter(shg_table *table, bool (*keeps)(void *item)) {
    for (int64_t b = 0; b < table->capacity; b++)
        for (shg_table_item **at = &table->buckets[b]; *at;) {
            shg_table_item *next = (*at)->next;
            if (keeps(*at)) {
                at = &(*at)->next;
            } else {
                *at = next;
                table->count--;
            }
        }
    if (table->count == 0) shg_table_clear(table);
}

void shg_table_clear(shg_table *table) {
    free(table->buckets);
    *table = (shg_table){0};
}
