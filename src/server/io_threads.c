/* How many threads serve the sockets. */
#include <inttypes.h>

#include "base/log.h"
#include "base/metric.h"
#include "base/number.h"
#include "base/option.h"
#include "runtime/module.h"
#include "server/machine.h"
#include "server/modules.h"

enum {
    AUTOMATIC = 0,
    /* By then the main thread is the bound. */
    AUTOMATIC_MAX = 12,
};

struct io_threads {
    struct module module;
    int64_t wanted, used;
    bool is_always_active;
};

/* Threads beyond the cores would only take turns with the main one. From four cores up, `auto` leaves one to the
   kernel's network code and the disk's threads. */
static int64_t count_for(const struct io_threads *threads) {
    if (threads->wanted == 1 || (threads->wanted != AUTOMATIC && threads->is_always_active))
        return MIN(threads->wanted, NETWORK_THREADS_MAX);
    int64_t cores = (int64_t)machine_usable_cores();
    if (threads->wanted == AUTOMATIC)
        return MIN(cores < 4 ? cores : cores - 1, AUTOMATIC_MAX);
    return MIN(MIN(threads->wanted, cores), NETWORK_THREADS_MAX);
}

static bool apply(void *owner, struct text *error) {
    (void)error;
    struct io_threads *threads = owner;
    struct instance *instance = threads->module.instance;
    threads->used = count_for(threads);
    if (threads->used < threads->wanted)
        log_write(instance->log, LOG_LEVEL_NOTICE, "Using %" PRId64 " of %" PRId64 " io-threads, one for each core",
                  threads->used, threads->wanted);
    network_set_threads(instance->network, (size_t)threads->used, threads->is_always_active);
    return true;
}

static bool start(struct service *service, struct text *error) {
    return apply(module_of(service), error);
}

static bool parse_count(void *owner, const struct slice *words, size_t count, struct text *error) {
    (void)count;
    int64_t wanted = AUTOMATIC;
    if (!slice_is(words[0], "auto") && (!number_parse_integer(words[0], &wanted) || wanted < 0))
        return text_fail(error, "argument must be a number of threads, or auto");
    ((struct io_threads *)owner)->wanted = slice_is(words[0], "auto") ? AUTOMATIC : MAX(wanted, 1);
    return true;
}

static void format_count(void *owner, struct text *to) {
    int64_t wanted = ((const struct io_threads *)owner)->wanted;
    if (wanted == AUTOMATIC)
        text_printf(to, "auto");
    else
        text_printf(to, "%" PRId64, wanted);
}

static const struct option_row option_rows[] = {
    {"io-threads", .type = OPTION_CUSTOM, .parse = parse_count, .format = format_count, .initial = "1", .apply = apply,
     .help = "Threads that serve sockets, the main one included, up to one for each core; or `auto`."},
    {"io-threads-always-active", .type = OPTION_BOOL, .offset = offsetof(struct io_threads, is_always_active),
     .initial = "no", .apply = apply,
     .help = "For tests: whether all io-threads work whatever the load and the cores."},
};

static const struct metric_row metric_rows[] = {
    {"server", "io_threads", METRIC_GAUGE, .offset = offsetof(struct io_threads, used),
     .help = "Threads that may serve sockets, the main one included."},
};

#define STAT(name) .offset = offsetof(struct network_stats, name)

static const struct metric_row network_rows[] = {
    {"server", "io_threads_active", METRIC_GAUGE, STAT(threads_are_engaged),
     .help = "1 while there is load enough for the I/O threads."},
    {"clients", "io_threaded_clients", METRIC_GAUGE, STAT(leased_connections), .help = "Clients on an I/O thread."},
    {"stats", "io_threaded_reads_processed", METRIC_COUNTER, STAT(threaded_reads), .help = "Reads by I/O threads."},
    {"stats", "io_threaded_writes_processed", METRIC_COUNTER, STAT(threaded_writes), .help = "Writes by I/O threads."},
};

void io_threads_install(struct instance *instance) {
    struct io_threads *threads = module_create(instance, sizeof *threads, (struct service){.start = start});
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), threads);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), threads);
    metrics_declare(instance->metrics, network_rows, COUNT_OF(network_rows), network_stats(instance->network));
}
