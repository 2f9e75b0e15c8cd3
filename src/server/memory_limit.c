/* maxmemory, the kernel's figure that keeps it honest, and the reports on memory. */
#include <inttypes.h>
#include <unistd.h>

#include "base/log.h"
#include "base/metric.h"
#include "base/number.h"
#include "base/option.h"
#include "keyspace/database.h"
#include "keyspace/room.h"
#include "keyspace/tenants/quotas.h"
#include "runtime/module.h"
#include "server/machine.h"
#include "server/modules.h"
#include "types/value.h"

enum {
    /* A key's slot and tag, in an index at its usual load. */
    INDEX_BYTES_PER_KEY = 9,
    /* What the remaining modules, a connection and an index take before a key can be stored. */
    FIRST_KEY_BYTES = 128 * KIB,
    /* At worst: a value just over 32 KiB has a span of 128 KiB. */
    ADDRESSES_PER_BYTE = 4,
};

struct memory_limit {
    struct module module;
    int64_t bytes;
    int64_t percent; /* from which `bytes` was worked out, or 0 */
    int residence_fd;
    struct residence residence;
    uint64_t startup_bytes;
};

static void measure(struct memory_limit *limit) {
    struct memory *memory = limit->module.instance->memory;
    if (!machine_read_residence(limit->residence_fd, &limit->residence))
        return;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    /* A sanitizer's shadow is resident too, and would take the keys' room. Count what a plain build has instead. */
    memory_note_resident(memory, memory_usage(memory)->arena_bytes + 768 * KIB);
#else
    memory_note_resident(memory, limit->residence.anonymous_bytes);
#endif
}

static void warn_of_small_limit(const struct memory_limit *limit) {
    const struct instance *instance = limit->module.instance;
    if (limit->bytes && (uint64_t)limit->bytes < instance->empty_bytes)
        log_write(instance->log, LOG_LEVEL_WARNING,
                  "maxmemory is %" PRId64 " bytes, but the empty server takes %zu: no key will fit", limit->bytes,
                  instance->empty_bytes);
}

static void warn_of_few_addresses(const struct memory_limit *limit) {
    const struct instance *instance = limit->module.instance;
    size_t reserved_bytes = memory_reserved_bytes(instance->memory);
    size_t needed_bytes = (size_t)limit->bytes * ADDRESSES_PER_BYTE;
    if (memory_has_few_addresses(instance->memory) && (!limit->bytes || needed_bytes > reserved_bytes))
        log_write(instance->log, LOG_LEVEL_WARNING,
                  "Only %zu MiB of addresses could be reserved (see ulimit -v and vm.overcommit_memory). The server is "
                  "full at %zu MiB, and sooner with values over 32 KiB, which take up to %d times their size in "
                  "addresses",
                  reserved_bytes / MIB, room_limit(instance->keyspace) / MIB, ADDRESSES_PER_BYTE);
}

static void tick(struct service *service) {
    measure(module_of(service));
}

static bool apply(void *owner, struct text *error) {
    struct memory_limit *limit = owner;
    if (!quotas_check_reserves(limit->module.instance->keyspace, (size_t)limit->bytes, SLICE(""), NULL, error))
        return false;
    measure(limit);
    room_set_limit(limit->module.instance->keyspace, (size_t)limit->bytes);
    warn_of_small_limit(limit);
    warn_of_few_addresses(limit);
    return true;
}

static bool start(struct service *service, struct text *error) {
    struct memory_limit *limit = module_of(service);
    struct instance *instance = limit->module.instance;
    limit->residence_fd = machine_open_residence();
    if (limit->residence_fd < 0)
        log_write(instance->log, LOG_LEVEL_WARNING, "Without /proc, maxmemory leaves out stacks and the C heap");
    measure(limit);
    limit->startup_bytes = memory_used(instance->memory);
    instance->empty_bytes = limit->startup_bytes + FIRST_KEY_BYTES;
    /* All that is reserved is then withheld from other programs, used or not. */
    if (limit->bytes && machine_overcommit_is_strict())
        memory_trim_reservation(instance->memory, (size_t)limit->bytes * ADDRESSES_PER_BYTE);
    return apply(limit, error);
}

static void destroy(struct service *service) {
    struct memory_limit *limit = module_of(service);
    if (limit->residence_fd >= 0)
        close(limit->residence_fd);
    module_free(service);
}

static bool parse(void *owner, const struct slice *words, size_t count, struct text *error) {
    (void)count;
    struct memory_limit *limit = owner;
    struct slice word = words[0];
    int64_t bytes, percent = 0;
    if (word.length && word.data[word.length - 1] == '%') {
        if (!number_parse_integer((struct slice){word.data, word.length - 1}, &percent) || percent < 1 || percent > 100)
            return text_fail(error, "percentage argument must be a whole number from 1 to 100");
        bytes = (int64_t)machine_usable_bytes() * percent / 100;
    } else if (!number_parse_size(word, &bytes)) {
        return text_fail(error, "argument must be a memory value");
    }
    limit->bytes = bytes;
    limit->percent = percent;
    return true;
}

static void show(void *owner, struct text *to) {
    text_printf(to, "%" PRId64, ((struct memory_limit *)owner)->bytes);
}

static void format(void *owner, struct text *to) {
    const struct memory_limit *limit = owner;
    if (limit->percent)
        text_printf(to, "%" PRId64 "%%", limit->percent);
    else
        show(owner, to);
}

static const struct option_row option_rows[] = {
    {"maxmemory", .type = OPTION_CUSTOM, .parse = parse, .format = format, .show = show, .apply = apply, .initial = "0",
     .help = "The most that the process may hold, in bytes or as a share (`75%`) of its container's limit or else of "
             "RAM; 0 for no limit."},
};

static const struct memory_usage *usage_of(void *owner) {
    return memory_usage(((struct memory_limit *)owner)->module.instance->memory);
}

static double read_used(void *owner) {
    return (double)memory_used(((struct memory_limit *)owner)->module.instance->memory);
}

static double read_resident(void *owner) {
    struct memory_limit *limit = owner;
    struct residence now = limit->residence;
    machine_read_residence(limit->residence_fd, &now);
    return (double)now.total_bytes;
}

static double read_peak(void *owner) {
    return MAX((double)usage_of(owner)->peak_bytes, read_used(owner));
}

static double read_dataset(void *owner) {
    const size_t *blocks = usage_of(owner)->block_bytes;
    return (double)(blocks[MEMORY_OBJECT] + blocks[MEMORY_PAGE] + blocks[MEMORY_BLOB]);
}

static double read_overhead(void *owner) {
    return read_used(owner) - read_dataset(owner);
}

static double read_index(void *owner) {
    return (double)usage_of(owner)->block_bytes[MEMORY_SEGMENT];
}

static double read_buffers(void *owner) {
    return (double)usage_of(owner)->resident_bytes[MEMORY_BUFFER];
}

static double read_allocated(void *owner) {
    size_t bytes = 0;
    for (size_t kind = 0; kind < MEMORY_KIND_COUNT; kind++)
        bytes += usage_of(owner)->block_bytes[kind];
    return (double)bytes;
}

static double read_arena(void *owner) {
    return (double)usage_of(owner)->arena_bytes;
}

static double read_hole_bytes(void *owner) {
    return read_arena(owner) - read_allocated(owner);
}

static double read_hole_ratio(void *owner) {
    return read_arena(owner) / read_allocated(owner);
}

static double read_excess_bytes(void *owner) {
    return read_resident(owner) - read_used(owner);
}

static double read_excess_ratio(void *owner) {
    return read_resident(owner) / read_used(owner);
}

static double read_moves(void *owner) {
    return (double)usage_of(owner)->moved_blocks;
}

static double read_ram(void *owner) {
    (void)owner;
    return (double)machine_ram_bytes();
}

static double peak_percent(void *owner) {
    return 100 * read_used(owner) / read_peak(owner);
}

static double dataset_percent(void *owner) {
    double grown = read_used(owner) - (double)((struct memory_limit *)owner)->startup_bytes;
    return 100 * read_dataset(owner) / MAX(MAX(grown, read_dataset(owner)), 1);
}

static void write_human(struct text *to, const char *name, double bytes) {
    const char *unit = "BKMGTPE";
    for (; bytes >= 1024; bytes /= 1024)
        unit++;
    text_printf(to, "%s_human:%.*f%c\r\n", name, *unit == 'B' ? 0 : 2, bytes, *unit);
}

static void write_for_people(void *owner, struct text *to) {
    write_human(to, "used_memory", read_used(owner));
    write_human(to, "used_memory_rss", read_resident(owner));
    write_human(to, "used_memory_peak", read_peak(owner));
    write_human(to, "total_system_memory", read_ram(owner));
    write_human(to, "maxmemory", (double)((struct memory_limit *)owner)->bytes);
    text_printf(to, "used_memory_peak_perc:%.2f%%\r\nused_memory_dataset_perc:%.2f%%\r\nmem_allocator:ebb\r\n",
                peak_percent(owner), dataset_percent(owner));
}

#define GAUGE(name, reader) "memory", name, METRIC_GAUGE, .read = reader

static const struct metric_row metric_rows[] = {
    {GAUGE("used_memory", read_used), .help = "Bytes that the process holds, but for its mapped code."},
    {GAUGE("used_memory_rss", read_resident), .help = "Resident bytes, mapped code included."},
    {GAUGE("used_memory_peak", read_peak), .help = "The highest used_memory so far."},
    {GAUGE("used_memory_dataset", read_dataset), .help = "Bytes in keys and values."},
    {GAUGE("used_memory_overhead", read_overhead), .help = "The rest of used_memory."},
    {"memory", "used_memory_startup", METRIC_GAUGE, .offset = offsetof(struct memory_limit, startup_bytes),
     .help = "Bytes that the server took before it had keys or clients."},
    {GAUGE("used_memory_index", read_index), .help = "Bytes in the index of keys."},
    {GAUGE("used_memory_buffers", read_buffers), .help = "Bytes on their way to or from sockets and files."},
    {GAUGE("total_system_memory", read_ram), .help = "The machine's RAM, in bytes."},
    {"memory", "maxmemory", METRIC_GAUGE, .offset = offsetof(struct memory_limit, bytes),
     .help = "The limit on used_memory; 0 for none."},
    {GAUGE("allocator_allocated", read_allocated), .help = "Bytes in the allocator's live blocks."},
    {GAUGE("allocator_resident", read_arena), .help = "Bytes in the allocator's resident pages."},
    {GAUGE("allocator_frag_ratio", read_hole_ratio), .decimals = 2, .help = "Resident pages over live blocks."},
    {GAUGE("allocator_frag_bytes", read_hole_bytes), .help = "Bytes in holes and spare pages."},
    {GAUGE("mem_fragmentation_ratio", read_excess_ratio), .decimals = 2, .help = "used_memory_rss over used_memory."},
    {GAUGE("mem_fragmentation_bytes", read_excess_bytes), .help = "used_memory_rss less used_memory."},
    {"memory", "human", METRIC_LINES, .write = write_for_people, .help = "The main figures, with units."},
    {"stats", "active_defrag_hits", METRIC_COUNTER, .read = read_moves, .help = "Blocks moved by compaction."},
};

static void report_usage(struct call *call) {
    for (size_t i = 3; i < call->argc; i += 2) {
        int64_t samples = -1;
        if (slice_is(call->argv[i], "samples") && i + 1 < call->argc &&
            !call_integer(call, call->argv[i + 1], &samples, NULL))
            return;
        if (samples < 0) {
            call_syntax_error(call);
            return;
        }
    }
    struct entry entry;
    if (keyspace_find(call->keyspace, call->client->db, call->argv[2], FIND_AS_STORED, &entry))
        reply_integer(call->out, (int64_t)value_bytes(call->memory, entry.object) + INDEX_BYTES_PER_KEY);
    else
        reply_null(call->out);
}

static void report_statistics(struct call *call) {
    struct memory_limit *limit = call->module;
    double keys = 0, grown = read_used(limit) - (double)limit->startup_bytes;
    for (uint32_t db = 0; db < database_count(call->keyspace); db++)
        keys += (double)database_size(call->keyspace, db).keys;
    const struct {
        const char *name;
        double value;
        bool fractional;
    } figures[] = {
        {"peak.allocated", read_peak(limit), false},
        {"total.allocated", read_used(limit), false},
        {"startup.allocated", (double)limit->startup_bytes, false},
        {"clients.normal", read_buffers(limit), false},
        {"overhead.db.hashtable.lut", read_index(limit), false},
        {"overhead.total", read_overhead(limit), false},
        {"keys.count", keys, false},
        {"keys.bytes-per-key", keys > 0 ? MAX(grown, 0) / keys : 0, false},
        {"dataset.bytes", read_dataset(limit), false},
        {"dataset.percentage", dataset_percent(limit), true},
        {"peak.percentage", peak_percent(limit), true},
        {"allocator.allocated", read_allocated(limit), false},
        {"allocator.resident", read_arena(limit), false},
        {"allocator-fragmentation.ratio", read_hole_ratio(limit), true},
        {"allocator-fragmentation.bytes", read_hole_bytes(limit), false},
        {"fragmentation", read_excess_ratio(limit), true},
        {"fragmentation.bytes", read_excess_bytes(limit), false},
    };
    reply_map(call->out, COUNT_OF(figures));
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        reply_bulk_text(call->out, figures[i].name);
        if (figures[i].fractional)
            reply_double(call->out, figures[i].value);
        else
            reply_integer(call->out, (int64_t)figures[i].value);
    }
}

static void purge(struct call *call) {
    memory_tidy(call->memory);
    reply_ok(call->out);
}

static const struct command_row command_rows[] = {
    {"memory|usage",
     report_usage,
     -3,
     COMMAND_READONLY,
     {KEY(2, KEY_INSPECTED)},
     "key [SAMPLES count]",
     "The bytes that a key takes. Nothing is sampled."},
    {"memory|stats", report_statistics, 2, 0, NO_KEYS, "", "Where the server's memory is."},
    {"memory|purge", purge, 2, 0, NO_KEYS, "", "Starts giving all unused memory back to the kernel."},
};

void memory_limit_install(struct instance *instance) {
    struct memory_limit *limit =
        module_create(instance, sizeof *limit, (struct service){.start = start, .tick = tick, .destroy = destroy});
    limit->residence_fd = -1;
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), limit);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), limit);
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), limit);
}
