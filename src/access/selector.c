#include "access/selector.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/glob.h"
#include "base/number.h"

#define SYNTAX_ERROR "Syntax error"
#define UNKNOWN_NAME "Unknown command or category name in ACL"
#define TOO_MANY "There can be at most 10000 rules of one kind"

enum {
    BOTH_RIGHTS = RIGHT_READ | RIGHT_WRITE,
    FIRST_ARGUMENT_MAX_BYTES = 256,
};

bool acl_has_space(struct slice word) {
    for (size_t i = 0; i < word.length; i++) {
        if (!word.data[i] || isspace((unsigned char)word.data[i]))
            return true;
    }
    return false;
}

static struct slice after(struct slice text, size_t count) {
    return (struct slice){text.data + count, text.length - count};
}

static bool equal_in_any_case(struct slice a, struct slice b) {
    return a.length == b.length && strncasecmp(a.data, b.data, a.length) == 0;
}

static void reset(struct acl_rules *rules, bool has_all) {
    buffer_free(&rules->bytes);
    rules->count = 0;
    rules->has_all = has_all;
}

static struct acl_rule *append(struct acl_rules *rules, const struct acl_rule *head, struct slice text) {
    struct acl_rule *rule = buffer_extend(&rules->bytes, acl_rule_size(text.length));
    *rule = *head;
    rule->length = (uint32_t)text.length;
    memcpy(rule->text, text.data, text.length);
    rules->count++;
    return rule;
}

void selector_init(struct selector *selector, struct memory *memory, bool has_all_channels) {
    *selector = (struct selector){.commands.bytes.memory = memory,
                                  .keys.bytes.memory = memory,
                                  .channels = {.bytes.memory = memory, .has_all = has_all_channels},
                                  .databases.memory = memory,
                                  .has_all_databases = true,
                                  .grants.memory = memory};
}

static void own_bytes(struct buffer *buffer) {
    struct slice bytes = buffer_slice(buffer);
    *buffer = (struct buffer){.memory = buffer->memory};
    buffer_append(buffer, bytes.data, bytes.length);
}

static void each_buffer(struct selector *selector, void (*visit)(struct buffer *buffer)) {
    visit(&selector->commands.bytes);
    visit(&selector->keys.bytes);
    visit(&selector->channels.bytes);
    visit(&selector->databases);
    visit(&selector->grants);
}

void selector_copy(struct selector *copy, const struct selector *original) {
    *copy = *original;
    each_buffer(copy, own_bytes);
}

void selector_free(struct selector *selector) {
    each_buffer(selector, buffer_free);
}

static enum acl_rule_kind kind_of_pattern(struct slice pattern) {
    size_t plain = glob_literal_prefix(pattern).length;
    return plain + 1 == pattern.length && pattern.data[plain] == '*' ? ACL_PREFIX : ACL_PATTERN;
}

static const char *add_pattern(struct acl_rules *rules, struct slice pattern, unsigned rights) {
    if (acl_has_space(pattern))
        return SYNTAX_ERROR;
    if (pattern.length > GLOB_MAX_BYTES || !glob_is_within_limits(pattern))
        return "The pattern is too long";
    ACL_RULES_EACH (rule, rules) {
        if (slice_equal(acl_rule_text(rule), pattern)) {
            rule->grant |= rights;
            return NULL;
        }
    }
    if (rules->count == SELECTOR_RULES_MAX)
        return TOO_MANY;
    append(rules, &(struct acl_rule){.kind = kind_of_pattern(pattern), .grant = (uint8_t)rights}, pattern);
    return NULL;
}

/* "~pattern", or "%RW~pattern" with either letter or both. */
static const char *add_keys(struct acl_rules *keys, struct slice rule) {
    if (keys->has_all)
        return "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have any "
               "effect. Try 'resetkeys' to start with an empty list of patterns";
    struct slice letters = slice_cut(&rule, '~');
    unsigned rights = letters.length ? 0 : BOTH_RIGHTS;
    for (size_t i = 1; i < letters.length; i++) {
        int letter = toupper((unsigned char)letters.data[i]);
        unsigned right = letter == 'R' ? RIGHT_READ : letter == 'W' ? RIGHT_WRITE : 0;
        if (!right || rights & right)
            return SYNTAX_ERROR;
        rights |= right;
    }
    return rights ? add_pattern(keys, rule, rights) : SYNTAX_ERROR;
}

static const char *add_channels(struct acl_rules *channels, struct slice pattern) {
    if (channels->has_all)
        return "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not have any "
               "effect. Try 'resetchannels' to start with an empty list of channels";
    return add_pattern(channels, pattern, 0);
}

/* A rule for "config" makes those for "config|get" needless, as well as earlier ones for itself. */
static bool supersedes(struct slice name, struct slice earlier) {
    return earlier.length >= name.length && strncasecmp(earlier.data, name.data, name.length) == 0 &&
           (earlier.length == name.length || earlier.data[name.length] == '|');
}

static const char *add_command_rule(struct acl_rules *rules, const struct acl_rule *head, struct slice name) {
    size_t kept_bytes = 0;
    for (size_t at = 0, size; at < rules->bytes.length; at += size) {
        const struct acl_rule *rule = (const void *)(rules->bytes.data + at);
        size = acl_rule_size(rule->length);
        if (supersedes(name, acl_rule_text(rule))) {
            rules->count--;
            continue;
        }
        memmove(rules->bytes.data + kept_bytes, rule, size);
        kept_bytes += size;
    }
    rules->bytes.length = kept_bytes;
    if (rules->count == SELECTOR_RULES_MAX)
        return TOO_MANY;
    struct acl_rule *rule = append(rules, head, name);
    for (size_t i = 0; i < name.length; i++)
        rule->text[i] = (char)tolower((unsigned char)rule->text[i]);
    return NULL;
}

static const char *add_category(struct acl_rules *rules, struct slice name, bool allows) {
    int category = command_category_named(after(name, 1));
    if (category < 0)
        return UNKNOWN_NAME;
    return add_command_rule(rules, &(struct acl_rule){0, (uint16_t)category, ACL_CATEGORY, allows}, name);
}

static const char *add_command(struct acl_rules *rules, const struct command_table *table, struct slice name,
                               bool allows) {
    struct slice rest = name, head = slice_cut(&rest, '|');
    const struct command *command = command_table_find_real(table, head);
    enum acl_rule_kind kind = ACL_COMMAND;
    if (!command)
        return UNKNOWN_NAME;
    if (head.length < name.length) {
        if (allows && !rest.length)
            return SYNTAX_ERROR;
        struct slice second = slice_cut(&rest, '|');
        const struct command *subcommand = command_find_subcommand(command, second);
        if (head.length + 1 + second.length < name.length)
            return allows && subcommand ? "Allowing first-arg of a subcommand is not supported" : UNKNOWN_NAME;
        /* Redis's DEBUG has no subcommands, so rules that were written for it may name any first argument. */
        bool takes_any = !command->subcommands || slice_is(command->word, "debug");
        if (!subcommand && !(takes_any && allows))
            return UNKNOWN_NAME;
        if (acl_has_space(second) || second.length > FIRST_ARGUMENT_MAX_BYTES)
            return SYNTAX_ERROR;
        kind = subcommand ? ACL_COMMAND : ACL_FIRST_ARGUMENT;
        command = subcommand ? subcommand : command;
    }
    return add_command_rule(rules, &(struct acl_rule){0, (uint16_t)command->index, kind, allows}, name);
}

static int compare_databases(const void *first, const void *second) {
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    return (a > b) - (a < b);
}

static void reset_databases(struct selector *selector, bool has_all) {
    buffer_free(&selector->databases);
    selector->has_all_databases = has_all;
}

static const char *set_databases(struct selector *selector, struct slice list) {
    struct buffer *databases = &selector->databases;
    reset_databases(selector, false);
    if (!list.length || list.data[list.length - 1] == ',')
        return SYNTAX_ERROR;
    size_t count = 0, kept = 1;
    for (; list.length; count++) {
        int64_t number;
        if (!number_parse_integer(slice_cut(&list, ','), &number))
            return SYNTAX_ERROR;
        if (number < 0 || number > INT32_MAX)
            return "The provided database ID is out of range";
        if (count == SELECTOR_RULES_MAX)
            return TOO_MANY;
        buffer_append(databases, &(uint32_t){(uint32_t)number}, sizeof(uint32_t));
    }
    uint32_t *numbers = (uint32_t *)(void *)databases->data;
    qsort(numbers, count, sizeof *numbers, compare_databases);
    for (size_t i = 1; i < count; i++) {
        if (numbers[i] != numbers[kept - 1])
            numbers[kept++] = numbers[i];
    }
    databases->length = kept * sizeof *numbers;
    return NULL;
}

static bool apply_keyword(struct selector *selector, struct slice rule) {
    if (slice_is(rule, "allkeys") || slice_is(rule, "~*") || slice_is(rule, "resetkeys"))
        reset(&selector->keys, !slice_is(rule, "resetkeys"));
    else if (slice_is(rule, "allchannels") || slice_is(rule, "&*") || slice_is(rule, "resetchannels"))
        reset(&selector->channels, !slice_is(rule, "resetchannels"));
    else if (slice_is(rule, "allcommands") || slice_is(rule, "+@all"))
        reset(&selector->commands, true);
    else if (slice_is(rule, "nocommands") || slice_is(rule, "-@all"))
        reset(&selector->commands, false);
    else if (slice_is(rule, "alldbs") || slice_is(rule, "resetdbs"))
        reset_databases(selector, slice_is(rule, "alldbs"));
    else
        return false;
    return true;
}

const char *selector_apply(struct selector *selector, const struct command_table *table, struct slice rule) {
    if (apply_keyword(selector, rule))
        return NULL;
    switch (rule.length ? rule.data[0] : '\0') {
    case '~':
    case '%':
        return add_keys(&selector->keys, rule);
    case '&':
        return add_channels(&selector->channels, after(rule, 1));
    case '+':
    case '-':
        if (rule.length > 1 && rule.data[1] == '@')
            return add_category(&selector->commands, after(rule, 1), rule.data[0] == '+');
        return add_command(&selector->commands, table, after(rule, 1), rule.data[0] == '+');
    default:
        return slice_is((struct slice){rule.data, MIN(rule.length, 3)}, "db=") ? set_databases(selector, after(rule, 3))
                                                                               : SYNTAX_ERROR;
    }
}

static bool covers(const struct acl_rule *rule, const struct command *command) {
    if (rule->kind == ACL_CATEGORY)
        return command->categories >> rule->target & 1;
    return rule->target == command->index || (command->parent && rule->target == command->parent->index);
}

void selector_compile(struct selector *selector, const struct command_table *table) {
    buffer_free(&selector->grants);
    uint8_t *grants = buffer_extend(&selector->grants, command_table_count(table));
    for (const struct command *command = command_table_first(table); command; command = command_after(command)) {
        enum command_grant grant = selector->commands.has_all ? GRANT_WHOLE : GRANT_NONE;
        ACL_RULES_EACH (rule, &selector->commands) {
            if (!covers(rule, command))
                continue;
            if (rule->kind != ACL_FIRST_ARGUMENT)
                grant = rule->grant ? GRANT_WHOLE : GRANT_NONE;
            else if (grant == GRANT_NONE)
                grant = GRANT_BY_FIRST_ARGUMENT;
        }
        grants[command->index] = command->row.flags & COMMAND_NO_AUTH ? GRANT_WHOLE : grant;
    }
}

bool selector_is_unlimited(const struct selector *selector) {
    return selector->commands.has_all && !selector->commands.count && selector->keys.has_all &&
           selector->channels.has_all && selector->has_all_databases;
}

bool selector_allows_command(const struct selector *selector, const struct command *command, const struct slice *argv,
                             size_t argc) {
    enum command_grant grant = (uint8_t)selector->grants.data[command->index];
    if (grant != GRANT_BY_FIRST_ARGUMENT || argc < 2)
        return grant == GRANT_WHOLE;
    bool is_allowed = false;
    ACL_RULES_EACH (rule, &selector->commands) {
        if (!covers(rule, command))
            continue;
        struct slice argument = acl_rule_text(rule);
        slice_cut(&argument, '|');
        if (rule->kind != ACL_FIRST_ARGUMENT)
            is_allowed = rule->grant;
        else if (equal_in_any_case(argument, argv[1]))
            is_allowed = true;
    }
    return is_allowed;
}

static inline bool matches(const struct acl_rule *rule, struct slice name) {
    if (rule->kind == ACL_PREFIX)
        return slice_starts_with(name, (struct slice){rule->text, rule->length - 1});
    return glob_match(acl_rule_text(rule), name, false);
}

bool selector_allows_key(const struct selector *selector, struct slice key, unsigned rights) {
    ACL_RULES_EACH (rule, &selector->keys) {
        if ((rule->grant & rights) == rights && matches(rule, key))
            return true;
    }
    return selector->keys.has_all;
}

bool selector_allows_prefix(const struct selector *selector, struct slice prefix, unsigned rights) {
    ACL_RULES_EACH (rule, &selector->keys) {
        if ((rule->grant & rights) == rights && glob_ends_with_star(acl_rule_text(rule)) && matches(rule, prefix))
            return true;
    }
    return selector->keys.has_all;
}

void selector_list_key_patterns(const struct selector *selector, struct buffer *patterns) {
    if (selector->keys.has_all)
        *(struct slice *)buffer_extend(patterns, sizeof(struct slice)) = SLICE("*");
    ACL_RULES_EACH (rule, &selector->keys)
        *(struct slice *)buffer_extend(patterns, sizeof(struct slice)) = acl_rule_text(rule);
}

bool selector_allows_channel(const struct selector *selector, struct slice channel, bool is_pattern) {
    ACL_RULES_EACH (rule, &selector->channels) {
        if (is_pattern ? slice_equal(acl_rule_text(rule), channel) : matches(rule, channel))
            return true;
    }
    return selector->channels.has_all;
}

bool selector_allows_database(const struct selector *selector, uint32_t db) {
    return selector->has_all_databases || bsearch(&db, buffer_slice(&selector->databases).data,
                                                  selector->databases.length / sizeof db, sizeof db, compare_databases);
}

void selector_describe_commands(const struct selector *selector, struct text *to) {
    text_printf(to, "%c@all", selector->commands.has_all ? '+' : '-');
    ACL_RULES_EACH (rule, &selector->commands)
        text_printf(to, " %c%.*s", rule->grant ? '+' : '-', (int)rule->length, rule->text);
}

static void describe_patterns(const struct acl_rules *rules, const char *sign, struct text *to) {
    static const char *const rights[] = {[0] = "", [RIGHT_READ] = "%R", [RIGHT_WRITE] = "%W", [BOTH_RIGHTS] = ""};
    if (rules->has_all)
        text_printf(to, "%s*", sign);
    ACL_RULES_EACH (rule, rules) {
        /* "~*" would drop the patterns before it, and forbid those after it. */
        bool is_whole = rule->grant == BOTH_RIGHTS && slice_is(acl_rule_text(rule), "*");
        text_printf(to, "%s%s%s%.*s", rule == acl_rule_first(rules) ? "" : " ", is_whole ? "%RW" : rights[rule->grant],
                    sign, (int)rule->length, rule->text);
    }
}

void selector_describe_keys(const struct selector *selector, struct text *to) {
    describe_patterns(&selector->keys, "~", to);
}

void selector_describe_channels(const struct selector *selector, struct text *to) {
    describe_patterns(&selector->channels, "&", to);
}

void selector_describe_databases(const struct selector *selector, struct text *to) {
    const uint32_t *numbers = (const void *)selector->databases.data;
    if (selector->has_all_databases)
        text_printf(to, "alldbs");
    for (size_t i = 0; i < selector->databases.length / sizeof *numbers; i++)
        text_printf(to, "%s%u", i ? "," : "db=", numbers[i]);
}

/* "alldbs" is left out, so that Redis can read the rules. */
void selector_describe(const struct selector *selector, struct text *to) {
    selector_describe_keys(selector, to);
    if (selector->keys.has_all || selector->keys.count)
        text_printf(to, " ");
    if (!selector->channels.has_all)
        text_printf(to, "resetchannels%s", selector->channels.count ? " " : "");
    selector_describe_channels(selector, to);
    if (!selector->has_all_databases) {
        text_printf(to, " %s", selector->databases.length ? "" : "resetdbs");
        selector_describe_databases(selector, to);
    }
    text_printf(to, " ");
    selector_describe_commands(selector, to);
}
