/*
 *   id ip:port@bus-port[,hostname[,name=value...]] flags primary ping pong epoch link [slot|first-last|[slot->-id]...]
 *   vars currentEpoch N lastVoteEpoch N
 */
#include "cluster/bus/nodes_file.h"

#include <inttypes.h>

#include "base/number.h"
#include "cluster/bus/nodes.h"

static const struct {
    unsigned flag;
    const char *name;
} flag_names[] = {{NODE_MYSELF, "myself"},     {NODE_PRIMARY, "master"},        {NODE_REPLICA, "slave"},
                  {NODE_SUSPECTED, "fail?"},   {NODE_FAILED, "fail"},           {NODE_HANDSHAKE, "handshake"},
                  {NODE_NO_ADDRESS, "noaddr"}, {NODE_NO_FAILOVER, "nofailover"}};

static void describe_address(const struct bus *bus, struct cluster_node *node, enum node_line_form form,
                             struct text *to) {
    const struct node_address *address = &node->address;
    bool is_file = form == NODE_LINE_FILE, tls = is_file ? bus->settings.uses_tls : form == NODE_LINE_TLS;
    unsigned port = !is_file ? node_client_port(node, tls) : tls ? address->tls_port : address->tcp_port;
    text_printf(to, "%s:%u@%u%s%s", address->ip, port, address->bus_port, is_file || node->hostname[0] ? "," : "",
                node->hostname);
    if (!is_file)
        return;
    text_printf(to, ",%s-port=%u", tls ? "tcp" : "tls", tls ? address->tcp_port : address->tls_port);
    if (node->nodename[0])
        text_printf(to, ",nodename=%s", node->nodename);
    text_printf(to, ",shard-id=%s", node_head(node)->shard_id);
}

static void describe_flags(unsigned flags, struct text *to) {
    char separator = ' ';
    for (size_t i = 0; i < COUNT_OF(flag_names); i++) {
        if (flags & flag_names[i].flag) {
            text_printf(to, "%c%s", separator, flag_names[i].name);
            separator = ',';
        }
    }
    if (separator == ' ')
        text_append(to, SLICE(" noflags"));
}

static void describe_slots(const struct bus *bus, const struct cluster_node *node, struct text *to) {
    EACH_SLOT_RANGE (first, end, &node->slots) {
        if (end - first == 1)
            text_printf(to, " %u", first);
        else
            text_printf(to, " %u-%u", first, end - 1);
    }
    if (node != bus->myself)
        return;
    EACH_HASH_SLOT (slot, &bus->moving)
        text_printf(to, " [%u-%c-%s]", slot, bus->owners[slot] == node ? '>' : '<', bus->partners[slot]->id);
}

static int64_t unix_ms(const struct bus *bus, int64_t time_ms) {
    return time_ms ? time_ms + bus->unix_offset_ms : 0;
}

void nodes_file_describe(const struct bus *bus, struct cluster_node *node, enum node_line_form form, struct text *to) {
    bool is_connected = node == bus->myself || (node->outbound && node->outbound->is_connected);
    text_printf(to, "%s ", node->id);
    describe_address(bus, node, form, to);
    describe_flags(node->flags, to);
    text_printf(to, " %s %" PRId64 " %" PRId64 " %" PRIu64 " %s", node->primary ? node->primary->id : "-",
                unix_ms(bus, node->ping_sent_ms), unix_ms(bus, node->pong_received_ms), node_head(node)->config_epoch,
                is_connected ? "connected" : "disconnected");
    if (node_is_primary(node))
        describe_slots(bus, node, to);
}

bool nodes_file_save(struct bus *bus, enum save_need need) {
    if (bus->save_need < need)
        return true;
    if (bus->cannot_save && bus_since(bus, bus->saved_ms) < BUS_TICK_MS)
        return false;
    struct text contents = {0};
    for (size_t i = 0; i < bus->node_count; i++) {
        if (bus->nodes[i]->flags & NODE_HANDSHAKE)
            continue;
        nodes_file_describe(bus, bus->nodes[i], NODE_LINE_FILE, &contents);
        text_append(&contents, SLICE("\n"));
    }
    text_printf(&contents, "vars currentEpoch %" PRIu64 " lastVoteEpoch %" PRIu64 "\n", bus->current_epoch,
                bus->last_vote_epoch);
    bool is_saved = bus->host->save(bus->host, text_slice(&contents));
    text_free(&contents);
    bus->version += bus->cannot_save == is_saved;
    bus->cannot_save = !is_saved;
    bus->saved_ms = bus->now_ms;
    if (is_saved)
        bus->save_need = SAVE_NOT_NEEDED;
    return is_saved;
}

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static struct slice next_word(struct slice *line) {
    const char *at = line->data, *end = at + line->length;
    while (at < end && is_blank(*at))
        at++;
    const char *first = at;
    while (at < end && !is_blank(*at))
        at++;
    *line = (struct slice){at, (size_t)(end - at)};
    return (struct slice){first, (size_t)(at - first)};
}

static bool parse_number(struct slice word, uint64_t most, uint64_t *number) {
    return number_parse_unsigned(word, number) && *number <= most;
}

static bool parse_port(struct slice word, uint16_t *port) {
    uint64_t number = 0;
    bool is_valid = parse_number(word, UINT16_MAX, &number);
    *port = (uint16_t)number;
    return is_valid;
}

/* A line may name a node before that node's own line. */
static struct cluster_node *node_named(struct bus *bus, struct slice id) {
    if (!node_id_is_valid(id))
        return NULL;
    struct cluster_node *node = node_find(bus, id);
    return node ? node : node_add(bus, id.data, NODE_NO_ADDRESS);
}

/* The port in front is of the kind that the fields do not name. */
static bool parse_fields(struct bus *bus, struct cluster_node *node, struct slice fields, uint16_t port) {
    bool has_tcp = false, has_tls = false, is_valid = true;
    while (fields.length && is_valid) {
        struct slice value = slice_cut(&fields, ','), name = slice_cut(&value, '=');
        if (slice_is(name, "tcp-port"))
            is_valid = has_tcp = parse_port(value, &node->address.tcp_port);
        else if (slice_is(name, "tls-port"))
            is_valid = has_tls = parse_port(value, &node->address.tls_port);
        else if (slice_is(name, "nodename"))
            node_set_name(bus, node->nodename, value);
        else if (slice_is(name, "shard-id") && (is_valid = node_id_is_valid(value)))
            memcpy(node->shard_id, value.data, NODE_ID_LENGTH);
    }
    if (!has_tls && (has_tcp || bus->settings.uses_tls))
        node->address.tls_port = port;
    else if (!has_tcp)
        node->address.tcp_port = port;
    return is_valid;
}

static bool parse_address(struct bus *bus, struct cluster_node *node, struct slice word) {
    struct slice bus_port = slice_cut(&word, ','), endpoint = slice_cut(&bus_port, '@');
    const char *colon = memrchr(endpoint.data, ':', endpoint.length);
    struct slice ip = {endpoint.data, colon ? (size_t)(colon - endpoint.data) : 0};
    uint16_t port;
    if (!colon || ip.length >= NODE_IP_SIZE || !node_name_is_valid(ip) ||
        !parse_port((struct slice){colon + 1, endpoint.length - ip.length - 1}, &port))
        return false;
    node->address = (struct node_address){.bus_port = (uint16_t)(port + BUS_PORT_OFFSET)};
    memcpy(node->address.ip, ip.data, ip.length);
    node_set_name(bus, node->hostname, slice_cut(&word, ','));
    return (!bus_port.length || parse_port(bus_port, &node->address.bus_port)) && parse_fields(bus, node, word, port);
}

static bool parse_flags(struct slice word, unsigned *flags) {
    *flags = 0;
    while (word.length) {
        struct slice name = slice_cut(&word, ',');
        unsigned flag = slice_is(name, "primary") ? NODE_PRIMARY : slice_is(name, "replica") ? NODE_REPLICA : 0;
        for (size_t i = 0; i < COUNT_OF(flag_names); i++)
            flag |= slice_is(name, flag_names[i].name) ? flag_names[i].flag : 0;
        if (!flag && !slice_is(name, "noflags"))
            return false;
        *flags |= flag;
    }
    return (~*flags & (NODE_PRIMARY | NODE_REPLICA)) && !(*flags & NODE_HANDSHAKE);
}

static bool parse_moving_slot(struct bus *bus, struct slice word) {
    struct slice rest = {word.data + 1, word.length - 1}, number = slice_cut(&rest, '-'), arrow = slice_cut(&rest, '-');
    struct cluster_node *partner = node_named(bus, slice_cut(&rest, ']'));
    uint64_t slot;
    if (!partner || !parse_number(number, HASH_SLOT_COUNT - 1, &slot) ||
        !(slice_is(arrow, ">") || slice_is(arrow, "<")))
        return false;
    bool is_mine = bus->myself && bus->owners[slot] == bus->myself;
    if (is_mine == slice_is(arrow, ">") && partner != bus->myself)
        slot_set_partner(bus, (unsigned)slot, partner);
    return true;
}

static bool parse_slots(struct bus *bus, struct cluster_node *node, struct slice line) {
    for (struct slice word; (word = next_word(&line)).length;) {
        uint64_t first, last;
        if (word.data[0] == '[') {
            /* Valkey also keeps these on replicas. */
            if (node == bus->myself && node_is_primary(node) && !parse_moving_slot(bus, word))
                return false;
            continue;
        }
        struct slice start = slice_cut(&word, '-');
        if (!parse_number(start, HASH_SLOT_COUNT - 1, &first) ||
            !parse_number(word.length ? word : start, HASH_SLOT_COUNT - 1, &last) || last < first)
            return false;
        for (uint64_t slot = first; slot <= last && node_is_primary(node); slot++) {
            if (bus->owners[slot])
                return false;
            slot_set_owner(bus, (unsigned)slot, node);
        }
    }
    return true;
}

/* Returns what is wrong with the line, or NULL. */
static const char *parse_node(struct bus *bus, struct slice id, struct slice line) {
    struct cluster_node *node = node_named(bus, id);
    unsigned flags;
    if (!node || node->created_ms < 0)
        return "its node id";
    node->created_ms = -1; /* marks it as described */
    if (!parse_address(bus, node, next_word(&line)))
        return "its address";
    if (!parse_flags(next_word(&line), &flags) || (flags & NODE_MYSELF && bus->myself))
        return "its flags";
    /* What was only suspected is judged afresh. */
    node->flags = flags & ~(unsigned)(NODE_SUSPECTED | (flags & NODE_MYSELF ? NODE_FAILED | NODE_NO_ADDRESS : 0));
    node->failed_ms = bus->now_ms;
    if (flags & NODE_MYSELF)
        bus->myself = node;
    struct slice primary_id = next_word(&line);
    struct cluster_node *primary = node_named(bus, primary_id);
    if (primary == node || (!primary && !slice_is(primary_id, "-")))
        return "its primary";
    if (flags & NODE_REPLICA)
        node_make_replica(bus, node, primary);
    next_word(&line);
    next_word(&line);
    if (!parse_number(next_word(&line), INT64_MAX / 2, &node->config_epoch) || !next_word(&line).length)
        return "its epoch";
    bus->current_epoch = MAX(bus->current_epoch, node->config_epoch);
    /* A replica's line has its primary's. */
    if (primary)
        node->config_epoch = 0;
    return parse_slots(bus, node, line) ? NULL : "its slots";
}

static const char *parse_variables(struct bus *bus, struct slice line) {
    for (struct slice name; (name = next_word(&line)).length;) {
        uint64_t value;
        bool is_number = parse_number(next_word(&line), INT64_MAX / 2, &value);
        uint64_t *field = slice_is(name, "currentepoch")    ? &bus->current_epoch
                          : slice_is(name, "lastvoteepoch") ? &bus->last_vote_epoch
                                                            : NULL;
        if (field && !is_number)
            return "its epochs";
        if (field)
            *field = MAX(*field, value);
    }
    return NULL;
}

bool nodes_file_parse(struct bus *bus, struct slice contents, struct text *error) {
    if (slice_starts_with(contents, SLICE("\xef\xbb\xbf")))
        contents = (struct slice){contents.data + 3, contents.length - 3};
    for (size_t number = 1; contents.length; number++) {
        struct slice line = slice_cut(&contents, '\n'), first = next_word(&line);
        if (!first.length)
            continue;
        const char *fault = slice_is(first, "vars") ? parse_variables(bus, line) : parse_node(bus, first, line);
        if (fault)
            return text_fail(error, "line %zu is damaged: cannot make sense of %s", number, fault);
    }
    EACH_NODE (node, bus)
        node->created_ms = bus->now_ms;
    return bus->myself || !bus->node_count || text_fail(error, "no node is marked as myself");
}
