/* Short strings by value, for messages: shg_fail(ctx, ..., "%s", shg_shape_text(n, shape).chars) */
#ifndef SHG_BASE_TEXT_H
#define SHG_BASE_TEXT_H

#include "base/util.h"
#include "shardgrad/types.h"

SHG_BEGIN_DECLS

enum { SHG_MESSAGE_SIZE = 1024 };

typedef struct {
    char chars[320];
} shg_text;

/* Appends as much as fits. */
SHG_PRINTF(2) void shg_text_add(shg_text *text, const char *format, ...);
/* "(2, 3, 5)" */
shg_text shg_shape_text(int ndim, const int64_t *shape);

SHG_END_DECLS

#endif
