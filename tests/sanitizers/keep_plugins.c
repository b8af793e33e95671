/* Linked into each sanitized program. Open MPI's plugins then stay loaded until the exit, so that
 * LeakSanitizer can tell their leaks from ours. */
#include <dlfcn.h>

__attribute__((weak, visibility("default"))) int dlclose(void *handle) {
    (void)handle;
    return 0;
}
