/* Linked into a command with --wrap=shg_open, this puts it on the device of SHG_TEST_DEVICE. */
#include "support/fake_device.h"
#include "tensor/context.h"

shg_ctx *__wrap_shg_open(MPI_Comm comm, const shg_ctx_opts *opts);

shg_ctx *__wrap_shg_open(MPI_Comm comm, const shg_ctx_opts *opts) {
    return shg_open_on(comm, opts, test_backend());
}
