/* The append-only log: its manifest, then the files 1, 2 and 3, with a line of ==== before each. A server that starts
   from them must start again from what it leaves. */
#include <sys/stat.h>

#include "fuzz/support/scratch.h"
#include "fuzz/support/server.h"
#include "fuzz/support/target.h"

static void write_files(struct slice rest) {
    static const char *const names[] = {"log/aof.manifest", "log/1", "log/2", "log/3"};
    const struct slice separator = SLICE("====\n");
    CHECK(mkdir("log", 0700) == 0);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *end = memmem(rest.data, rest.length, separator.data, separator.length);
        scratch_write(names[i], (struct slice){rest.data, end ? (size_t)(end - rest.data) : rest.length});
        if (!end)
            return;
        end += separator.length;
        rest = (struct slice){end, rest.length - (size_t)(end - rest.data)};
    }
}

enum outcome {
    REFUSED,
    STARTED,
    INTERRUPTED /* by the end of an endless script */
};

static enum outcome run_server(bool skips) {
    struct server server;
    server_create(&server);
    bool is_started = server_start(&server, (const char *[]){"--appendonly=yes", "--appenddirname=log",
                                                             "--appendfilename=aof", "--rdbchecksum=no",
                                                             "--rdb-skip-unsupported", skips ? "yes" : "no", NULL});
    enum outcome outcome = server.instance->stopping ? INTERRUPTED : is_started ? STARTED : REFUSED;
    if (outcome == STARTED)
        server_turn(&server);
    server_destroy(&server);
    return outcome;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    scratch_enter();
    write_files(target_input(data, size));
    if (run_server(size % 2) == STARTED)
        CHECK(run_server(size % 2) != REFUSED);
    scratch_leave();
    return 0;
}
