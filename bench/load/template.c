#include "template.h"

#include <err.h>
#include <stdlib.h>

#include "base/number.h"

enum {
    NAME_WIDTH = 14
};

static void append_letters(struct text *to, uint64_t count) {
    struct random random = {to->length};
    while (count--)
        text_append(to, (struct slice){&(char){(char)('0' + random_below(&random, 75))}, 1});
}

static struct field parse_field(struct slice text) {
    if (slice_is(text, "next"))
        return (struct field){.kind = FIELD_NEXT, .width = NAME_WIDTH};
    if (slice_is(text, "any"))
        return (struct field){.kind = FIELD_ANY, .width = NAME_WIDTH};
    if (slice_is(text, "same"))
        return (struct field){.kind = FIELD_SAME, .width = NAME_WIDTH};
    struct slice most = text, least = slice_cut(&most, '-');
    struct field field = {.kind = FIELD_NUMBER, .width = least.length};
    if (!number_parse_unsigned(least, &field.least) || !number_parse_unsigned(most, &field.most) ||
        least.length != most.length || field.least > field.most)
        errx(2, "{%.*s} is not a field", (int)text.length, text.data);
    return field;
}

/* Expands a word into `to`. Its fields are added to the template with offsets that count from the word's start. */
static void expand_word(struct template *template, struct slice word, struct text *to) {
    while (word.length) {
        text_append(to, slice_cut(&word, '{'));
        if (!word.length)
            return;
        struct slice inside = slice_cut(&word, '}'), size = inside;
        uint64_t size_bytes;
        if (slice_is(inside, "tag")) {
            text_append(to, SLICE("{tag}"));
            continue;
        }
        if (slice_is(slice_cut(&size, ':'), "bytes") && number_parse_unsigned(size, &size_bytes) && size_bytes <= GIB) {
            append_letters(to, size_bytes);
            continue;
        }
        struct field field = parse_field(inside);
        field.offset = to->length;
        append_letters(to, field.width);
        template->fields = reallocarray(template->fields, template->field_count + 1, sizeof field);
        CHECK(template->fields);
        template->fields[template->field_count++] = field;
    }
}

static void add_word(struct template *template, const char *word, bool memcached) {
    size_t first_field = template->field_count;
    struct text expanded = {0};
    expand_word(template, slice_of(word), &expanded);
    if (!memcached)
        text_printf(&template->bytes, "$%zu\r\n", expanded.length);
    for (size_t i = first_field; i < template->field_count; i++)
        template->fields[i].offset += template->bytes.length;
    text_append(&template->bytes, text_slice(&expanded));
    text_append(&template->bytes, SLICE("\r\n"));
    text_free(&expanded);
}

struct template template_parse(char **words, size_t count, bool memcached) {
    struct template template = {0};
    for (size_t start = 0, end; start < count; start = end + 1, template.commands++) {
        for (end = start; end < count && strcmp(words[end], ";") != 0;)
            end++;
        if (end == start)
            errx(2, "a command is empty");
        if (!memcached)
            text_printf(&template.bytes, "*%zu\r\n", end - start);
        for (size_t i = start; i < end; i++)
            add_word(&template, words[i], memcached);
    }
    if (!template.commands)
        errx(2, "no command is given");
    return template;
}

/* Each step can be undone, so names never collide; yet their order says nothing of the order of their numbers. */
static void write_name(char *to, uint64_t number) {
    const uint64_t mask = ((uint64_t)1 << 4 * NAME_WIDTH) - 1;
    uint64_t mixed = (number + 1) * 0x9e3779b97f4a7c15U & mask;
    mixed = (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9U & mask;
    for (size_t i = NAME_WIDTH; i--; mixed >>= 4)
        to[i] = "0123456789abcdef"[mixed & 15];
}

static void write_number(char *to, size_t width, uint64_t number) {
    for (; width--; number /= 10)
        to[width] = (char)('0' + number % 10);
}

void template_fill(const struct template *template, struct names *names, char *to) {
    memcpy(to, template->bytes.data, template->bytes.length);
    for (size_t i = 0; i < template->field_count; i++) {
        const struct field *field = &template->fields[i];
        if (field->kind == FIELD_NUMBER) {
            uint64_t number = field->least + random_below(&names->random, field->most - field->least + 1);
            write_number(to + field->offset, field->width, number);
            continue;
        }
        if (field->kind == FIELD_ANY) {
            names->last = random_below(&names->random, names->range);
        } else if (field->kind == FIELD_NEXT) {
            names->last = names->next;
            names->next = (names->next + names->stride) % names->range;
        }
        write_name(to + field->offset, names->last);
    }
}

void template_free(struct template *template) {
    text_free(&template->bytes);
    free(template->fields);
}
