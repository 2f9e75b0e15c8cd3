#include "replication/handshake.h"

#include "base/number.h"
#include "base/option.h"
#include "replication/history.h"

/* Valkey sends field TTLs only to a replica that claims a version which reads them. Redis ignores the claim. */
#define VALKEY_VERSION "9.0.0"

enum {
    SHOWN_BYTES = 200
};

/* What the next line answers. */
enum step {
    STEP_AUTH,
    STEP_PING,
    STEP_OPTIONS,
    STEP_PSYNC,
    STEP_IMAGE
};

static void ask(struct handshake *handshake, enum step step, const struct slice *argv, size_t argc) {
    handshake->step = (int)step;
    request_encode(&handshake->requests, argv, argc);
}

static void tell_option(struct handshake *handshake, struct slice name, struct slice value) {
    handshake->options_left++;
    ask(handshake, STEP_OPTIONS, (struct slice[]){SLICE("REPLCONF"), name, value}, 3);
}

static void tell_options(struct handshake *handshake) {
    const struct replication_settings *settings = &handshake->replication->settings;
    const struct tls_use *tls = &handshake->replication->instance->tls;
    struct slice own_port = tls->for_replication && tls->port ? SLICE("tls-port") : SLICE("port");
    struct text port = {0};
    options_get(handshake->replication->instance->options,
                settings->announced_port ? SLICE("replica-announce-port") : own_port, &port);
    tell_option(handshake, SLICE("listening-port"), text_slice(&port));
    text_free(&port);
    if (settings->announced_host[0])
        tell_option(handshake, SLICE("ip-address"), slice_of(settings->announced_host));
    tell_option(handshake, SLICE("capa"), SLICE("eof"));
    tell_option(handshake, SLICE("capa"), SLICE("psync2"));
    tell_option(handshake, SLICE("capa"), SLICE("ebb"));
    tell_option(handshake, SLICE("version"), SLICE(VALKEY_VERSION));
}

static void ask_for_stream(struct handshake *handshake) {
    const struct replication *replication = handshake->replication;
    char digits[NUMBER_INTEGER_SIZE];
    struct slice argv[] = {SLICE("PSYNC"), SLICE("?"), SLICE("-1"), SLICE("FAILOVER")};
    if (history_is_open(replication)) {
        argv[1] = slice_of(replication->history.id);
        argv[2] = number_format_integer(digits, replication_offset(replication) + 1);
    }
    ask(handshake, STEP_PSYNC, argv, handshake->asks_to_take_over ? 4 : 3);
}

void handshake_start(struct handshake *handshake, const struct replication *replication, bool asks_to_take_over) {
    const struct replication_settings *settings = &replication->settings;
    *handshake = (struct handshake){.replication = replication,
                                    .asks_to_take_over = asks_to_take_over,
                                    .requests.memory = replication->instance->memory};
    struct slice password = text_slice(&settings->password);
    if (!password.length)
        ask(handshake, STEP_PING, &SLICE("PING"), 1);
    else if (settings->user[0])
        ask(handshake, STEP_AUTH, (struct slice[]){SLICE("AUTH"), slice_of(settings->user), password}, 3);
    else
        ask(handshake, STEP_AUTH, (struct slice[]){SLICE("AUTH"), password}, 2);
}

static enum handshake_outcome refuse(struct slice line, const char *request, struct text *error) {
    text_printf(error, "it answered %s with ", request);
    text_append_quoted(error, (struct slice){line.data, MIN(line.length, SHOWN_BYTES)});
    return HANDSHAKE_FAILED;
}

/* An unknown answer is not shown: a server that lacks AUTH repeats its arguments. */
static enum handshake_outcome refuse_password(struct slice line, struct text *error) {
    text_printf(error, "Unable to AUTH to PRIMARY: ");
    if (slice_starts_with(line, SLICE("-WRONGPASS")))
        text_printf(error, "it refused masterauth: WRONGPASS");
    else if (slice_starts_with(line, SLICE("-ERR AUTH <password> called without")))
        text_printf(error, "masterauth is set, but the primary has no password");
    else
        text_printf(error, "it did not accept masterauth");
    return HANDSHAKE_FAILED;
}

static bool parse_id(struct slice text, char id[ID_LENGTH + 1]) {
    if (text.length != ID_LENGTH)
        return false;
    *(char *)mempcpy(id, text.data, ID_LENGTH) = '\0';
    return strspn(id, "0123456789abcdef") == ID_LENGTH;
}

static enum handshake_outcome hear_psync(struct handshake *handshake, struct slice line, struct text *error) {
    struct rdb_position *position = &handshake->position;
    struct slice rest = line, word = slice_cut(&rest, ' '), id = slice_cut(&rest, ' ');
    if (slice_equal(word, SLICE("+CONTINUE")) && history_is_open(handshake->replication) &&
        parse_id(id.length ? id : slice_of(handshake->replication->history.id), position->id))
        return HANDSHAKE_CONTINUE;
    if (!slice_equal(word, SLICE("+FULLRESYNC")) || !parse_id(id, position->id) ||
        !number_parse_integer(rest, &position->offset) || position->offset < 0 || position->offset > INT64_MAX / 2)
        return refuse(line, "PSYNC", error);
    handshake->step = STEP_IMAGE;
    return HANDSHAKE_GOES_ON;
}

static enum handshake_outcome hear_image(struct handshake *handshake, struct slice line, struct text *error) {
    struct slice prefix = SLICE("$EOF:");
    if (slice_starts_with(line, prefix) && line.length == prefix.length + ID_LENGTH && line.data[prefix.length]) {
        memcpy(handshake->mark, line.data + prefix.length, ID_LENGTH);
        return HANDSHAKE_IMAGE;
    }
    if (line.data[0] == '$' &&
        number_parse_unsigned((struct slice){line.data + 1, line.length - 1}, &handshake->image_bytes) &&
        handshake->image_bytes)
        return HANDSHAKE_IMAGE;
    return refuse(line, "PSYNC", error);
}

enum handshake_outcome handshake_hear(struct handshake *handshake, struct slice line, struct text *error) {
    /* A primary that is busy keeps the link alive with these. */
    if (!line.length)
        return HANDSHAKE_GOES_ON;
    switch ((enum step)handshake->step) {
    case STEP_AUTH:
        if (line.data[0] != '+')
            return refuse_password(line, error);
        tell_options(handshake);
        break;
    case STEP_PING:
        /* An ACL user who may replicate need not be allowed to ping. */
        if (line.data[0] != '+' && !slice_starts_with(line, SLICE("-NOPERM")))
            return refuse(line, "PING", error);
        tell_options(handshake);
        break;
    case STEP_OPTIONS:
        /* A primary need not know them all. */
        if (!--handshake->options_left)
            ask_for_stream(handshake);
        break;
    case STEP_PSYNC:
        return hear_psync(handshake, line, error);
    case STEP_IMAGE:
        return hear_image(handshake, line, error);
    }
    return HANDSHAKE_GOES_ON;
}

bool handshake_awaits_image(const struct handshake *handshake) {
    return handshake->step == STEP_IMAGE;
}

void handshake_free(struct handshake *handshake) {
    buffer_free(&handshake->requests);
}
