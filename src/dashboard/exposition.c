#include "dashboard/exposition.h"

#include "base/number.h"
#include "base/readable.h"

static void append_escaped(struct text *to, struct slice bytes, bool is_quoted) {
    for (const char *at = bytes.data; at < bytes.data + bytes.length; at++) {
        if (*at == '\\' || (*at == '"' && is_quoted))
            text_append(to, SLICE("\\"));
        text_append(to, (struct slice){at, 1});
    }
}

struct exposition exposition_start(struct text *to, const char *name, const char *help) {
    const char *last_word = strrchr(name, '_');
    text_printf(to, "# HELP ebb_%s ", name);
    append_escaped(to, slice_of(help), false);
    text_printf(to, "\n# TYPE ebb_%s %s\n", name, last_word && strcmp(last_word, "_total") == 0 ? "counter" : "gauge");
    return (struct exposition){to, name};
}

static void append_label(struct text *to, const struct label *label) {
    text_append(to, slice_of(label->name));
    text_append(to, SLICE("=\""));
    for (size_t i = 0; i < label->value.length; i++) {
        char shown[TEXT_ESCAPE_SIZE];
        append_escaped(to, (struct slice){shown, text_escape_byte(shown, label->value.data[i])}, true);
    }
    text_append(to, SLICE("\""));
}

/* Only where that differs. */
static void append_readable_label(struct text *to, const struct label *label) {
    bool differs = false;
    for (size_t i = 0; i < label->value.length && !differs; i++)
        differs = readable_length((struct slice){label->value.data + i, label->value.length - i}) > 1;
    if (!differs)
        return;
    struct text readable = {0};
    readable_append(&readable, label->value);
    text_printf(to, ",%s_text=\"", label->name);
    append_escaped(to, text_slice(&readable), true);
    text_append(to, SLICE("\""));
    text_free(&readable);
}

void exposition_add(const struct exposition *metric, const struct label *labels, size_t count, double value) {
    char digits[NUMBER_DOUBLE_SIZE];
    text_append(metric->to, SLICE("ebb_"));
    text_append(metric->to, slice_of(metric->name));
    for (size_t i = 0; i < count; i++) {
        text_append(metric->to, i ? SLICE(",") : SLICE("{"));
        append_label(metric->to, &labels[i]);
        append_readable_label(metric->to, &labels[i]);
    }
    text_append(metric->to, count ? SLICE("} ") : SLICE(" "));
    text_append(metric->to, number_format_double(digits, value));
    text_append(metric->to, SLICE("\n"));
}
