/*
 * The cluster bus and nodes.conf. An input that starts with 'R' is one raw message, and one that starts with a digit is
 * a nodes.conf. Any other is a series of orders: each builds a sound message from a known node, damages a few of its
 * bytes, and lets time pass. Whatever the node then sends or saves must be readable again.
 */
#include <stdlib.h>

#include "cluster/bus/bus.h"
#include "fuzz/support/target.h"

#define ID(digit) digit "000000000000000000000000000000000000000"

enum {
    ORDERS_MAX = 64,
    PEERS = 5
};

/* clang-format off */
static const char usual_file[] =
    ID("0") " 10.0.0.1:7000@17000 myself,master - 0 0 1 connected 0-5000 [7->-" ID("1") "]\n"
    ID("1") " 10.0.0.2:7000@17000 master - 0 0 2 connected 5001-10000\n"
    ID("2") " 10.0.0.3:7000@17000 master - 0 0 3 connected 10001-16383\n"
    ID("3") " 10.0.0.4:7000@17000 slave " ID("0") " 0 0 1 connected\n"
    ID("4") " 10.0.0.5:7000@17000 slave " ID("1") " 0 0 2 connected\n";
/* clang-format on */

struct fuzzed_node {
    struct bus_host host;
    struct memory *memory;
    struct bus *bus;
    struct text disk;
    struct chain links;
    struct slice input;
};

struct fuzzed_link {
    struct bus_link link;
    struct chain member;
    bool is_closed;
};

static struct bus_link *open_link(struct bus_host *host, const struct node_address *address) {
    (void)address;
    struct fuzzed_link *link = calloc(1, sizeof *link);
    strcpy(link->link.peer_ip, "10.0.0.9");
    strcpy(link->link.local_ip, "10.0.0.1");
    chain_append(&CONTAINER_OF(host, struct fuzzed_node, host)->links, &link->member);
    return &link->link;
}

static void send_bytes(struct bus_host *host, struct bus_link *link, struct slice bytes) {
    (void)host;
    CHECK(!CONTAINER_OF(link, struct fuzzed_link, link)->is_closed && message_decode(&(struct bus_message){0}, bytes));
}

static void close_link(struct bus_host *host, struct bus_link *link) {
    (void)host;
    CONTAINER_OF(link, struct fuzzed_link, link)->is_closed = true;
}

static bool save(struct bus_host *host, struct slice contents) {
    struct text *disk = &CONTAINER_OF(host, struct fuzzed_node, host)->disk;
    text_free(disk);
    text_append(disk, contents);
    return true;
}

static struct replication_progress progress(struct bus_host *host) {
    (void)host;
    return (struct replication_progress){.is_final = true, .is_in_sync = true};
}

static void deliver(struct bus_host *host, struct slice channel, struct slice payload, bool is_sharded) {
    (void)host;
    (void)is_sharded;
    hash_slot_of(channel);
    hash_slot_of(payload);
}

static void write_log(struct bus_host *host, enum log_level level, const char *line) {
    (void)host;
    (void)level;
    CHECK(!strchr(line, '\n'));
}

static bool start(struct fuzzed_node *node, struct slice file) {
    struct text error = {0};
    node->bus = bus_create(node->memory, &node->host, 1);
    node->bus->settings = (struct bus_settings){.node_timeout_ms = 1000, .allows_migration = true};
    bus_set_time(node->bus, 1000, 1800000000000);
    bool is_loaded = bus_load(node->bus, file, &error);
    text_free(&error);
    return is_loaded;
}

static unsigned take(struct fuzzed_node *node) {
    if (!node->input.length)
        return 0;
    node->input.length--;
    return (uint8_t)*node->input.data++;
}

static void take_id(struct fuzzed_node *node, char id[NODE_ID_SIZE]) {
    memcpy(id, ID("0"), NODE_ID_SIZE);
    id[0] = (char)('0' + take(node) % (PEERS + 2));
}

static void build(struct fuzzed_node *node, struct buffer *bytes) {
    struct slot_set slots = {0};
    size_t first = (size_t)take(node) * 8, size = (size_t)take(node) * 9;
    memset(slots.bytes + first, 0xff, MIN(size, sizeof slots.bytes - first));
    struct bus_message message = {.slots = &slots,
                                  .subject_slots = &slots,
                                  .channel = SLICE("c"),
                                  .payload = SLICE("p"),
                                  .address = {"", 7000, 0, 17000}};
    message.type = take(node) % MESSAGE_TYPE_COUNT;
    message.flags = take(node) | MESSAGE_KNOWS_EXTENSIONS;
    message.current_epoch = take(node);
    message.config_epoch = message.subject_epoch = take(node);
    take_id(node, message.sender);
    take_id(node, message.subject);
    if (take(node) % 2)
        take_id(node, message.primary);
    message_encode(bytes, &message);
    if (message.type > MESSAGE_MEET)
        return;
    struct gossip_entry entry = {.address = {"10.0.0.8", 7000, 0, 17000}, .flags = take(node)};
    take_id(node, entry.id);
    message_add_gossip(bytes, &entry);
    message_add_extension(bytes, EXTENSION_HOSTNAME, SLICE("host"));
    if (take(node) > 200)
        message_add_forgotten(bytes, message.subject, 60);
}

static struct bus_link *choose_link(struct fuzzed_node *node) {
    struct bus_link *link = node->bus->nodes[take(node) % node->bus->node_count]->outbound;
    if (!link || take(node) % 2) {
        link = open_link(&node->host, NULL);
        link->is_inbound = true;
    }
    if (!link->is_connected)
        bus_link_connected(node->bus, link);
    return link;
}

static void follow_orders(struct fuzzed_node *node) {
    struct buffer bytes = {.memory = node->memory};
    for (size_t i = 0; i < ORDERS_MAX && node->input.length; i++) {
        build(node, &bytes);
        for (unsigned damages = take(node) % 4; damages > 0; damages--) {
            size_t at = (size_t)take(node) << 8;
            at = (at | take(node)) % bytes.length;
            bytes.data[at] = (char)take(node);
        }
        /* A copy of the exact size lets the sanitizer see a read beyond it. */
        char *exact = memcpy(malloc(bytes.length), bytes.data, bytes.length);
        bus_receive(node->bus, choose_link(node), (struct slice){exact, bytes.length});
        free(exact);
        int64_t now_ms = node->bus->now_ms + take(node);
        bus_set_time(node->bus, now_ms, now_ms + node->bus->unix_offset_ms);
        bus_tick(node->bus);
    }
    buffer_free(&bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct fuzzed_node node = {.host = {open_link, send_bytes, close_link, save, progress, deliver, write_log},
                               .memory = memory_create(),
                               .input = target_input(data, size)};
    chain_init(&node.links);
    bool is_file = size && data[0] >= '0' && data[0] <= '9';
    if (start(&node, is_file ? node.input : slice_of(usual_file))) {
        bus_tick(node.bus);
        if (size && data[0] == 'R')
            bus_receive(node.bus, choose_link(&node), target_input(data, size));
        else if (!is_file)
            follow_orders(&node);
        bus_note_change(node.bus, SAVE_FIRST);
        bus_settle(node.bus);
        bus_destroy(node.bus);
        CHECK(start(&node, text_slice(&node.disk)));
    }
    bus_destroy(node.bus);
    CHAIN_EACH (member, &node.links)
        free(CONTAINER_OF(member, struct fuzzed_link, member));
    text_free(&node.disk);
    memory_destroy(node.memory);
    return 0;
}
