/* device_tests NAME runs that test program. With no name, it lists them. */
#include <stdio.h>
#include <string.h>

#define PROGRAM(name) int name(int argc, char **argv);
#include "programs.def"
#undef PROGRAM

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} programs[] = {
#define PROGRAM(name) {#name, name},
#include "programs.def"
};

int main(int argc, char **argv) {
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++) {
        if (argc == 1)
            puts(programs[i].name);
        else if (strcmp(argv[1], programs[i].name) == 0)
            return programs[i].run(argc - 1, argv + 1);
    }
    if (argc > 1) fprintf(stderr, "device_tests: no program is called %s\n", argv[1]);
    return argc > 1;
}
