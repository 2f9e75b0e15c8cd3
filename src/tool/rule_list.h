/* A server's rules, as EBB RULE LIST gives them. Redis and Valkey have none. */
#pragma once

#include "keyspace/rules/rules.h"
#include "tool/nodes.h"

struct listed_rule {
    struct rule rule;
    struct slice line; /* the prefix and the terms */
    bool is_exempt;
};

/* Start from {0}. */
struct rule_list {
    struct listed_rule *items;
    size_t count;
    redisReply *reply;
};

/* Replaces the list. If Ebb will not show its rules and they are needed, the node's remote fails. */
void rule_list_fetch(struct rule_list *list, struct node *node, bool is_needed);
void rule_list_free(struct rule_list *list);
/* The one that applies to the key, or NULL. */
const struct listed_rule *rule_list_match(const struct rule_list *list, struct slice key);
/* A rule that only one of them has, or NULL. */
const struct listed_rule *rule_list_difference(const struct rule_list *first, const struct rule_list *second);
