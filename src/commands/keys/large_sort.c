/* Short runs are sorted as they are read, and then merged through a heap of their first items. */
#include "commands/keys/large_sort.h"

#include <stdlib.h>

#include "base/number.h"
#include "commands/common/large_result.h"
#include "commands/common/ranks.h"
#include "commands/lists/lists.h"
#include "runtime/long_reply.h"

struct sort_item {
    double score;
    size_t offset, length; /* of its text */
};

/* Lies in one block with its items' texts. */
struct sorted_run {
    size_t next, count;
    struct sort_item items[];
};

struct merge_sort {
    struct computation base;
    struct ranks ranks; /* still to be skipped, and to be given */
    bool descending, alpha, is_read;
    uint64_t cursor;
    struct buffer items, texts; /* of the run that is being read */
    struct buffer heap;         /* of pointers to runs */
};

static struct slice text_in(const char *texts, const struct sort_item *item) {
    return (struct slice){texts + item->offset, item->length};
}

static struct slice first_text(const struct sorted_run *run) {
    return text_in((const char *)(run->items + run->count), &run->items[run->next]);
}

static int order_of(const struct merge_sort *sort, double a, struct slice a_text, double b, struct slice b_text) {
    int order = a != b ? (a > b) - (a < b) : slice_compare(a_text, b_text);
    return sort->descending ? -order : order;
}

static int compare_items(const void *left, const void *right, void *context) {
    const struct merge_sort *sort = context;
    const struct sort_item *a = left, *b = right;
    const char *texts = buffer_slice(&sort->texts).data;
    return order_of(sort, a->score, text_in(texts, a), b->score, text_in(texts, b));
}

static bool comes_first(const struct merge_sort *sort, const struct sorted_run *a, const struct sorted_run *b) {
    return order_of(sort, a->items[a->next].score, first_text(a), b->items[b->next].score, first_text(b)) < 0;
}

static struct sorted_run **runs_of(const struct merge_sort *sort) {
    return (struct sorted_run **)(void *)sort->heap.data;
}

static size_t run_count(const struct merge_sort *sort) {
    return sort->heap.length / sizeof(struct sorted_run *);
}

static void push_run(struct merge_sort *sort, struct sorted_run *run) {
    size_t at = run_count(sort);
    buffer_extend(&sort->heap, sizeof(struct sorted_run *));
    struct sorted_run **runs = runs_of(sort);
    for (; at && comes_first(sort, run, runs[(at - 1) / 2]); at = (at - 1) / 2)
        runs[at] = runs[(at - 1) / 2];
    runs[at] = run;
}

static void drop_first_item(struct merge_sort *sort) {
    struct sorted_run **runs = runs_of(sort), *run = runs[0];
    if (++run->next == run->count) {
        memory_free(sort->heap.memory, run);
        sort->heap.length -= sizeof(struct sorted_run *);
        run = runs[run_count(sort)];
    }
    size_t at = 0, count = run_count(sort);
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && comes_first(sort, runs[child + 1], runs[child]);
        if (!comes_first(sort, runs[child], run))
            break;
        runs[at] = runs[child];
    }
    runs[at] = run;
}

static void read_item(void *context, const struct element *element) {
    struct merge_sort *sort = context;
    struct sort_item item = {.offset = sort->texts.length, .length = element->member.length};
    sort->base.has_failed |= !sort->alpha && !number_parse_double(element->member, &item.score);
    buffer_append(&sort->texts, element->member.data, element->member.length);
    buffer_append(&sort->items, &item, sizeof item);
}

/* Only as many items as LIMIT can reach are kept. */
static void read_run(struct merge_sort *sort, const struct object *source) {
    sort->items.length = sort->texts.length = 0;
    sort->cursor =
        collection_type_of(source)->walk(source, sort->cursor, long_reply_step_elements(source), read_item, sort);
    sort->is_read = !sort->cursor;
    struct sort_item *items = (struct sort_item *)(void *)sort->items.data;
    size_t count = sort->items.length / sizeof *items, text_bytes = 0;
    if (!count)
        return;
    qsort_r(items, count, sizeof *items, compare_items, sort);
    count = MIN(count, sort->ranks.first + sort->ranks.count);
    for (size_t i = 0; i < count; i++)
        text_bytes += items[i].length;
    struct sorted_run *run =
        memory_allocate(sort->heap.memory, MEMORY_FIXED, sizeof *run + count * sizeof *items + text_bytes);
    *run = (struct sorted_run){.count = count};
    char *texts = (char *)(run->items + count), *end = texts;
    for (size_t i = 0; i < count; i++) {
        run->items[i] = (struct sort_item){items[i].score, (size_t)(end - texts), items[i].length};
        end = mempcpy(end, buffer_slice(&sort->texts).data + items[i].offset, items[i].length);
    }
    push_run(sort, run);
}

static bool sort_some(struct computation *base, const struct object *const *sources, struct result *result) {
    struct merge_sort *sort = CONTAINER_OF(base, struct merge_sort, base);
    if (!sort->is_read) {
        read_run(sort, sources[0]);
        return true;
    }
    for (size_t bytes = 0; sort->ranks.count && bytes < LONG_REPLY_STEP_BYTES; drop_first_item(sort)) {
        struct slice text = first_text(runs_of(sort)[0]);
        bytes += text.length + LONG_REPLY_STEP_BYTES / LONG_REPLY_STEP_ELEMENTS;
        if (sort->ranks.first) {
            sort->ranks.first--;
        } else {
            result_add(result, &(struct element){.member = text});
            sort->ranks.count--;
        }
    }
    return sort->ranks.count;
}

static void release(struct computation *base, struct keyspace *keyspace) {
    struct merge_sort *sort = CONTAINER_OF(base, struct merge_sort, base);
    for (size_t i = 0; i < run_count(sort); i++)
        memory_free(keyspace_memory(keyspace), runs_of(sort)[i]);
    buffer_free(&sort->heap);
    buffer_free(&sort->items);
    buffer_free(&sort->texts);
}

bool large_sort_run(struct call *call, const struct plain_sort *plain) {
    struct entry entry;
    if (!keyspace_find(call->keyspace, call->client->db, call->argv[1], FIND_QUIETLY, &entry) ||
        !value_type_of(entry.object)->collection || collection_type_of(entry.object)->has_values)
        return false;
    size_t length = collection_type_of(entry.object)->count(entry.object);
    struct buffer empty = {.memory = call->memory};
    struct merge_sort sort = {.base = {.step = sort_some, .release = release},
                              .ranks = ranks_limited((size_t)MAX(plain->offset, 0), plain->limit, length),
                              .descending = plain->descending,
                              .alpha = plain->alpha,
                              .items = empty,
                              .texts = empty,
                              .heap = empty};
    struct large_task task = {&sort.base, sizeof sort, &(const struct object *){entry.object}, 1, length, TYPE_LIST};
    if (!sort.ranks.count)
        return false;
    if (plain->destination)
        return large_result_store(call, &task, *plain->destination, "sortstore");
    struct result result;
    enum large_outcome outcome = large_result_obtain(call, &task, &result, &(int64_t){0});
    if (outcome == LARGE_DONE) {
        size_t count = list_count(result.object);
        reply_array(call->out, count);
        lists_reply_elements(call, result.object, LIST_HEAD, 0, count);
        result_discard(&result);
    }
    return outcome != LARGE_DECLINED;
}
