/* How much host memory a process may count on. */
#ifndef SHG_IO_SOURCE_MEMORY_LIMIT_H
#define SHG_IO_SOURCE_MEMORY_LIMIT_H

#include <stdint.h>

/* The least limit on the control groups that the file `membership` lists, as /proc/self/cgroup
 * does, or on any group above them in the tree at `mount`. INT64_MAX if there is none. */
int64_t shg_cgroup_memory_limit(const char *membership, const char *mount);
/* One of `host_ranks` equal shares of the host's or the job's memory, within the process's limits.
 */
int64_t shg_memory_share(int host_ranks);

#endif
