#include "tool/rule_list.h"

#include <stdlib.h>

#include "audit/audit.h"
#include "base/words.h"
#include "tool/queries.h"

/* Terms that this program is too old to know count as an exemption, which is the safe side. */
static void parse_rule(struct listed_rule *listed, const redisReply *fields) {
    struct words words;
    struct text error = {0};
    listed->rule.prefix.bytes = remote_slice(reply_field(fields, "prefix"));
    listed->line = remote_slice(reply_field(fields, "rule"));
    listed->is_exempt = true;
    if (!words_split(&words, listed->line))
        return;
    if (words.count > 1 && rule_parse_terms(words.items + 1, words.count - 1, &listed->rule.terms, &error))
        listed->is_exempt = audit_rule_exempts(&listed->rule);
    words_free(&words);
    text_free(&error);
}

void rule_list_fetch(struct rule_list *list, struct node *node, bool is_needed) {
    rule_list_free(list);
    if (node->info.length && !info_is_ebb(&node->info))
        return;
    remote_send(&node->remote, "EBB RULE LIST");
    const redisReply *reply = remote_read(&node->remote);
    if (!reply || slice_starts_with(remote_slice(reply), SLICE("ERR unknown command")))
        return;
    if (reply->type != REDIS_REPLY_ARRAY) {
        if (is_needed)
            remote_fail_with(&node->remote, "EBB RULE LIST, which tells which keys are pinned,", reply);
        return;
    }
    *list = (struct rule_list){calloc(reply->elements + 1, sizeof *list->items), reply->elements,
                               remote_keep(&node->remote)};
    CHECK(list->items);
    for (size_t i = 0; i < list->count; i++)
        parse_rule(&list->items[i], reply->element[i]);
}

void rule_list_free(struct rule_list *list) {
    free(list->items);
    freeReplyObject(list->reply);
    *list = (struct rule_list){0};
}

const struct listed_rule *rule_list_match(const struct rule_list *list, struct slice key) {
    /* They are in order, so of the prefixes of one key the longest is the last. */
    for (size_t i = list->count; i-- > 0;) {
        if (slice_starts_with(key, list->items[i].rule.prefix.bytes))
            return &list->items[i];
    }
    return NULL;
}

const struct listed_rule *rule_list_difference(const struct rule_list *first, const struct rule_list *second) {
    size_t at = 0, shared = MIN(first->count, second->count);
    while (at < shared && slice_equal(first->items[at].line, second->items[at].line))
        at++;
    if (at == shared)
        return at < first->count ? &first->items[at] : at < second->count ? &second->items[at] : NULL;
    bool is_first = slice_compare(first->items[at].rule.prefix.bytes, second->items[at].rule.prefix.bytes) <= 0;
    return &(is_first ? first : second)->items[at];
}
