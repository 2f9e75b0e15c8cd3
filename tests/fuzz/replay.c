/* Stands in for libFuzzer: gives the target each file that is named, once. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fuzz/support/target.h"

static void replay(const char *path) {
    FILE *file = fopen(path, "re");
    struct stat status;
    CHECK(file && fstat(fileno(file), &status) == 0);
    /* Of the exact size, so that AddressSanitizer sees a read past the end. */
    size_t size = (size_t)status.st_size;
    uint8_t *data = malloc(size);
    CHECK(data && fread(data, 1, size, file) == size && fclose(file) == 0);
    (void)fprintf(stderr, "%s\n", path);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    for (int i = 1; i < argc; i++)
        replay(argv[i]);
    return EXIT_SUCCESS;
}
