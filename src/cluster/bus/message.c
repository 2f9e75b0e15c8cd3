#include "cluster/bus/message.h"

#include "base/check.h"

enum {
    VERSION = 1,
    LENGTH_AT = 4,
    VERSION_AT = 8,
    TYPE_AT = 12,
    GOSSIP_COUNT_AT = 14,
    EXTENSION_COUNT_AT = 2214,
    GOSSIP_BYTES = 104,
    EXTENSION_HEADER_BYTES = 8,
    FORGOTTEN_BYTES = NODE_ID_LENGTH + 8,
    /* Valkey has a short header of this size, which it sends to those who say that they know it. */
    SHORTEST_BYTES = 16,
    SHORT_HEADER_TYPE = 0x8000,
};

const char *const message_type_names[MESSAGE_TYPE_COUNT] = {
    "ping", "pong", "meet", "fail", "publish", "auth-req", "auth-ack", "update", "mfstart", "module", "publishshard"};

static uint64_t number_at(const char *bytes, size_t size) {
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | (uint8_t)bytes[i];
    return number;
}

static void set_number(char *bytes, size_t size, uint64_t number) {
    for (size_t i = size; i-- > 0; number >>= 8)
        bytes[i] = (char)number;
}

bool node_id_is_valid(struct slice id) {
    bool is_valid = id.length == NODE_ID_LENGTH;
    for (size_t i = 0; i < id.length; i++)
        is_valid &= (id.data[i] >= '0' && id.data[i] <= '9') || (id.data[i] >= 'a' && id.data[i] <= 'z');
    return is_valid;
}

bool node_name_is_valid(struct slice name) {
    for (size_t i = 0; i < name.length; i++) {
        char byte = name.data[i];
        if ((uint8_t)byte <= ' ' || byte == 0x7f || byte == ',' || byte == '=' || byte == '"' || byte == '\'' ||
            byte == '\\' || byte == '@')
            return false;
    }
    return name.length < NODE_NAME_SIZE;
}

size_t message_length(const char prefix[MESSAGE_PREFIX_BYTES], size_t publish_max_bytes) {
    uint64_t length = number_at(prefix + LENGTH_AT, 4), type = number_at(prefix + TYPE_AT, 2) % SHORT_HEADER_TYPE;
    bool carries_data = type == MESSAGE_PUBLISH || type == MESSAGE_SHARD_PUBLISH || type == MESSAGE_MODULE;
    bool fits =
        length >= SHORTEST_BYTES && length <= MESSAGE_CONTROL_MAX_BYTES + (carries_data ? publish_max_bytes : 0);
    return fits && memcmp(prefix, "RCmb", 4) == 0 ? length : 0;
}

/* Whoever takes from it has checked its length. */
struct message_reader {
    const char *at;
    bool is_malformed;
};

static const char *take(struct message_reader *reader, size_t size) {
    reader->at += size;
    return reader->at - size;
}

static uint64_t take_number(struct message_reader *reader, size_t size) {
    return number_at(take(reader, size), size);
}

/* Epochs are shown as signed numbers, and must have room to grow. */
static uint64_t take_epoch(struct message_reader *reader) {
    uint64_t epoch = take_number(reader, 8);
    reader->is_malformed |= epoch > INT64_MAX / 2;
    return epoch;
}

static void take_id(struct message_reader *reader, char id[NODE_ID_SIZE], bool may_be_empty) {
    memcpy(id, take(reader, NODE_ID_LENGTH), NODE_ID_LENGTH);
    id[NODE_ID_LENGTH] = '\0';
    reader->is_malformed |= !(may_be_empty && !id[0]) && !node_id_is_valid((struct slice){id, NODE_ID_LENGTH});
}

static void take_ip(struct message_reader *reader, char ip[NODE_IP_SIZE]) {
    memcpy(ip, take(reader, NODE_IP_SIZE), NODE_IP_SIZE);
    ip[NODE_IP_SIZE - 1] = '\0';
    reader->is_malformed |= !node_name_is_valid(slice_of(ip));
}

static const struct slot_set *take_slots(struct message_reader *reader) {
    return (const struct slot_set *)take(reader, sizeof(struct slot_set));
}

static struct gossip_entry take_gossip(struct message_reader *reader) {
    struct gossip_entry entry;
    take_id(reader, entry.id, false);
    entry.ping_sent_s = (uint32_t)take_number(reader, 4);
    entry.pong_received_s = (uint32_t)take_number(reader, 4);
    take_ip(reader, entry.address.ip);
    entry.address.port = (uint16_t)take_number(reader, 2);
    entry.address.bus_port = (uint16_t)take_number(reader, 2);
    entry.flags = (unsigned)take_number(reader, 2);
    entry.address.other_port = (uint16_t)take_number(reader, 2);
    take(reader, 2);
    return entry;
}

static void take_header(struct message_reader *reader, struct bus_message *message) {
    take(reader, VERSION_AT + 2);
    message->address.port = (uint16_t)take_number(reader, 2);
    message->type = (enum message_type)take_number(reader, 2);
    message->gossip_count = take_number(reader, 2);
    message->current_epoch = take_epoch(reader);
    message->config_epoch = take_epoch(reader);
    message->offset = take_number(reader, 8) & INT64_MAX;
    take_id(reader, message->sender, false);
    message->slots = take_slots(reader);
    take_id(reader, message->primary, true);
    take_ip(reader, message->address.ip);
    message->extension_count = take_number(reader, 2);
    take(reader, 30);
    message->address.other_port = (uint16_t)take_number(reader, 2);
    message->address.bus_port = (uint16_t)take_number(reader, 2);
    message->node_flags = (unsigned)take_number(reader, 2);
    message->is_down = take_number(reader, 1);
    message->flags = (unsigned)take_number(reader, 1);
    take(reader, 2);
}

static bool extensions_are_whole(struct slice rest, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t length = rest.length >= EXTENSION_HEADER_BYTES ? number_at(rest.data, 4) : 0;
        if (length < EXTENSION_HEADER_BYTES || length % 8 || length > rest.length)
            return false;
        unsigned type;
        struct slice data = message_next_extension(&rest, &type);
        bool names_node = type == EXTENSION_FORGOTTEN || type == EXTENSION_SHARD_ID;
        if (names_node && (data.length < (type == EXTENSION_FORGOTTEN ? FORGOTTEN_BYTES : NODE_ID_LENGTH) ||
                           !node_id_is_valid((struct slice){data.data, NODE_ID_LENGTH})))
            return false;
    }
    return !rest.length;
}

static bool take_heartbeat(struct message_reader *reader, struct bus_message *message, size_t size) {
    message->gossip = (struct slice){reader->at, message->gossip_count * GOSSIP_BYTES};
    if (message->gossip.length > size)
        return false;
    for (size_t i = 0; i < message->gossip_count; i++)
        take_gossip(reader);
    if (!(message->flags & MESSAGE_KNOWS_EXTENSIONS))
        message->extension_count = 0;
    message->extensions = (struct slice){reader->at, size - message->gossip.length};
    return extensions_are_whole(message->extensions, message->extension_count);
}

static bool take_publication(struct message_reader *reader, struct bus_message *message, size_t size) {
    if (size < 8)
        return false;
    size_t channel_length = take_number(reader, 4), payload_length = take_number(reader, 4);
    if (size - 8 != channel_length + payload_length)
        return false;
    message->channel = (struct slice){take(reader, channel_length), channel_length};
    message->payload = (struct slice){reader->at, payload_length};
    return true;
}

static bool take_body(struct message_reader *reader, struct bus_message *message, size_t size) {
    switch (message->type) {
    case MESSAGE_PING:
    case MESSAGE_PONG:
    case MESSAGE_MEET:
        return take_heartbeat(reader, message, size);
    case MESSAGE_PUBLISH:
    case MESSAGE_SHARD_PUBLISH:
        return take_publication(reader, message, size);
    case MESSAGE_FAIL:
        if (size != NODE_ID_LENGTH)
            return false;
        take_id(reader, message->subject, false);
        return true;
    case MESSAGE_UPDATE:
        if (size != 8 + NODE_ID_LENGTH + sizeof(struct slot_set))
            return false;
        message->subject_epoch = take_epoch(reader);
        take_id(reader, message->subject, false);
        message->subject_slots = take_slots(reader);
        return true;
    default:
        return size == 0 || message->type == MESSAGE_MODULE;
    }
}

bool message_decode(struct bus_message *message, struct slice bytes) {
    *message = (struct bus_message){.type = MESSAGE_TYPE_COUNT};
    if (bytes.length < SHORTEST_BYTES || message_length(bytes.data, bytes.length) != bytes.length)
        return false;
    if (number_at(bytes.data + VERSION_AT, 2) != VERSION || number_at(bytes.data + TYPE_AT, 2) >= MESSAGE_TYPE_COUNT)
        return true;
    if (bytes.length < MESSAGE_HEADER_BYTES)
        return false;
    struct message_reader reader = {.at = bytes.data};
    take_header(&reader, message);
    return take_body(&reader, message, bytes.length - MESSAGE_HEADER_BYTES) && !reader.is_malformed;
}

struct gossip_entry message_gossip_at(const struct bus_message *message, size_t index) {
    return take_gossip(&(struct message_reader){.at = message->gossip.data + index * GOSSIP_BYTES});
}

struct slice message_next_extension(struct slice *extensions, unsigned *type) {
    size_t length = number_at(extensions->data, 4);
    struct slice data = {extensions->data + EXTENSION_HEADER_BYTES, length - EXTENSION_HEADER_BYTES};
    *type = (unsigned)number_at(extensions->data + 4, 2);
    *extensions = (struct slice){extensions->data + length, extensions->length - length};
    return data;
}

uint64_t message_read_forgotten(struct slice data, char id[NODE_ID_SIZE]) {
    struct message_reader reader = {.at = data.data};
    take_id(&reader, id, false);
    return take_number(&reader, 8);
}

static void put_number(struct buffer *to, size_t size, uint64_t number) {
    set_number(buffer_extend(to, size), size, number);
}

static void put_padded(struct buffer *to, size_t size, struct slice bytes) {
    char *field = buffer_extend(to, size);
    memcpy(field, bytes.data, bytes.length);
    memset(field + bytes.length, 0, size - bytes.length);
}

static void put_body(struct buffer *to, const struct bus_message *message) {
    if (message->type == MESSAGE_UPDATE)
        put_number(to, 8, message->subject_epoch);
    if (message->type == MESSAGE_UPDATE || message->type == MESSAGE_FAIL)
        buffer_append(to, message->subject, NODE_ID_LENGTH);
    if (message->type == MESSAGE_UPDATE)
        buffer_append(to, message->subject_slots, sizeof *message->subject_slots);
    if (message->type == MESSAGE_PUBLISH || message->type == MESSAGE_SHARD_PUBLISH) {
        put_number(to, 4, message->channel.length);
        put_number(to, 4, message->payload.length);
        buffer_append(to, message->channel.data, message->channel.length);
        buffer_append(to, message->payload.data, message->payload.length);
    }
}

void message_encode(struct buffer *to, const struct bus_message *message) {
    to->length = 0;
    put_padded(to, VERSION_AT, SLICE("RCmb"));
    put_number(to, 2, VERSION);
    put_number(to, 2, message->address.port);
    put_number(to, 2, message->type);
    put_number(to, 2, 0);
    put_number(to, 8, message->current_epoch);
    put_number(to, 8, message->config_epoch);
    put_number(to, 8, message->offset);
    buffer_append(to, message->sender, NODE_ID_LENGTH);
    buffer_append(to, message->slots, sizeof *message->slots);
    put_padded(to, NODE_ID_LENGTH, slice_of(message->primary));
    put_padded(to, NODE_IP_SIZE + 2 + 30, slice_of(message->address.ip));
    put_number(to, 2, message->address.other_port);
    put_number(to, 2, message->address.bus_port);
    put_number(to, 2, message->node_flags);
    put_number(to, 1, message->is_down);
    put_number(to, 1, message->flags);
    put_number(to, 2, 0);
    put_body(to, message);
    set_number(to->data + LENGTH_AT, 4, to->length);
}

static void count_addition(struct buffer *to, size_t count_at) {
    set_number(to->data + count_at, 2, number_at(to->data + count_at, 2) + 1);
    set_number(to->data + LENGTH_AT, 4, to->length);
}

void message_add_gossip(struct buffer *to, const struct gossip_entry *entry) {
    buffer_append(to, entry->id, NODE_ID_LENGTH);
    put_number(to, 4, entry->ping_sent_s);
    put_number(to, 4, entry->pong_received_s);
    put_padded(to, NODE_IP_SIZE, slice_of(entry->address.ip));
    put_number(to, 2, entry->address.port);
    put_number(to, 2, entry->address.bus_port);
    put_number(to, 2, entry->flags);
    put_number(to, 2, entry->address.other_port);
    put_number(to, 2, 0);
    count_addition(to, GOSSIP_COUNT_AT);
}

void message_add_extension(struct buffer *to, enum extension_type type, struct slice data) {
    size_t size = round_up(data.length, 8);
    put_number(to, 4, EXTENSION_HEADER_BYTES + size);
    put_number(to, 2, type);
    put_number(to, 2, 0);
    put_padded(to, size, data);
    count_addition(to, EXTENSION_COUNT_AT);
}

void message_add_forgotten(struct buffer *to, const char *id, uint64_t seconds_left) {
    char data[FORGOTTEN_BYTES];
    memcpy(data, id, NODE_ID_LENGTH);
    set_number(data + NODE_ID_LENGTH, 8, seconds_left);
    message_add_extension(to, EXTENSION_FORGOTTEN, (struct slice){data, sizeof data});
}
