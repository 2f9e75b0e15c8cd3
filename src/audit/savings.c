/*
 * Training a dictionary would take too long here. Instead the samples are compressed together, twice: without their
 * last quarter and with it. The difference is what that quarter takes when the rest serves as its dictionary.
 */
#include "audit/savings.h"

#include "keyspace/compression/codec.h"

enum {
    KEY_MIN_BYTES = 120,
    VALUE_MIN_BYTES = 80,
    KEY_OVERHEAD_BYTES = 24,
    FRAME_OVERHEAD_BYTES = 12,
    SAMPLES_MIN = 4,
};

static struct slice first_part(struct slice name, size_t within) {
    size_t end = MIN(name.length, AUDIT_PREFIX_BYTES);
    const char *colon = memchr(name.data + within, ':', end - within);
    return (struct slice){name.data, colon ? (size_t)(colon + 1 - name.data) : within};
}

/* Keeps the heaviest prefixes: a key of any other wears one of them down. */
struct savings_group *savings_note_key(struct savings *savings, struct slice name, size_t within, uint64_t bytes) {
    if (bytes < KEY_MIN_BYTES + name.length)
        return NULL;
    struct slice prefix = first_part(name, within);
    struct savings_group *group = savings->groups, *vacant = NULL;
    for (; group < savings->groups + AUDIT_SAVINGS; group++) {
        if (group->bytes && slice_equal(audit_prefix_slice(&group->prefix), prefix))
            break;
        vacant = !vacant && group->weight <= 0 ? group : vacant;
    }
    if (group == savings->groups + AUDIT_SAVINGS) {
        if (!vacant) {
            savings->groups[savings->hand++ % AUDIT_SAVINGS].weight -= (int64_t)bytes;
            return NULL;
        }
        *(group = vacant) = (struct savings_group){.prefix.length = (uint8_t)prefix.length};
        memcpy(group->prefix.bytes, prefix.data, prefix.length);
    }
    group->weight += (int64_t)bytes;
    group->bytes += bytes;
    /* A prefix has to show that it has a few keys, or one with a prefix for each key would have all its values read. */
    return group->is_judged || group->bytes == bytes ? NULL : group;
}

static void judge(struct savings_group *group, const char *pool) {
    group->is_judged = true;
    if (group->sample_count < SAMPLES_MIN)
        return;
    struct codec *codec = codec_create();
    ZSTD_CCtx *encoder = codec_create_encoder(SLICE(""), CODEC_NORMAL);
    size_t head_bytes = group->sample_bytes / 4 * 3;
    size_t head_size = codec_compress(codec, encoder, (struct slice){pool, head_bytes}).length;
    size_t size = codec_compress(codec, encoder, (struct slice){pool, group->sample_bytes}).length;
    ZSTD_freeCCtx(encoder);
    codec_destroy(codec);
    size_t stored_bytes = 4 * (size - MIN(size, head_size)) + group->sample_count * FRAME_OVERHEAD_BYTES;
    size_t whole_bytes = group->sample_bytes + group->name_bytes + group->sample_count * KEY_OVERHEAD_BYTES;
    if (size && head_size && stored_bytes < group->sample_bytes - group->sample_bytes / 8)
        group->share = (float)(group->sample_bytes - stored_bytes) / (float)whole_bytes;
}

static char *pool_of(const struct savings *savings, char *pools, const struct savings_group *group) {
    return pools + (group - savings->groups) * SAVINGS_POOL_BYTES;
}

void savings_add_sample(struct savings *savings, char *pools, struct savings_group *group, size_t name_bytes,
                        struct slice value) {
    size_t length = MIN(value.length, SAVINGS_SAMPLE_MAX_BYTES);
    if (length < VALUE_MIN_BYTES)
        return;
    char *pool = pool_of(savings, pools, group);
    memcpy(pool + group->sample_bytes, value.data + (value.length - length) / 2, length);
    group->sample_bytes += length;
    group->name_bytes += name_bytes;
    group->sample_count++;
    if (group->sample_bytes + SAVINGS_SAMPLE_MAX_BYTES > SAVINGS_POOL_BYTES)
        judge(group, pool);
}

size_t savings_list(struct savings *savings, char *pools, struct saving_row rows[AUDIT_SAVINGS]) {
    size_t count = 0;
    for (struct savings_group *group = savings->groups; group < savings->groups + AUDIT_SAVINGS; group++) {
        if (!group->is_judged)
            judge(group, pool_of(savings, pools, group));
        if (group->sample_count < SAMPLES_MIN)
            continue;
        struct saving_row row = {group->prefix, group->bytes, (uint64_t)((double)group->bytes * group->share)};
        size_t at = count++;
        for (; at > 0 && rows[at - 1].saved_bytes < row.saved_bytes; at--)
            rows[at] = rows[at - 1];
        rows[at] = row;
    }
    return count;
}
