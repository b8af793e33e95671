#include "io/source/memory_limit.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/util.h"

/* A scheduler sets its limit on the job's group, which is above the group of the job's step. */
static int64_t least_on_path(const char *mount, const char *tree, const char *group,
                             const char *name) {
    int64_t least = INT64_MAX;
    for (int length = (int)strlen(group); length >= 0; length--) {
        if (group[length] && group[length] != '/') continue;
        char path[2 * PATH_MAX], line[32] = "";
        snprintf(path, sizeof path, "%s%s%.*s/%s", mount, tree, length, group, name);
        FILE *file = fopen(path, "re");
        int64_t limit = file && fgets(line, sizeof line, file) ? strtoll(line, NULL, 10) : 0;
        if (limit > 0) least = shg_min_i64(least, limit);
        if (file) fclose(file);
    }
    return least;
}

int64_t shg_cgroup_memory_limit(const char *membership, const char *mount) {
    int64_t least = INT64_MAX;
    FILE *file = fopen(membership, "re");
    /* A line is NUMBER:CONTROLLERS:GROUP. Version 2 has one line, with no controllers. */
    for (char line[PATH_MAX]; file && fgets(line, sizeof line, file);) {
        char *group = line;
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (!group) continue;
        group[strcspn(group, "\n")] = 0;
        if (strstr(controllers, "memory"))
            least =
                shg_min_i64(least, least_on_path(mount, "/memory", group, "memory.limit_in_bytes"));
        if (*controllers) continue;
        least = shg_min_i64(least, least_on_path(mount, "", group, "memory.max"));
        least = shg_min_i64(least, least_on_path(mount, "", group, "memory.high"));
    }
    if (file) fclose(file);
    return least;
}

int64_t shg_memory_share(int host_ranks) {
    int64_t bytes = shg_min_i64((int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                                shg_cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
    bytes /= shg_max_i64(host_ranks, 1);
    struct rlimit own;
    if (getrlimit(RLIMIT_AS, &own) == 0 && own.rlim_cur < (rlim_t)bytes)
        bytes = (int64_t)own.rlim_cur;
    if (getrlimit(RLIMIT_DATA, &own) == 0 && own.rlim_cur < (rlim_t)bytes)
        bytes = (int64_t)own.rlim_cur;
    return bytes;
}
