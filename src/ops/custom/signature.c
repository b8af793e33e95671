#include "ops/custom/signature.h"

#include <inttypes.h>

/* A label is a letter, or a number below SHG_MAX_DIMS for an axis of the ellipsis. */
enum { LABELS = 128, OPERANDS = SHG_CUSTOM_INPUTS + SHG_CUSTOM_OUTPUTS };

typedef struct {
    bool sized, whole, in_inputs;
    int64_t size;
    const shg_partition *partition;
} label;

typedef struct {
    int ndim;
    int labels[SHG_MAX_DIMS];
} term;

typedef struct {
    shg_ctx *ctx;
    const shg_custom_op *op;
    shg_signature *signature;
    const char *at; /* the next character of the rule */
    int ellipsis;   /* its number of axes, or -1 before it has appeared */
    int sizes_used;
    label labels[LABELS];
    term terms[OPERANDS];
} resolver;

#define REFUSE(r, format, ...)                                                                     \
    (shg_fail((r)->ctx, SHG_ERR_ARGUMENT, "%s: " format "; the rule is \"%s\"", (r)->op->name,     \
              __VA_ARGS__, (r)->op->axes ? (r)->op->axes : "one shape for all"),                   \
     false)

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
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
        else if (accept(r, "") && is_letter(*r->at) && t->ndim < SHG_MAX_DIMS)
            t->labels[t->ndim++] = (unsigned char)*r->at++;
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
    for (int d = t->ndim - 1; extra > 0 && d >= dots_at; d--) t->labels[d + extra] = t->labels[d];
    for (int d = 0; d < extra; d++) t->labels[dots_at + d] = d;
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

static bool size_inputs(resolver *r) {
    for (int i = 0; i < r->signature->input_count; i++) {
        const shg_sharding *input = &r->signature->in[i];
        for (int d = 0; d < input->ndim; d++) {
            label *l = &r->labels[r->terms[i].labels[d]];
            if (l->sized && l->size != input->shape[d])
                return REFUSE(r, "input %d has shape %s, but axis %d should have size %" PRId64, i,
                              shg_shape_text(input->ndim, input->shape).chars, d, l->size);
            *l = (label){.sized = true, .in_inputs = true, .size = input->shape[d]};
        }
    }
    return true;
}

static bool size_outputs(resolver *r) {
    const shg_dims *sizes = &r->op->sizes;
    const term *terms = r->terms + r->signature->input_count;
    for (int i = 0; i < r->signature->output_count; i++)
        for (int d = 0; d < terms[i].ndim; d++) {
            label *l = &r->labels[terms[i].labels[d]];
            if (l->sized) continue;
            if (r->sizes_used >= shg_min_i64(sizes->count, SHG_MAX_DIMS))
                return REFUSE(r, "no input has the letter %c, so .sizes must give its size",
                              terms[i].labels[d]);
            *l = (label){.sized = true, .size = sizes->at[r->sizes_used++]};
        }
    return r->sizes_used == sizes->count ||
           REFUSE(r, ".sizes has %" PRId64 " sizes, for %d new letters", sizes->count,
                  r->sizes_used);
}

/* A letter stays whole if the user says so, or if one operand has it twice. */
static bool mark_whole(resolver *r) {
    for (const char *c = r->op->whole; c && *c; c++) {
        if (*c == ' ' || *c == ',') continue;
        if (*c == '.')
            for (int d = 0; d < SHG_MAX_DIMS; d++) r->labels[d].whole = true;
        else if (is_letter(*c) && r->labels[(unsigned char)*c].sized)
            r->labels[(unsigned char)*c].whole = true;
        else
            return REFUSE(r, ".whole is \"%s\", but may hold only the rule's letters",
                          r->op->whole);
    }
    for (const term *t = r->terms; t < r->terms + OPERANDS; t++)
        for (int d = 0; d < t->ndim; d++)
            for (int e = 0; e < d; e++)
                if (t->labels[d] == t->labels[e]) r->labels[t->labels[d]].whole = true;
    return true;
}

/* Takes on the splits of an input that do not clash with earlier ones. */
static void adopt_splits(resolver *r, const term *t, shg_sharding input) {
    unsigned splittable = 0;
    for (int d = 0; d < t->ndim; d++) splittable |= (unsigned)!r->labels[t->labels[d]].whole << d;
    for (int d = 0; d < t->ndim; d++)
        if (input.partitions[d] && !(splittable >> d & 1))
            shg_sharding_move_partition(&r->ctx->world, &input, d, splittable);
    for (int d = 0; d < t->ndim; d++) {
        label *l = &r->labels[t->labels[d]];
        if (l->partition || shg_partition_axes(input.partitions[d]) & r->signature->split) continue;
        l->partition = input.partitions[d];
        r->signature->split |= shg_partition_axes(l->partition);
    }
}

static shg_sharding sharding_of(const resolver *r, const term *t) {
    shg_sharding sharding = {.ndim = t->ndim};
    for (int d = 0; d < t->ndim; d++) {
        sharding.shape[d] = r->labels[t->labels[d]].size;
        sharding.partitions[d] = r->labels[t->labels[d]].partition;
    }
    return sharding;
}

static bool is_sum(const resolver *r, const term *t) {
    bool kept[LABELS] = {0};
    for (int d = 0; d < t->ndim; d++) kept[t->labels[d]] = true;
    for (int l = 0; l < LABELS; l++)
        if (r->labels[l].in_inputs && !kept[l]) return true;
    return false;
}

bool shg_resolve_signature(shg_ctx *ctx, const shg_custom_op *op, shg_signature *s) {
    resolver r = {.ctx = ctx, .op = op, .signature = s, .at = op->axes, .ellipsis = -1};
    if (!read_terms(&r) || !size_inputs(&r) || !size_outputs(&r) || !mark_whole(&r)) return false;
    for (int i = 0; i < s->input_count; i++) adopt_splits(&r, &r.terms[i], s->in[i]);
    for (int i = 0; i < s->input_count; i++) s->in[i] = sharding_of(&r, &r.terms[i]);
    for (int i = 0; i < s->output_count; i++) {
        const term *t = &r.terms[s->input_count + i];
        s->out[i] = sharding_of(&r, t);
        s->out[i].partial = s->split & ~shg_sharding_sharded(&s->out[i]);
        s->sums |= (unsigned)is_sum(&r, t) << i;
        if (!shg_check_shape(ctx, op->name, t->ndim, s->out[i].shape)) return false;
    }
    return !shg_failed(ctx);
}
