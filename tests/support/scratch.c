#include "support/scratch.h"

#include <ftw.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/testing.h"

static shg_text folder;

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder.chars, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static bool is_root(void) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank == 0;
}

shg_text scratch_path(const char *name) {
    if (!*folder.chars) {
        if (is_root()) {
            const char *parent = getenv("TMPDIR");
            shg_text_add(&folder, "%s/shardgrad-XXXXXX", parent ? parent : "/tmp");
            assert_non_null(mkdtemp(folder.chars));
            atexit(remove_folder);
        }
        MPI_Bcast(folder.chars, sizeof folder.chars, MPI_CHAR, 0, MPI_COMM_WORLD);
    }
    shg_text path = folder;
    shg_text_add(&path, "/%s", name);
    return path;
}

shg_text scratch_file(const char *name, const void *bytes, size_t size) {
    shg_text path = scratch_path(name);
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_root()) {
        FILE *file = fopen(path.chars, "wb");
        assert_non_null(file);
        assert_int_equal(fwrite(bytes, 1, size, file), size);
        assert_int_equal(fclose(file), 0);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return path;
}

char *file_bytes(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    fseek(file, 0, SEEK_END);
    *size = (size_t)ftell(file);
    rewind(file);
    char *bytes = calloc(*size + 1, 1);
    assert_non_null(bytes);
    assert_int_equal(fread(bytes, 1, *size, file), *size);
    fclose(file);
    return bytes;
}
