/* The input is what follows a source's path. If it parses, it must select elements that exist. */
#include "fuzz.h"

/* Each array gets a heap block of its exact size, so that the sanitizer sees any overrun. */
static bool load_zeros(shg_reader *reader, shg_array *array) {
    array->values = shg_reader_alloc(reader, shg_array_bytes(array));
    return array->values != NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const shg_format in_memory = {.name = "memory", .load = load_zeros};
    static const char *const sorted_names[] = {"0/u", "0/v", "1/u", "1/v", "a[0]", "s", "x"};
    shg_reader reader = {.format = &in_memory, .descriptor = -1};
    for (int i = 0; i < SHG_LENGTH(sorted_names); i++) {
        shg_array *array =
            shg_reader_add(&reader, sorted_names[i], (shg_element){.number = (shg_number)i},
                           i == 5 ? 0 : 3, (int64_t[]){3, i == 4 ? 0 : 4, 5});
        array->column_major = i % 2;
    }
    char *text = strndup((const char *)data, size);
    shg_view *view = parse_view(&reader, text);
    if (view && !read_corner(view, SHG_F32)) abort();
    shg_view_free(view);
    shg_reader_close(&reader);
    free(text);
    return 0;
}
