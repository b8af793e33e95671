/* What ctypes cannot do by itself: name MPI's handles, return a struct from a callback, and fail a
 * context. Python loads this library, and finds shardgrad's functions through it. */
#include <shardgrad/shardgrad.h>

/* `comm` is a Fortran handle, or null for MPI_COMM_WORLD. */
SHG_API shg_ctx *shg_python_open(const MPI_Fint *comm, const shg_ctx_opts *opts) {
    return comm ? shg_open_fortran(*comm, opts) : shg_open(MPI_COMM_WORLD, opts);
}

SHG_API const char *shg_python_mpi_version(void) {
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(version, &length);
    return version;
}

SHG_API void shg_python_abort(void) {
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (!finalized) MPI_Abort(MPI_COMM_WORLD, 1);
}

typedef void python_function(const shg_tensor *inputs, shg_tensor *result, void *unused);

/* A shg_function or shg_replay_fn, whose `user` is a python_function. */
SHG_API shg_tensor shg_python_call(const shg_tensor *inputs, void *user) {
    shg_tensor result = SHG_NONE;
    ((python_function *)user)(inputs, &result, NULL);
    return result;
}

static shg_status refuse(const shg_custom_args *args) {
    return shg_custom_fail(args, "%s", (const char *)args->attrs);
}

/* Fails the context of `scalar` on this rank. The size includes the message's terminator. */
SHG_API void shg_python_fail(shg_tensor scalar, const char *message, size_t size) {
    shg_custom(&scalar, 1,
               SHG_OPTS(shg_custom_op, .name = "Python", .attrs = message, .attrs_size = size,
                        .cpu = refuse, .cuda = refuse));
}
