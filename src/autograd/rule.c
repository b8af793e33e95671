/* What ops' rules share, and the hash of a call. */
#include "autograd/op.h"

shg_term shg_term_of(shg_spec *input, shg_labels labels) {
    shg_sharding *sharding = &input->sharding;
    int64_t bytes = shg_product(sharding->shape, sharding->ndim) * shg_dtype_size(input->dtype);
    return (shg_term){input->present ? sharding : NULL, labels, bytes};
}

bool shg_broadcast_inputs(shg_call *call, shg_sharding *result) {
    shg_term terms[SHG_MAX_INPUTS];
    int ndim = 0;
    for (int i = 0; i < call->input_count; i++)
        if (call->in[i].sharding.ndim > ndim) ndim = call->in[i].sharding.ndim;
    for (int i = 0; i < call->input_count; i++)
        terms[i] = shg_term_of(&call->in[i], shg_aligned_labels(call->in[i].sharding.ndim, ndim));
    shg_space space = {0};
    if (!shg_propagate(call->world, &space, terms, call->input_count))
        return shg_refuse(call, "the shapes do not broadcast: from the last axis back, sizes must "
                                "be equal or 1");
    *result = shg_space_result(&space, ndim, shg_aligned_labels(ndim, ndim));
    return true;
}

static uint64_t hash_specs(uint64_t hash, const shg_spec *specs, int count) {
    for (const shg_spec *spec = specs; spec < specs + count; spec++)
        hash = spec->present ? shg_sharding_hash(shg_hash_word(hash, spec->dtype), &spec->sharding)
                             : shg_hash_word(hash, UINT64_MAX);
    return hash;
}

static uint64_t hash_attrs(uint64_t hash, const shg_call *call) {
    const shg_op *op = call->op;
    const char *attrs = call->attrs;
    size_t size = call->attrs_size, begin = (size_t)op->shardings * sizeof(shg_sharding);
    for (int i = 0; i < op->shardings; i++)
        hash = shg_sharding_hash(hash, (const shg_sharding *)call->attrs + i);
    if (op->local.end > 0) {
        hash = shg_hash_bytes(hash, attrs + begin, op->local.begin - begin);
        begin = op->local.end;
    }
    return begin < size ? shg_hash_bytes(hash, attrs + begin, size - begin) : hash;
}

uint64_t shg_call_hash(const shg_call *call) {
    uint64_t hash = shg_hash_bytes(0, call->op->name, strlen(call->op->name));
    hash = hash_specs(hash, call->in, call->input_count);
    return hash_attrs(hash_specs(hash, call->out, call->output_count), call);
}
