#include "conformance/adapter.h"

#include <string.h>

const op_adapter *find_adapter(const char *op) {
    static const op_adapter *const families[] = {
        basic_ops,    everyday_ops, spectral_ops, harmonic_ops, product_ops, convolution_ops,
        indexing_ops, fourier_ops,  particle_ops, layer_ops,    NULL};
    for (const op_adapter *const *family = families; *family; family++)
        for (const op_adapter *adapter = *family; adapter->op; adapter++)
            if (strcmp(adapter->op, op) == 0) return adapter;
    return NULL;
}

shg_tensor run_adapter(const op_adapter *adapter, op_call *call) {
    if (adapter->unary) return adapter->unary(call->x[0]);
    if (adapter->binary) return adapter->binary(call->x[0], call->x[1]);
    return adapter->run(call);
}

static const json_t *arg(const op_call *call, const char *name) {
    return json_object_get(call->args, name);
}

static bool expect(op_call *call, const char *name, bool holds) {
    if (!holds && !call->bad_arg) call->bad_arg = name;
    return holds;
}

static int64_t integer_of(op_call *call, const char *name, const json_t *value) {
    expect(call, name, json_is_integer(value));
    return json_integer_value(value);
}

static int choice_of(op_call *call, const char *name, const json_t *value,
                     const char *const *choices) {
    for (int i = 0; json_is_string(value) && choices[i]; i++)
        if (strcmp(json_string_value(value), choices[i]) == 0) return i;
    expect(call, name, false);
    return 0;
}

static int64_t list_length(op_call *call, const char *name) {
    const json_t *list = arg(call, name);
    bool fits = json_is_array(list) && json_array_size(list) <= SHG_MAX_DIMS;
    return expect(call, name, fits) ? (int64_t)json_array_size(list) : 0;
}

bool has_arg(const op_call *call, const char *name) {
    return arg(call, name) && !json_is_null(arg(call, name));
}

bool arg_is(const op_call *call, const char *name, const char *text) {
    const char *value = json_string_value(arg(call, name));
    return value && strcmp(value, text) == 0;
}

int64_t integer_arg(op_call *call, const char *name) {
    return integer_of(call, name, arg(call, name));
}

double real_arg(op_call *call, const char *name) {
    expect(call, name, json_is_number(arg(call, name)));
    return json_number_value(arg(call, name));
}

bool bool_arg(op_call *call, const char *name) {
    expect(call, name, json_is_boolean(arg(call, name)));
    return json_is_true(arg(call, name));
}

int choice_arg(op_call *call, const char *name, const char *const *choices) {
    return choice_of(call, name, arg(call, name), choices);
}

shg_dims dims_arg(op_call *call, const char *name) {
    if (json_is_integer(arg(call, name))) return SHG_DIMS(integer_arg(call, name));
    shg_dims dims = {.count = list_length(call, name)};
    for (int i = 0; i < dims.count; i++)
        dims.at[i] = integer_of(call, name, json_array_get(arg(call, name), i));
    return dims;
}

void pairs_arg(op_call *call, const char *name, shg_dims *low, shg_dims *high) {
    *low = *high = (shg_dims){.count = list_length(call, name)};
    for (int i = 0; i < low->count; i++) {
        const json_t *pair = json_array_get(arg(call, name), i);
        low->at[i] = integer_of(call, name, json_array_get(pair, 0));
        high->at[i] = integer_of(call, name, json_array_get(pair, 1));
    }
}

void edges_arg(op_call *call, const char *name, int64_t count, shg_edge *edges) {
    static const char *const modes[] = {[SHG_EDGE_CONSTANT] = "zeros",
                                        [SHG_EDGE_PERIODIC] = "circular",
                                        [SHG_EDGE_REPLICATE] = "replicate",
                                        [SHG_EDGE_REFLECT] = "reflect",
                                        NULL};
    const json_t *given = arg(call, name);
    for (int i = 0; i < count; i++) {
        const json_t *mode = json_is_array(given) ? json_array_get(given, i) : given;
        edges[i] = (shg_edge)choice_of(call, name, mode, modes);
    }
}
