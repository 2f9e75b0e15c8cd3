#include "server/syntax.h"

#include <ctype.h>

enum argument_flag {
    ARGUMENT_OPTIONAL = 1 << 0,
    ARGUMENT_MULTIPLE = 1 << 1
};

static void reply_argument(struct output *out, struct slice text, unsigned flags);

/* As slice_cut, but blind to what is inside brackets. */
static struct slice cut(struct slice *rest, char separator) {
    size_t length = 0;
    for (int depth = 0; length < rest->length && (depth || rest->data[length] != separator); length++)
        depth += (strchr("[<(", rest->data[length]) != NULL) - (strchr("]>)", rest->data[length]) != NULL);
    struct slice head = {rest->data, length};
    size_t taken = MIN(length + 1, rest->length);
    *rest = (struct slice){rest->data + taken, rest->length - taken};
    return head;
}

static bool is_divided(struct slice text, char separator) {
    return cut(&(struct slice){text.data, text.length}, separator).length < text.length;
}

/* "A b|C d" and "A|B c" are two alternatives; in "A B|C" the bar binds tighter than the space. */
static bool is_choice(struct slice text) {
    if (!is_divided(text, '|'))
        return false;
    struct slice rest = text, first = cut(&rest, '|');
    const char *space = memrchr(first.data, ' ', first.length);
    return !space || (isupper((unsigned char)text.data[0]) && !isupper((unsigned char)space[1]));
}

static bool ends_with(struct slice text, struct slice ending) {
    return text.length >= ending.length &&
           memcmp(text.data + text.length - ending.length, ending.data, ending.length) == 0;
}

/* If `rest` starts with "X [X ...]", takes that off and returns X. Otherwise returns nothing. */
static struct slice cut_repetition(struct slice *rest) {
    struct slice after = *rest;
    for (cut(&after, ' '); after.length;) {
        struct slice head = {rest->data, (size_t)(after.data - rest->data) - 1}, item = cut(&after, ' ');
        if (item.length == head.length + strlen("[ ...]") && memcmp(item.data + 1, head.data, head.length) == 0 &&
            ends_with(item, SLICE(" ...]"))) {
            *rest = after;
            return head;
        }
    }
    return SLICE("");
}

static void reply_parts(struct output *out, struct slice rest, char separator) {
    struct output_mark mark = output_leave_mark(out);
    size_t count = 0;
    for (; rest.length; count++) {
        struct slice repeated = separator == ' ' ? cut_repetition(&rest) : SLICE("");
        if (repeated.length)
            reply_argument(out, repeated, ARGUMENT_MULTIPLE);
        else
            reply_argument(out, cut(&rest, separator), 0);
    }
    reply_array_at(out, mark, count);
}

/* Takes off spaces, brackets around the whole and a closing "...", and adds what they say to the flags. */
static struct slice unwrap(struct slice text, unsigned *flags) {
    for (;;) {
        if (text.length && text.data[0] == ' ') {
            text = (struct slice){text.data + 1, text.length - 1};
        } else if (ends_with(text, SLICE(" "))) {
            text.length--;
        } else if (ends_with(text, SLICE(" ..."))) {
            text.length -= strlen(" ...");
            *flags |= ARGUMENT_MULTIPLE;
        } else if (text.length > 2 && strchr("[<(", text.data[0]) && !is_divided(text, ' ') && !is_divided(text, '|')) {
            *flags |= text.data[0] == '[' ? ARGUMENT_OPTIONAL : 0;
            text = (struct slice){text.data + 1, text.length - 2};
        } else {
            return text;
        }
    }
}

static void reply_argument(struct output *out, struct slice text, unsigned flags) {
    text = unwrap(text, &flags);
    bool is_one_of = is_choice(text), has_parts = is_one_of || is_divided(text, ' ');
    bool is_token = !has_parts && text.length && isupper((unsigned char)text.data[0]);
    const char *plain_type = slice_is(text, "key") ? "key" : "string";
    const char *type = is_one_of ? "oneof" : has_parts ? "block" : is_token ? "pure-token" : plain_type;
    reply_map(out, 2 + (size_t)(is_token || has_parts) + (flags != 0));
    reply_bulk_text(out, "name");
    reply_bulk(out, has_parts ? slice_of(type) : text);
    reply_bulk_text(out, "type");
    reply_bulk_text(out, type);
    if (is_token) {
        reply_bulk_text(out, "token");
        reply_bulk(out, text);
    }
    if (flags) {
        reply_bulk_text(out, "flags");
        reply_set(out, (size_t)__builtin_popcount(flags));
        if (flags & ARGUMENT_OPTIONAL)
            reply_status(out, SLICE("optional"));
        if (flags & ARGUMENT_MULTIPLE)
            reply_status(out, SLICE("multiple"));
    }
    if (has_parts) {
        reply_bulk_text(out, "arguments");
        reply_parts(out, text, is_one_of ? '|' : ' ');
    }
}

void syntax_reply(struct output *out, struct slice syntax) {
    reply_parts(out, syntax, ' ');
}
