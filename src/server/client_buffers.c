/* What clients' buffers may take beyond their allowance: room on disk, and memory that is borrowed from the keys. */
#include "base/metric.h"
#include "base/option.h"
#include "keyspace/room.h"
#include "runtime/module.h"
#include "server/modules.h"

enum {
    BORROWED_SHARE = 4,
    LOAN_BYTES = 256 * KIB,
    /* A cache with less than this share of its limit free counts as full. */
    FULL_SHARE = 8,
};

struct client_buffers {
    struct module module;
    struct buffer_lender lender;
};

static struct instance *instance_of(const struct buffer_lender *lender) {
    return CONTAINER_OF(lender, struct client_buffers, lender)->module.instance;
}

static size_t share_bytes(const struct buffer_lender *lender) {
    return room_limit(instance_of(lender)->keyspace) / BORROWED_SHARE;
}

static bool is_full(const struct buffer_lender *lender) {
    const struct keyspace *keyspace = instance_of(lender)->keyspace;
    return room_free_bytes(keyspace) < room_limit(keyspace) / FULL_SHARE;
}

static bool borrow(struct buffer_lender *lender) {
    struct keyspace *keyspace = instance_of(lender)->keyspace;
    size_t lent_bytes = room_lent_bytes(keyspace) + LOAN_BYTES;
    if (lent_bytes > share_bytes(lender) || !room_could_fit(keyspace, LOAN_BYTES))
        return false;
    room_set_lent(keyspace, lent_bytes);
    return true;
}

/* Gives back what is no longer in use. */
static void tick(struct service *service) {
    struct instance *instance = ((struct client_buffers *)module_of(service))->module.instance;
    size_t lent_bytes = room_lent_bytes(instance->keyspace);
    size_t used_bytes = memory_usage(instance->memory)->block_bytes[MEMORY_BUFFER] / LOAN_BYTES * LOAN_BYTES;
    room_set_lent(instance->keyspace,
                  MIN(MIN(lent_bytes, used_bytes), room_limit(instance->keyspace) / BORROWED_SHARE));
}

static void destroy(struct service *service) {
    struct client_buffers *buffers = module_of(service);
    network_settings(buffers->module.instance->network)->lender = NULL;
    module_free(service);
}

static double read_borrowed(void *owner) {
    return (double)room_lent_bytes(((const struct instance *)owner)->keyspace);
}

static const struct option_row option_rows[] = {
    {"client-spill-limit", .type = OPTION_SIZE, .offset = offsetof(struct spill_account, limit_bytes), .initial = "4gb",
     .help = "The bytes of `dir` that all clients' unread replies and waiting requests may take; 0 for none."},
};

static const struct metric_row spill_rows[] = {
    {"clients", "client_spilled_bytes", METRIC_GAUGE, .offset = offsetof(struct spill_account, queued_bytes),
     .help = "Bytes of unread replies and waiting requests that are on disk."},
    {"stats", "total_client_spilled_bytes", METRIC_COUNTER, .offset = offsetof(struct spill_account, written_bytes),
     .help = "Bytes of unread replies and waiting requests that were written to disk."},
};

static const struct metric_row loan_rows[] = {
    {"clients", "client_borrowed_bytes", METRIC_GAUGE, .read = read_borrowed,
     .help = "Bytes of maxmemory that clients' buffers have borrowed from the keys."},
};

void client_buffers_install(struct instance *instance) {
    struct client_buffers *buffers =
        module_create(instance, sizeof *buffers, (struct service){.tick = tick, .destroy = destroy});
    struct network_settings *settings = network_settings(instance->network);
    buffers->lender = (struct buffer_lender){.borrow = borrow, .share_bytes = share_bytes, .is_full = is_full};
    settings->lender = &buffers->lender;
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), &settings->spill);
    metrics_declare(instance->metrics, spill_rows, COUNT_OF(spill_rows), &settings->spill);
    metrics_declare(instance->metrics, loan_rows, COUNT_OF(loan_rows), instance);
}
