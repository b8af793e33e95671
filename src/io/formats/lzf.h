/* The LZF decoder. h5py compresses with LZF, but HDF5 does not come with it. */
#ifndef SHG_IO_FORMATS_LZF_H
#define SHG_IO_FORMATS_LZF_H

#include <stddef.h>

/* Returns the decoded size, or 0 if the data is damaged or needs more than `capacity` bytes. With a
 * null `to`, it only measures. */
size_t shg_lzf_decode(unsigned char *to, size_t capacity, const unsigned char *from, size_t size);

#endif
