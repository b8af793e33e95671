/* What the files that use the HDF5 library share. Only a build with that library includes this. */
#ifndef SHG_IO_FORMATS_HDF5_H
#define SHG_IO_FORMATS_HDF5_H

#include <hdf5.h>

#include "io/reader.h"

/* HDF5 prints its errors unless told not to. The host program's setting is put back afterwards. */
typedef struct {
    bool saved;
    H5E_auto2_t report;
    void *data;
} shg_hdf5_reporting;

shg_hdf5_reporting shg_hdf5_silence(void);
void shg_hdf5_restore(shg_hdf5_reporting old);
/* Call this straight after the call that failed: the next one clears the cause. */
shg_text shg_hdf5_cause(void);

/* Notices when the host program calls H5close(), as Fortran's h5close_f does. Our identifiers are
 * then stale, and HDF5 gives their numbers to the host's own objects. It must not move once set. */
typedef struct {
    hid_t list;
    bool closed;
} shg_hdf5_watch;

void shg_hdf5_watch_begin(shg_hdf5_watch *watch);
void shg_hdf5_watch_end(shg_hdf5_watch *watch);

static inline void shg_hdf5_release(hid_t id) {
    if (id > 0) H5Idec_ref(id);
}

/* Opens a file to read. If it fails for want of locks and `lockless` is not null, it sets that, and
 * goes without them. */
hid_t shg_hdf5_open_file(const char *path, bool *lockless);
/* Settings, to be released, by which external links open their files in the same way. */
hid_t shg_hdf5_link_access(bool lockless);
/* Whether a filter can be decoded. It adds h5py's LZF when that is first needed. */
bool shg_hdf5_has_filter(H5Z_filter_t filter);

/* False if the elements are not numbers. */
bool shg_hdf5_element(hid_t type, shg_element *element);
/* Whether a type's sizes and bit fields are those of a real type. HDF5 trusts them. */
bool shg_hdf5_type_is_sound(hid_t type);
/* The native type to read into, to be released. */
hid_t shg_hdf5_memory_type(hid_t type, shg_element element);
/* A shg_attribute_getter, whose object is a pointer to a hid_t. */
void shg_hdf5_attribute(const void *object, const char *name, shg_attribute *found);

/* Notes an array's chunks, and the other files that hold its values. It refuses an array whose
 * values are not all there. False means that the reader has failed. */
bool shg_hdf5_note_storage(shg_reader *reader, shg_array *array, hid_t dataset, hid_t type);

#endif
