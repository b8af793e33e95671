#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void shg_text_add(shg_text *text, const char *format, ...) {
    size_t used = strlen(text->chars);
    va_list args;
    va_start(args, format);
    vsnprintf(text->chars + used, sizeof text->chars - used, format, args);
    va_end(args);
}

shg_text shg_shape_text(int ndim, const int64_t *shape) {
    shg_text text = {"("};
    for (int d = 0; d < ndim; d++) shg_text_add(&text, "%s%" PRId64, d ? ", " : "", shape[d]);
    shg_text_add(&text, ")");
    return text;
}
