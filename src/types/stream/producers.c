#include "types/stream/producers.h"

#include "types/stream/garbage.h"

enum {
    IIDS_TIDIED_AT_ONCE = 32
};

struct stream_iid {
    struct stream_named named;
    struct stream_id id;
};

bool stream_producers_find(const struct pages *stream, struct slice producer, struct slice iid, uint64_t cutoff_ms,
                           struct stream_id *id) {
    uint32_t page = stream_names_find(stream, &stream_extras(stream)->producers, producer);
    if (page)
        page = stream_names_find(stream, &((const struct stream_producer *)pages_read(stream, page))->iids, iid);
    if (page)
        *id = ((const struct stream_iid *)pages_read(stream, page))->id;
    return page && id->ms >= cutoff_ms;
}

static void forget(struct pages *stream, struct stream_producer *producer, uint32_t page) {
    struct stream_iid_link link = {((const struct stream_iid *)pages_read(stream, page))->id, page};
    stream_tree_remove(stream, &producer->by_id, &link);
    stream_names_remove(stream, &producer->iids, page);
}

static const struct stream_iid_link *oldest(const struct pages *stream, const struct stream_producer *producer) {
    struct stream_spot spot;
    return stream_tree_first(stream, &producer->by_id, &spot);
}

static struct stream_producer *open_producer(struct pages *stream, struct slice name) {
    struct stream_tree *producers = &stream_writable_extras(stream)->producers;
    uint32_t page = stream_names_find(stream, producers, name);
    if (page)
        return pages_write(stream, page);
    struct stream_producer producer = {.named = {.size = sizeof producer, .tree_count = 2},
                                       .iids.shape = STREAM_TREE_NAMES,
                                       .by_id.shape = STREAM_TREE_TRIPLES};
    return stream_names_add(stream, producers, name, &producer);
}

void stream_producers_record(struct pages *stream, struct slice name, struct slice iid, struct stream_id id) {
    struct stream_producer *producer = open_producer(stream, name);
    uint32_t old = stream_names_find(stream, &producer->iids, iid);
    if (old)
        forget(stream, producer, old);
    else if (producer->iids.count >= stream_extras(stream)->idmp_limit)
        forget(stream, producer, (uint32_t)oldest(stream, producer)->page);
    const struct stream_iid *added =
        stream_names_add(stream, &producer->iids, iid, &(struct stream_iid){{.size = sizeof *added}, id});
    stream_tree_insert(stream, &producer->by_id, &(struct stream_iid_link){id, added->named.page});
    stream_writable_extras(stream)->iids_added++;
}

void stream_producers_tidy(struct pages *stream, uint64_t cutoff_ms) {
    if (!stream_extras(stream)->producers.count)
        return;
    struct stream_extras *extras = stream_writable_extras(stream);
    struct stream_spot spot;
    const struct stream_name_link *link = stream_tree_seek(
        stream, &extras->producers, &(struct stream_name_link){extras->tidied_hash, UINT64_MAX}, SEEK_AFTER, &spot);
    if (!link)
        link = stream_tree_first(stream, &extras->producers, &spot);
    extras->tidied_hash = link->hash;
    struct stream_producer *producer = pages_write(stream, (uint32_t)link->page);
    for (size_t i = 0; i < IIDS_TIDIED_AT_ONCE && producer->iids.count && oldest(stream, producer)->id.ms < cutoff_ms;
         i++)
        forget(stream, producer, (uint32_t)oldest(stream, producer)->page);
    if (!producer->iids.count)
        stream_names_remove(stream, &extras->producers, producer->named.page);
}

void stream_producers_clear(struct pages *stream) {
    struct stream_extras *extras = stream_writable_extras(stream);
    stream_garbage_add(stream, extras->producers);
    extras->producers = (struct stream_tree){.shape = STREAM_TREE_NAMES};
}

void stream_producers_count(const struct pages *stream, uint64_t cutoff_ms, uint64_t *producers, uint64_t *iids) {
    *producers = *iids = 0;
    struct stream_spot spot, iid_spot;
    STREAM_TREE_EACH (struct stream_name_link, link, stream, &stream_extras(stream)->producers, &spot) {
        const struct stream_producer *producer = pages_read(stream, (uint32_t)link->page);
        uint64_t count = producer->iids.count;
        STREAM_TREE_EACH (struct stream_iid_link, iid, stream, &producer->by_id, &iid_spot) {
            if (iid->id.ms >= cutoff_ms)
                break;
            count--;
        }
        *producers += count > 0;
        *iids += count;
    }
}
