/* A cache-aside client: it reads a batch of keys, and writes those that were missing. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "link.h"
#include "modes.h"

enum {
    BATCH = 32,
    VALUE_BYTES_MAX = MIB
};

struct access {
    char *line;
    size_t capacity;
    struct slice key;
    uint64_t value_bytes;
    enum outcome outcome;
};

struct replay {
    struct link link;
    struct access batch[BATCH];
    struct text requests;
    char *value;
    uint64_t reads, misses;
};

static bool read_access(struct access *access) {
    ssize_t length = getline(&access->line, &access->capacity, stdin);
    if (length < 0)
        return false;
    struct slice rest = {access->line, (size_t)length};
    if (!number_parse_unsigned(slice_cut(&rest, ' '), &access->value_bytes) || access->value_bytes > VALUE_BYTES_MAX)
        errx(1, "a line does not start with a size of at most %d", VALUE_BYTES_MAX);
    access->key = slice_cut(&rest, '\n');
    return true;
}

static void append_bulk(struct text *to, struct slice bytes) {
    text_printf(to, "$%zu\r\n", bytes.length);
    text_append(to, bytes);
    text_append(to, SLICE("\r\n"));
}

/* Sends the requests, one for each of the first `count` accesses, and notes the outcomes there. */
static void exchange(struct replay *replay, size_t count) {
    struct slice unsent = text_slice(&replay->requests);
    for (size_t i = 0; i < count; i++) {
        while (!(replay->batch[i].outcome = link_next(&replay->link))) {
            link_send(&replay->link, &unsent);
            link_wait(&replay->link, unsent.length, -1);
            link_receive(&replay->link);
        }
        if (replay->batch[i].outcome == OUTCOME_ERROR)
            errx(1, "the server refused a request");
    }
    replay->requests.length = 0;
}

/* A client that went one request at a time would have filled the key by then. */
static bool is_earlier_in_batch(const struct access *batch, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (slice_equal(batch[i].key, batch[index].key))
            return true;
    return false;
}

static bool replay_batch(struct replay *replay) {
    size_t count = 0, fills = 0;
    for (; count < BATCH && read_access(&replay->batch[count]); count++) {
        text_append(&replay->requests, SLICE("*2\r\n$3\r\nGET\r\n"));
        append_bulk(&replay->requests, replay->batch[count].key);
    }
    exchange(replay, count);
    for (size_t i = 0; i < count; i++) {
        if (replay->batch[i].outcome != OUTCOME_MISS || is_earlier_in_batch(replay->batch, i))
            continue;
        text_append(&replay->requests, SLICE("*3\r\n$3\r\nSET\r\n"));
        append_bulk(&replay->requests, replay->batch[i].key);
        append_bulk(&replay->requests, (struct slice){replay->value, replay->batch[i].value_bytes});
        fills++;
    }
    exchange(replay, fills);
    replay->reads += count;
    replay->misses += fills;
    return count == BATCH;
}

void replay(const struct plan *plan) {
    struct replay replay = {.value = calloc(1, VALUE_BYTES_MAX)};
    CHECK(replay.value);
    link_open(&replay.link, plan->port, false);
    while (replay_batch(&replay))
        continue;
    printf("{\"reads\": %" PRIu64 ", \"misses\": %" PRIu64 "}\n", replay.reads, replay.misses);
    for (size_t i = 0; i < BATCH; i++)
        free(replay.batch[i].line);
    text_free(&replay.requests);
    free(replay.value);
}
