/* The input is a file. Whatever it lists as readable must then be readable. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"

static void read_array(shg_reader *reader, const shg_array_info *array) {
    char *text = NULL;
    if (asprintf(&text, ":%s", array->name) < 0) abort();
    shg_view *view = parse_view(reader, text);
    if (view) {
        if (!read_corner(view, SHG_C128)) abort();
        read_corner(view, SHG_I64);
    }
    shg_view_free(view);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int file = memfd_create("input", 0);
    if (file < 0 || write(file, data, size) != (ssize_t)size) abort();
    shg_text path = {""};
    shg_text_add(&path, "/proc/self/fd/%d", file);
    shg_reader reader;
    if (shg_reader_open(&reader, path.chars))
        for (int64_t i = 0; i < reader.count; i++) read_array(&reader, &reader.arrays[i].info);
    shg_reader_close(&reader);
    close(file);
    return 0;
}
