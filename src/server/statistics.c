/* The metrics of the server as a whole: what it is, its traffic, its CPU time and its commands. */
#include <inttypes.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/metric.h"
#include "commands/connection/sessions.h"
#include "keyspace/settings.h"
#include "runtime/module.h"
#include "server/modules.h"

enum {
    SAMPLE_COUNT = 16 /* one a tick */
};

struct rate_sample {
    int64_t time_us;
    uint64_t commands, input_bytes, output_bytes;
};

struct statistics {
    struct module module;
    uint64_t run_id[3];
    struct rate_sample samples[SAMPLE_COUNT];
    size_t sample_count;
};

static struct instance *instance_of(void *owner) {
    return ((struct statistics *)owner)->module.instance;
}

static void tick(struct service *service) {
    struct statistics *statistics = module_of(service);
    struct instance *instance = instance_of(statistics);
    const struct network_stats *network = network_stats(instance->network);
    statistics->samples[statistics->sample_count++ % SAMPLE_COUNT] = (struct rate_sample){
        instance->monotonic_us, instance->stats.commands, network->input_bytes, network->output_bytes};
}

static void forget_samples(void *owner) {
    ((struct statistics *)owner)->sample_count = 0;
}

/* The growth from the oldest sample to the newest, over a time that is never 0. */
static struct rate_sample recent_growth(const struct statistics *statistics) {
    size_t count = statistics->sample_count;
    if (count < 2)
        return (struct rate_sample){.time_us = 1};
    const struct rate_sample *newest = &statistics->samples[(count - 1) % SAMPLE_COUNT];
    const struct rate_sample *oldest = &statistics->samples[count < SAMPLE_COUNT ? 0 : count % SAMPLE_COUNT];
    return (struct rate_sample){MAX(newest->time_us - oldest->time_us, 1), newest->commands - oldest->commands,
                                newest->input_bytes - oldest->input_bytes, newest->output_bytes - oldest->output_bytes};
}

static double read_command_rate(void *owner) {
    struct rate_sample growth = recent_growth(owner);
    return 1e6 * (double)growth.commands / (double)growth.time_us;
}

static double read_input_rate(void *owner) {
    struct rate_sample growth = recent_growth(owner);
    return 1e6 / KIB * (double)growth.input_bytes / (double)growth.time_us;
}

static double read_output_rate(void *owner) {
    struct rate_sample growth = recent_growth(owner);
    return 1e6 / KIB * (double)growth.output_bytes / (double)growth.time_us;
}

static int64_t uptime_s(const struct instance *instance) {
    return (instance->monotonic_us - instance->started_us) / 1000000;
}

static double read_uptime(void *owner) {
    return (double)uptime_s(instance_of(owner));
}

static double read_clients(void *owner) {
    size_t count = 0;
    CHAIN_EACH (link, &instance_of(owner)->clients)
        count += !(CONTAINER_OF(link, struct client, link)->flags & CLIENT_REPLICA);
    return (double)count;
}

static void write_identity(void *owner, struct text *to) {
    const uint64_t *run_id = ((struct statistics *)owner)->run_id;
    const struct instance *instance = instance_of(owner);
    int64_t hz = keyspace_settings(instance->keyspace)->hz;
    struct utsname system;
    CHECK(uname(&system) == 0);
    text_printf(to, "redis_version:" SESSION_REDIS_VERSION "\r\nebb_version:" EBB_VERSION "\r\n");
    text_printf(to, "redis_git_sha1:00000000\r\nredis_git_dirty:0\r\n"); /* Redis's way to say "unknown" */
    text_printf(to, "redis_mode:%s\r\nos:%s %s %s\r\n", instance->sharding ? "cluster" : "standalone", system.sysname,
                system.release, system.machine);
    text_printf(to, "arch_bits:%zu\r\nmultiplexing_api:epoll\r\nprocess_id:%d\r\n", sizeof(void *) * CHAR_BIT,
                getpid());
    text_printf(to, "run_id:%016" PRIx64 "%016" PRIx64 "%08" PRIx64 "\r\n", run_id[0], run_id[1], run_id[2] >> 32);
    text_printf(to, "server_time_usec:%" PRId64 "\r\n", instance->wall_us);
    text_printf(to, "uptime_in_days:%" PRId64 "\r\n", uptime_s(instance) / 86400);
    text_printf(to, "hz:%" PRId64 "\r\nconfigured_hz:%" PRId64 "\r\n", hz, hz);
}

static void write_executable(void *owner, struct text *to) {
    (void)owner;
    char path[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", path, sizeof path);
    text_append(to, (struct slice){path, (size_t)MAX(length, 0)});
}

static double cpu_seconds(bool in_kernel) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    struct timeval time = in_kernel ? usage.ru_stime : usage.ru_utime;
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static double read_system_cpu(void *owner) {
    (void)owner;
    return cpu_seconds(true);
}

static double read_user_cpu(void *owner) {
    (void)owner;
    return cpu_seconds(false);
}

static double read_zero(void *owner) {
    (void)owner;
    return 0;
}

static void write_commands(void *owner, struct text *to) {
    const struct instance *instance = instance_of(owner);
    for (struct command *command = command_table_first(instance->commands); command; command = command_after(command)) {
        if (!command->calls && !command->rejected_calls)
            continue;
        double spent_us = (double)command->ticks * instance->us_per_tick;
        text_printf(to,
                    "cmdstat_%s:calls=%" PRIu64 ",usec=%.0f,usec_per_call=%.2f,rejected_calls=%" PRIu64
                    ",failed_calls=%" PRIu64 "\r\n",
                    command->row.name, command->calls, spent_us, spent_us / (double)MAX(command->calls, 1),
                    command->rejected_calls, command->failed_calls);
    }
}

static void reset_commands(void *owner) {
    const struct command_table *table = instance_of(owner)->commands;
    for (struct command *command = command_table_first(table); command; command = command_after(command))
        command->calls = command->ticks = command->rejected_calls = command->failed_calls = 0;
}

static const struct metric_row own_rows[] = {
    {"server", "identity", METRIC_LINES, .write = write_identity, .help = "Versions, the system and the process."},
    {"server", "uptime_in_seconds", METRIC_GAUGE, .read = read_uptime, .help = "Seconds since the start."},
    {"server", "executable", METRIC_TEXT, .write = write_executable, .help = "The program's path."},
    {"clients", "connected_clients", METRIC_GAUGE, .read = read_clients, .help = "Connections, without replicas."},
    {"stats", "instantaneous_ops_per_sec", METRIC_GAUGE, .read = read_command_rate, .reset = forget_samples,
     .help = "Commands a second, over the last second and a half."},
    {"stats", "instantaneous_input_kbps", METRIC_GAUGE, .read = read_input_rate, .decimals = 2,
     .help = "KiB a second that came from clients of late."},
    {"stats", "instantaneous_output_kbps", METRIC_GAUGE, .read = read_output_rate, .decimals = 2,
     .help = "KiB a second that went to clients of late."},
    {"cpu", "used_cpu_sys", METRIC_COUNTER, .read = read_system_cpu, .decimals = 6,
     .help = "CPU seconds in the kernel."},
    {"cpu", "used_cpu_user", METRIC_COUNTER, .read = read_user_cpu, .decimals = 6, .help = "CPU seconds outside it."},
    {"cpu", "used_cpu_sys_children", METRIC_COUNTER, .read = read_zero, .decimals = 6,
     .help = "0: there are no children."},
    {"cpu", "used_cpu_user_children", METRIC_COUNTER, .read = read_zero, .decimals = 6,
     .help = "0: there are no children."},
    {"commandstats", "cmdstat", METRIC_LINES, .write = write_commands, .reset = reset_commands,
     .help = "Calls, time and errors of each command."},
};

#define COUNTER(name, type, field) "stats", name, METRIC_COUNTER, .offset = offsetof(struct type, field)

static const struct metric_row instance_rows[] = {
    {COUNTER("total_connections_received", instance_stats, connections), .help = "Connections accepted."},
    {COUNTER("total_commands_processed", instance_stats, commands), .help = "Commands run."},
    {COUNTER("total_error_replies", instance_stats, errors), .help = "Errors answered."},
};

static const struct metric_row network_rows[] = {
    {COUNTER("total_net_input_bytes", network_stats, input_bytes), .help = "Bytes read from clients."},
    {COUNTER("total_net_output_bytes", network_stats, output_bytes), .help = "Bytes sent to clients."},
    {COUNTER("total_reads_processed", network_stats, reads), .help = "Reads from clients' sockets."},
    {COUNTER("total_writes_processed", network_stats, writes), .help = "Writes to clients' sockets."},
    {COUNTER("total_protocol_errors", network_stats, protocol_errors),
     .help = "Clients dropped for a malformed request."},
    {COUNTER("client_query_buffer_limit_disconnections", network_stats, dropped_for_input),
     .help = "Clients dropped for passing client-query-buffer-limit."},
    {COUNTER("evicted_clients", network_stats, dropped_for_memory),
     .help = "Clients dropped because memory was short."},
};

void statistics_install(struct instance *instance) {
    struct statistics *statistics = module_create(instance, sizeof *statistics, (struct service){.tick = tick});
    for (size_t i = 0; i < COUNT_OF(statistics->run_id); i++)
        statistics->run_id[i] = random_seed();
    metrics_declare(instance->metrics, instance_rows, COUNT_OF(instance_rows), &instance->stats);
    metrics_declare(instance->metrics, own_rows, COUNT_OF(own_rows), statistics);
    metrics_declare(instance->metrics, network_rows, COUNT_OF(network_rows), network_stats(instance->network));
}
