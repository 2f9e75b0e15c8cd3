/* Options, declared once beside their owner. The file, the flags, CONFIG, --help and the reference read these rows. */
#pragma once

#include <stdint.h>

#include "base/text.h"

/* With the type of the owner's field at `offset`. */
enum option_type {
    OPTION_BOOL,    /* bool */
    OPTION_INTEGER, /* int64_t */
    OPTION_SIZE,    /* int64_t bytes, given with units */
    OPTION_CHOICE,  /* int, an index into `choices` */
    OPTION_TEXT,    /* char *, never NULL; owned by the registry, and freed by options_destroy */
    OPTION_CUSTOM,  /* no field: `parse` and `format` do the work */
};

enum option_flag {
    OPTION_AT_START = 1 << 0,  /* CONFIG SET refuses it */
    OPTION_SECRET = 1 << 1,    /* its value is kept out of logs and messages */
    OPTION_PROTECTED = 1 << 2, /* CONFIG SET needs enable-protected-configs */
    OPTION_WORDS = 1 << 3,     /* takes several words; CONFIG SET splits its one argument */
    /* Several lines of a file add up, as `save` does. `parse` adds to the value; `clear` is called before the first
       line, and before CONFIG SET. `format` separates with '\n' what CONFIG REWRITE is to put on separate lines.
       An empty value only clears. */
    OPTION_REPEATS = 1 << 4,
    OPTION_NO_EFFECT = 1 << 5, /* accepted and read back only */
    OPTION_LINES = 1 << 6,     /* CONFIG GET shows the '\n' of a value that repeats; otherwise it becomes a space */
    OPTION_HIDDEN = 1 << 7,    /* CONFIG GET leaves it out, and CONFIG REWRITE writes no line for an empty value */
    OPTION_ALWAYS_APPLIES = 1 << 8, /* also for the value that it had: it names a file, which may have changed */
};

struct option_row {
    const char *name, *alias;
    enum option_type type;
    unsigned flags;
    size_t offset;
    int64_t least, most;        /* `most` 0 is no limit */
    const char *const *choices; /* ends with NULL */
    const char *initial;        /* the default, as a user would write it */
    const char *help;           /* one sentence, with the unit */
    bool (*parse)(void *owner, const struct slice *words, size_t count, struct text *error);
    void (*format)(void *owner, struct text *to);
    void (*show)(void *owner, struct text *to); /* optional: CONFIG GET's text, where that is not `format`'s */
    void (*clear)(void *owner);
    /* Called after CONFIG SET has changed the value, not at start. On false the old value is put back and applied. */
    bool (*apply)(void *owner, struct text *error);
};

struct options;

struct options *options_create(void);
/* Call it while the owners still exist. */
void options_destroy(struct options *options);
/* Registers the rows, which must outlive the registry, and gives the owner each default. */
void options_declare(struct options *options, const struct option_row *rows, size_t count, void *owner);
/* Gives the owner each default without a registry. Not for OPTION_TEXT. */
void options_set_defaults(const struct option_row *rows, size_t count, void *owner);
/* Parses, stores and applies one value, as CONFIG SET does but whatever its flags forbid. */
bool options_set(struct options *options, struct slice name, struct slice value, struct text *error);
/* Appends the value as CONFIG GET shows it. False for an unknown name. */
bool options_get(const struct options *options, struct slice name, struct text *to);

/* The rest is for those who read and write the configuration. */

struct setting {
    const struct option_row *row;
    void *owner;
    char *initial;            /* the default, as setting_format gives it */
    bool loaded;              /* the configuration has named it */
    bool included;            /* it did so in an included file */
    bool is_from_environment; /* CONFIG REWRITE then leaves it alone */
};

struct setting_change {
    struct setting *setting;
    struct slice value;
};

size_t options_count(const struct options *options);
/* In the order of declaration. A setting stays at its address until more are declared. */
struct setting *options_at(const struct options *options, size_t index);
/* By name or alias, in any letter case. NULL when there is none. */
struct setting *options_find(const struct options *options, struct slice name);

/* Stores the words of one line of the configuration, and applies nothing. */
bool setting_load(struct setting *setting, const struct slice *words, size_t count, struct text *error);
/* Appends the value, with the '\n' of one that repeats. */
void setting_format(const struct setting *setting, struct text *to);
/* Stores and applies all of the changes or none. Returns NULL, or the setting that was refused. */
struct setting *settings_change(const struct setting_change *changes, size_t count, struct text *error);
