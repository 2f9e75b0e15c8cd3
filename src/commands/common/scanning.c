#include "commands/common/scanning.h"

#include <stdio.h>

#include "base/glob.h"
#include "base/number.h"

enum {
    DEFAULT_COUNT = 10,
    /* Callers multiply the count, to bound their work. */
    COUNT_MAX = INT32_MAX
};

bool scan_parse_cursor(struct call *call, struct slice text, struct scan *scan) {
    *scan = (struct scan){.call = call, .count = DEFAULT_COUNT};
    /* Unlike any other integer, a cursor may have a plus sign and leading zeros in Redis. */
    for (size_t i = 0; text.length > 1 && (text.data[0] == '0' || (i == 0 && text.data[0] == '+')); i++)
        text = (struct slice){text.data + 1, text.length - 1};
    if (number_parse_unsigned(text, &scan->cursor))
        return true;
    call_error(call, "ERR invalid cursor");
    return false;
}

static bool parse_count(struct scan *scan, struct slice text) {
    int64_t count;
    if (!call_integer(scan->call, text, &count, NULL))
        return false;
    if (count < 1) {
        call_syntax_error(scan->call);
        return false;
    }
    scan->count = (size_t)MIN(count, COUNT_MAX);
    return true;
}

static bool parse_names_only(struct scan *scan, bool allowed, const char *option, const char *command) {
    if (!allowed)
        call_error(scan->call, "ERR %s option can only be used in %s", option, command);
    scan->names_only = true;
    return allowed;
}

bool scan_parse_options(struct scan *scan, size_t first_argument, unsigned allowed) {
    struct call *call = scan->call;
    bool valid = true;
    for (size_t i = first_argument; valid && i < call->argc; i++) {
        struct slice word = call->argv[i];
        bool has_value = i + 1 < call->argc;
        if (has_value && slice_is(word, "count")) {
            valid = parse_count(scan, call->argv[++i]);
        } else if (has_value && slice_is(word, "match")) {
            scan->pattern = call->argv[++i];
            valid = call_check_patterns(call, &scan->pattern, 1);
        } else if (has_value && allowed & SCAN_ALLOWS_TYPE && slice_is(word, "type")) {
            scan->type = call->argv[++i];
        } else if (slice_is(word, "novalues")) {
            valid = parse_names_only(scan, allowed & SCAN_ALLOWS_NOVALUES, "NOVALUES", "HSCAN");
        } else if (slice_is(word, "noscores")) {
            valid = parse_names_only(scan, allowed & SCAN_ALLOWS_NOSCORES, "NOSCORES", "ZSCAN");
        } else {
            call_syntax_error(call);
            valid = false;
        }
    }
    return valid;
}

bool scan_matches(const struct scan *scan, struct slice name) {
    return !scan->pattern.data || slice_equal(scan->pattern, SLICE("*")) || glob_match(scan->pattern, name, false);
}

void scan_begin(struct scan *scan) {
    struct output *out = scan->call->out;
    reply_array(out, 2);
    scan->cursor_mark = output_leave_mark(out);
    scan->items_mark = output_leave_mark(out);
    scan->items = 0;
}

void scan_add(struct scan *scan, struct slice item) {
    reply_bulk(scan->call->out, item);
    scan->items++;
}

void scan_end(struct scan *scan, uint64_t cursor) {
    struct output *out = scan->call->out;
    reply_array_at(out, scan->items_mark, scan->items);
    char digits[NUMBER_INTEGER_SIZE], bulk[OUTPUT_MARK_BYTES + 1];
    struct slice number = number_format_integer(digits, (int64_t)cursor);
    int length = snprintf(bulk, sizeof bulk, "$%zu\r\n%.*s\r\n", number.length, (int)number.length, number.data);
    CHECK(length <= OUTPUT_MARK_BYTES);
    output_fill_mark(out, scan->cursor_mark, (struct slice){bulk, (size_t)length});
}
