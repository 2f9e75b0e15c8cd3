#include "runtime/notifications.h"

#include "base/number.h"
#include "base/option.h"
#include "keyspace/feed.h"
#include "memory/buffer.h"
#include "runtime/module.h"
#include "runtime/pubsub.h"

/* Settings other than the feed's classes. Modules have a letter, which is only kept. */
enum {
    NOTIFY_MODULE = 1 << 25,
    NOTIFY_KEYSPACE = 1 << 26,
    NOTIFY_KEYEVENT = 1 << 27,
    NOTIFY_CLASSES = NOTIFY_MODULE - 1,
};

/* In the order in which they are shown. */
static const struct {
    char letter;
    unsigned flags;
} letters[] = {
    {'A', CHANGE_ANY_WRITE | NOTIFY_MODULE},
    {'g', CHANGE_GENERIC},
    {'$', CHANGE_STRING},
    {'l', CHANGE_LIST},
    {'s', CHANGE_SET},
    {'h', CHANGE_HASH},
    {'z', CHANGE_ZSET},
    {'x', CHANGE_EXPIRED},
    {'e', CHANGE_EVICTED},
    {'t', CHANGE_STREAM},
    {'d', NOTIFY_MODULE},
    {'n', CHANGE_NEW},
    {'K', NOTIFY_KEYSPACE},
    {'E', NOTIFY_KEYEVENT},
    {'m', CHANGE_MISSED},
};

struct notifications {
    struct module module;
    struct task refreshing;
    struct feed_listener listener;
    unsigned flags;
};

static void publish(struct instance *instance, struct slice prefix, const struct change *change, struct slice subject,
                    struct slice message) {
    char digits[NUMBER_INTEGER_SIZE];
    const struct slice parts[] = {prefix, number_format_integer(digits, change->db), SLICE("__:"), subject};
    struct buffer channel = {.memory = instance->memory};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buffer_append(&channel, parts[i].data, parts[i].length);
    pubsub_announce(instance->pubsub, change, buffer_slice(&channel), message);
    buffer_free(&channel);
}

static void notify(struct feed_listener *listener, const struct change *change) {
    const struct notifications *notifications = CONTAINER_OF(listener, struct notifications, listener);
    struct slice event = slice_of(change->event);
    if (slice_equal(event, SLICE(CHANGE_UNNAMED)))
        return;
    if (notifications->flags & NOTIFY_KEYSPACE)
        publish(notifications->module.instance, SLICE("__keyspace@"), change, change->key, event);
    if (notifications->flags & NOTIFY_KEYEVENT)
        publish(notifications->module.instance, SLICE("__keyevent@"), change, event, change->key);
}

/* The feed is heard only while someone could get a notification. */
static void refresh(struct task *task) {
    struct notifications *notifications = CONTAINER_OF(task, struct notifications, refreshing);
    struct instance *instance = notifications->module.instance;
    bool heard = notifications->flags & (NOTIFY_KEYSPACE | NOTIFY_KEYEVENT) && pubsub_has_audience(instance->pubsub);
    feed_listen(instance->keyspace, &notifications->listener, heard ? notifications->flags & NOTIFY_CLASSES : 0);
}

static unsigned flags_of(char letter) {
    for (size_t i = 0; i < COUNT_OF(letters); i++) {
        if (letters[i].letter == letter)
            return letters[i].flags;
    }
    return 0;
}

static bool parse_events(void *owner, const struct slice *words, size_t count, struct text *error) {
    struct notifications *notifications = owner;
    unsigned flags = 0;
    for (size_t i = 0; count > 0 && i < words[0].length; i++) {
        unsigned more = flags_of(words[0].data[i]);
        if (!more)
            return text_fail(error, "Invalid event class character. Use 'Ag$lshzxeKEtmdn'.");
        flags |= more;
    }
    notifications->flags = flags;
    refresh(&notifications->refreshing);
    return true;
}

static void format_events(void *owner, struct text *to) {
    unsigned left = ((const struct notifications *)owner)->flags;
    for (size_t i = 0; i < COUNT_OF(letters); i++) {
        if ((left & letters[i].flags) == letters[i].flags) {
            text_append(to, (struct slice){&letters[i].letter, 1});
            left &= ~letters[i].flags;
        }
    }
}

static const struct option_row option_rows[] = {
    {.name = "notify-keyspace-events",
     .type = OPTION_CUSTOM,
     .initial = "",
     .help = "Which changes are published, in Redis's letters: K or E for the channels, and any of Ag$lshztxemn.",
     .parse = parse_events,
     .format = format_events},
};

static void destroy(struct service *service) {
    struct notifications *notifications = module_of(service);
    feed_listen(notifications->module.instance->keyspace, &notifications->listener, 0);
    pubsub_watch_audience(notifications->module.instance->pubsub, NULL);
    module_free(service);
}

void notifications_install(struct instance *instance) {
    struct notifications *notifications =
        module_create(instance, sizeof *notifications, (struct service){.destroy = destroy});
    notifications->listener.notify = notify;
    notifications->refreshing.run = refresh;
    pubsub_watch_audience(instance->pubsub, &notifications->refreshing);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), notifications);
}
