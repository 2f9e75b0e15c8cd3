/* Something that is wrong with a server or its keys, and what to do about it. It holds no pointers. */
#pragma once

#include <stdint.h>

#include "base/text.h"

struct rule_terms;

enum {
    AUDIT_PREFIX_BYTES = 47,
    AUDIT_TAG_BYTES = 31,
    AUDIT_EXAMPLE_BYTES = 63,
    AUDIT_WORD_SIZE = 40,
    AUDIT_FINDINGS = 40,
    AUDIT_ALL_DATABASES = -1,
    AUDIT_NO_DATABASE = -2,
    FINDING_STEPS = 2,
    FINDING_EXAMPLES = 2,
};

/* A group of keys: those that start with `bytes` and, if there is a tag, have it after the identifier that follows, as
   "user:*:token" has ":token". The empty one stands for the keys that are in no other. */
struct audit_prefix {
    uint8_t length, tag_length;
    char bytes[AUDIT_PREFIX_BYTES];
    char tag[AUDIT_TAG_BYTES]; /* starts with the separator, and ends with it if more of the key follows */
};

/* The start of a key's name. */
struct example_key {
    uint8_t length; /* AUDIT_EXAMPLE_BYTES + 1 if the name is longer; 0 for no key */
    char bytes[AUDIT_EXAMPLE_BYTES];
};

enum severity {
    SEVERITY_OK,
    SEVERITY_NOTICE,
    SEVERITY_WARNING,
    SEVERITY_CRITICAL,
    SEVERITY_COUNT
};

enum step_effect {
    STEP_READS,
    STEP_COUNTS, /* until --yes is added */
    STEP_CHANGES_SETTINGS,
    STEP_CHANGES_DATA,
    STEP_STOPS_SCRIPT,
    STEP_EFFECT_COUNT
};

/* A run of `ebb`, without the server's address, which depends on who reads the report. */
struct advice_step {
    enum step_effect effect;
    int64_t db; /* or AUDIT_ALL_DATABASES, or AUDIT_NO_DATABASE where it makes no difference */
    bool sets_rule;
    char subcommand[12];
    char arguments[400]; /* quoted for a shell */
};

/* Its texts are UTF-8 without control characters: show names with wording_name. */
struct finding {
    enum severity severity;
    bool is_live; /* it is about this moment, and is worked out afresh for each look at the page */
    char id[AUDIT_WORD_SIZE];
    struct audit_prefix prefix;
    char message[640];
    char directive[288]; /* the fix as a line of the configuration, or empty */
    char command[304];   /* the fix as an inline command, or empty */
    size_t step_count;
    struct advice_step steps[FINDING_STEPS];
    struct example_key examples[FINDING_EXAMPLES];
};

/* The worst comes first; when it is full, the least goes. */
struct finding_list {
    size_t count, omitted;
    bool adds_live; /* what `is_live` becomes for those that are added */
    struct finding items[AUDIT_FINDINGS];
};

/* `id` is a few words with hyphens, and a label in /metrics. The message is whole sentences; the page translates those
   that dashboard/page/chinese.js lists. */
struct finding finding_make(enum severity severity, const char *id, const char *format, ...) PRINTF_LIKE(3);
/* Appends a sentence. */
void finding_say(struct finding *finding, const char *format, ...) PRINTF_LIKE(2);
/* Keeps as much as fits. */
void finding_set_prefix(struct finding *finding, struct slice prefix);
/* Zeros will do too. */
void finding_list_start(struct finding_list *list);
void finding_add(struct finding_list *list, const struct finding *finding);
/* A second rule for a prefix would replace the first. */
bool finding_list_advises_rule(const struct finding_list *list, struct slice prefix);

/* Advice. What would not fit is left out whole. */
void finding_advise_setting(struct finding *finding, const char *name, const char *value);
/* `terms` are all that the rule is to have. */
void finding_advise_rule(struct finding *finding, struct slice prefix, const struct rule_terms *terms);
/* Any other command, word by word. */
void finding_advise_command(struct finding *finding, enum step_effect effect, int64_t db, const struct slice *words,
                            size_t count);
/* `ebb SUBCOMMAND WORD...`. Words that start with "--" are options; any other may hold any byte. */
void finding_advise_tool(struct finding *finding, enum step_effect effect, int64_t db, const char *subcommand,
                         const struct slice *words, size_t count);

static inline struct slice audit_prefix_slice(const struct audit_prefix *prefix) {
    return (struct slice){prefix->bytes, prefix->length};
}

static inline struct slice audit_prefix_tag(const struct audit_prefix *prefix) {
    return (struct slice){prefix->tag, prefix->tag_length};
}

static inline bool audit_prefix_equal(const struct audit_prefix *a, const struct audit_prefix *b) {
    return slice_equal(audit_prefix_slice(a), audit_prefix_slice(b)) &&
           slice_equal(audit_prefix_tag(a), audit_prefix_tag(b));
}

static inline enum severity finding_list_severity(const struct finding_list *list) {
    return list->count ? list->items[0].severity : SEVERITY_OK;
}
