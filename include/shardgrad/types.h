/* The small value types that every other header uses. */
#ifndef SHARDGRAD_TYPES_H
#define SHARDGRAD_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SHG_API __attribute__((visibility("default")))

#ifdef __cplusplus
#define SHG_BEGIN_DECLS extern "C" {
#define SHG_END_DECLS }
#else
#define SHG_BEGIN_DECLS
#define SHG_END_DECLS
#endif

/* The most axes that a tensor, and a mesh of ranks, may have. */
enum { SHG_MAX_DIMS = 8, SHG_MAX_MESH = 4 };

/* What went wrong. shg_error() gives the message. */
typedef enum {
    SHG_OK = 0,
    SHG_ERR_ARGUMENT, /* a shape, type, axis, index or option that the call cannot take */
    SHG_ERR_USAGE,    /* a stale handle, a second backward, ranks that make different calls */
    SHG_ERR_MEMORY,
    SHG_ERR_FILE,
    SHG_ERR_DEVICE, /* no such device, or a build without it */
    SHG_ERR_NAN,    /* an op gave a NaN while .check_nan was set */
    SHG_ERR_CHECK   /* shg_gradcheck() found a wrong value or gradient */
} shg_status;

/* Element types. A complex value is a (real, imaginary) pair; a bool is one byte, 0 or 1. */
typedef enum { SHG_F32 = 0, SHG_F64, SHG_C64, SHG_C128, SHG_I64, SHG_BOOL } shg_dtype;

/* What lies beyond the end of an axis, for padding, halos and convolutions. */
typedef enum {
    SHG_EDGE_CONSTANT = 0, /* one value, zero by default */
    SHG_EDGE_PERIODIC,     /* c d | a b c d | a b */
    SHG_EDGE_REPLICATE,    /* a a | a b c d | d d */
    SHG_EDGE_REFLECT,      /* c b | a b c d | c b */
    SHG_EDGE_NONE          /* nothing: no cells are added beyond the ends */
} shg_edge;

/* A short list of sizes or axes, passed by value. A negative axis counts from the last. */
typedef struct {
    int64_t count;
    int64_t at[SHG_MAX_DIMS];
} shg_dims;

typedef struct shg_ctx shg_ctx;

/* A handle to a tensor, passed by value. Its fields are private. */
typedef struct {
    shg_ctx *ctx;
    uint32_t slot, generation;
} shg_tensor;

/* One rank's part of a tensor, in the memory of the context's device. */
typedef struct {
    void *data;
    shg_dtype dtype;
    int32_t ndim;
    int64_t shape[SHG_MAX_DIMS];
    int64_t strides[SHG_MAX_DIMS]; /* in elements; 0 on an axis that is broadcast */
    int64_t offset[SHG_MAX_DIMS];  /* the global index of the first element */
} shg_block;

/* An option that is 0 takes its default. To give a real option the value zero, write SHG_ZERO, as
 * in
 * `.momentum = SHG_ZERO`. It is DBL_MIN. */
#define SHG_ZERO 2.2250738585072014e-308

/* SHG_DIMS(2, 3) is a list, and SHG_NO_DIMS the empty one. SHG_NONE is an absent tensor.
 * SHG_OPTS(type, .field = value, ...) points to options; other fields take their defaults, as all
 * do for a null pointer. In C++, zero the struct and set its `size` to sizeof the struct. */
#ifdef __cplusplus
template <typename... T> constexpr shg_dims shg_make_dims(T... values) {
    return shg_dims{sizeof...(values), {static_cast<int64_t>(values)...}};
}
#define SHG_DIMS(...) shg_make_dims(__VA_ARGS__)
#define SHG_NO_DIMS (shg_dims{})
#define SHG_NONE (shg_tensor{})
#else
#define SHG_DIMS(...)                                                                              \
    ((shg_dims){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define SHG_NO_DIMS ((shg_dims){0, {0}})
#define SHG_NONE ((shg_tensor){NULL, 0, 0})
#define SHG_OPTS(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
#endif

#endif
