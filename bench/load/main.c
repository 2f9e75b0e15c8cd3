/* ebb-load, the benchmark's load generator. */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "modes.h"

static const char usage[] = "Usage: ebb-load MODE --port PORT [OPTION...] [WORD...]\n"
                            "Sends load to a server on 127.0.0.1, and prints what happened as JSON.\n\n"
                            "  flood    sends the words again and again, as fast as the server answers\n"
                            "  probe    sends them on a schedule until SIGTERM, and lists every wait\n"
                            "  replay   reads lines of 'SIZE KEY' from standard input: GET, and SET on a miss\n\n"
                            "  --count N        flood: how many times to send the words\n"
                            "  --duration MS    flood, probe: for how long\n"
                            "  --connections N  flood (1)\n"
                            "  --depth N        flood: how many times in one pipeline (1)\n"
                            "  --rate N         probe: requests a second (5000)\n"
                            "  --range N        how many names there are (10^12)\n"
                            "  --first N        the number of the first {next} (0)\n"
                            "  --stride N       the step from one {next} to the next, modulo the range (1)\n"
                            "  --seed N         of {any} and {LOW-HIGH} (0)\n"
                            "  --tls            flood: use TLS, and accept any certificate\n"
                            "  --memcached      each word is a line of memcached's text protocol\n\n"
                            "A word ';' separates commands. Words may hold fields:\n"
                            "  {next} {any} {same}  a name of 14 bytes: the next, a random one, the last again\n"
                            "  {LOW-HIGH}           a random number; both ends have the same number of digits\n"
                            "  {tag}                itself, as a hash tag\n"
                            "  {bytes:N}            N bytes that do not compress\n";

static uint64_t parse_number(const char *name, uint64_t least, uint64_t most) {
    uint64_t value;
    if (!number_parse_unsigned(slice_of(optarg), &value) || value < least || value > most)
        errx(2, "--%s takes a number from %llu to %llu", name, (unsigned long long)least, (unsigned long long)most);
    return value;
}

static void parse_options(int count, char **arguments, struct plan *plan) {
    const uint64_t large = 1000000000000;
    uint64_t port = 0;
    const struct {
        const char *name;
        uint64_t *value, least, most;
    } numbers[] = {
        {"port", &port, 1, UINT16_MAX},
        {"count", &plan->count, 1, large},
        {"duration", &plan->duration_ms, 1, large},
        {"connections", &plan->connections, 1, 10000},
        {"depth", &plan->depth, 1, 100000},
        {"rate", &plan->rate, 1, 1000000},
        {"range", &plan->names.range, 1, large},
        {"first", &plan->names.next, 0, large},
        {"stride", &plan->names.stride, 1, large},
        {"seed", &plan->names.random.state, 0, UINT64_MAX},
    };
    struct option options[COUNT_OF(numbers) + 3] = {[COUNT_OF(numbers)] = {"memcached", no_argument, NULL, 'm'},
                                                    {"tls", no_argument, NULL, 't'}};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        options[i] = (struct option){numbers[i].name, required_argument, NULL, (int)i};

    *plan = (struct plan){.connections = 1, .depth = 1, .rate = 5000, .names = {.range = large, .stride = 1}};
    for (int found; (found = getopt_long(count, arguments, "+", options, NULL)) != -1;) {
        if (found == '?')
            exit(2);
        if (found == 'm')
            plan->memcached = true;
        else if (found == 't')
            plan->uses_tls = true;
        else
            *numbers[found].value = parse_number(numbers[found].name, numbers[found].least, numbers[found].most);
    }
    if (!port)
        errx(2, "--port is needed");
    plan->port = (uint16_t)port;
    plan->names.next %= plan->names.range;
}

int main(int count, char **arguments) {
    struct slice mode = slice_of(count > 1 ? arguments[1] : "");
    if (!slice_is(mode, "flood") && !slice_is(mode, "probe") && !slice_is(mode, "replay")) {
        fputs(usage, slice_is(mode, "--help") ? stdout : stderr);
        return slice_is(mode, "--help") ? 0 : 2;
    }
    struct plan plan;
    optind = 2;
    parse_options(count, arguments, &plan);
    if (plan.uses_tls && !slice_is(mode, "flood"))
        errx(2, "only flood takes --tls");
    if (slice_is(mode, "replay")) {
        replay(&plan);
        return 0;
    }
    plan.template = template_parse(arguments + optind, (size_t)(count - optind), plan.memcached);
    if (slice_is(mode, "flood"))
        flood(&plan);
    else
        probe(&plan);
    template_free(&plan.template);
    return 0;
}
