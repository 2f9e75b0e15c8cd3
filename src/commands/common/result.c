#include "commands/common/result.h"

#include "keyspace/room.h"
#include "runtime/quota_check.h"
#include "types/value.h"

static const struct {
    enum change_class class;
    size_t element_overhead_bytes;
} traits[TYPE_COUNT] = {[TYPE_LIST] = {CHANGE_LIST, 4}, [TYPE_SET] = {CHANGE_SET, 8}, [TYPE_ZSET] = {CHANGE_ZSET, 28}};

static struct result create(struct call *call, enum object_type type, struct slice key, size_t granted_bytes) {
    return (struct result){call, call->keyspace, object_create(call->memory, type, key, 0, NO_DEADLINE), granted_bytes,
                           0};
}

struct result result_for_reply(struct call *call, enum object_type type) {
    return create(call, type, SLICE(""), SIZE_MAX);
}

struct result result_unbounded(struct call *call, enum object_type type, struct slice key) {
    return create(call, type, key, SIZE_MAX);
}

void result_discard(struct result *result) {
    keyspace_discard(result->keyspace, result->object);
}

void result_add(struct result *result, const struct element *element) {
    struct memory *memory = keyspace_memory(result->keyspace);
    size_t length = element->member.length;
    size_t bytes =
        length + MIN(length / 8, MEMORY_PAGE_BYTES) + traits[object_type(result->object)].element_overhead_bytes;
    if (result->missing_bytes || (room_free_bytes(result->keyspace) < bytes + MEMORY_PAGE_BYTES &&
                                  value_bytes(memory, result->object) + bytes > result->granted_bytes))
        result->missing_bytes += bytes;
    else
        collection_type_of(result->object)->add(memory, &result->object, element);
}

void result_put_in_place(struct result *result, struct slice key, const char *event) {
    struct call *call = result->call;
    size_t count = collection_type_of(result->object)->count(result->object);
    enum change_class class = traits[object_type(result->object)].class;
    struct entry entry;
    bool existed = call_find_key(call, key, &entry);
    if (count > 0 && !quota_allow_value(call, &entry, result->object, NULL)) {
        result_discard(result);
        return;
    }
    if (count > 0) {
        keyspace_store(call->keyspace, &entry, result->object);
        call_changed(call, class, event, key);
    } else {
        result_discard(result);
        if (existed) {
            keyspace_delete(call->keyspace, &entry);
            call_changed(call, CHANGE_GENERIC, "del", key);
        }
    }
    reply_integer(call->out, (int64_t)count);
}

void result_store(struct call *call, struct slice key, enum object_type type, const char *event, result_builder *build,
                  void *context) {
    /* Any write may take a page more than its arguments. */
    size_t granted_bytes = MEMORY_PAGE_BYTES;
    for (;;) {
        struct result result = create(call, type, key, granted_bytes);
        bool built = build(&result, context);
        if (built && !result.missing_bytes) {
            result_put_in_place(&result, key, event);
            return;
        }
        size_t needed_bytes = value_bytes(call->memory, result.object) + result.missing_bytes + MEMORY_PAGE_BYTES;
        granted_bytes = MAX(needed_bytes, granted_bytes + granted_bytes / 4);
        result_discard(&result);
        if (!built || !call_make_room(call, granted_bytes))
            return;
    }
}
