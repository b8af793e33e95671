/* The calls that a rank has made since the last agreement, which compares their hash across ranks.
 *
 * shg_apply() notes every op, with its operands and attributes. Any other call that all ranks must
 * make alike notes its name, and then its arguments. */
#ifndef SHG_DIST_CALL_LOG_H
#define SHG_DIST_CALL_LOG_H

#include "base/text.h"

typedef struct shg_world shg_world;

enum { SHG_CALLER_SIZE = 24 };

typedef struct {
    uint64_t hash;
    struct shg_logged_call *calls; /* null on one rank, which logs nothing */
    int count;
    char caller[SHG_CALLER_SIZE];
} shg_call_log;

/* Starts the entry of a call. The name is copied. */
void shg_note_name(shg_world *world, const char *name);
/* Names the public call that the next entries are part of, for messages alone. Null clears it. */
void shg_note_caller(shg_world *world, const char *name);
/* Each adds an argument to the latest entry. Bytes must hold no padding and no pointer. */
void shg_note_call(shg_world *world, uint64_t word);
void shg_note_bytes(shg_world *world, const void *bytes, size_t size);
/* Null counts as empty. */
void shg_note_text(shg_world *world, const char *text);

/* Every rank calls this once an agreement has found their hashes unequal. It names the first call
 * that differs, in the same words on all. */
shg_text shg_first_difference(shg_world *world);

void shg_call_log_open(shg_world *world);
/* Forgets the calls so far. */
void shg_call_log_restart(shg_call_log *log);
void shg_call_log_close(shg_call_log *log);

#endif
