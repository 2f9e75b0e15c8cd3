/* `ebb simulate`. */

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/number.h"
#include "tool/simulation/footprint.h"
#include "tool/simulation/report.h"
#include "tool/subcommands.h"
#include "tool/trace/file.h"

enum {
    LIMIT_MIN_BYTES = 64 * KIB,
    DEFAULT_LIMIT_COUNT = 6,
    /* Keys are sampled rather than let all the runs together take more than this, */
    ALL_RUNS_BYTES = GIB,
    /* unless that would leave the smallest less than this. */
    SAMPLED_LIMIT_MIN_BYTES = MIB,
    NUMBER_MAX = 1000 * 1000 * 1000,
};

#define LIMIT_MAX_BYTES (INT64_C(1) << 44)

struct arguments {
    const char *path;
    int input, output;
    struct simulation_plan plan;
};

static const char *const input_names[] = {"auto", "keys", "csv", "monitor", NULL};
static const char *const output_names[] = {"table", "csv", "svg", NULL};

static bool parse_choice(struct slice word, const char *const *names, int *choice, struct text *error) {
    for (*choice = 0; names[*choice]; ++*choice) {
        if (slice_is(word, names[*choice]))
            return true;
    }
    text_printf(error, "'%.*s' is not one of", (int)word.length, word.data);
    for (size_t i = 0; names[i]; i++)
        text_printf(error, "%s %s", i ? "," : "", names[i]);
    return false;
}

static bool add_policy(struct simulation_plan *plan, struct slice word, struct text *error) {
    int policy;
    if (!parse_choice(word, eviction_policy_names, &policy, error))
        return false;
    for (size_t i = 0; i < plan->policy_count; i++) {
        if (plan->policies[i] == (enum eviction_policy)policy)
            return true;
    }
    plan->policies[plan->policy_count++] = (enum eviction_policy)policy;
    return true;
}

static bool add_limit(struct simulation_plan *plan, struct slice word, struct text *error) {
    int64_t bytes;
    if (!number_parse_size(word, &bytes) || bytes < LIMIT_MIN_BYTES || bytes > LIMIT_MAX_BYTES)
        return text_fail(error, "'%.*s' is not a size from 64kb to 16384gb", (int)word.length, word.data);
    size_t at = 0;
    while (at < plan->limit_count && plan->limits_bytes[at] < bytes)
        at++;
    if (at < plan->limit_count && plan->limits_bytes[at] == bytes)
        return true;
    if (plan->limit_count == SIMULATION_RUNS_MAX)
        return text_fail(error, "there are more than %d sizes", SIMULATION_RUNS_MAX);
    memmove(&plan->limits_bytes[at + 1], &plan->limits_bytes[at], (plan->limit_count++ - at) * sizeof bytes);
    plan->limits_bytes[at] = bytes;
    return true;
}

static bool parse_list(struct simulation_plan *plan, struct slice list,
                       bool (*add)(struct simulation_plan *, struct slice, struct text *), struct text *error) {
    do {
        if (!add(plan, slice_cut(&list, ','), error))
            return false;
    } while (list.length);
    return true;
}

static bool parse_count(struct slice word, int64_t *count, struct text *error) {
    return (number_parse_integer(word, count) && *count >= 1 && *count <= NUMBER_MAX) ||
           text_fail(error, "'%s' is not a whole number from 1 to %d", word.data, NUMBER_MAX);
}

static bool parse_option(struct arguments *arguments, int letter, struct slice value, struct text *error) {
    struct simulation_plan *plan = &arguments->plan;
    switch (letter) {
    case 'p':
        return parse_list(plan, value, add_policy, error);
    case 'm':
        return parse_list(plan, value, add_limit, error);
    case 'f':
        return parse_choice(value, output_names, &arguments->output, error);
    case 'i':
        return parse_choice(value, input_names, &arguments->input, error);
    case 'r':
        return parse_count(value, &plan->rate, error);
    case 's':
        return parse_count(value, &plan->sampling, error);
    default:
        return (number_parse_size(value, &plan->value_bytes) && plan->value_bytes <= TRACE_SIZE_MAX_BYTES) ||
               text_fail(error, "'%s' is not a size from 0 to 512mb", value.data);
    }
}

static int parse_arguments(struct arguments *arguments, int argc, char **argv) {
    static const struct option options[] = {
        {"policy", required_argument, NULL, 'p'},     {"memory", required_argument, NULL, 'm'},
        {"format", required_argument, NULL, 'f'},     {"input", required_argument, NULL, 'i'},
        {"value-size", required_argument, NULL, 'v'}, {"rate", required_argument, NULL, 'r'},
        {"sample", required_argument, NULL, 's'},     {0},
    };
    for (int letter, index; (letter = getopt_long(argc, argv, "", options, &index)) != -1;) {
        if (letter == '?')
            return subcommand_show_usage(&simulate_subcommand);
        struct text error = {0};
        if (!parse_option(arguments, letter, slice_of(optarg), &error)) {
            subcommand_misused(&simulate_subcommand, "--%s: %s", options[index].name, error.data);
            text_free(&error);
            return EXIT_USAGE;
        }
    }
    if (argc - optind != 1)
        return subcommand_misused(&simulate_subcommand, "give one trace, or - for standard input");
    arguments->path = argv[optind];
    struct simulation_plan *plan = &arguments->plan;
    if (!plan->policy_count) {
        plan->policies[plan->policy_count++] = POLICY_ALLKEYS_ADAPTIVE;
        plan->policies[plan->policy_count++] = POLICY_ALLKEYS_LRU;
        plan->policies[plan->policy_count++] = POLICY_ALLKEYS_LFU;
    }
    if (plan->policy_count * plan->limit_count > SIMULATION_RUNS_MAX)
        return subcommand_misused(&simulate_subcommand, "policies times sizes must be at most %d", SIMULATION_RUNS_MAX);
    struct stat status;
    if (!plan->limit_count &&
        (strcmp(arguments->path, "-") == 0 || (stat(arguments->path, &status) == 0 && S_ISFIFO(status.st_mode))))
        return subcommand_misused(&simulate_subcommand, "a pipe cannot be read twice, so it needs --memory");
    return EXIT_SUCCESS;
}

/* Powers of two, up to one that holds about all of the trace. */
static bool choose_limits(struct arguments *arguments, struct text *error) {
    struct simulation_plan *plan = &arguments->plan;
    struct footprint_estimate estimate = {.value_bytes = plan->value_bytes};
    if (!trace_read_file(arguments->path, (enum trace_format)arguments->input, "Measuring", footprint_visit, &estimate,
                         error))
        return false;
    int64_t largest_bytes = LIMIT_MIN_BYTES;
    while ((double)largest_bytes < footprint_bytes(&estimate) && largest_bytes < LIMIT_MAX_BYTES)
        largest_bytes *= 2;
    for (int halvings = DEFAULT_LIMIT_COUNT - 1; halvings >= 0; halvings--) {
        if (largest_bytes >> halvings >= LIMIT_MIN_BYTES)
            plan->limits_bytes[plan->limit_count++] = largest_bytes >> halvings;
    }
    return true;
}

static bool choose_sampling(struct simulation_plan *plan, struct text *error) {
    int64_t total_bytes = 0;
    for (size_t i = 0; i < plan->limit_count; i++)
        total_bytes += plan->limits_bytes[i] * (int64_t)plan->policy_count;
    if (!plan->sampling) {
        int64_t needed = (total_bytes + ALL_RUNS_BYTES - 1) / ALL_RUNS_BYTES;
        plan->sampling = MAX(1, MIN(needed, plan->limits_bytes[0] / SAMPLED_LIMIT_MIN_BYTES));
        if (plan->sampling > 1)
            fprintf(stderr, "ebb simulate: sampling one key in %" PRId64 " to save memory; '--sample 1' takes all\n",
                    plan->sampling);
    }
    if (plan->limits_bytes[0] / plan->sampling < LIMIT_MIN_BYTES)
        return text_fail(error, "--sample leaves the smallest size under 64kb");
    return total_bytes / plan->sampling <= sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) ||
           text_fail(error, "the runs could take more than this machine's memory; raise --sample, or give fewer sizes");
}

static bool simulate(struct arguments *arguments, struct text *error) {
    struct simulation_plan *plan = &arguments->plan;
    if ((!plan->limit_count && !choose_limits(arguments, error)) || !choose_sampling(plan, error))
        return false;
    struct simulation *simulation = simulation_create(plan);
    if (!simulation)
        return text_fail(error, "cannot start the engines: %s", strerror(errno));
    bool is_good = trace_read_file(arguments->path, (enum trace_format)arguments->input, "Simulating", simulation_visit,
                                   simulation, error) &&
                   (simulation_outcome(simulation, 0, 0).reads || text_fail(error, "there are no reads in it"));
    if (is_good)
        report_print(simulation, plan, (enum report_format)arguments->output);
    simulation_destroy(simulation);
    return is_good;
}

static int run(int argc, char **argv) {
    struct arguments arguments = {.plan = {.value_bytes = 100, .rate = 1000}};
    int status = parse_arguments(&arguments, argc, argv);
    struct text error = {0};
    if (status == EXIT_SUCCESS && !simulate(&arguments, &error))
        status = subcommand_fail(&simulate_subcommand, "%s: %s", arguments.path, error.data);
    text_free(&error);
    return status;
}

const struct subcommand simulate_subcommand = {
    .name = "simulate",
    .summary = "Replay a trace through the server's engine, for several policies and sizes.",
    .usage = "TRACE [OPTION...]",
    .help =
        "TRACE is a file, or - for standard input, plain or compressed (gzip, bzip2, xz, zstd, lz4). It has one key\n"
        "a line; or a table with a header (key, and any of size, ttl, time and op); or the output of\n"
        "'redis-cli monitor'. A key that a read misses is then stored, as an application would do.\n\n"
        "  --policy LIST      policies, with commas (allkeys-adaptive,allkeys-lru,allkeys-lfu)\n"
        "  --memory LIST      sizes for keys and index, such as 64mb,1gb (up to six, chosen by a first pass)\n"
        "  --format FORMAT    table, csv or svg (table)\n"
        "  --input FORMAT     auto, keys, csv or monitor (auto)\n"
        "  --value-size SIZE  of a value whose size the trace does not give (100)\n"
        "  --rate N           requests a second, where the trace has no times (1000)\n"
        "  --sample N         simulate one key in N (as many as fit in about 1 GiB)\n",
    .run = run,
};
