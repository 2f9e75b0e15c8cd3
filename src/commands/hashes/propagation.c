#include "commands/hashes/propagation.h"

#include "base/number.h"
#include "commands/common/deadline.h"
#include "types/collection.h"

struct propagated_hash {
    struct call *call;
    struct slice key;
};

static void propagate_field(void *context, const struct element *field) {
    const struct propagated_hash *whole = context;
    char digits[NUMBER_INTEGER_SIZE];
    call_propagate(whole->call, (struct slice[]){SLICE("HSET"), whole->key, field->member, field->value}, 4);
    if (field->deadline_ms == NO_DEADLINE)
        return;
    struct slice argv[] = {SLICE("HPEXPIREAT"), whole->key, deadline_format(whole->call, field->deadline_ms, digits),
                           SLICE("FIELDS"),     SLICE("1"), field->member};
    call_propagate(whole->call, argv, COUNT_OF(argv));
}

void hashes_propagate_whole(struct call *call, const struct object *hash) {
    struct propagated_hash whole = {call, object_key(hash)};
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
