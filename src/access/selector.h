/* One set of commands, keys, channels and databases. A request is allowed if one selector allows the whole of it. */
#pragma once

#include "memory/buffer.h"
#include "runtime/rights.h"

enum {
    SELECTOR_RULES_MAX = 10000 /* of each of the four kinds */
};

enum acl_rule_kind {
    ACL_PREFIX, /* a pattern whose only special character is its last, a star */
    ACL_PATTERN,
    ACL_CATEGORY,
    ACL_COMMAND,
    ACL_FIRST_ARGUMENT, /* as in +select|0 */
};

/* They lie one after another in a buffer, in the order in which they were given. */
struct acl_rule {
    uint32_t length; /* of the text */
    uint16_t target; /* a category's bit, or a command's index */
    uint8_t kind;
    uint8_t grant; /* for a key, its enum key_right bits; for a command, whether it is allowed */
    char text[];
};

struct acl_rules {
    struct buffer bytes;
    uint32_t count;
    bool has_all; /* for commands, before the rules apply; the others then have no rules */
};

enum command_grant {
    GRANT_NONE,
    GRANT_WHOLE,
    GRANT_BY_FIRST_ARGUMENT
};

struct selector {
    struct acl_rules commands, keys, channels;
    struct buffer databases; /* of uint32_t, sorted */
    bool has_all_databases;
    struct buffer grants; /* an enum command_grant for each command's index, by selector_compile */
};

/* With every database, and nothing else. */
void selector_init(struct selector *selector, struct memory *memory, bool has_all_channels);
void selector_copy(struct selector *copy, const struct selector *original);
void selector_free(struct selector *selector);
/* Returns NULL, or Redis's reason why the rule is wrong. */
const char *selector_apply(struct selector *selector, const struct command_table *table, struct slice rule);
/* Call after the last rule, and before the first question. */
void selector_compile(struct selector *selector, const struct command_table *table);
bool selector_is_unlimited(const struct selector *selector);

bool selector_allows_command(const struct selector *selector, const struct command *command, const struct slice *argv,
                             size_t argc);
bool selector_allows_key(const struct selector *selector, struct slice key, unsigned rights);
bool selector_allows_prefix(const struct selector *selector, struct slice prefix, unsigned rights);
/* Appends slices of its own bytes. */
void selector_list_key_patterns(const struct selector *selector, struct buffer *patterns);
/* A pattern to subscribe to must be one of the selector's own, letter for letter. */
bool selector_allows_channel(const struct selector *selector, struct slice channel, bool is_pattern);
/* `db` may be RIGHTS_EVERY_DB. */
bool selector_allows_database(const struct selector *selector, uint32_t db);

/* As ACL GETUSER shows each part. */
void selector_describe_commands(const struct selector *selector, struct text *to);
void selector_describe_keys(const struct selector *selector, struct text *to);
void selector_describe_channels(const struct selector *selector, struct text *to);
void selector_describe_databases(const struct selector *selector, struct text *to);
/* Rules that make it again. */
void selector_describe(const struct selector *selector, struct text *to);

/* Whether it would not be one word in an ACL file. */
bool acl_has_space(struct slice word);

/* The enum key_right bits that these enum key_flag bits call for. */
static inline unsigned acl_rights_needed(unsigned flags) {
    return (flags & KEY_ACCESS ? RIGHT_READ : 0) | (flags & (KEY_UPDATE | KEY_INSERT | KEY_DELETE) ? RIGHT_WRITE : 0);
}

static inline struct slice acl_rule_text(const struct acl_rule *rule) {
    return (struct slice){rule->text, rule->length};
}

static inline struct acl_rule *acl_rule_first(const struct acl_rules *rules) {
    return rules->count ? (struct acl_rule *)(void *)rules->bytes.data : NULL;
}

static inline size_t acl_rule_size(size_t length) {
    return round_up(sizeof(struct acl_rule) + length, _Alignof(struct acl_rule));
}

static inline struct acl_rule *acl_rule_after(const struct acl_rules *rules, const struct acl_rule *rule) {
    size_t offset = (size_t)((const char *)rule - rules->bytes.data) + acl_rule_size(rule->length);
    return offset < rules->bytes.length ? (struct acl_rule *)(void *)(rules->bytes.data + offset) : NULL;
}

#define ACL_RULES_EACH(rule, rules) \
    for (struct acl_rule *rule = acl_rule_first(rules); (rule); (rule) = acl_rule_after(rules, rule))
