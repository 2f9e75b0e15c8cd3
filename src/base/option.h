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
       line, and before CONFIG SET. `format` separates with '\n' what CONFIG REWRITE is to put on separate lines. */
    OPTION_REPEATS = 1 << 4,
    OPTION_NO_EFFECT = 1 << 5, /* accepted and read back only */
};

struct option_row {
    const char *name, *alias;
    enum option_type type;
    unsigned flags;
    size_t offset;
    int64_t least, most;
    const char *const *choices; /* ends with NULL */
    const char *initial;        /* the default, as a user would write it */
    const char *help;           /* one sentence, with the unit */
    bool (*parse)(void *owner, const struct slice *words, size_t count, struct text *error);
    void (*format)(void *owner, struct text *to);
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
