#include "access/user.h"

#include <openssl/crypto.h>
#include <sha2.h>

enum {
    RULE_SHOWN_BYTES = 128
};

static struct selector *add_selector(struct user *user, const struct user_rules_context *context) {
    struct selector *selector = buffer_extend(&user->selectors, sizeof *selector);
    selector_init(selector, context->memory, context->starts_with_all_channels);
    return selector;
}

static void keep_selectors(struct user *user, size_t count) {
    for (size_t i = count; i < user_selector_count(user); i++)
        selector_free(user_selector(user, i));
    user->selectors.length = count * sizeof(struct selector);
}

void user_init(struct user *user, const struct user_rules_context *context) {
    struct buffer empty = {.memory = context->memory};
    *user = (struct user){.shortcuts = empty, .name = SLICE(""), .passwords = empty, .selectors = empty};
    add_selector(user, context);
}

void user_copy(struct user *copy, const struct user *original) {
    struct buffer empty = {.memory = original->selectors.memory};
    *copy = (struct user){.is_enabled = original->is_enabled,
                          .needs_no_password = original->needs_no_password,
                          .name = original->name,
                          .shortcuts = empty,
                          .passwords = empty,
                          .selectors = empty};
    buffer_append(&copy->passwords, buffer_slice(&original->passwords).data, original->passwords.length);
    for (size_t i = 0; i < user_selector_count(original); i++)
        selector_copy(buffer_extend(&copy->selectors, sizeof(struct selector)), user_selector(original, i));
}

void user_free(struct user *user) {
    keep_selectors(user, 0);
    buffer_free(&user->selectors);
    buffer_free(&user->passwords);
    buffer_free(&user->shortcuts);
}

const char *user_name_objection(struct slice name) {
    if (!name.length || name.length > USER_NAME_MAX_BYTES)
        return "Usernames must have 1 to 4096 bytes";
    return acl_has_space(name) ? "Usernames can't contain spaces or null characters" : NULL;
}

static void digest_password(struct slice password, uint8_t digest[PASSWORD_DIGEST_BYTES]) {
    SHA2_CTX state;
    SHA256Init(&state);
    SHA256Update(&state, (const uint8_t *)password.data, password.length);
    SHA256Final(digest, &state);
}

static bool parse_digest(struct slice hex, uint8_t digest[PASSWORD_DIGEST_BYTES]) {
    static const char digits[] = "0123456789abcdef";
    if (hex.length != (size_t)PASSWORD_DIGEST_BYTES * 2)
        return false;
    for (size_t i = 0; i < hex.length; i++) {
        const char *digit = memchr(digits, hex.data[i], sizeof digits - 1);
        if (!digit)
            return false;
        digest[i / 2] = (uint8_t)((i % 2 ? digest[i / 2] << 4 : 0) | (digit - digits));
    }
    return true;
}

/* Looks at every one, so that the time does not tell which it was. */
static char *find_digest(const struct user *user, const uint8_t digest[PASSWORD_DIGEST_BYTES]) {
    char *found = NULL;
    for (size_t at = 0; at < user->passwords.length; at += PASSWORD_DIGEST_BYTES) {
        if (CRYPTO_memcmp(user->passwords.data + at, digest, PASSWORD_DIGEST_BYTES) == 0)
            found = user->passwords.data + at;
    }
    return found;
}

bool user_has_password(const struct user *user, struct slice guess) {
    uint8_t digest[PASSWORD_DIGEST_BYTES];
    digest_password(guess, digest);
    return user && find_digest(user, digest);
}

static void drop_passwords(struct user *user, bool needs_none) {
    buffer_free(&user->passwords);
    user->needs_no_password = needs_none;
}

void user_set_password(struct user *user, struct slice password) {
    drop_passwords(user, !password.length);
    if (password.length)
        digest_password(password, buffer_extend(&user->passwords, PASSWORD_DIGEST_BYTES));
}

/* ">password" and "#digest" add one; "<password" and "!digest" remove one. */
static const char *apply_password(struct user *user, char sign, struct slice text) {
    uint8_t digest[PASSWORD_DIGEST_BYTES];
    if (sign == '>' || sign == '<')
        digest_password(text, digest);
    else if (!parse_digest(text, digest))
        return "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters";
    char *found = find_digest(user, digest);
    if (sign == '<' || sign == '!') {
        if (!found)
            return "The password you are trying to remove from the user does not exist";
        user->passwords.length -= sizeof digest;
        memmove(found, found + sizeof digest, user->passwords.length - (size_t)(found - user->passwords.data));
    } else if (!found) {
        if (user_password_count(user) == USER_PASSWORDS_MAX)
            return "A user can have at most 1000 passwords";
        buffer_append(&user->passwords, digest, sizeof digest);
        user->needs_no_password = false;
    }
    return NULL;
}

static bool closes_selector(struct slice word) {
    return word.length && word.data[word.length - 1] == ')';
}

static const char *apply_selector(struct user *user, const struct user_rules_context *context, struct slice rules) {
    if (user_selector_count(user) > USER_SELECTORS_MAX)
        return "A user can have at most 1000 selectors";
    struct selector *selector = add_selector(user, context);
    const char *reason = NULL;
    while (rules.length && !reason) {
        struct slice rule = slice_cut(&rules, ' ');
        /* In an ACL file such a rule would end the selector. */
        if (closes_selector(rule))
            return "Syntax error";
        reason = rule.length ? selector_apply(selector, context->commands, rule) : NULL;
    }
    return reason;
}

static const char *apply_rule(struct user *user, const struct user_rules_context *context, struct slice rule) {
    /* Payloads are always checked. */
    if (!rule.length || slice_is(rule, "sanitize-payload") || slice_is(rule, "skip-sanitize-payload"))
        return NULL;
    if (slice_is(rule, "on") || slice_is(rule, "off")) {
        user->is_enabled = slice_is(rule, "on");
    } else if (slice_is(rule, "nopass") || slice_is(rule, "resetpass")) {
        drop_passwords(user, slice_is(rule, "nopass"));
    } else if (slice_is(rule, "clearselectors")) {
        keep_selectors(user, 1);
    } else if (slice_is(rule, "reset")) {
        user->is_enabled = false;
        drop_passwords(user, false);
        keep_selectors(user, 0);
        add_selector(user, context);
    } else if (rule.data[0] && strchr("><#!", rule.data[0])) {
        return apply_password(user, rule.data[0], (struct slice){rule.data + 1, rule.length - 1});
    } else if (rule.data[0] == '(' && closes_selector(rule)) {
        return apply_selector(user, context, (struct slice){rule.data + 1, rule.length - 2});
    } else {
        return selector_apply(user_selector(user, 0), context->commands, rule);
    }
    return NULL;
}

/* The index of the last word of the rule that starts at `first`, or `count` if it is a selector that never ends. */
static size_t end_of_rule(const struct slice *words, size_t count, size_t first) {
    size_t last = first;
    while (slice_starts_with(words[first], SLICE("(")) && last < count && !closes_selector(words[last]))
        last++;
    return last;
}

/* A word that is no rule at all may be a password that has lost its sign, or half of one with a space in it. */
static bool may_be_shown(struct slice rule) {
    return rule.length && rule.data[0] && strchr("+-~%&(", rule.data[0]) && !memchr(rule.data, '>', rule.length);
}

static void explain(struct slice rule, size_t number, const char *reason, bool shows_rule, struct text *error) {
    int length = (int)MIN(rule.length, RULE_SHOWN_BYTES);
    if (shows_rule)
        text_printf(error, "Error in ACL SETUSER modifier '%.*s': %s", length, rule.data, reason);
    else if (may_be_shown(rule))
        text_printf(error, "error in rule '%.*s': %s", length, rule.data, reason);
    else
        text_printf(error, "error in rule %zu: %s", number, reason);
}

static struct slice first_prefix(const struct selector *selector, unsigned rights) {
    ACL_RULES_EACH (rule, &selector->keys) {
        if (rule->kind == ACL_PREFIX && (rule->grant & rights) == rights)
            return (struct slice){rule->text, rule->length - 1};
    }
    return (struct slice){0};
}

static enum user_shortcut shortcut_for(const struct user *user, const struct command *command) {
    const struct selector *root = user_selector(user, 0);
    const struct key_spec *keys = command->row.keys;
    if (root->grants.data[command->index] != GRANT_WHOLE || !root->has_all_databases || command_subject(command))
        return SHORTCUT_NONE;
    if (!keys->flags || root->keys.has_all)
        return SHORTCUT_PASS;
    if (command->first_key != 1 || keys->last || keys[1].flags || (keys->adjust && !(keys->flags & KEY_VARIABLE)))
        return SHORTCUT_NONE;
    bool writes = acl_rights_needed(keys->flags) & RIGHT_WRITE || keys->adjust;
    return user->prefixes[writes].data ? SHORTCUT_READ_PREFIX + writes : SHORTCUT_NONE;
}

static void compile(struct user *user, const struct command_table *table) {
    for (size_t i = 0; i < user_selector_count(user); i++)
        selector_compile(user_selector(user, i), table);
    const struct selector *root = user_selector(user, 0);
    user->is_unlimited = selector_is_unlimited(root);
    user->prefixes[0] = first_prefix(root, RIGHT_READ);
    user->prefixes[1] = first_prefix(root, RIGHT_READ | RIGHT_WRITE);
    buffer_free(&user->shortcuts);
    uint8_t *shortcuts = buffer_extend(&user->shortcuts, command_table_count(table));
    for (const struct command *command = command_table_first(table); command; command = command_after(command))
        shortcuts[command->index] = shortcut_for(user, command);
}

bool user_apply(struct user *user, const struct user_rules_context *context, const struct slice *rules, size_t count,
                bool shows_rule, struct text *error) {
    for (size_t first = 0, last; first < count; first = last + 1) {
        last = end_of_rule(rules, count, first);
        if (last == count)
            return text_fail(error, "Unmatched parenthesis in acl selector starting at '%.*s'.",
                             shows_rule || may_be_shown(rules[first]) ? (int)MIN(rules[first].length, RULE_SHOWN_BYTES)
                                                                      : 1,
                             rules[first].data);
    }
    const char *reason = NULL;
    for (size_t first = 0, last; first < count && !reason; first = last + 1) {
        struct text joined = {0};
        last = end_of_rule(rules, count, first);
        for (size_t i = first; i <= last && last > first; i++) {
            text_append(&joined, i > first ? SLICE(" ") : SLICE(""));
            text_append(&joined, rules[i]);
        }
        struct slice rule = last > first ? text_slice(&joined) : rules[first];
        reason = apply_rule(user, context, rule);
        if (reason)
            explain(rule, first + 1, reason, shows_rule, error);
        text_free(&joined);
    }
    if (!reason)
        compile(user, context->commands);
    return !reason;
}

void user_append_password(const struct user *user, size_t index, struct text *to) {
    for (size_t i = 0; i < PASSWORD_DIGEST_BYTES; i++)
        text_printf(to, "%02x", (uint8_t)user->passwords.data[index * PASSWORD_DIGEST_BYTES + i]);
}

void user_describe(const struct user *user, bool with_passwords, struct text *to) {
    text_printf(to, "%s%s", user->is_enabled ? "on" : "off", user->needs_no_password ? " nopass" : "");
    for (size_t i = 0; with_passwords && i < user_password_count(user); i++) {
        text_printf(to, " #");
        user_append_password(user, i, to);
    }
    for (size_t i = 0; i < user_selector_count(user); i++) {
        text_printf(to, i ? " (" : " ");
        selector_describe(user_selector(user, i), to);
        text_append(to, i ? SLICE(")") : SLICE(""));
    }
}
