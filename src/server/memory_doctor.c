/* MEMORY DOCTOR and MEMORY MALLOC-STATS: reports for people. */
#include <inttypes.h>

#include "keyspace/room.h"
#include "keyspace/settings.h"
#include "runtime/module.h"
#include "server/modules.h"

enum {
    /* Less than this is never worth a remark. */
    NOTABLE_BYTES = 16 * MIB
};

static double mib_of(size_t bytes) {
    return (double)bytes / MIB;
}

static bool is_notable(size_t bytes, size_t used_bytes) {
    return bytes > NOTABLE_BYTES && bytes > used_bytes / 4;
}

static void examine_limit(struct call *call, struct text *to) {
    uint64_t evicted = keyspace_stats(call->keyspace)->evicted_keys;
    size_t limit_bytes = room_limit(call->keyspace);
    if (!limit_bytes && memory_used(call->memory) > NOTABLE_BYTES)
        text_printf(to, "* There is no maxmemory, so the data can grow until the kernel ends the server. Set one.\n");
    else if (limit_bytes && !room_could_fit(call->keyspace, limit_bytes / 20))
        text_printf(to,
                    "* Memory is over 95%% full, and maxmemory-policy %s cannot free it, so writes will get OOM. Raise "
                    "maxmemory, or delete keys.\n",
                    eviction_policy_names[keyspace_settings(call->keyspace)->policy]);
    if (evicted)
        text_printf(to, "* %" PRIu64 " keys have been evicted. EBB CAPACITY estimates what more memory would gain.\n",
                    evicted);
}

static void examine_overhead(struct call *call, struct text *to) {
    const struct memory_usage *usage = memory_usage(call->memory);
    size_t used_bytes = memory_used(call->memory), hole_bytes = 0;
    size_t leaving_bytes = room_pending_bytes(call->keyspace) + usage->spare_bytes;
    for (int kind = 0; kind < MEMORY_KIND_COUNT; kind++)
        hole_bytes += usage->resident_bytes[kind] - MIN(usage->resident_bytes[kind], usage->block_bytes[kind]);
    if (is_notable(usage->block_bytes[MEMORY_BUFFER], used_bytes))
        text_printf(to,
                    "* %.0f MiB wait for clients, replicas or the disk. CLIENT LIST shows who reads slowly, by omem.\n",
                    mib_of(usage->block_bytes[MEMORY_BUFFER]));
    if (is_notable(hole_bytes, used_bytes))
        text_printf(to,
                    "* %.0f MiB lie in holes between blocks. Compaction closes them in the background, and MEMORY "
                    "PURGE starts that now.\n",
                    mib_of(hole_bytes));
    if (is_notable(leaving_bytes, used_bytes))
        text_printf(to, "* %.0f MiB of deleted data are on their way back to the kernel. There is nothing to do.\n",
                    mib_of(leaving_bytes));
}

static void run_doctor(struct call *call) {
    struct text report = {0};
    text_printf(&report, "Ebb holds %.1f MiB; its peak was %.1f MiB.\n", mib_of(memory_used(call->memory)),
                mib_of(memory_usage(call->memory)->peak_bytes));
    size_t heading_length = report.length;
    examine_limit(call, &report);
    examine_overhead(call, &report);
    if (report.length == heading_length)
        text_printf(&report, "No problem was found.\n");
    text_printf(&report, "EBB AUDIT shows which keys hold the memory, and which of them never expire.\n");
    reply_verbatim(call->out, text_slice(&report));
    text_free(&report);
}

static void run_malloc_stats(struct call *call) {
    static const char *const kinds[MEMORY_KIND_COUNT] = {
        [MEMORY_FIXED] = "fixed",    [MEMORY_BUFFER] = "buffers", [MEMORY_BLOB] = "blobs",
        [MEMORY_OBJECT] = "objects", [MEMORY_PAGE] = "pages",     [MEMORY_SEGMENT] = "index"};
    const struct memory_usage *usage = memory_usage(call->memory);
    struct text report = {0};
    text_printf(&report, "%-8s %16s %16s\n", "kind", "bytes in blocks", "resident bytes");
    for (int kind = 0; kind < MEMORY_KIND_COUNT; kind++)
        text_printf(&report, "%-8s %16zu %16zu\n", kinds[kind], usage->block_bytes[kind], usage->resident_bytes[kind]);
    text_printf(&report, "%-25s %16zu\n%-25s %16zu\n", "unused", usage->spare_bytes, "outside the arena",
                usage->outside_bytes);
    reply_verbatim(call->out, text_slice(&report));
    text_free(&report);
}

static const struct command_row command_rows[] = {
    {"memory|doctor", run_doctor, 2, 0, NO_KEYS, "", "Says in words what is wrong with the use of memory."},
    {"memory|malloc-stats", run_malloc_stats, 2, 0, NO_KEYS, "", "The allocator's figures for each kind of block."},
};

void memory_doctor_install(struct instance *instance) {
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), NULL);
}
