#include "conformance/cases.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static void *required(void *memory) {
    if (memory) return memory;
    fprintf(stderr, "shg-conformance: out of memory\n");
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

void *allocate(size_t count, size_t size) {
    return required(calloc(count + 1, size));
}

/* Gives the text's length, or minus an errno. The file may be a pipe. */
static int slurp(const char *path, char **text) {
    FILE *file = fopen(path, "rb");
    if (!file) return -errno;
    size_t length = 0, capacity = 0;
    while (length == capacity && capacity <= INT_MAX / 2) {
        capacity = 2 * capacity + BUFSIZ;
        *text = required(realloc(*text, capacity));
        length += fread(*text + length, 1, capacity - length, file);
    }
    int result = ferror(file) ? -errno : length == capacity ? -EFBIG : (int)length;
    fclose(file);
    return result;
}

static bool read_shape(const json_t *list, shg_dims *shape, double *elements) {
    if (!json_is_array(list) || json_array_size(list) > SHG_MAX_DIMS) return false;
    shape->count = (int64_t)json_array_size(list);
    *elements = 1;
    for (int i = 0; i < shape->count; i++) {
        const json_t *size = json_array_get(list, i);
        if (!json_is_integer(size) || json_integer_value(size) < 0) return false;
        shape->at[i] = json_integer_value(size);
        *elements *= (double)shape->at[i];
    }
    return true;
}

static bool read_kind(const char *text, array_kind *kind) {
    static const char *const names[] = {"real", "complex", "index"};
    for (*kind = KIND_REAL; text && *kind <= KIND_INDEX; ++*kind)
        if (strcmp(text, names[*kind]) == 0) return true;
    return false;
}

static bool read_array(const json_t *object, case_array *array) {
    const json_t *data = json_object_get(object, "data");
    double elements = 0;
    if (!json_is_array(data) ||
        !read_kind(json_string_value(json_object_get(object, "kind")), &array->kind) ||
        !read_shape(json_object_get(object, "shape"), &array->shape, &elements))
        return false;
    array->count = (int64_t)json_array_size(data);
    if ((double)array->count != elements * (array->kind == KIND_COMPLEX ? 2 : 1)) return false;
    array->values = allocate((size_t)array->count, sizeof(double));
    for (int64_t i = 0; i < array->count; i++) {
        const json_t *value = json_array_get(data, (size_t)i);
        if (!json_is_number(value)) return false;
        array->values[i] = json_number_value(value);
    }
    return true;
}

static bool read_inputs(const json_t *list, test_case *test) {
    if (json_array_size(list) < 1 || json_array_size(list) > MAX_INPUTS) return false;
    test->input_count = (int)json_array_size(list);
    for (int i = 0; i < test->input_count; i++)
        if (!read_array(json_array_get(list, i), &test->inputs[i])) return false;
    return true;
}

/* There is one for each input that is not an index. */
static bool read_gradients(const json_t *list, const test_case *test, case_array *grads) {
    for (int i = 0; i < test->input_count; i++)
        if (test->inputs[i].kind != KIND_INDEX && !read_array(json_array_get(list, i), &grads[i]))
            return false;
    return true;
}

/* Gives the field at fault, or null. */
static const char *read_case(json_t *line, test_case *test) {
    test->label = json_pack("[O?O?]", json_object_get(line, "name"), json_object_get(line, "op"));
    test->name = json_string_value(json_array_get(test->label, 0));
    test->op = json_string_value(json_array_get(test->label, 1));
    test->args = json_incref(json_object_get(line, "args"));
    test->must_fail = json_is_true(json_object_get(line, "error"));
    test->second_order = json_is_array(json_object_get(line, "grads2"));
    if (!test->name) return "name";
    if (!test->op) return "op";
    if (!read_inputs(json_object_get(line, "inputs"), test)) return "inputs";
    if (test->must_fail) return NULL;
    if (!read_array(json_object_get(line, "output"), &test->output)) return "output";
    if (!read_array(json_object_get(line, "cotangent"), &test->cotangent)) return "cotangent";
    if (!read_gradients(json_object_get(line, "grads"), test, test->grads)) return "grads";
    if (test->second_order && !read_gradients(json_object_get(line, "grads2"), test, test->grads2))
        return "grads2";
    return NULL;
}

static void add_case(cli_command *command, const char *path, int number, const char *text,
                     case_list *list) {
    json_error_t error;
    json_t *line = json_loads(text, 0, &error);
    if (!line) cli_fail(command, "%s:%d: not JSON: %s", path, number, error.text);
    list->at = required(realloc(list->at, (size_t)(list->count + 1) * sizeof *list->at));
    test_case *test = &list->at[list->count++];
    *test = (test_case){.file = path};
    const char *field = read_case(line, test);
    json_decref(line);
    if (field) cli_fail(command, "%s:%d: \"%s\" is missing or malformed", path, number, field);
}

void read_cases(cli_command *command, const char *path, case_list *list) {
    char *text = NULL;
    int length = command->rank == 0 ? slurp(path, &text) : 0;
    MPI_Bcast(&length, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (length < 0) cli_fail(command, "cannot read %s: %s", path, strerror(-length));
    text = required(realloc(text, (size_t)length + 1));
    MPI_Bcast(text, length, MPI_CHAR, 0, MPI_COMM_WORLD);
    text[length] = '\0';
    if (strlen(text) != (size_t)length) cli_fail(command, "%s is not a text file", path);

    int before = list->count, number = 1;
    for (char *rest = text; rest; number++) {
        const char *line = strsep(&rest, "\n");
        if (line[strspn(line, " \t\r")]) add_case(command, path, number, line, list);
    }
    free(text);
    if (list->count == before) cli_fail(command, "%s holds no cases", path);
}

void free_cases(case_list *list) {
    for (test_case *test = list->at; test < list->at + list->count; test++) {
        json_decref(test->label);
        json_decref(test->args);
        free(test->output.values);
        free(test->cotangent.values);
        for (int i = 0; i < test->input_count; i++) {
            free(test->inputs[i].values);
            free(test->grads[i].values);
            free(test->grads2[i].values);
        }
    }
    free(list->at);
}
