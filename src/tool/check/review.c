#include "tool/check/review.h"

#include <stdlib.h>

#include "audit/wording.h"
#include "base/number.h"
#include "keyspace/eviction/eviction.h"
#include "runtime/client.h"
#include "runtime/dispatch.h"
#include "runtime/lifecycle.h"
#include "server/modules.h"
#include "types/value.h"

bool review_open(struct move_review *review) {
    *review = (struct move_review){.server = instance_create(random_seed())};
    if (review->server)
        modules_install(review->server, &review->configuration);
    return review->server;
}

void review_close(struct move_review *review) {
    for (size_t i = 0; i < review->obstacle_count; i++) {
        text_free(&review->obstacles[i].words);
        text_free(&review->obstacles[i].examples);
    }
    free(review->obstacles);
    text_free(&review->subjects);
    text_free(&review->host);
    instance_destroy(review->server);
    configuration_free(&review->configuration);
}

struct obstacle *review_add(struct move_review *review, enum obstacle_area area, bool blocks, const char *format, ...) {
    struct text words = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&words, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < review->obstacle_count; i++) {
        if (slice_equal(text_slice(&review->obstacles[i].words), text_slice(&words))) {
            text_free(&words);
            return &review->obstacles[i];
        }
    }
    struct obstacle *grown = reallocarray(review->obstacles, review->obstacle_count + 1, sizeof *grown);
    CHECK(grown);
    review->obstacles = grown;
    grown[review->obstacle_count] = (struct obstacle){area, blocks, .words = words};
    return &grown[review->obstacle_count++];
}

void review_add_key(struct move_review *review, const char *what, uint32_t db, struct slice key) {
    struct obstacle *obstacle = review_add(review, AREA_DATA, true, "Ebb cannot hold %s", what);
    if (obstacle->keys++ < OBSTACLE_EXAMPLES)
        text_printf(&obstacle->examples, "%s\"%s\" in database %u", obstacle->examples.length ? ", " : "",
                    wording_name(key).text, db);
}

void review_try_function(struct move_review *review, struct slice code) {
    struct output out;
    output_init(&out, review->server->memory);
    struct client *client = client_create_internal(review->server, &out, 0);
    struct slice words[] = {SLICE("FUNCTION"), SLICE("LOAD"), SLICE("REPLACE"), code};
    if (!dispatch_request(client, words, COUNT_OF(words)))
        review_add(review, AREA_DATA, true, "Ebb cannot load the library of functions that starts with \"%s\"",
                   wording_name(slice_cut(&code, '\n')).text);
    client_destroy(client);
    output_clear(&out);
}

uint64_t review_measure(const struct move_review *review, const struct object *object) {
    return value_bytes(review->server->memory, object) + KEY_INDEX_BYTES;
}

uint64_t review_limit_bytes(const struct move_review *review) {
    struct text value = {0};
    uint64_t bytes;
    options_get(review->server->options, SLICE("maxmemory"), &value);
    CHECK(number_parse_unsigned(text_slice(&value), &bytes));
    text_free(&value);
    return bytes;
}

bool review_is_blocked(const struct move_review *review) {
    bool is_blocked = false;
    for (size_t i = 0; i < review->obstacle_count; i++)
        is_blocked |= review->obstacles[i].blocks;
    return is_blocked;
}
