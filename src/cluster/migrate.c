#include "cluster/commands.h"
#include "cluster/transfers.h"

enum {
    KEY_AT = 3,
    FIRST_OPTION_AT = 6,
    DEFAULT_TIMEOUT_MS = 1000
};

/* Stops at KEYS, and returns where it stopped: there, at the end, or at a word that is no option. */
static size_t read_options(const struct slice *argv, size_t argc, struct transfer_order *order) {
    size_t at = FIRST_OPTION_AT;
    for (; at < argc; at++) {
        size_t credentials = slice_is(argv[at], "auth") ? 1 : slice_is(argv[at], "auth2") ? 2 : 0;
        if (slice_is(argv[at], "copy")) {
            order->copies = true;
        } else if (slice_is(argv[at], "replace")) {
            order->replaces = true;
        } else if (credentials && at + credentials < argc) {
            order->first_credential = at + 1;
            order->credential_count = credentials;
            at += credentials;
        } else {
            break;
        }
    }
    bool has_list = at < argc && slice_is(argv[at], "keys");
    order->first_key = has_list ? at + 1 : KEY_AT;
    order->key_count = has_list ? argc - at - 1 : 1;
    return at;
}

static void run_migrate(struct call *call) {
    struct transfer_order order = {0};
    size_t at = read_options(call->argv, call->argc, &order);
    if (order.credential_count || (at < call->argc && order.first_key == KEY_AT))
        call->secret_from = FIRST_OPTION_AT;
    if (at < call->argc && order.first_key == KEY_AT) {
        call_syntax_error(call);
    } else if (at < call->argc && call->argv[KEY_AT].length) {
        call_error(call, "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string");
    } else if (!call_integer(call, call->argv[5], &order.timeout_ms, NULL) ||
               !call_integer(call, call->argv[4], &order.target_db, NULL)) {
        return;
    } else if (!endpoint_parse(&order.target, call->argv[1], call->argv[2])) {
        call_error(call, "ERR Invalid target %s", host_is_plain(call->argv[1]) ? "port" : "host");
    } else {
        order.timeout_ms = order.timeout_ms > 0 ? MIN(order.timeout_ms, INT32_MAX) : DEFAULT_TIMEOUT_MS;
        transfers_begin(((struct cluster *)call->module)->transfers, call, &order);
    }
}

static void find_single_key(struct key_run *run, const struct slice *argv, size_t argc) {
    struct transfer_order order;
    read_options(argv, argc, &order);
    run->count = order.first_key == KEY_AT;
}

/* A password may be "KEYS" too. */
static void find_listed_keys(struct key_run *run, const struct slice *argv, size_t argc) {
    struct transfer_order order;
    read_options(argv, argc, &order);
    run->first = order.first_key;
    run->count = order.first_key == KEY_AT ? 0 : order.key_count;
    run->step = 1;
}

static const struct command_row command_rows[] = {
    {"migrate",
     run_migrate,
     -6,
     COMMAND_WRITE | COMMAND_MIGRATES | ALSO_IN(CATEGORY_DANGEROUS),
     {{.flags = KEY_POPPED, .first = KEY_AT, .step = 1, .adjust = find_single_key},
      {.flags = KEY_POPPED | KEY_INCOMPLETE,
       .first = -2,
       .last = -1,
       .step = 1,
       .keyword = "KEYS",
       .adjust = find_listed_keys}},
     "host port key|\"\" destination-db timeout [COPY] [REPLACE] [AUTH password|AUTH2 username password] [KEYS key "
     "[key ...]]",
     "Moves keys to another server, with their TTLs."},
};

void migrate_install(struct cluster *cluster) {
    command_table_add(cluster->instance->commands, "generic", command_rows, COUNT_OF(command_rows), cluster);
}
