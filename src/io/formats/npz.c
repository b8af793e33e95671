/* NumPy's .npz: a zip archive of .npy files. An entry is loaded whole, and its CRC checked. */
#include "io/formats/npy.h"

#ifdef SHG_WITH_ZIP

#include <stdlib.h>
#include <zip.h>

static bool next_in_entry(shg_reader *reader, void *stream, void *to, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        zip_int64_t got = zip_fread(stream, (char *)to + done, (zip_uint64_t)(bytes - done));
        if (got < 0) return shg_reader_fail(reader, "it is damaged: %s", zip_file_strerror(stream));
        if (got == 0) return shg_reader_fail(reader, "an entry is truncated");
        done += got;
    }
    return true;
}

static zip_file_t *open_entry(shg_reader *reader, int64_t index) {
    zip_file_t *entry = zip_fopen_index(reader->state, (zip_uint64_t)index, 0);
    if (!entry) shg_reader_fail(reader, "%s", zip_strerror(reader->state));
    return entry;
}

static bool is_plausible(const shg_reader *reader, const zip_stat_t *facts) {
    if (facts->comp_size > (zip_uint64_t)reader->size || facts->size > INT64_MAX) return false;
    if (facts->comp_method == ZIP_CM_STORE) return facts->size == facts->comp_size;
    return facts->comp_method != ZIP_CM_DEFLATE ||
           facts->size / SHG_DEFLATE_MAX_RATIO <= facts->comp_size;
}

static bool has_suffix(const char *name, const char *suffix) {
    size_t length = strlen(name);
    return length >= strlen(suffix) && strcmp(name + length - strlen(suffix), suffix) == 0;
}

static bool list_entry(shg_reader *reader, int64_t index) {
    zip_stat_t facts;
    if (zip_stat_index(reader->state, (zip_uint64_t)index, 0, &facts) != 0)
        return shg_reader_fail(reader, "%s", zip_strerror(reader->state));
    if (has_suffix(facts.name, "/data.pkl"))
        return shg_reader_fail(reader, "it is a PyTorch pickle; save it with safetensors or NumPy");
    if (!has_suffix(facts.name, ".npy") || strncmp(facts.name, "__MACOSX/", 9) == 0) return true;
    if (!is_plausible(reader, &facts))
        return shg_reader_fail(reader, "entry '%s' claims more bytes than the file can hold",
                               facts.name);
    zip_file_t *entry = open_entry(reader, index);
    if (!entry) return false;
    shg_array *array = shg_npy_list(reader, facts.name, (int64_t)facts.size, next_in_entry, entry);
    zip_fclose(entry);
    if (!array) return false;
    ((char *)array->info.name)[strlen(facts.name) - strlen(".npy")] = 0;
    array->entry = index;
    return true;
}

static bool open_npz(shg_reader *reader) {
    int code = 0;
    reader->state = zip_open(reader->path, ZIP_RDONLY, &code);
    if (!reader->state) {
        zip_error_t error;
        zip_error_init_with_code(&error, code);
        shg_reader_fail(reader, "it is truncated or damaged: %s", zip_error_strerror(&error));
        zip_error_fini(&error);
        return false;
    }
    for (int64_t i = 0; i < zip_get_num_entries(reader->state, 0); i++)
        if (!list_entry(reader, i)) return false;
    return true;
}

static bool load_entry(shg_reader *reader, shg_array *array) {
    int64_t bytes = shg_array_bytes(array);
    char *values = shg_reader_alloc(reader, shg_max_i64(bytes, array->offset));
    zip_file_t *entry = values ? open_entry(reader, array->entry) : NULL;
    bool ok = entry && next_in_entry(reader, entry, values, array->offset) &&
              next_in_entry(reader, entry, values, bytes);
    char beyond = 0; /* libzip checks the CRC when a read meets the end */
    if (ok && zip_fread(entry, &beyond, 1) < 0)
        ok = shg_reader_fail(reader, "it is damaged: %s", zip_file_strerror(entry));
    if (entry) zip_fclose(entry);
    if (ok)
        array->values = values;
    else
        free(values);
    return ok;
}

static void close_npz(shg_reader *reader) {
    zip_discard(reader->state);
}

const shg_format shg_npz_format = {
    .name = ".npz", .open = open_npz, .load = load_entry, .close = close_npz};

#else

const shg_format shg_npz_format = {.name = ".npz", .library = "libzip"};

#endif
