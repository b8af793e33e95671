#include "ops/custom/signature.h"

#include <inttypes.h>

enum { OPERANDS = SHG_CUSTOM_INPUTS + SHG_CUSTOM_OUTPUTS };

/* Labels below SHG_MAX_DIMS are the axes of the ellipsis, and the letters follow. */
static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

typedef struct {
    int ndim;
    shg_labels labels;
} term;

typedef struct {
    shg_ctx *ctx;
    const shg_custom_op *op;
    shg_signature *signature;
    const char *at; /* the next character of the rule */
    int ellipsis;   /* its number of axes, or -1 before it has appeared */
    int sizes_used;
    uint64_t sized; /* a bit for each label whose size is known */
    shg_space space;
    term terms[OPERANDS];
} resolver;

#define REFUSE(r, format, ...)                                                                     \
    (shg_fail((r)->ctx, SHG_ERR_ARGUMENT, "%s: " format "; the rule is \"%s\"", (r)->op->name,     \
              __VA_ARGS__, (r)->op->axes ? (r)->op->axes : "one shape for all"),                   \
     false)

static int label_of(char letter) {
    const char *found = letter ? strchr(letters, letter) : NULL;
    return found ? SHG_MAX_DIMS + (int)(found - letters) : SHG_NO_LABEL;
}

static uint64_t bit(int label) {
    return UINT64_C(1) << label;
}

static bool accept(resolver *r, const char *token) {
    r->at += strspn(r->at, " \t\n");
    bool found = strncmp(r->at, token, strlen(token)) == 0;
    if (found) r->at += strlen(token);
    return found;
}

/* Reads the next operand's letters. `input` is null for an output. */
static bool read_term(resolver *r, term *t, int number, const shg_sharding *input) {
    int dots_at = -1;
    if (!r->op->axes) r->at = "...";
    for (;;) {
        if (dots_at < 0 && accept(r, "..."))
            dots_at = t->ndim;
        else if (accept(r, "") && label_of(*r->at) != SHG_NO_LABEL && t->ndim < SHG_MAX_DIMS)
            t->labels.at[t->ndim++] = label_of(*r->at++);
        else
            break;
    }
    if (dots_at >= 0 && r->ellipsis < 0 && input && input->ndim >= t->ndim)
        r->ellipsis = input->ndim - t->ndim;
    int extra = dots_at < 0 ? 0 : (int)shg_max_i64(r->ellipsis, 0), ndim = t->ndim + extra;
    if (input && input->ndim != ndim)
        return REFUSE(r, "input %d has shape %s, but should have %d axes", number,
                      shg_shape_text(input->ndim, input->shape).chars, ndim);
    if (ndim > SHG_MAX_DIMS) return REFUSE(r, "output %d would have %d axes", number, ndim);
    for (int d = t->ndim - 1; extra > 0 && d >= dots_at; d--)
        t->labels.at[d + extra] = t->labels.at[d];
    for (int d = 0; d < extra; d++) t->labels.at[dots_at + d] = d;
    t->ndim = ndim;
    return true;
}

static bool expect(resolver *r, const char *token) {
    if (!r->op->axes || (accept(r, token) && (*token || !*r->at))) return true;
    return REFUSE(r, "for %d input(s) and %d output(s), expected %s at \"%s\"",
                  r->signature->input_count, r->signature->output_count, *token ? token : "the end",
                  r->at);
}

static bool read_terms(resolver *r) {
    const shg_signature *s = r->signature;
    term *t = r->terms;
    for (int i = 0; i < s->input_count; i++)
        if (!read_term(r, t++, i, &s->in[i]) || !expect(r, i + 1 < s->input_count ? "," : "->"))
            return false;
    for (int i = 0; i < s->output_count; i++)
        if (!read_term(r, t++, i, NULL) || !expect(r, i + 1 < s->output_count ? "," : ""))
            return false;
    return true;
}

/* A user's kernel gets no broadcast axes, so sizes must be equal. */
static bool size_inputs(resolver *r) {
    for (int i = 0; i < r->signature->input_count; i++) {
        const shg_sharding *input = &r->signature->in[i];
        for (int d = 0; d < input->ndim; d++) {
            int label = r->terms[i].labels.at[d];
            int64_t *size = &r->space.sizes[label];
            if (r->sized & bit(label) && *size != input->shape[d])
                return REFUSE(r, "input %d has shape %s, but axis %d should have size %" PRId64, i,
                              shg_shape_text(input->ndim, input->shape).chars, d, *size);
            r->sized |= bit(label);
            *size = input->shape[d];
        }
    }
    return true;
}

static bool size_outputs(resolver *r) {
    const shg_dims *sizes = &r->op->sizes;
    const term *terms = r->terms + r->signature->input_count;
    for (int i = 0; i < r->signature->output_count; i++)
        for (int d = 0; d < terms[i].ndim; d++) {
            int label = terms[i].labels.at[d];
            if (r->sized & bit(label)) continue;
            if (r->sizes_used >= shg_min_i64(sizes->count, SHG_MAX_DIMS))
                return REFUSE(r, "no input has the letter %c, so .sizes must give its size",
                              letters[label - SHG_MAX_DIMS]);
            r->sized |= bit(label);
            r->space.sizes[label] = sizes->at[r->sizes_used++];
        }
    return r->sizes_used == sizes->count ||
           REFUSE(r, ".sizes has %" PRId64 " sizes, for %d new letters", sizes->count,
                  r->sizes_used);
}

/* A letter stays whole if the user says so, or if one operand has it twice. */
static bool mark_whole(resolver *r) {
    for (const char *c = r->op->whole; c && *c; c++) {
        if (*c == ' ' || *c == ',') continue;
        int label = label_of(*c);
        if (*c == '.')
            r->space.whole |= bit(SHG_MAX_DIMS) - 1;
        else if (label != SHG_NO_LABEL && r->sized & bit(label))
            r->space.whole |= bit(label);
        else
            return REFUSE(r, ".whole is \"%s\", but may hold only the rule's letters",
                          r->op->whole);
    }
    for (const term *t = r->terms; t < r->terms + OPERANDS; t++)
        for (int d = 0; d < t->ndim; d++)
            for (int e = 0; e < d; e++)
                if (t->labels.at[d] == t->labels.at[e]) r->space.whole |= bit(t->labels.at[d]);
    return true;
}

static bool is_sum(const resolver *r, const term *t) {
    uint64_t lacking = r->space.labelled;
    for (int d = 0; d < t->ndim; d++) lacking &= ~bit(t->labels.at[d]);
    return lacking != 0;
}

bool shg_resolve_signature(shg_ctx *ctx, const shg_custom_op *op, shg_signature *s) {
    resolver r = {.ctx = ctx, .op = op, .signature = s, .at = op->axes, .ellipsis = -1};
    if (!read_terms(&r) || !size_inputs(&r) || !size_outputs(&r) || !mark_whole(&r)) return false;
    /* The costs are equal, since custom.h promises that the earliest input keeps its split. */
    shg_term inputs[SHG_CUSTOM_INPUTS];
    for (int i = 0; i < s->input_count; i++)
        inputs[i] = (shg_term){&s->in[i], r.terms[i].labels, 0};
    shg_propagate(&ctx->world, &r.space, inputs, s->input_count);
    s->split = r.space.split;
    s->hash = shg_hash_bytes(0, r.terms, sizeof r.terms);
    for (int i = 0; i < s->output_count; i++) {
        const term *t = &r.terms[s->input_count + i];
        s->out[i] = shg_space_result(&r.space, t->ndim, t->labels);
        s->sums |= (unsigned)is_sum(&r, t) << i;
        if (!shg_check_shape(ctx, op->name, t->ndim, s->out[i].shape)) return false;
    }
    return !shg_failed(ctx);
}
