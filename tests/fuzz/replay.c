/* Runs a fuzz target on each file that is named. */
#include "fuzz.h"
#include "support/scratch.h"

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        size_t size = 0;
        char *bytes = file_bytes(argv[i], &size);
        LLVMFuzzerTestOneInput((const uint8_t *)bytes, size);
        free(bytes);
    }
    return argc > 1 ? 0 : 1;
}
