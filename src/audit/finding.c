#include "audit/finding.h"

#include <stdio.h>

#include "base/readable.h"
#include "base/words.h"
#include "keyspace/rules/terms.h"

static void say(struct finding *finding, const char *format, va_list arguments) {
    struct text message = {0};
    text_printf(&message, "%s%s", finding->message, finding->message[0] ? " " : "");
    text_vprintf(&message, format, arguments);
    struct slice kept = readable_cut(text_slice(&message), sizeof finding->message - 1);
    (void)snprintf(finding->message, sizeof finding->message, "%.*s", (int)kept.length, kept.data);
    text_free(&message);
}

struct finding finding_make(enum severity severity, const char *id, const char *format, ...) {
    struct finding finding = {.severity = severity};
    (void)snprintf(finding.id, sizeof finding.id, "%s", id);
    va_list arguments;
    va_start(arguments, format);
    say(&finding, format, arguments);
    va_end(arguments);
    return finding;
}

void finding_say(struct finding *finding, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(finding, format, arguments);
    va_end(arguments);
}

void finding_set_prefix(struct finding *finding, struct slice prefix) {
    prefix = readable_cut(prefix, AUDIT_PREFIX_BYTES);
    finding->prefix = (struct audit_prefix){.length = (uint8_t)prefix.length};
    memcpy(finding->prefix.bytes, prefix.data, prefix.length);
}

void finding_list_start(struct finding_list *list) {
    list->count = list->omitted = 0;
    list->adds_live = false;
}

void finding_add(struct finding_list *list, const struct finding *finding) {
    struct finding *items = list->items;
    bool is_full = list->count == AUDIT_FINDINGS;
    list->omitted += is_full;
    if (is_full && finding->severity <= items[AUDIT_FINDINGS - 1].severity)
        return;
    size_t at = is_full ? AUDIT_FINDINGS - 1 : list->count++;
    for (; at > 0 && items[at - 1].severity < finding->severity; at--)
        items[at] = items[at - 1];
    items[at] = *finding;
    items[at].is_live = list->adds_live;
}

bool finding_list_advises_rule(const struct finding_list *list, struct slice prefix) {
    for (const struct finding *finding = list->items; finding < list->items + list->count; finding++) {
        if (slice_starts_with(slice_of(finding->directive), SLICE("rule ")) &&
            slice_equal(audit_prefix_slice(&finding->prefix), prefix))
            return true;
    }
    return false;
}

/* Half a fix is worse than none. */
static bool copy_if_it_fits(char *to, size_t size, const struct text *text) {
    if (text->length < size)
        memcpy(to, text_slice(text).data, text->length + 1);
    return text->length < size;
}

/* As words_split reads it, from a configuration or an inline command. */
static void append_word(struct text *to, struct slice word) {
    bool is_bare = word.length != 0;
    for (size_t i = 0; i < word.length; i++)
        is_bare &= word.data[i] > ' ' && (uint8_t)word.data[i] <= '~' && !strchr("\"'\\#", word.data[i]);
    text_append(to, is_bare ? SLICE("") : SLICE("\""));
    readable_append(to, word);
    text_append(to, is_bare ? SLICE("") : SLICE("\""));
}

static void join_words(struct text *to, const struct slice *words, size_t count) {
    for (size_t i = 0; i < count; i++) {
        text_append(to, to->length ? SLICE(" ") : SLICE(""));
        append_word(to, words[i]);
    }
}

/* A shell cannot be given every byte, so where one is needed the tool is told to read escapes. */
static void join_for_shell(struct text *to, const struct slice *words, size_t count) {
    bool needs_escapes = false;
    for (size_t i = 0; i < count; i++)
        needs_escapes |= !readable_is_whole(words[i]);
    text_printf(to, "%s", needs_escapes ? "--quoted-input" : "");
    for (size_t i = 0; i < count; i++) {
        struct text escaped = {0};
        if (needs_escapes)
            append_word(&escaped, words[i]);
        text_append(to, to->length ? SLICE(" ") : SLICE(""));
        readable_append_for_shell(to, needs_escapes ? text_slice(&escaped) : words[i]);
        text_free(&escaped);
    }
}

void finding_advise_tool(struct finding *finding, enum step_effect effect, int64_t db, const char *subcommand,
                         const struct slice *words, size_t count) {
    CHECK(finding->step_count < FINDING_STEPS);
    struct advice_step *step = &finding->steps[finding->step_count];
    struct text arguments = {0};
    *step = (struct advice_step){.effect = effect, .db = db};
    (void)snprintf(step->subcommand, sizeof step->subcommand, "%s", subcommand);
    join_for_shell(&arguments, words, count);
    finding->step_count += copy_if_it_fits(step->arguments, sizeof step->arguments, &arguments);
    text_free(&arguments);
}

void finding_advise_command(struct finding *finding, enum step_effect effect, int64_t db, const struct slice *words,
                            size_t count) {
    struct text command = {0};
    join_words(&command, words, count);
    if (!finding->command[0])
        copy_if_it_fits(finding->command, sizeof finding->command, &command);
    finding_advise_tool(finding, effect, db, "call", words, count);
    text_free(&command);
}

/* Takes the text of the directive's arguments. */
static void advise_configuration(struct finding *finding, const char *directive, const char *command,
                                 struct text *arguments) {
    struct text line = {0};
    struct words words;
    text_printf(&line, "%s%s", directive, arguments->data);
    copy_if_it_fits(finding->directive, sizeof finding->directive, &line);
    text_free(&line);
    text_printf(&line, "%s %s", command, arguments->data);
    CHECK(words_split(&words, text_slice(&line)));
    finding_advise_command(finding, STEP_CHANGES_SETTINGS, AUDIT_NO_DATABASE, words.items, words.count);
    words_free(&words);
    text_free(&line);
    text_free(arguments);
}

void finding_advise_setting(struct finding *finding, const char *name, const char *value) {
    struct text arguments = {0};
    join_words(&arguments, (struct slice[]){slice_of(name), slice_of(value)}, 2);
    advise_configuration(finding, "", "CONFIG SET", &arguments);
}

void finding_advise_rule(struct finding *finding, struct slice prefix, const struct rule_terms *terms) {
    struct text arguments = {0};
    struct advice_step *step = &finding->steps[finding->step_count];
    append_word(&arguments, prefix);
    rule_format_terms(&arguments, terms);
    advise_configuration(finding, "rule ", "EBB RULE SET", &arguments);
    step->sets_rule = true;
}
