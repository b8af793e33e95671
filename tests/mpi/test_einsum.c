/* shg_einsum(): random equations against a product that is broadcast and summed, and its costs. */
#include <string.h>

#include "fusion/fusion.h"
#include "support/functions.h"

#define EINSUM(equation, ...)                                                                      \
    shg_einsum(equation, (shg_tensor[]){__VA_ARGS__},                                              \
               sizeof((shg_tensor[]){__VA_ARGS__}) / sizeof(shg_tensor))

static void test_known_values(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor m =
        tensor_of(ctx, SHG_DIMS(2, 2), shg_split(ctx, SHG_DIMS(1, 0)), VALUES(1, 2, 3, 4));
    shg_tensor v = tensor_of(ctx, SHG_DIMS(2), shg_split(ctx, SHG_DIMS(0)), VALUES(10, 1));
    assert_values(EINSUM("ii", m), 5);
    assert_values(EINSUM("ii->i", m), 1, 4);
    assert_values(EINSUM("ba", m), 1, 3, 2, 4);
    assert_values(EINSUM("aB", m), 1, 3, 2, 4);
    assert_values(EINSUM(" i j , j ", m, v), 12, 34);
    assert_values(EINSUM("...j,j->", m, v), 46);
    assert_values(EINSUM("i,j", v, v), 100, 10, 10, 1);
    assert_values(EINSUM("i,ij,j,", v, m, v, shg_sum(v)), 154 * 11);
    assert_values(EINSUM("ij,j->i", m, shg_slice(v, 0, 0, 1, 1)), 30, 70);
    assert_values(EINSUM("i,i", shg_arange(ctx, SHG_I64, 2, NULL), v), 1);
    assert_values(EINSUM("ij,jk", shg_slice(m, 1, 0, 0, 1), shg_slice(m, 0, 0, 0, 1)), 0, 0, 0, 0);
}

static int below(uint64_t *seed, int bound) {
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int)((*seed >> 33) % (uint64_t)bound);
}

static shg_dims shuffled(uint64_t *seed, int count) {
    shg_dims order = {count, {0}};
    for (int i = 0; i < count; i++) {
        int other = below(seed, i + 1);
        order.at[i] = order.at[other];
        order.at[other] = i;
    }
    return order;
}

/* Some of the letters, in any order. They are appended to the equation. */
static shg_dims draw_letters(uint64_t *seed, int letters, unsigned allowed, char *equation) {
    shg_dims order = shuffled(seed, letters), own = {0};
    equation += strlen(equation);
    for (int i = 0; i < letters; i++) {
        if (!(allowed >> order.at[i] & 1) || below(seed, 3) == 0) continue;
        *equation++ = (char)('a' + order.at[i]);
        own.at[own.count++] = order.at[i];
    }
    return own;
}

/* A leaf with any split and any order in memory. */
static shg_tensor draw_operand(shg_ctx *ctx, uint64_t *seed, shg_dtype dtype, shg_dims shape) {
    shg_dims order = shuffled(seed, (int)shape.count), inverse = order, stored = shape,
             split = {2, {0}};
    for (int d = 0; d < shape.count; d++) {
        stored.at[d] = shape.at[order.at[d]];
        inverse.at[order.at[d]] = d;
    }
    for (int a = 0; a < 2; a++) {
        int dim = below(seed, (int)shape.count + 1);
        split.at[a] = dim < shape.count ? dim : SHG_REPLICATE;
    }
    return shg_require_grad(shg_permute(draw(ctx, dtype, stored, shg_split(ctx, split)), inverse));
}

/* `x` with an axis for each letter, in order. */
static shg_tensor spread(shg_tensor x, shg_dims own, int letters) {
    shg_dims order = {0}, shape = {letters, {1, 1, 1, 1, 1, 1, 1, 1}};
    for (int letter = 0; letter < letters; letter++)
        for (int d = 0; d < own.count; d++) {
            if (own.at[d] != letter) continue;
            order.at[order.count++] = d;
            shape.at[letter] = shg_size(x, d);
        }
    return shg_reshape(shg_permute(shg_redistribute(x, NULL), order), shape);
}

static void check_random_equation(shg_ctx *ctx, uint64_t seed) {
    int letters = 2 + below(&seed, 7), count = 2 + below(&seed, 4) / 3 * below(&seed, 3);
    int64_t sizes[SHG_MAX_DIMS];
    for (int i = 0; i < letters; i++) sizes[i] = 2 + below(&seed, letters < 6 ? 4 : 1 + (i < 3));
    if (letters < 6) sizes[0] = below(&seed, 2) ? 1 : 67;
    char equation[64] = "";
    shg_tensor in[4], want = SHG_NONE;
    unsigned used = 0;
    for (int i = 0; i < count; i++) {
        shg_dims own = draw_letters(&seed, letters, ~0U, equation), shape = own;
        for (int d = 0; d < own.count; d++) {
            shape.at[d] = below(&seed, 12) ? sizes[own.at[d]] : 1;
            used |= 1U << own.at[d];
        }
        memcpy(equation + strlen(equation), i + 1 < count ? ",\0" : "->", 3);
        in[i] = draw_operand(ctx, &seed, below(&seed, 2) ? SHG_F64 : SHG_C128, shape);
        want = i ? shg_mul(want, spread(in[i], own, letters)) : spread(in[i], own, letters);
    }
    shg_dims order = draw_letters(&seed, letters, used, equation), summed = {0};
    unsigned kept = 0;
    for (int d = 0; d < order.count; d++) kept |= 1U << order.at[d];
    for (int letter = 0; letter < letters; letter++) {
        if (kept >> letter & 1) continue;
        summed.at[summed.count++] = order.count;
        order.at[order.count++] = letter;
    }
    want = shg_permute(want, order);
    if (summed.count) want = shg_sum_over(want, summed, false);
    assert_same_function(shg_einsum(equation, in, count), want, in, count, 1e-12);
}

static void test_random_equations(void **state) {
    shg_ctx *ctx = *state;
    for (uint64_t seed = 0; seed < (shg_ranks(ctx) == 1 ? 600 : 80); seed++) {
        shg_scope_begin(ctx);
        check_random_equation(ctx, seed);
        shg_scope_end(ctx, SHG_NONE);
    }
}

static shg_tensor three_operands(const shg_tensor *in, void *equation) {
    return shg_einsum(equation, in, 3);
}

static void test_second_order_in_every_placement(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor in[] = {draw_leaf(ctx, SHG_F64, SHG_DIMS(3, 2, 3), NULL),
                       draw_leaf(ctx, SHG_C128, SHG_DIMS(2, 3, 4), NULL),
                       draw_leaf(ctx, SHG_C128, SHG_DIMS(4, 2), NULL)};
    assert_differentiable(three_operands, in, 3, "iji,...ik,kl->l...j");
}

static void test_bytes_sent(void **state) {
    shg_ctx *ctx = *state;
    int64_t ranks = shg_ranks(ctx);
    const shg_layout *first = shg_split(ctx, SHG_DIMS(0));
    shg_tensor x = draw(ctx, SHG_F32, SHG_DIMS(12, 24, 10), first),
               w = draw(ctx, SHG_F32, SHG_DIMS(24, 2), first);
    sent_by_all(ctx);
    shg_tensor sum = EINSUM("bix,bjx->ij", x, x);
    assert_int_equal(sent_by_all(ctx), 0);
    assert_int_equal(shg_placements(sum).at[0], ranks > 1 ? SHG_PARTIAL : SHG_REPLICATE);
    EINSUM("io,bix->box", w, x);
    assert_int_equal(sent_by_all(ctx), (ranks - 1) * 24 * 2 * sizeof(float));
}

/* Neither a complex copy of the real operand, nor the large product of the first two, is made. */
static void test_memory(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor real = draw(ctx, SHG_F32, SHG_DIMS(1024, 512), NULL),
               z = draw(ctx, SHG_C64, SHG_DIMS(512, 2), NULL), turned = shg_transpose(z, 0, 1);
    int64_t before = shg_count(ctx, SHG_BYTES_LIVE);
    shg_reset_counters(ctx);
    shg_tensor product = shg_matmul(real, z), same = EINSUM("kj,ik->ij", z, real);
    shg_matmul(turned, shg_transpose(real, 0, 1));
    computed(EINSUM("ik,jk,jl,lm->im", real, real, real, z));
    assert_in_range(peak_above(ctx, before), 0, 1 << 20);
    assert_close(product, shg_matmul(shg_cast(real, SHG_C64), z), 1e-5);
    assert_close(same, product, 1e-5);
}

/* The hidden layer would take 4 MiB. */
static void test_products_fuse_with_their_neighbours(void **state) {
    shg_ctx *ctx = *state;
    if (ctx->fusion.maps_only || !shg_worth_fusing(ctx, 1 << 20)) return;
    shg_tensor x = draw(ctx, SHG_F32, SHG_DIMS(2, 2048, 4), NULL),
               w = draw(ctx, SHG_F32, SHG_DIMS(256, 4), NULL);
    int64_t before = shg_count(ctx, SHG_BYTES_LIVE);
    shg_reset_counters(ctx);
    shg_tensor hidden = shg_relu(EINSUM("bni,hi->bnh", x, w));
    shg_tensor y = computed(EINSUM("bnh,ho->bno", hidden, w));
    assert_in_range(peak_above(ctx, before), 0, 2 << 20);
    assert_close(y, shg_matmul(shg_relu(shg_linear(x, w, SHG_NONE)), w), 1e-5);
}

static void test_bad_arguments(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = draw(ctx, SHG_F32, SHG_DIMS(2, 3), NULL);
    const char *const faults[][2] = {
        {"ij,jk", "operand 1 has shape (2, 3), but j has size 3 elsewhere"},
        {"ii,jk", "but i has size 2 elsewhere"},
        {"...,...j", "an axis of ... has size 3"},
        {"ij", "2 operand(s) are given, but fewer are named"},
        {"ij,ij,ij", "more are named"},
        {"ij,i", "operand 1 has shape (2, 3), but 1 letter(s)"},
        {"abcdefghijkl...,ij", "but 12 letter(s)"},
        {"ij,ij->k", "the result has k, but no operand does"},
        {"ij,ij->ii", "the result has i twice"},
        {"ij,ij->ijijijiji", "9 axes"},
        {"i1,ij", "expected a letter, a comma or -> at \"1,ij\""},
        {"..j,ij", "expected a letter"},
        {"ij,ij->i->j", "expected a letter or the end"},
        {NULL, "the equation is null"}};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        EINSUM(faults[i][0], x, x);
        assert_fails(ctx, faults[i][1]);
    }
    EINSUM("ij,ij", x, SHG_NONE);
    assert_fails(ctx, "einsum");
    assert_false(shg_is_live(shg_einsum("", NULL, 0)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(test_known_values),
        MESH_TEST(test_random_equations),
        MESH_TEST(test_second_order_in_every_placement),
        CTX_TEST(test_bytes_sent),
        CTX_TEST(test_memory),
        CTX_TEST(test_products_fuse_with_their_neighbours),
        CTX_TEST(test_bad_arguments),
    };
    return RUN_MPI_TESTS(tests);
}
