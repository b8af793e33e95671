/* The element types that files hold, and their conversion to ours. */
#ifndef SHG_IO_ELEMENT_H
#define SHG_IO_ELEMENT_H

#include "base/block.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "File input and output assume a little-endian host"
#endif

typedef enum {
    SHG_NUMBER_BOOL,
    SHG_NUMBER_I8,
    SHG_NUMBER_I16,
    SHG_NUMBER_I32,
    SHG_NUMBER_I64,
    SHG_NUMBER_U8,
    SHG_NUMBER_U16,
    SHG_NUMBER_U32,
    SHG_NUMBER_U64,
    SHG_NUMBER_F16,
    SHG_NUMBER_BF16,
    SHG_NUMBER_F32,
    SHG_NUMBER_F64,
    SHG_NUMBER_COUNT
} shg_number;

typedef struct {
    shg_number number;
    bool pair; /* complex: two numbers */
    bool big_endian;
} shg_element;

/* How stored numbers become values, by netCDF's conventions. Zeroed, it changes nothing. */
typedef struct {
    bool flip_sign; /* a signed type holds unsigned values, or the reverse */
    bool scaled;    /* the value is stored * scale + offset */
    double scale, offset;
    int missing_count;
    double missing[8]; /* stored numbers that read as NaN */
} shg_packing;

static inline bool shg_packing_changes_values(const shg_packing *packing) {
    return packing->scaled || packing->missing_count > 0;
}

/* The number of NumPy's kind ('b', 'i', 'u' or 'f') and size. False if there is none. */
bool shg_number_of(char kind, int64_t bytes, shg_number *number);
int64_t shg_element_size(shg_element element);
const char *shg_element_name(shg_element element);
/* The type that holds it. */
shg_dtype shg_element_dtype(shg_element element);

/* Converts row-major elements, which it may overwrite, into a host block of any type and strides.
 * `packing` may be null. False means that the block is int64 and cannot hold one of them. */
bool shg_convert_elements(const shg_block *to, void *from, shg_element element,
                          const shg_packing *packing);
/* Copies between host blocks of one type and shape, with any strides. */
void shg_copy_elements(const shg_block *to, const shg_block *from);

#endif
