#include "base/option.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/words.h"

struct options {
    struct setting *settings;
    size_t count;
};

static void *field_of(const struct setting *setting) {
    return (char *)setting->owner + setting->row->offset;
}

static bool store_bool(const struct setting *setting, struct slice word, struct text *error) {
    if (!slice_is(word, "yes") && !slice_is(word, "no"))
        return text_fail(error, "argument must be 'yes' or 'no'");
    *(bool *)field_of(setting) = slice_is(word, "yes");
    return true;
}

static bool store_number(const struct setting *setting, struct slice word, struct text *error) {
    const struct option_row *row = setting->row;
    int64_t value, most = row->most ? row->most : INT64_MAX;
    if (row->type == OPTION_SIZE && !number_parse_size(word, &value))
        return text_fail(error, "argument must be a memory value");
    if (row->type == OPTION_INTEGER && !number_parse_integer(word, &value))
        return text_fail(error, "argument couldn't be parsed into an integer");
    if (value < row->least || value > most)
        return text_fail(error, "argument must be between %" PRId64 " and %" PRId64 " inclusive", row->least, most);
    *(int64_t *)field_of(setting) = value;
    return true;
}

static bool store_choice(const struct setting *setting, struct slice word, struct text *error) {
    const char *const *choices = setting->row->choices;
    for (int i = 0; choices[i]; i++) {
        if (slice_is(word, choices[i])) {
            /* Other threads read the log's level. */
            __atomic_store_n((int *)field_of(setting), i, __ATOMIC_RELAXED);
            return true;
        }
    }
    text_printf(error, "argument(s) must be one of the following: ");
    for (size_t i = 0; choices[i]; i++)
        text_printf(error, "%s%s", i ? ", " : "", choices[i]);
    return false;
}

static bool store_text(const struct setting *setting, const struct slice *words, size_t count, struct text *error) {
    struct text joined = {0};
    for (size_t i = 0; i < count; i++) {
        if (i)
            text_append(&joined, SLICE(" "));
        text_append(&joined, words[i]);
    }
    if (memchr(text_slice(&joined).data, '\0', joined.length)) {
        text_free(&joined);
        return text_fail(error, "argument must not hold a NUL byte");
    }
    char **field = field_of(setting);
    free(*field);
    *field = joined.data;
    return true;
}

static void clear(const struct setting *setting) {
    if (setting->row->clear)
        setting->row->clear(setting->owner);
}

static bool store_words(const struct setting *setting, const struct slice *words, size_t count, struct text *error) {
    const struct option_row *row = setting->row;
    if (!count || (count > 1 && !(row->flags & (OPTION_WORDS | OPTION_REPEATS))))
        return text_fail(error, "wrong number of arguments");
    if (row->flags & OPTION_REPEATS && count == 1 && !words[0].length) {
        clear(setting);
        return true;
    }
    switch (row->type) {
    case OPTION_BOOL:
        return store_bool(setting, words[0], error);
    case OPTION_INTEGER:
    case OPTION_SIZE:
        return store_number(setting, words[0], error);
    case OPTION_CHOICE:
        return store_choice(setting, words[0], error);
    case OPTION_TEXT:
        return store_text(setting, words, count, error);
    default:
        return row->parse(setting->owner, words, count, error);
    }
}

/* One argument, which holds all the words of an option that takes several. */
static bool store_argument(const struct setting *setting, struct slice argument, struct text *error) {
    if (!(setting->row->flags & (OPTION_WORDS | OPTION_REPEATS)))
        return store_words(setting, &argument, 1, error);
    struct words words;
    if (!words_split(&words, argument))
        return text_fail(error, "unbalanced quotes");
    bool stored = store_words(setting, words.count ? words.items : &SLICE(""), MAX(words.count, 1), error);
    words_free(&words);
    return stored;
}

/* Replaces the whole value. */
static bool store_value(const struct setting *setting, struct slice value, struct text *error) {
    if (!(setting->row->flags & OPTION_REPEATS))
        return store_argument(setting, value, error);
    clear(setting);
    while (value.length) {
        struct slice line = slice_cut(&value, '\n');
        if (line.length && !store_argument(setting, line, error))
            return false;
    }
    return true;
}

bool setting_load(struct setting *setting, const struct slice *words, size_t count, struct text *error) {
    if (setting->row->flags & OPTION_REPEATS && !setting->loaded)
        clear(setting);
    setting->loaded = true;
    return count == 1 ? store_argument(setting, words[0], error) : store_words(setting, words, count, error);
}

void setting_format(const struct setting *setting, struct text *to) {
    const void *field = field_of(setting);
    text_append(to, SLICE(""));
    switch (setting->row->type) {
    case OPTION_BOOL:
        text_printf(to, "%s", *(const bool *)field ? "yes" : "no");
        break;
    case OPTION_INTEGER:
    case OPTION_SIZE:
        text_printf(to, "%" PRId64, *(const int64_t *)field);
        break;
    case OPTION_CHOICE:
        text_printf(to, "%s", setting->row->choices[*(const int *)field]);
        break;
    case OPTION_TEXT:
        text_printf(to, "%s", *(char *const *)field);
        break;
    case OPTION_CUSTOM:
        setting->row->format(setting->owner, to);
        break;
    }
}

static void store_default(const struct setting *setting) {
    const struct option_row *row = setting->row;
    struct text error = {0};
    if (row->type == OPTION_TEXT)
        *(char **)field_of(setting) = NULL;
    if (row->initial || row->type == OPTION_TEXT)
        CHECK(store_value(setting, slice_of(row->initial ? row->initial : ""), &error));
}

void options_set_defaults(const struct option_row *rows, size_t count, void *owner) {
    for (size_t i = 0; i < count; i++)
        store_default(&(struct setting){.row = &rows[i], .owner = owner});
}

struct options *options_create(void) {
    struct options *options = calloc(1, sizeof *options);
    CHECK(options);
    return options;
}

void options_destroy(struct options *options) {
    for (size_t i = 0; i < options->count; i++) {
        struct setting *setting = &options->settings[i];
        if (setting->row->type == OPTION_TEXT) {
            char **field = field_of(setting);
            free(*field);
            *field = NULL;
        }
        free(setting->initial);
    }
    free(options->settings);
    free(options);
}

void options_declare(struct options *options, const struct option_row *rows, size_t count, void *owner) {
    struct setting *grown = reallocarray(options->settings, options->count + count, sizeof *grown);
    CHECK(grown);
    options->settings = grown;
    options_set_defaults(rows, count, owner);
    for (size_t i = 0; i < count; i++) {
        CHECK(!options_find(options, slice_of(rows[i].name)));
        struct setting setting = {.row = &rows[i], .owner = owner};
        struct text initial = {0};
        setting_format(&setting, &initial);
        setting.initial = initial.data;
        options->settings[options->count++] = setting;
    }
}

size_t options_count(const struct options *options) {
    return options->count;
}

struct setting *options_at(const struct options *options, size_t index) {
    return &options->settings[index];
}

struct setting *options_find(const struct options *options, struct slice name) {
    for (size_t i = 0; i < options->count; i++) {
        const struct option_row *row = options->settings[i].row;
        if (slice_is(name, row->name) || (row->alias && slice_is(name, row->alias)))
            return &options->settings[i];
    }
    return NULL;
}

struct undo {
    struct text before;
    bool differs;
};

static bool differs_from(const struct setting *setting, struct slice before) {
    struct text now = {0};
    setting_format(setting, &now);
    bool differs = !slice_equal(text_slice(&now), before);
    text_free(&now);
    return differs;
}

static bool apply(const struct setting *setting, const struct undo *undo, struct text *error) {
    bool is_needed = undo->differs || setting->row->flags & OPTION_ALWAYS_APPLIES;
    return !is_needed || !setting->row->apply || setting->row->apply(setting->owner, error);
}

static void roll_back(const struct setting_change *changes, const struct undo *undos, size_t stored, size_t applied) {
    struct text ignored = {0};
    for (size_t i = 0; i < stored; i++) {
        if (undos[i].differs)
            (void)store_value(changes[i].setting, text_slice(&undos[i].before), &ignored);
    }
    for (size_t i = 0; i < applied; i++)
        (void)apply(changes[i].setting, &undos[i], &ignored);
    text_free(&ignored);
}

struct setting *settings_change(const struct setting_change *changes, size_t count, struct text *error) {
    struct undo *undos = calloc(count + 1, sizeof *undos);
    CHECK(undos);
    struct setting *refused = NULL;
    size_t stored = 0, applied = 0;
    for (; stored < count && !refused; stored++) {
        struct setting *setting = changes[stored].setting;
        setting_format(setting, &undos[stored].before);
        if (!store_value(setting, changes[stored].value, error))
            refused = setting;
        undos[stored].differs = differs_from(setting, text_slice(&undos[stored].before));
    }
    for (; applied < count && !refused; applied++) {
        if (!apply(changes[applied].setting, &undos[applied], error))
            refused = changes[applied].setting;
    }
    if (refused)
        roll_back(changes, undos, stored, applied);
    for (size_t i = 0; i < stored; i++)
        text_free(&undos[i].before);
    free(undos);
    return refused;
}

bool options_set(struct options *options, struct slice name, struct slice value, struct text *error) {
    struct setting_change change = {options_find(options, name), value};
    if (!change.setting)
        return text_fail(error, "unknown option");
    return !settings_change(&change, 1, error);
}

bool options_get(const struct options *options, struct slice name, struct text *to) {
    const struct setting *setting = options_find(options, name);
    if (!setting)
        return false;
    size_t start = to->length;
    if (setting->row->show)
        setting->row->show(setting->owner, to);
    else
        setting_format(setting, to);
    if ((setting->row->flags & (OPTION_REPEATS | OPTION_LINES)) != OPTION_REPEATS)
        return true;
    for (size_t i = start; i < to->length; i++) {
        if (to->data[i] == '\n')
            to->data[i] = ' ';
    }
    return true;
}
