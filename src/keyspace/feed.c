#include "keyspace/feed.h"

#include "keyspace/state.h"

void feed_listen(struct keyspace *keyspace, struct feed_listener *listener, unsigned classes) {
    listener->classes = classes;
    if (!classes)
        chain_remove(&listener->link);
    else if (!chain_is_linked(&listener->link))
        chain_append(&keyspace->listeners, &listener->link);
    keyspace->heard_classes = 0;
    CHAIN_EACH (link, &keyspace->listeners)
        keyspace->heard_classes |= CONTAINER_OF(link, struct feed_listener, link)->classes;
}

void feed_publish(struct keyspace *keyspace, const struct change *change) {
    if (!(keyspace->heard_classes & change->class))
        return;
    CHAIN_EACH (link, &keyspace->listeners) {
        struct feed_listener *listener = CONTAINER_OF(link, struct feed_listener, link);
        if (listener->classes & change->class)
            listener->notify(listener, change);
    }
}

void feed_announce(struct keyspace *keyspace, enum change_class class, const char *event, uint32_t db,
                   struct slice key) {
    if (UNLIKELY(keyspace->heard_classes & class))
        feed_publish(keyspace, &(struct change){.class = class, .event = event, .db = db, .key = key});
}
