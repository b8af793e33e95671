/* Fails each allocation of a training step in turn, on one rank. The linker sends the library's
 * allocations through the functions here. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "device/device.h"
#include "property/graph.h"
#include "tensor/context.h"

static long countdown = -1; /* allocations until the one that fails; negative for none */
static long outstanding;

static bool fails_now(void) {
    return countdown >= 0 && countdown-- == 0;
}

static void *counted(void *memory) {
    outstanding += memory != NULL;
    return memory;
}

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
int __real_posix_memalign(void **memory, size_t alignment, size_t size);
void __real_free(void *memory);
shg_buffer *__real_shg_device_allocate(shg_device *device, size_t bytes);

void *__wrap_malloc(size_t size) {
    return fails_now() ? NULL : counted(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails_now() ? NULL : counted(__real_calloc(count, size));
}

void *__wrap_realloc(void *memory, size_t size) {
    if (fails_now()) return NULL;
    return memory ? __real_realloc(memory, size) : counted(__real_realloc(NULL, size));
}

int __wrap_posix_memalign(void **memory, size_t alignment, size_t size) {
    int status = __real_posix_memalign(memory, alignment, size);
    outstanding += status == 0;
    return status;
}

void __wrap_free(void *memory) {
    outstanding -= memory != NULL;
    __real_free(memory);
}

/* A request that can never be met, so that the pool itself reports it. */
shg_buffer *__wrap_shg_device_allocate(shg_device *device, size_t bytes) {
    bool fails = fails_now();
    long left = countdown;
    countdown = -1;
    shg_buffer *buffer = __real_shg_device_allocate(device, fails ? SIZE_MAX : bytes);
    countdown = left;
    return buffer;
}

typedef struct {
    shg_ctx *ctx;
    shg_params *params;
    shg_optim *adam;
    shg_fno *fno;
} model;

typedef shg_tensor network(const model *m, shg_tensor x);

static shg_tensor fno_network(const model *m, shg_tensor x) {
    return shg_fno_apply(m->fno, x);
}

static void smoothed(const shg_tensor *in, shg_tensor *out, void *user) {
    (void)user;
    out[0] = shg_irfft2(shg_square(shg_rfft2(in[0], NULL)), NULL);
}

static void damped(const shg_tensor *state, shg_tensor *next, int64_t step, void *user) {
    (void)step;
    (void)user;
    next[0] = shg_sin(state[0]);
}

static shg_tensor mixed_network(const model *m, shg_tensor x) {
    shg_tensor h = shg_conv(x, shg_params_get(m->params, "kernel"), SHG_NONE,
                            SHG_OPTS(shg_conv_opts, .same = true, .gelu = true));
    shg_recompute(smoothed, &h, 1, &h, 1, NULL, 0);
    shg_recompute_loop(damped, 3, &h, &h, 1, NULL, 0);
    h = shg_index_select(h, 2, shg_arange(m->ctx, SHG_I64, 5, shg_split(m->ctx, SHG_DIMS(0))));
    return shg_sub(h, shg_max(shg_cat((shg_tensor[]){h, x}, 2, 2)));
}

static shg_status next_cell(const shg_custom_args *args) {
    shg_block u = args->in[0], v = args->out[0];
    for (int64_t i = 0; i < v.shape[0]; i++) SHG_AT(float, v, i) = SHG_AT(float, u, i + 1);
    return SHG_OK;
}

static shg_status next_cell_backward(const shg_custom_args *args) {
    shg_block du = args->grad_in[0], dv = args->grad_out[0];
    for (int64_t i = 0; i < dv.shape[0]; i++) SHG_AT(float, du, i + 1) += SHG_AT(float, dv, i);
    return SHG_OK;
}

static shg_tensor layer_network(const model *m, shg_tensor x) {
    shg_tensor scale = shg_reshape(shg_sum(shg_params_get(m->params, "kernel")), SHG_DIMS(1));
    shg_tensor h = shg_max_pool(shg_batch_norm(x, scale, scale, NULL), SHG_DIMS(2, 2), NULL);
    h = shg_interpolate(shg_softmax(h, 2), SHG_DIMS(5, 4), SHG_LINEAR);
    shg_tensor line = shg_select(shg_select(shg_select(h, 3, 0), 1, 0), 0, 0);
    line = shg_custom(&line, 1,
                      SHG_OPTS(shg_custom_op, .halo_high = SHG_DIMS(1), .cpu = next_cell,
                               .cpu_backward = next_cell_backward));
    shg_tensor rows =
        shg_arange(m->ctx, SHG_I64, 5,
                   shg_with_sizes(shg_split(m->ctx, SHG_DIMS(0)), 0, (int64_t[]){0, 4, 1}, 3));
    return shg_index_add(h, 2, rows, shg_mul(x, shg_unsqueeze(line, 1)));
}

/* Particles far from their ranks, and a spectrum that remembers an uneven split. */
static shg_tensor particle_network(const model *m, shg_tensor x) {
    const shg_layout *uneven =
        shg_with_sizes(shg_split(m->ctx, SHG_DIMS(0)), 0, (int64_t[]){5, 25, 10}, 3);
    shg_tensor scale = shg_mul_scalar(shg_sum(shg_params_get(m->params, "kernel")), 300);
    shg_tensor at = shg_mul(shg_permute(x, SHG_DIMS(1, 2, 3, 0)), scale);
    shg_tensor field = shg_cic_paint(at, scale, SHG_DIMS(40, 30), uneven);
    return shg_add(x, shg_cic_read(shg_irfftn(shg_rfftn(field, NULL), NULL), at));
}

/* Keys in a ring, tables of basis functions, and an einsum that copies an operand. */
static shg_tensor token_network(const model *m, shg_tensor x) {
    shg_tensor kernel = shg_params_get(m->params, "kernel");
    shg_tensor weight = shg_reshape(shg_complex(kernel, kernel), SHG_DIMS(1, 1, 9));
    shg_tensor h = shg_spherical_conv(shg_spectral_conv_along(x, weight, 2), weight, NULL);
    return shg_attention(h, shg_einsum("bcij,bckj,bckl->bcil", (shg_tensor[]){h, x, x}, 3), x,
                         NULL);
}

static model open_model(void) {
    model m = {.ctx = shg_open(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .threads = 1))};
    m.params = shg_params_new(m.ctx);
    shg_param(m.params, "kernel", SHG_DIMS(1, 1, 3, 3), NULL);
    m.fno = shg_fno_new(m.params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(2, 2), .width = 2,
                                           .layers = 2, .hidden = 3, .padding = 0.25));
    m.adam = shg_adam(m.params, SHG_OPTS(shg_optim_opts, .clip_norm = 1));
    return m;
}

static shg_status train(const model *m, network *apply) {
    shg_ctx *ctx = m->ctx;
    shg_step_begin(ctx);
    shg_tensor x = shg_normal(ctx, SHG_F32, SHG_DIMS(2, 1, 5, 4), shg_split(ctx, SHG_DIMS(2)), 1);
    shg_backward(shg_relative_l2(apply(m, x), x));
    shg_optim_step(m->adam);
    return shg_step_end(ctx);
}

/* A hash of this rank's blocks of the parameters. */
static uint64_t fingerprint(const model *m) {
    uint64_t hash = (uint64_t)shg_optim_steps(m->adam);
    for (int i = 0; i < shg_params_count(m->params); i++) {
        shg_block block;
        shg_block_of(shg_params_get(m->params, shg_params_name(m->params, i)), &block);
        hash = shg_hash_bytes(hash, block.data,
                              (size_t)(shg_block_count(&block) * shg_dtype_size(block.dtype)));
    }
    return hash;
}

/* Each trial starts from a new context, so that the allocations of plans fail too. */
static void fail_each_allocation(network *apply) {
    model m = open_model();
    assert_int_equal(train(&m, apply), SHG_OK);
    uint64_t trained = fingerprint(&m);
    shg_close(m.ctx);
    long before = outstanding, trial = 0;
    for (shg_status status = SHG_ERR_MEMORY; status != SHG_OK; trial++) {
        m = open_model();
        uint64_t untouched = fingerprint(&m);
        countdown = shg_rank(m.ctx) == 1 ? trial : -1;
        status = train(&m, apply);
        bool injected = countdown < 0;
        countdown = -1;
        if (shg_rank(m.ctx) == 1) assert_int_equal(status, injected ? SHG_ERR_MEMORY : SHG_OK);
        if (status != SHG_OK) {
            assert_int_equal(status, SHG_ERR_MEMORY);
            assert_non_null(strstr(shg_error(m.ctx), "memory"));
            assert_int_equal(fingerprint(&m), untouched);
            assert_int_equal(train(&m, apply), SHG_OK);
        }
        assert_int_equal(fingerprint(&m), trained);
        shg_close(m.ctx);
        assert_int_equal(outstanding, before);
    }
    assert_true(trial > 100);
}

static void an_fno_step_survives_each_failure(void **state) {
    (void)state;
    fail_each_allocation(fno_network);
}

static void a_step_of_other_ops_survives_each_failure(void **state) {
    (void)state;
    fail_each_allocation(mixed_network);
}

static void a_step_of_layers_survives_each_failure(void **state) {
    (void)state;
    fail_each_allocation(layer_network);
}

static void a_step_of_particles_survives_each_failure(void **state) {
    (void)state;
    fail_each_allocation(particle_network);
}

static void a_step_of_tokens_survives_each_failure(void **state) {
    (void)state;
    fail_each_allocation(token_network);
}

/* A random graph's loss plus its gradients' squares. */
static shg_tensor graph_result(shg_ctx *ctx, uint64_t seed, bool fused) {
    ctx->fusion.min_elements = fused ? 1 : INT64_MAX;
    chain run = {.ctx = ctx, .program = seed, .splits = ~seed};
    shg_tensor total = run_graph(&run, 6);
    shg_backward(total);
    for (int i = 0; i < run.leaf_count; i++)
        total = shg_add(total, shg_sum(shg_square(shg_grad_of(run.leaves[i]))));
    return total;
}

/* Each trial has another graph, and fails another allocation. A value that was waiting when the
 * failure came, and was then overwritten at its source, is still right afterwards. */
static void fused_graphs_survive_failures(void **state) {
    shg_ctx *ctx = *state;
    int failures = 0;
    for (uint64_t trial = 0; trial < 60; trial++) {
        shg_step_begin(ctx);
        double want = shg_item(graph_result(ctx, trial, false));
        ctx->fusion.min_elements = 1;
        shg_tensor source = shg_full(ctx, SHG_F64, SHG_DIMS(5), NULL, 3),
                   waiting = shg_square(source);
        countdown = shg_rank(ctx) == 1 ? (long)(shg_hash_word(0, trial) % 600) : -1;
        shg_copy(source, shg_neg(waiting));
        shg_item(graph_result(ctx, trial, true));
        countdown = -1;
        shg_status status = shg_clear_error(ctx);
        assert_true(status == SHG_OK || status == SHG_ERR_MEMORY);
        failures += status != SHG_OK;
        assert_values(waiting, 9, 9, 9, 9, 9);
        assert_true(fabs(shg_item(graph_result(ctx, trial, true)) - want) <=
                    1e-9 * (1 + fabs(want)));
        assert_int_equal(shg_step_end(ctx), SHG_OK);
        assert_int_equal(shg_count(ctx, SHG_BYTES_LIVE), 0);
    }
    assert_true(failures > 30);
}

/* A first training step, which also takes the statistics; or a prediction. */
static shg_status use_blocks(shg_model *net, bool trains, float *result) {
    shg_ctx *ctx = shg_params_ctx(shg_model_params(net));
    float values[] = {1, 4, (float)shg_rank(ctx), 3};
    shg_block x = {values, SHG_F32, 3, {1, 1, 2}, .strides = {0, 0, 1}}, y = x;
    y.data = trains ? values + 2 : result;
    const shg_layout *slabs = shg_split(ctx, SHG_DIMS(2));
    return trains ? shg_model_train_block(net, slabs, &x, &y, NULL, NULL)
                  : shg_model_predict_block(net, slabs, &x, &y);
}

/* Every fifth allocation fails in turn. That stage is tried again, and must then give what it would
 * have. */
static void a_model_survives_each_failure(void **state) {
    (void)state;
    const shg_model_opts *opts = SHG_OPTS(shg_model_opts, .network = SHG_NETWORK_FFNO, .dims = 1,
                                          .width = 2, .layers = 1, .hidden = 2, .frames = 1);
    float wanted[2] = {0}, got[2] = {0};
    long before = outstanding, trial = -1;
    for (bool failed = true; failed; trial += trial < 0 ? 1 : 5) {
        shg_ctx *ctx = shg_open(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .threads = 1));
        countdown = shg_rank(ctx) == 1 ? trial : -1;
        shg_model *net = shg_model_new(ctx, opts);
        failed = !net || trial < 0;
        for (int stage = 0; net && stage < 2; stage++) {
            if (use_blocks(net, stage == 0, trial < 0 ? wanted : got) == SHG_OK) continue;
            failed = true;
            assert_int_equal(shg_clear_error(ctx), SHG_ERR_MEMORY);
            assert_int_equal(use_blocks(net, stage == 0, got), SHG_OK);
        }
        countdown = -1;
        assert_int_equal(shg_check(ctx), net ? SHG_OK : SHG_ERR_MEMORY);
        for (int i = 0; net && trial >= 0 && i < 2; i++)
            assert_float_equal(got[i], wanted[i], 1e-5);
        shg_close(ctx);
        assert_int_equal(outstanding, before);
    }
    assert_true(trial > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_fno_step_survives_each_failure),
                                       cmocka_unit_test(a_step_of_layers_survives_each_failure),
                                       cmocka_unit_test(a_step_of_other_ops_survives_each_failure),
                                       cmocka_unit_test(a_model_survives_each_failure),
                                       cmocka_unit_test(a_step_of_tokens_survives_each_failure),
                                       CTX_TEST(fused_graphs_survive_failures),
                                       cmocka_unit_test(a_step_of_particles_survives_each_failure)};
    return RUN_MPI_TESTS(tests);
}
