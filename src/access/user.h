/* A user: its passwords, which are kept as SHA-256 digests, and its selectors. */
#pragma once

#include "access/selector.h"

enum {
    USER_NAME_MAX_BYTES = 4096,
    USER_PASSWORDS_MAX = 1000,
    USER_SELECTORS_MAX = 1000,
    PASSWORD_DIGEST_BYTES = 32,
};

/* What the gate has to look at for a command. */
enum user_shortcut {
    SHORTCUT_NONE,
    SHORTCUT_PASS,
    /* Its only key is its first argument, and passes if it starts with this one of the user's prefixes. */
    SHORTCUT_READ_PREFIX,
    SHORTCUT_WRITE_PREFIX,
};

struct user {
    /* By user_apply. */
    struct buffer shortcuts;  /* an enum user_shortcut for each command's index */
    struct slice prefixes[2]; /* of the first key pattern that may be read, and that may be read and written */
    bool is_unlimited;

    bool is_enabled, needs_no_password;
    struct slice name;       /* not its own */
    struct buffer passwords; /* digests */
    struct buffer selectors; /* of struct selector; the first is the root */
};

struct user_rules_context {
    struct memory *memory;
    const struct command_table *commands;
    bool starts_with_all_channels; /* acl-pubsub-default */
};

/* Disabled, and without a password or a right. */
void user_init(struct user *user, const struct user_rules_context *context);
void user_copy(struct user *copy, const struct user *original);
void user_free(struct user *user);
/* Returns NULL, or why nobody can have this name. */
const char *user_name_objection(struct slice name);
/* Applies the arguments of ACL SETUSER and compiles. After a failure the user is only good to be freed. The error never
   shows what may be a password, unless `shows_rule`. */
bool user_apply(struct user *user, const struct user_rules_context *context, const struct slice *rules, size_t count,
                bool shows_rule, struct text *error);
/* Makes it the only one. An empty one means that none is needed. */
void user_set_password(struct user *user, struct slice password);
/* The time depends only on the length of the guess and the number of passwords. `user` may be NULL. */
bool user_has_password(const struct user *user, struct slice guess);
void user_append_password(const struct user *user, size_t index, struct text *to);
/* Rules that make it again, as ACL LIST shows them. */
void user_describe(const struct user *user, bool with_passwords, struct text *to);

static inline size_t user_password_count(const struct user *user) {
    return user->passwords.length / PASSWORD_DIGEST_BYTES;
}

static inline size_t user_selector_count(const struct user *user) {
    return user->selectors.length / sizeof(struct selector);
}

static inline struct selector *user_selector(const struct user *user, size_t index) {
    return (struct selector *)(void *)user->selectors.data + index;
}
