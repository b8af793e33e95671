/* The descriptor of an op, and the one function that applies it. */
#ifndef SHG_AUTOGRAD_OP_H
#define SHG_AUTOGRAD_OP_H

#include "dist/propagate.h"
#include "fusion/fusion.h"
#include "shardgrad/shardgrad.h"
#include "tensor/value.h"

enum { SHG_MAX_INPUTS = 12, SHG_MAX_OUTPUTS = 8 };

#define SHG_SAVE_INPUT(i) (1U << (i))
#define SHG_SAVE_INPUTS ((1U << SHG_MAX_INPUTS) - 1)
#define SHG_SAVE_OUTPUT(i) (1U << (SHG_MAX_INPUTS + (i)))

/* An operand's type, shape, placement and order in memory. */
typedef struct {
    bool present; /* false for SHG_NONE */
    shg_dtype dtype;
    shg_order order;
    shg_sharding sharding;
} shg_spec;

typedef struct shg_op shg_op;

/* One application of an op. */
typedef struct {
    shg_ctx *ctx;
    shg_world *world;
    const shg_op *op;
    void *attrs; /* the rule may complete them; they are then hashed, and copied to the tape */
    size_t attrs_size;
    int input_count, output_count;
    unsigned tracked; /* a bit for each input that will want a gradient */
    unsigned saves;   /* op->saves, which the rule may change */
    shg_spec in[SHG_MAX_INPUTS], out[SHG_MAX_OUTPUTS];
    shg_block blocks[SHG_MAX_OUTPUTS + SHG_MAX_INPUTS]; /* for forward: outputs, then inputs */
} shg_call;

/* One application, seen by its VJP. It runs in a scope of its own. */
typedef struct {
    shg_ctx *ctx;
    const shg_op *op;
    const void *attrs;
    int input_count, output_count;
    bool recording;           /* this pass will be differentiated, so use only differentiable ops */
    const shg_spec *in, *out; /* as forward had them */
    shg_tensor x[SHG_MAX_INPUTS], y[SHG_MAX_OUTPUTS]; /* those saved */
    /* Split as the outputs are, and perhaps partial where they are replicated. SHG_NONE for an
     * output that the loss does not use. */
    shg_tensor gy[SHG_MAX_OUTPUTS];
    bool needs[SHG_MAX_INPUTS];
    /* The VJP sets those needed, in any placement; SHG_NONE means zero. The engine sums over
     * broadcast axes, casts, and redistributes each to suit its input. */
    shg_tensor gx[SHG_MAX_INPUTS];
} shg_vjp;

struct shg_op {
    const char *name;
    /* The shape and sharding rule, from global facts alone. `in` arrives as the inputs are, with
     * dense order. The rule edits each to the type, placement and order that forward needs (clear
     * `partial` unless forward is linear in it), and sets `out`, which arrives present and zeroed.
     * It refuses bad arguments with shg_refuse(). */
    bool (*rule)(shg_call *call);
    /* Computes the local blocks, on every rank. It reports failure by failing the context. */
    void (*forward)(shg_call *call);
    /* If null, a gradient that reaches the op is an error. */
    void (*vjp)(shg_vjp *back);
    unsigned saves;    /* SHG_SAVE_ bits: what the VJP reads */
    unsigned optional; /* a bit for each input that may be SHG_NONE */
    bool constant;     /* its derivative is zero, so it is never recorded */
    bool view; /* the output shares input 0's memory: forward sets its block's data and strides */
    /* Optional. Whether a view can do without the order that its rule asked of input 0. */
    bool (*can_view)(const shg_call *call);
    /* Optional. Tries to leave the outputs to fusion, in place of running forward, by the functions
     * of fusion/fusion.h. The inputs have any order. If it leaves an output null, forward runs. */
    void (*defer)(const shg_call *call, shg_value *const *in, shg_value **out);

    /* Attributes are plain values, the same on every rank, with no pointer and no padding: their
     * bytes go into the call's hash. These two describe the exceptions. */
    int shardings; /* they start with this many shg_shardings, whose partitions are pointers */
    struct {
        size_t begin, end;
    } local; /* a range of bytes that may differ between ranks; SHG_LOCAL_FROM gives the usual one
              */
};

#define SHG_LOCAL_FROM(type, field)                                                                \
    { offsetof(type, field), SIZE_MAX }

/* The last two arguments of shg_apply(), for attributes in a variable. Where the compiler can tell
 * that their type has padding, the op is refused; give the gaps named fields. */
#define SHG_ATTRS(variable) &(variable), SHG_UNPADDED_SIZE(variable)
#define SHG_PADDED SIZE_MAX
#if defined(__clang__) || __GNUC__ < 11
#define SHG_UNPADDED_SIZE(variable) sizeof(variable)
#else
#define SHG_UNPADDED_SIZE(variable)                                                                \
    __extension__({                                                                                \
        __typeof__(variable) probe_;                                                               \
        memset(&probe_, 1, sizeof probe_);                                                         \
        __builtin_clear_padding(&probe_);                                                          \
        memchr(&probe_, 0, sizeof probe_) ? SHG_PADDED : sizeof probe_;                            \
    })
#endif

/* Validates, places, allocates, runs and records. After a failure the outputs are poison. */
void shg_apply_many(const shg_op *op, const shg_tensor *inputs, int input_count,
                    shg_tensor *outputs, int output_count, void *attrs, size_t attrs_size);
shg_tensor shg_apply(const shg_op *op, const shg_tensor *inputs, int input_count, void *attrs,
                     size_t attrs_size);

/* Fails with the op's name, the cause and the inputs' descriptions. Returns false. */
SHG_PRINTF(2) bool shg_refuse(shg_call *call, const char *format, ...);
/* For the end of a forward that runs a user's code, on dense outputs. In a checkpointed region on
 * the host, it fails the context if they are not those of the first run, to rounding. */
void shg_region_check_outputs(const shg_call *call);
/* Launches a kernel on call->blocks. */
void shg_launch(shg_call *call, const shg_kernel *kernel, const void *params);

/* For `defer`: an output, as fusion wants it described. */
static inline shg_result shg_result_of(const shg_call *call, int output) {
    const shg_spec *spec = &call->out[output];
    return (shg_result){call->ctx, call->op->name, spec->dtype, &spec->sharding};
}

/* The `defer` of an op whose attributes are a shg_map_params. */
void shg_map_defer(const shg_call *call, shg_value *const *in, shg_value **out);

/* For rules. An input as a term of shg_propagate(), which costs its bytes to move. */
shg_term shg_term_of(shg_spec *input, shg_labels labels);
/* The sharding rule of inputs that broadcast against each other. It leaves no sum pending, and
 * gives the result's sharding, or refuses the shapes. */
bool shg_broadcast_inputs(shg_call *call, shg_sharding *result);
/* Once the rule has run: a hash of the op, its operands' types and shardings, and its attributes.
 */
uint64_t shg_call_hash(const shg_call *call);

/* The ops that the engine itself needs. All are differentiable. The first five return `x` itself,
 * not a new handle, if there is nothing to do. */
shg_tensor shg_to_sharding(shg_tensor x, const shg_sharding *sharding);
shg_tensor shg_to_dtype(shg_tensor x, shg_dtype dtype);
/* shg_to_dtype() for a gradient, whose pending sum stays pending even if it loses precision. */
shg_tensor shg_cast_gradient(shg_tensor x, shg_dtype dtype);
/* Takes the pending sums. Do this once where several ops will read `x`. */
shg_tensor shg_reduce_partial(shg_tensor x);
/* Sums over the axes that broadcasting `sharding`'s shape would add or repeat. */
shg_tensor shg_sum_to(shg_tensor x, const shg_sharding *sharding);

/* `x` broadcast to the shape and split of `sharding`, as a view. */
shg_tensor shg_broadcast_to(shg_tensor x, const shg_sharding *sharding);
/* The sum of two tensors of one shape and type. A pending sum stays pending. */
shg_tensor shg_add_gradients(shg_tensor a, shg_tensor b);
/* A new handle to the values of `x`, for a public op that has nothing to do. */
shg_tensor shg_identity(shg_tensor x);
/* The same, but on the tape wherever `anchor` is, with a zero derivative by it. */
shg_tensor shg_tied(shg_tensor x, shg_tensor anchor);
/* A constant tensor in exactly this placement. */
shg_tensor shg_constant(shg_ctx *ctx, shg_dtype dtype, const shg_sharding *sharding, double value);

/* For a new tensor that follows from `arguments`, a hash: notes the call, and returns its handle.
 */
shg_tensor shg_created(shg_ctx *ctx, const char *name, shg_value *value, uint64_t arguments);

/* The VJP that gives every input the output's gradient. */
void shg_identity_vjp(shg_vjp *back);

#endif
