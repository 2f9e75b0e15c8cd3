#include "commands/common/large_result.h"

#include <stdalign.h>

#include "keyspace/loose_object.h"
#include "runtime/preparation.h"
#include "types/pages.h"
#include "types/value.h"

enum {
    AT_ONCE_ELEMENTS = 4096,
    AT_ONCE_BYTES = MIB
};

struct computing {
    struct preparation base;
    struct result result;
    struct loose_object hold;
    bool will_store, is_complete;
    bool began_with_hold; /* a hold that came later may have come after a change */
    alignas(16) unsigned char state[];
};

static struct computation *computation_of(struct computing *computing) {
    return (struct computation *)(void *)computing->state;
}

static bool any_has_changed(const struct preparation *preparation) {
    for (size_t i = 0; i < preparation->value_count; i++) {
        if (preparation->values[i] && pages_changed_bytes(value_pages(preparation->values[i])))
            return true;
    }
    return false;
}

static bool step(struct preparation *base) {
    struct computing *computing = CONTAINER_OF(base, struct computing, base);
    struct computation *computation = computation_of(computing);
    if (computing->will_store && any_has_changed(base))
        return false;
    if (!chain_is_linked(&computing->hold.link))
        loose_object_hold(base->keyspace, &computing->hold, &computing->result.object);
    computing->is_complete = !computation->step(computation, base->values, &computing->result);
    return !computing->is_complete && !computation->has_failed;
}

static void release(struct preparation *base) {
    struct computing *computing = CONTAINER_OF(base, struct computing, base);
    loose_object_release(&computing->hold);
    if (computation_of(computing)->release)
        computation_of(computing)->release(computation_of(computing), base->keyspace);
    if (computing->result.object)
        result_discard(&computing->result);
}

/* `key` is NULL for a reply. */
static void start(struct call *call, const struct large_task *task, const struct slice *key, bool holds_writers) {
    size_t size = sizeof(struct computing) + task->size;
    struct computing *computing = memory_allocate(call->memory, MEMORY_FIXED, size);
    *computing = (struct computing){.base = {.step = step,
                                             .release = release,
                                             .values = task->sources,
                                             .value_count = task->source_count,
                                             .holds_writers = holds_writers},
                                    .result = result_unbounded(call, task->type, key ? *key : SLICE("")),
                                    .will_store = key,
                                    .began_with_hold = holds_writers};
    computing->result.call = NULL;
    memcpy(computing->state, task->computation, task->size);
    preparation_start(call, &computing->base, size);
    memory_free(call->memory, computing);
}

static bool is_as_frozen(struct call *call, const struct object *view) {
    struct entry entry;
    if (!keyspace_find(call->keyspace, call->client->db, object_key(view), FIND_QUIETLY, &entry) ||
        (entry.object->flags ^ view->flags) & (OBJECT_TYPE_MASK | OBJECT_EXTERNAL | OBJECT_VARIANT))
        return false;
    return value_pages(view) ? pages_are_as_frozen(value_pages(entry.object), value_pages(view))
                             : slice_equal(object_value(entry.object), object_value(view));
}

static bool sources_are_as_frozen(struct call *call, const struct large_task *task,
                                  const struct preparation *prepared) {
    if (task->source_count != prepared->value_count)
        return false;
    for (size_t i = 0; i < task->source_count; i++) {
        if (!task->sources[i] != !prepared->values[i] || (task->sources[i] && !is_as_frozen(call, prepared->values[i])))
            return false;
    }
    return true;
}

/* Members that fall due meanwhile are removed before the command runs again, which counts as a change. */
static bool is_worthwhile(const struct call *call, const struct large_task *task) {
    size_t bytes = 0;
    for (size_t i = 0; i < task->source_count; i++) {
        const struct object *source = task->sources[i];
        if (source && value_pages(source))
            bytes += pages_bytes(value_pages(source)) / value_pages(source)->count *
                     MIN(value_pages(source)->count, task->elements);
    }
    return (task->elements > AT_ONCE_ELEMENTS || bytes > AT_ONCE_BYTES) && preparation_is_possible(call);
}

static enum large_outcome obtain(struct call *call, const struct large_task *task, const struct slice *key,
                                 struct result *result, int64_t *count) {
    struct preparation *prepared = preparation_take(call);
    if (!is_worthwhile(call, task)) {
        if (prepared)
            preparation_free(prepared);
        return LARGE_DECLINED;
    }
    if (!prepared) {
        start(call, task, key, false);
        return LARGE_STARTED;
    }
    struct computing *computing = CONTAINER_OF(prepared, struct computing, base);
    bool is_sound = !computation_of(computing)->has_failed;
    enum large_outcome outcome = LARGE_DECLINED;
    if (prepared->lacks_room) {
        call_memory_error(call);
        outcome = LARGE_REFUSED;
    } else if (is_sound && computing->is_complete &&
               ((!key && !prepared->may_be_late) || sources_are_as_frozen(call, task, prepared))) {
        *result = computing->result;
        result->call = call;
        *count = computation_of(computing)->count;
        computing->result.object = NULL;
        outcome = LARGE_DONE;
    } else if (is_sound && !(computing->began_with_hold && prepared->holds_writers)) {
        start(call, task, key, true);
        outcome = LARGE_STARTED;
    }
    preparation_free(prepared);
    return outcome;
}

enum large_outcome large_result_obtain(struct call *call, const struct large_task *task, struct result *result,
                                       int64_t *count) {
    return obtain(call, task, NULL, result, count);
}

bool large_result_store(struct call *call, const struct large_task *task, struct slice key, const char *event) {
    struct result result;
    enum large_outcome outcome = obtain(call, task, &key, &result, &(int64_t){0});
    if (outcome == LARGE_DONE)
        result_put_in_place(&result, key, event);
    return outcome != LARGE_DECLINED;
}
