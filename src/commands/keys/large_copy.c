/*
 * The first round copies a frozen view. Each further round copies what has changed since the one before, until so
 * little is left that the command can do it. If writers keep ahead of that, they wait for the last round.
 */
#include "commands/keys/large_copy.h"

#include "keyspace/room.h"
#include "runtime/preparation.h"
#include "types/pages.h"
#include "types/value.h"

enum {
    AT_ONCE_BYTES = 512 * KIB,
    FREE_ROUNDS = 3,
    ROUNDS_MAX = 6
};

struct copy_round {
    struct preparation base;
    struct page_copier copier;
    struct object *previous; /* the view that the round before copied, or NULL */
    unsigned number;
    bool has_started;
};

static bool copy_some(struct preparation *base) {
    struct copy_round *round = CONTAINER_OF(base, struct copy_round, base);
    if (!round->has_started)
        pages_start_copy(&round->copier, round->copier.copy, round->previous ? value_pages(round->previous) : NULL,
                         value_pages(base->values[0]));
    round->has_started = true;
    return pages_copy_some(&round->copier);
}

static void release(struct preparation *base) {
    struct copy_round *round = CONTAINER_OF(base, struct copy_round, base);
    if (round->copier.copy)
        keyspace_discard_pages(base->keyspace, round->copier.copy);
    if (round->previous)
        keyspace_discard(base->keyspace, round->previous);
}

static void start_round(struct call *call, const struct object *source, struct copy_round round) {
    round.base = (struct preparation){.step = copy_some,
                                      .release = release,
                                      .values = &source,
                                      .value_count = 1,
                                      .holds_writers = round.number >= FREE_ROUNDS};
    preparation_start(call, &round.base, sizeof round);
}

static struct pages *follow_up(struct call *call, const struct object *source, struct copy_round *round) {
    const struct pages *pages = value_pages(source), *view = value_pages(round->base.values[0]);
    struct copy_round next = {.number = round->number + 1};
    if (!pages || round->base.lacks_room)
        return NULL;
    if (!pages_have_view(pages, view)) {
        if (next.number < ROUNDS_MAX)
            start_round(call, source, next);
        return NULL;
    }
    next.copier.copy = round->copier.copy;
    round->copier.copy = NULL;
    size_t grown_bytes = pages_bytes(pages) - MIN(pages_bytes(pages), pages_content_bytes(view));
    if (pages_changed_bytes(view) + grown_bytes > AT_ONCE_BYTES && next.number < ROUNDS_MAX) {
        next.previous = value_freeze(call->memory, round->base.values[0]);
        start_round(call, source, next);
        return NULL;
    }
    pages_start_copy(&next.copier, next.copier.copy, view, pages);
    while (pages_copy_some(&next.copier)) {
    }
    return next.copier.copy;
}

struct pages *large_copy_obtain(struct call *call, const struct object *source) {
    struct preparation *prepared = preparation_take(call);
    if (prepared) {
        struct pages *copy = follow_up(call, source, CONTAINER_OF(prepared, struct copy_round, base));
        preparation_free(prepared);
        return copy;
    }
    const struct pages *pages = value_pages(source);
    if (pages && pages_bytes(pages) > AT_ONCE_BYTES && preparation_is_possible(call) &&
        (call_is_replayed(call) || room_could_fit(call->keyspace, pages_bytes(pages))))
        start_round(call, source, (struct copy_round){0});
    return NULL;
}
