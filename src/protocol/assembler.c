#include "protocol/assembler.h"

#include <limits.h>
#include <stdio.h>

#include "base/check.h"
#include "base/number.h"
#include "base/words.h"
#include "memory/blob.h"

enum {
    /* A request is asked about each time that it has grown by this much, and so never while it is smaller. */
    ADMISSION_STEP_BYTES = 32 * KIB,
    WINDOW_MIN_BYTES = 64 * KIB,
    WINDOW_MAX_BYTES = MIB
};

enum phase {
    PHASE_FIRST_LINE,
    PHASE_BULK_HEADER,
    PHASE_BULK,
    PHASE_BULK_END,
    PHASE_COMPLETE
};

struct assembler {
    struct memory *memory;
    enum phase phase;
    struct buffer line;      /* the start of a line that came in pieces */
    struct buffer bytes;     /* the small arguments, end to end */
    struct buffer arguments; /* of struct slice; a small one's `data` is NULL until the request is complete */
    size_t arguments_left;
    size_t bulk_bytes, bulk_left; /* of the argument that is arriving; then, of its CRLF */
    struct blob *blob;            /* where it goes, if it is large */
    size_t blob_bytes, admitted_bytes;
    bool waits; /* as `admit` has just answered */
    struct request request;
    char error[64];
};

struct assembler *assembler_create(struct memory *memory) {
    struct assembler *assembler = memory_allocate_zeroed(memory, sizeof *assembler);
    assembler->memory = assembler->line.memory = assembler->bytes.memory = assembler->arguments.memory = memory;
    assembler->admitted_bytes = ADMISSION_STEP_BYTES;
    return assembler;
}

static struct slice *arguments_of(const struct assembler *assembler) {
    return (struct slice *)(void *)assembler->arguments.data;
}

static size_t argument_count(const struct assembler *assembler) {
    return assembler->arguments.length / sizeof(struct slice);
}

static void drop_arguments(struct assembler *assembler) {
    for (size_t i = 0; i < argument_count(assembler) && assembler->blob_bytes; i++) {
        struct blob *blob = blob_behind(assembler->memory, arguments_of(assembler)[i]);
        if (blob)
            blob_release(assembler->memory, blob);
    }
    if (assembler->blob)
        blob_release(assembler->memory, assembler->blob);
    assembler->blob = NULL;
    assembler->blob_bytes = 0;
    buffer_free(&assembler->arguments);
    buffer_free(&assembler->bytes);
}

void assembler_destroy(struct assembler *assembler) {
    drop_arguments(assembler);
    buffer_free(&assembler->line);
    memory_free(assembler->memory, assembler);
}

size_t assembler_size(const struct assembler *assembler) {
    return assembler->line.length + assembler->bytes.length + assembler->arguments.length + assembler->blob_bytes;
}

size_t assembler_missing_bytes(const struct assembler *assembler) {
    return assembler->bulk_left;
}

bool assembler_is_blank(const struct assembler *assembler) {
    return assembler->phase == PHASE_FIRST_LINE && !assembler->line.length;
}

const struct request *assembler_request(const struct assembler *assembler) {
    return assembler->phase == PHASE_COMPLETE ? &assembler->request : NULL;
}

const char *assembler_error(const struct assembler *assembler) {
    return assembler->error;
}

static enum assembler_state malformed(struct assembler *assembler, const char *cause) {
    snprintf(assembler->error, sizeof assembler->error, "ERR Protocol error: %s", cause);
    return ASSEMBLER_MALFORMED;
}

static void add_argument(struct assembler *assembler, struct slice argument) {
    buffer_append(&assembler->arguments, &argument, sizeof argument);
}

static void add_small_argument(struct assembler *assembler, struct slice bytes) {
    buffer_append(&assembler->bytes, bytes.data, bytes.length);
    add_argument(assembler, (struct slice){NULL, bytes.length});
}

static enum assembler_state complete(struct assembler *assembler) {
    struct slice *argv = arguments_of(assembler);
    const char *at = buffer_slice(&assembler->bytes).data;
    for (size_t i = 0; i < argument_count(assembler); i++) {
        if (!argv[i].data) {
            argv[i].data = at;
            at += argv[i].length;
        }
    }
    assembler->request.argv = argv;
    assembler->request.argc = argument_count(assembler);
    assembler->phase = PHASE_COMPLETE;
    return ASSEMBLER_COMPLETE;
}

static struct slice name_so_far(const struct assembler *assembler) {
    if (!argument_count(assembler) || arguments_of(assembler)[0].data)
        return SLICE("");
    return (struct slice){buffer_slice(&assembler->bytes).data, arguments_of(assembler)[0].length};
}

static void refuse(struct assembler *assembler) {
    char name[64];
    struct slice kept = name_so_far(assembler);
    kept = (struct slice){memcpy(name, kept.data, MIN(kept.length, sizeof name)), MIN(kept.length, sizeof name)};
    drop_arguments(assembler);
    add_small_argument(assembler, kept);
    assembler->request.refused = true;
}

/* Whether the request may take `more_bytes`. If not, it waits, or is refused from here on. */
static bool admit(struct assembler *assembler, const struct assembler_limits *limits, size_t more_bytes) {
    size_t held_bytes = assembler_size(assembler);
    if (assembler->request.refused || !limits->admit || held_bytes + more_bytes <= assembler->admitted_bytes)
        return !assembler->request.refused;
    struct request_growth growth = {name_so_far(assembler), held_bytes, MAX(more_bytes, ADMISSION_STEP_BYTES), 0};
    growth.declared_bytes = MAX(growth.more_bytes, assembler->bulk_left);
    enum growth_answer answer = limits->admit(limits->context, &growth);
    assembler->waits = answer == GROWTH_WAITS;
    if (answer == GROWTH_ALLOWED)
        assembler->admitted_bytes = held_bytes + growth.more_bytes;
    else if (answer == GROWTH_REFUSED)
        refuse(assembler);
    return answer == GROWTH_ALLOWED;
}

static size_t bulk_filled(const struct assembler *assembler) {
    return assembler->bulk_bytes - assembler->bulk_left;
}

/* Makes the blob long enough for `size` more bytes. False when the request waits or is refused. */
static bool extend_blob(struct assembler *assembler, const struct assembler_limits *limits, size_t size) {
    size_t length = bulk_filled(assembler) + size, old_length = assembler->blob ? assembler->blob->length : 0;
    if (length <= old_length)
        return true;
    if (!admit(assembler, limits, length - old_length))
        return false;
    if (!assembler->blob)
        assembler->blob = blob_reserve(assembler->memory, assembler->bulk_bytes);
    if (!assembler->blob) {
        refuse(assembler);
        return false;
    }
    assembler->blob = blob_resize(assembler->memory, assembler->blob, length);
    assembler->blob_bytes += length - old_length;
    return true;
}

size_t assembler_window(struct assembler *assembler, const struct assembler_limits *limits, char **window) {
    if (assembler->phase != PHASE_BULK || !assembler->blob)
        return 0;
    /* It grows with what has arrived, so that a length which is only declared takes next to nothing. */
    size_t filled = bulk_filled(assembler);
    size_t size = MIN(assembler->bulk_left, MIN(MAX(4 * filled, WINDOW_MIN_BYTES), WINDOW_MAX_BYTES));
    if (!extend_blob(assembler, limits, size))
        return 0;
    *window = assembler->blob->data + filled;
    return size;
}

static struct slice take(struct slice *input, size_t size) {
    struct slice taken = {input->data, size};
    *input = (struct slice){input->data + size, input->length - size};
    return taken;
}

static void feed_bulk(struct assembler *assembler, struct slice *input, const struct assembler_limits *limits) {
    struct slice piece = {input->data, MIN(input->length, assembler->bulk_left)};
    if (assembler->bulk_bytes < BLOB_MIN_BYTES) {
        if (admit(assembler, limits, piece.length + sizeof(struct slice)))
            buffer_append(&assembler->bytes, piece.data, piece.length);
    } else if (extend_blob(assembler, limits, piece.length)) {
        char *place = assembler->blob->data + bulk_filled(assembler);
        if (place != piece.data)
            memcpy(place, piece.data, piece.length);
    }
    if (assembler->waits)
        return;
    assembler->bulk_left -= take(input, piece.length).length;
    if (assembler->bulk_left)
        return;
    if (!assembler->request.refused)
        add_argument(assembler, (struct slice){assembler->blob ? assembler->blob->data : NULL, assembler->bulk_bytes});
    assembler->blob = NULL;
    assembler->phase = PHASE_BULK_END;
    assembler->bulk_left = 2;
}

static enum assembler_state feed_bulk_end(struct assembler *assembler, struct slice *input) {
    if (*take(input, 1).data != (assembler->bulk_left == 2 ? '\r' : '\n'))
        return malformed(assembler, "invalid CRLF in request");
    if (--assembler->bulk_left)
        return ASSEMBLER_HUNGRY;
    assembler->phase = PHASE_BULK_HEADER;
    return --assembler->arguments_left ? ASSEMBLER_HUNGRY : complete(assembler);
}

/* The number between a line's marker and its CR. */
static bool parse_length(struct slice line, int64_t *length) {
    return line.length > 2 && line.data[line.length - 1] == '\r' &&
           number_parse_integer((struct slice){line.data + 1, line.length - 2}, length);
}

static bool has_lone_cr(struct slice line) {
    return line.length && memchr(line.data, '\r', line.length - 1);
}

static enum assembler_state read_inline(struct assembler *assembler, struct slice line) {
    struct words words;
    if (!words_split(&words, line))
        return malformed(assembler, "unbalanced quotes in request");
    for (size_t i = 0; i < words.count; i++)
        add_small_argument(assembler, words.items[i]);
    words_free(&words);
    return argument_count(assembler) ? complete(assembler) : ASSEMBLER_HUNGRY;
}

static enum assembler_state read_array_header(struct assembler *assembler, struct slice line,
                                              const struct assembler_limits *limits) {
    int64_t count;
    if (!parse_length(line, &count) || count > INT_MAX)
        return malformed(assembler, "invalid multibulk length");
    if (limits->unauthenticated && count > UNAUTHENTICATED_ARGUMENTS_MAX)
        return malformed(assembler, "unauthenticated multibulk length");
    if (count > 0) {
        assembler->arguments_left = (size_t)count;
        assembler->phase = PHASE_BULK_HEADER;
    }
    return ASSEMBLER_HUNGRY;
}

static enum assembler_state read_bulk_header(struct assembler *assembler, struct slice line,
                                             const struct assembler_limits *limits) {
    int64_t length;
    if (!line.length || line.data[0] != '$') {
        char cause[32];
        snprintf(cause, sizeof cause, "expected '$', got '%c'", line.length && line.data[0] ? line.data[0] : ' ');
        return malformed(assembler, cause);
    }
    if (!parse_length(line, &length) || length < 0 || (size_t)length > limits->bulk_bytes)
        return malformed(assembler, "invalid bulk length");
    if (limits->unauthenticated && length > UNAUTHENTICATED_BULK_MAX)
        return malformed(assembler, "unauthenticated bulk length");
    assembler->bulk_bytes = assembler->bulk_left = (size_t)length;
    assembler->phase = PHASE_BULK;
    return ASSEMBLER_HUNGRY;
}

static enum assembler_state feed_line(struct assembler *assembler, struct slice *input,
                                      const struct assembler_limits *limits) {
    const char *newline = memchr(input->data, '\n', MIN(input->length, ASSEMBLER_LINE_MAX + 1));
    bool is_array = (assembler->line.length ? assembler->line.data : input->data)[0] == '*';
    struct slice line = take(input, newline ? (size_t)(newline - input->data) : input->length);
    if (assembler->line.length + line.length > ASSEMBLER_LINE_MAX) {
        return malformed(assembler, assembler->phase == PHASE_BULK_HEADER ? "too big bulk count string"
                                    : is_array                            ? "too big mbulk count string"
                                                                          : "too big inline request");
    }
    if (!newline || assembler->line.length) {
        buffer_append(&assembler->line, line.data, line.length);
        line = buffer_slice(&assembler->line);
    }
    if (!newline)
        return ASSEMBLER_HUNGRY;
    take(input, 1);
    assembler->line.length = 0;
    if ((is_array || assembler->phase == PHASE_BULK_HEADER) && has_lone_cr(line))
        return malformed(assembler, "invalid CRLF in request");
    if (assembler->phase == PHASE_BULK_HEADER)
        return read_bulk_header(assembler, line, limits);
    return is_array ? read_array_header(assembler, line, limits) : read_inline(assembler, line);
}

enum assembler_state assembler_feed(struct assembler *assembler, struct slice *input,
                                    const struct assembler_limits *limits) {
    enum assembler_state state = assembler->phase == PHASE_COMPLETE ? ASSEMBLER_COMPLETE : ASSEMBLER_HUNGRY;
    assembler->waits = false;
    while (state == ASSEMBLER_HUNGRY && input->length && !assembler->waits) {
        if (assembler->phase == PHASE_BULK)
            feed_bulk(assembler, input, limits);
        else if (assembler->phase == PHASE_BULK_END)
            state = feed_bulk_end(assembler, input);
        else
            state = feed_line(assembler, input, limits);
        if (assembler_size(assembler) > limits->request_bytes)
            return ASSEMBLER_TOO_LARGE;
    }
    return state;
}
