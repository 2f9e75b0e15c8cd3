#include "base/option.h"
#include "commands/installers.h"
#include "commands/streams/collector.h"
#include "commands/streams/idempotence.h"

static const struct option_row option_rows[] = {
    {.name = "stream-node-max-entries",
     .type = OPTION_INTEGER,
     .offset = offsetof(struct streams, node_max_entries),
     .initial = "100",
     .help = "Entries in one node of a stream, which is what `~` trims by. 0, or more than 1000, means 1000."},
    {.name = "stream-node-max-bytes",
     .type = OPTION_SIZE,
     .offset = offsetof(struct streams, node_max_bytes),
     .initial = "4096",
     .help = "Bytes in one node of a stream. 0, or more than 64kb, means 64kb."},
    {.name = "stream-idmp-duration",
     .type = OPTION_INTEGER,
     .offset = offsetof(struct streams, idmp_duration_seconds),
     .least = 1,
     .most = IDMP_DURATION_MAX_SECONDS,
     .initial = "100",
     .help = "Seconds for which XADD's IDMP remembers an ID, unless XCFGSET says otherwise."},
    {.name = "stream-idmp-maxsize",
     .type = OPTION_INTEGER,
     .offset = offsetof(struct streams, idmp_limit),
     .least = 1,
     .most = IDMP_LIMIT_MAX,
     .initial = "100",
     .help = "How many IDs XADD's IDMP remembers for each producer, unless XCFGSET says otherwise."},
};

static bool step(struct service *service) {
    return collector_step(module_of(service));
}

static void destroy(struct service *service) {
    collector_clear(module_of(service));
    module_free(service);
}

void streams_install(struct instance *instance) {
    struct streams *streams =
        module_create(instance, sizeof *streams, (struct service){.step = step, .destroy = destroy});
    collector_init(streams);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), streams);
    streams_install_adding(streams);
    streams_install_deleting(streams);
    streams_install_ranges(streams);
    streams_install_reading(streams);
    streams_install_groups(streams);
    streams_install_pending(streams);
    streams_install_claims(streams);
    streams_install_info(streams);
    idempotence_install(streams);
    streams_install_expiry(streams);
}
