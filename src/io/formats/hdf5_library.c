/* Using the HDF5 library inside a program that may use it too. */
#include "io/reader.h"

#ifdef SHG_WITH_HDF5

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "io/formats/hdf5.h"
#include "io/formats/lzf.h"

enum { CHUNK_CACHE_BYTES = 32 << 20, CHUNK_CACHE_SLOTS = 10007, LZF_FILTER = 32000 };

shg_hdf5_reporting shg_hdf5_silence(void) {
    shg_hdf5_reporting old = {0};
    /* A handler that was set through the older interface cannot be read back, so it stays. */
    unsigned current = 0;
    old.saved = H5Eauto_is_v2(H5E_DEFAULT, &current) >= 0 && current &&
                H5Eget_auto2(H5E_DEFAULT, &old.report, &old.data) >= 0;
    if (old.saved) H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    return old;
}

void shg_hdf5_restore(shg_hdf5_reporting old) {
    if (old.saved) H5Eset_auto2(H5E_DEFAULT, old.report, old.data);
}

static herr_t note_deepest(unsigned depth, const H5E_error2_t *error, void *text) {
    if (depth == 0 && error->desc) shg_text_add(text, "%s", error->desc);
    return 0;
}

shg_text shg_hdf5_cause(void) {
    shg_text cause = {""};
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note_deepest, &cause);
    return cause;
}

static herr_t note_closing(const char *name, size_t size, void *value) {
    (void)name;
    shg_hdf5_watch *watch = NULL;
    memcpy(&watch, value, size);
    watch->closed = true;
    return 0;
}

/* H5close() closes every property list, and so calls the function that this one carries. */
void shg_hdf5_watch_begin(shg_hdf5_watch *watch) {
    *watch = (shg_hdf5_watch){.list = H5Pcreate(H5P_LINK_CREATE)};
    H5Pinsert2(watch->list, "shardgrad", sizeof watch, &watch, NULL, NULL, NULL, NULL, NULL,
               note_closing);
}

void shg_hdf5_watch_end(shg_hdf5_watch *watch) {
    if (!watch->closed) shg_hdf5_release(watch->list);
}

static bool lacks_locks(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return false;
    bool lacks = flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno != EWOULDBLOCK;
    close(descriptor);
    return lacks;
}

static hid_t file_access(bool lockless) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_cache(access, 0, CHUNK_CACHE_SLOTS, CHUNK_CACHE_BYTES, 1);
#if H5_VERSION_GE(1, 12, 1) || (H5_VERS_MINOR == 10 && H5_VERS_RELEASE >= 7)
    if (lockless) H5Pset_file_locking(access, false, true);
#else
    (void)lockless;
#endif
    return access;
}

hid_t shg_hdf5_link_access(bool lockless) {
    hid_t links = H5Pcreate(H5P_DATASET_ACCESS), files = file_access(lockless);
    H5Pset_elink_fapl(links, files);
    shg_hdf5_release(files);
    return links;
}

static hid_t open_with(const char *path, bool lockless) {
    hid_t access = file_access(lockless);
    hid_t file = H5Fopen(path, H5F_ACC_RDONLY, access), errors = H5Eget_current_stack();
    shg_hdf5_release(access);
    H5Eset_current_stack(errors);
    return file;
}

/* Locks stay on where they can: they keep us out of a file that another program is writing, and
 * HDF5 refuses to open one file both with and without them. */
hid_t shg_hdf5_open_file(const char *path, bool *lockless) {
    hid_t file = open_with(path, false);
    if (file >= 0 || !lockless || !lacks_locks(path)) return file;
    *lockless = true;
    return open_with(path, true);
}

static size_t lzf_filter(unsigned flags, size_t value_count, const unsigned *values, size_t size,
                         size_t *capacity, void **buffer) {
    (void)value_count, (void)values;
    size_t decoded = flags & H5Z_FLAG_REVERSE ? shg_lzf_decode(NULL, UINT32_MAX, *buffer, size) : 0;
    unsigned char *to = decoded ? H5allocate_memory(decoded, false) : NULL;
    if (!to) return 0;
    shg_lzf_decode(to, decoded, *buffer, size);
    H5free_memory(*buffer);
    *buffer = to;
    *capacity = decoded;
    return decoded;
}

bool shg_hdf5_has_filter(H5Z_filter_t filter) {
    static const H5Z_class2_t lzf = {H5Z_CLASS_T_VERS, LZF_FILTER, 0, 1, "lzf", NULL, NULL,
                                     lzf_filter};
    return H5Zfilter_avail(filter) > 0 || (filter == LZF_FILTER && H5Zregister(&lzf) >= 0);
}

#endif
