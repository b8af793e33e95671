#include "ops/einsum/equation.h"

#include <inttypes.h>

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

typedef struct {
    shg_ctx *ctx;
    const char *equation, *at;
    int ellipsis;            /* the most axes that it stands for in an operand */
    uint64_t seen, repeated; /* labels that the operands have once or more, and twice or more */
} reader;

#define REFUSE(r, format, ...)                                                                     \
    (shg_fail((r)->ctx, SHG_ERR_ARGUMENT, "einsum: " format "; the equation is \"%s\"",            \
              __VA_ARGS__, (r)->equation),                                                         \
     false)

static bool accept(reader *r, const char *token) {
    r->at += strspn(r->at, " \t\n");
    bool found = strncmp(r->at, token, strlen(token)) == 0;
    if (found) r->at += strlen(token);
    return found;
}

static bool at_end(reader *r) {
    return accept(r, "") && !*r->at;
}

/* Reads a run of letters. Its count may exceed SHG_MAX_DIMS, and the rest are then not stored.
 * Gives the number of letters before the ellipsis, or -1 if there is none. */
static int64_t read_letters(reader *r, shg_dims *labels) {
    int64_t dots_at = -1;
    labels->count = 0;
    while (!at_end(r)) {
        const char *letter = strchr(letters, *r->at);
        if (letter) {
            if (labels->count < SHG_MAX_DIMS)
                labels->at[labels->count] = SHG_MAX_DIMS + (letter - letters);
            labels->count++;
            r->at++;
        } else if (dots_at < 0 && accept(r, "...")) {
            dots_at = labels->count;
        } else {
            break;
        }
    }
    return dots_at;
}

/* The ellipsis's axes are labelled from the right, so that they broadcast as in NumPy. */
static void insert_ellipsis(shg_dims *labels, int64_t at, int64_t count) {
    for (int64_t d = labels->count - 1; d >= at; d--) labels->at[d + count] = labels->at[d];
    for (int64_t d = 0; d < count; d++) labels->at[at + d] = SHG_MAX_DIMS - count + d;
    labels->count += count;
}

static shg_text label_text(int64_t label) {
    shg_text text = {""};
    if (label < SHG_MAX_DIMS)
        shg_text_add(&text, "an axis of ...");
    else
        shg_text_add(&text, "%c", letters[label - SHG_MAX_DIMS]);
    return text;
}

static bool read_operand(reader *r, shg_labelled *operand, int number, int64_t *sizes) {
    shg_dims shape = shg_shape(operand->tensor), *labels = &operand->labels;
    int64_t dots_at = read_letters(r, labels), extra = shape.count - labels->count;
    if (*r->at && *r->at != ',' && strncmp(r->at, "->", 2) != 0)
        return REFUSE(r, "expected a letter, a comma or -> at \"%s\"", r->at);
    if (extra < 0 || (extra > 0 && dots_at < 0))
        return REFUSE(r, "operand %d has shape %s, but %" PRId64 " letter(s)", number,
                      shg_shape_text((int)shape.count, shape.at).chars, labels->count);
    if (dots_at >= 0) insert_ellipsis(labels, dots_at, extra);
    r->ellipsis = (int)shg_max_i64(r->ellipsis, extra);

    for (int d = 0; d < shape.count; d++) {
        int64_t label = labels->at[d], size = shape.at[d];
        int first = shg_label_axis(labels, label);
        if (!(r->seen >> label & 1) || (first == d && sizes[label] == 1)) sizes[label] = size;
        int64_t wanted = first < d ? shape.at[first] : size == 1 ? 1 : sizes[label];
        if (size != wanted)
            return REFUSE(r, "operand %d has shape %s, but %s has size %" PRId64 " elsewhere",
                          number, shg_shape_text((int)shape.count, shape.at).chars,
                          label_text(label).chars, wanted);
        r->repeated |= r->seen & UINT64_C(1) << label;
        r->seen |= UINT64_C(1) << label;
    }
    return true;
}

static bool read_result(reader *r, shg_dims *result) {
    int64_t dots_at = 0;
    if (accept(r, "->")) {
        dots_at = read_letters(r, result);
        if (!at_end(r)) return REFUSE(r, "expected a letter or the end at \"%s\"", r->at);
    } else {
        result->count = 0;
        for (int label = SHG_MAX_DIMS; label < SHG_EINSUM_LABELS; label++) {
            if (!((r->seen & ~r->repeated) >> label & 1)) continue;
            if (result->count < SHG_MAX_DIMS) result->at[result->count] = label;
            result->count++;
        }
    }
    int64_t ndim = result->count + (dots_at < 0 ? 0 : r->ellipsis);
    if (ndim > SHG_MAX_DIMS)
        return REFUSE(r, "the result would have %" PRId64 " axes, but a tensor has at most %d",
                      ndim, SHG_MAX_DIMS);
    if (dots_at >= 0) insert_ellipsis(result, dots_at, r->ellipsis);
    for (int d = 0; d < ndim; d++) {
        if (!(r->seen >> result->at[d] & 1))
            return REFUSE(r, "the result has %s, but no operand does",
                          label_text(result->at[d]).chars);
        if (shg_label_axis(result, result->at[d]) < d)
            return REFUSE(r, "the result has %s twice", label_text(result->at[d]).chars);
    }
    return true;
}

bool shg_read_equation(shg_ctx *ctx, const char *equation, shg_labelled *operands, int count,
                       shg_dims *result, int64_t *sizes) {
    reader r = {.ctx = ctx, .equation = equation, .at = equation};
    for (int i = 0; i < count; i++) {
        if (!read_operand(&r, &operands[i], i, sizes)) return false;
        if (accept(&r, ",") != (i + 1 < count))
            return REFUSE(&r, "%d operand(s) are given, but %s are named", count,
                          i + 1 < count ? "fewer" : "more");
    }
    return read_result(&r, result);
}
