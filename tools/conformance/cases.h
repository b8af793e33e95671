/* Cases, as tests/conformance/README.md describes them. */
#ifndef SHG_CONFORMANCE_CASES_H
#define SHG_CONFORMANCE_CASES_H

#include "common/cli.h"
#include "conformance/adapter.h"

typedef enum { KIND_REAL, KIND_COMPLEX, KIND_INDEX } array_kind;

typedef struct {
    array_kind kind;
    shg_dims shape;
    int64_t count;  /* of values, which is two for each complex element */
    double *values; /* null if the array is absent */
} case_array;

typedef struct {
    const char *file, *name, *op;
    json_t *args;
    json_t *label; /* holds `name` and `op` */
    bool must_fail, second_order;
    int input_count;
    case_array inputs[MAX_INPUTS], output, cotangent, grads[MAX_INPUTS], grads2[MAX_INPUTS];
    bool failed;
} test_case;

typedef struct {
    test_case *at;
    int count;
} case_list;

/* Adds a file's cases, which rank 0 reads for all. It exits if the file is not valid. */
void read_cases(cli_command *command, const char *path, case_list *list);
void free_cases(case_list *list);

/* Zeroed memory. Without it, the job ends. */
void *allocate(size_t count, size_t size);

#endif
