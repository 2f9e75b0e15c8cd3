#include "commands/hashes/propagation.h"

#include "base/number.h"
#include "commands/common/deadline.h"
#include "commands/hashes/deadlines.h"
#include "types/collection.h"
#include "types/members/members.h"

struct propagated_hash {
    struct call *call;
    struct slice key;
    const struct object *object;
};

static void propagate_field(void *context, const struct element *field) {
    const struct propagated_hash *whole = context;
    enum object_type type = object_type(whole->object);
    const struct timed_family *family = timed_family_of(type);
    char digits[NUMBER_DOUBLE_SIZE];
    struct slice put[] = {slice_of(family->put_command), whole->key, field->member, field->value};
    if (type == TYPE_ZSET) {
        put[2] = number_format_double(digits, field->score);
        put[3] = field->member;
    }
    call_propagate(whole->call, put, type == TYPE_SET ? 3 : 4);
    int64_t deadline_ms = type == TYPE_HASH ? field->deadline_ms : members_deadline(whole->object, field->member);
    if (deadline_ms == NO_DEADLINE)
        return;
    struct slice argv[] = {
        slice_of(family->expire_command), whole->key, deadline_format(whole->call, deadline_ms, digits),
        slice_of(family->list_word),      SLICE("1"), field->member};
    call_propagate(whole->call, argv, COUNT_OF(argv));
}

void hashes_propagate_whole(struct call *call, const struct object *hash) {
    struct propagated_hash whole = {call, object_key(hash), hash};
    call_propagate(call, (struct slice[]){SLICE("DEL"), whole.key}, 2);
    uint64_t cursor = 0;
    do
        cursor = collection_type_of(hash)->walk(hash, cursor, COLLECTION_BATCH_MAX, propagate_field, &whole);
    while (cursor);
    char digits[NUMBER_INTEGER_SIZE];
    if (object_has_deadline(hash))
        call_propagate(
            call, (struct slice[]){SLICE("PEXPIREAT"), whole.key, deadline_format(call, object_deadline(hash), digits)},
            3);
}
