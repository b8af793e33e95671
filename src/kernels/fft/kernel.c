/* What the back ends' Fourier transforms share: the series of passes, and their geometry. */
#include "kernels/fft/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_fft);

const shg_kernel shg_kernel_fft = {"fft", SHG_TUNED(shg_cpu_fft), SHG_IF_CUDA(shg_cuda_fft)};

static shg_fft_side side_of(const shg_block *block, const shg_fft_axis *axis, shg_fft_half side) {
    int64_t size = block->shape[axis->dim];
    int64_t bins = axis->half == side ? axis->length / 2 + 1 : axis->length;
    return (shg_fft_side){.size = size,
                          .stride = block->strides[axis->dim],
                          .used = shg_min_i64(size, bins),
                          .real = shg_is_real(block->dtype)};
}

static shg_fft_pass pass_of(const shg_block *out, const shg_block *in, const shg_fft_axis *axis) {
    shg_fft_pass pass = {.in = side_of(in, axis, SHG_HALF_IN),
                         .out = side_of(out, axis, SHG_HALF_OUT),
                         .length = axis->length,
                         .half = axis->half,
                         .doubled = axis->doubled};
    /* Lines are listed in the order of a side on which they are strided, to keep neighbours close.
     */
    int first = pass.out.stride == 1 && pass.in.stride != 1;
    shg_block starts[2] = {first ? *in : *out, first ? *out : *in};
    starts[0].shape[axis->dim] = starts[1].shape[axis->dim] = 1;
    pass.lines = shg_block_count(starts);
    shg_blocks_simplify(starts, 2);
    pass.out.starts = starts[first];
    pass.in.starts = starts[1 - first];
    return pass;
}

static bool is_complex_like(const shg_block *block, const shg_block *model) {
    return shg_is_complex(block->dtype) &&
           memcmp(block->shape, model->shape, (size_t)block->ndim * sizeof *block->shape) == 0;
}

shg_status shg_fft_run(shg_device *device, const shg_block *blocks, const shg_fft_params *params,
                       shg_fft_pass_fn *run_pass) {
    const shg_block *out = &blocks[0];
    if (shg_block_count(out) == 0) return SHG_OK;
    shg_block from = blocks[1];
    shg_buffer *held = NULL; /* the scratch memory under `from` */
    shg_status status = SHG_OK;
    for (int i = 0; i < params->count && status == SHG_OK; i++) {
        const shg_fft_axis *axis = &params->axes[i];
        bool last = i == params->count - 1;
        shg_block to = from;
        to.shape[axis->dim] = out->shape[axis->dim];
        shg_buffer *spent = NULL;
        if (last || is_complex_like(out, &to)) {
            to = *out;
        } else if (!held || !is_complex_like(&from, &to)) {
            to.dtype = shg_complex_dtype(out->dtype);
            int64_t span = shg_block_set_order_like(&to, out);
            spent = held;
            held = shg_device_allocate(device, (size_t)(span * shg_dtype_size(to.dtype)));
            if (!held) status = SHG_ERR_MEMORY;
            to.data = held ? held->data : NULL;
        }
        shg_fft_pass pass = pass_of(&to, &from, axis);
        pass.sign = params->sign;
        pass.scale = last ? params->scale : 1;
        if (status == SHG_OK && shg_block_count(&to) > 0) status = run_pass(device, &pass);
        shg_device_free(device, spent);
        from = to;
    }
    shg_device_free(device, held);
    return status;
}

/* Whether a library can take the side as `size` elements a line, of the given kind. */
static bool fits(const shg_fft_side *side, int64_t size, bool real) {
    int64_t pair = shg_dtype_size(shg_complex_dtype(side->starts.dtype));
    int64_t distance = side->starts.strides[0], lines = side->starts.shape[0];
    bool rows = side->stride == 1 && (lines == 1 || distance == size);
    bool columns = !real && distance == 1 && side->stride == lines;
    return side->real == real && side->size == size && side->used == size &&
           side->starts.ndim == 1 && (rows || columns) &&
           (uintptr_t)side->starts.data % (uintptr_t)pair == 0;
}

/* Dense lines, laid out as the side's own are, so that neighbouring threads copy neighbours. */
static shg_fft_spacing spacing_like(const shg_fft_side *side, int64_t size, int64_t lines,
                                    bool real) {
    return real || side->stride == 1 ? (shg_fft_spacing){1, size} : (shg_fft_spacing){lines, 1};
}

shg_fft_batch shg_fft_batch_of(const shg_fft_pass *pass) {
    int64_t half = pass->length / 2 + 1;
    shg_fft_batch batch = {.real_in = pass->in.real && pass->half == SHG_HALF_OUT && pass->sign < 0,
                           .real_out =
                               pass->out.real && pass->half == SHG_HALF_IN && pass->sign > 0};
    batch.in_size = batch.real_out ? half : pass->length;
    batch.out_size = batch.real_in ? half : pass->length;
    bool weighs_in = pass->doubled && pass->half == SHG_HALF_IN;
    bool weighs_out = pass->doubled && pass->half == SHG_HALF_OUT;
    /* A transform to real values overwrites its input. */
    batch.gather = batch.real_out || weighs_in || !fits(&pass->in, batch.in_size, batch.real_in);
    batch.scatter = weighs_out || (pass->scale != 1 && !batch.gather) ||
                    !fits(&pass->out, batch.out_size, batch.real_out);
    batch.in = spacing_like(&pass->in, batch.in_size, pass->lines, batch.real_in);
    batch.out = spacing_like(&pass->out, batch.out_size, pass->lines, batch.real_out);
    return batch;
}
