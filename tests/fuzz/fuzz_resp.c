/* Requests. Parsed where they lie, assembled at once or assembled in pieces, they must be the same. */
#include "base/random.h"
#include "fuzz/support/target.h"
#include "protocol/assembler.h"

enum {
    ARGUMENTS_MAX = 64
};

static void describe(struct text *to, const struct slice *argv, size_t argc) {
    CHECK(argc > 0);
    text_printf(to, "*%zu", argc);
    for (size_t i = 0; i < argc; i++) {
        text_printf(to, "$%zu:", argv[i].length);
        text_append(to, argv[i]);
    }
}

/* Feeds pieces of up to `piece_bytes`, through the window where there is one. Returns whether a request came of it. */
static bool assemble(struct memory *memory, struct slice *input, const struct assembler_limits *limits,
                     size_t piece_bytes, struct text *to) {
    struct assembler *assembler = assembler_create(memory);
    enum assembler_state state = ASSEMBLER_HUNGRY;
    while (state == ASSEMBLER_HUNGRY && input->length) {
        char *window;
        size_t size = MIN(piece_bytes, input->length), window_bytes = assembler_window(assembler, limits, &window);
        size = window_bytes ? MIN(size, window_bytes) : size;
        struct slice piece = {window_bytes ? memcpy(window, input->data, size) : input->data, size};
        state = assembler_feed(assembler, &piece, limits);
        *input = (struct slice){input->data + size - piece.length, input->length - size + piece.length};
    }
    const struct request *request = assembler_request(assembler);
    if (state == ASSEMBLER_COMPLETE)
        describe(to, request->argv, request->argc);
    else
        text_printf(to, "%d %s", state, assembler_error(assembler));
    assembler_destroy(assembler);
    return state == ASSEMBLER_COMPLETE;
}

static void read_all(struct memory *memory, struct slice input, const struct assembler_limits *limits,
                     size_t piece_bytes, struct text *to) {
    for (bool goes_on = true; goes_on && input.length;) {
        struct slice argv[ARGUMENTS_MAX];
        size_t argc, size = 0;
        if (piece_bytes == SIZE_MAX && !limits->unauthenticated)
            size = request_parse(input, argv, ARGUMENTS_MAX, &argc);
        if (size) {
            describe(to, argv, argc);
            input = (struct slice){input.data + size, input.length - size};
        } else {
            goes_on = assemble(memory, &input, limits, piece_bytes, to);
        }
    }
    for (size_t kind = 0; kind < MEMORY_KIND_COUNT; kind++)
        CHECK(memory_usage(memory)->block_bytes[kind] == 0);
}

static enum growth_answer admit_at_random(void *random, const struct request_growth *growth) {
    CHECK(growth->declared_bytes >= growth->more_bytes);
    return random_below(random, 2) ? GROWTH_ALLOWED : GROWTH_REFUSED;
}

/* Each '~' stands for 4 KiB, so that short inputs reach large arguments and the limits. */
static void expand(struct slice input, struct text *to) {
    char filler[4 * KIB];
    memset(filler, '~', sizeof filler);
    while (input.length && to->length < 256 * KIB) {
        size_t before = input.length;
        struct slice head = slice_cut(&input, '~');
        text_append(to, head);
        if (head.length < before)
            text_append(to, (struct slice){filler, sizeof filler});
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct memory *memory;
    memory = memory ? memory : memory_create();
    struct random random = {size};
    struct assembler_limits limits = {.bulk_bytes = MIB, .request_bytes = GIB, .unauthenticated = size % 4 == 0};
    struct text input = {0}, whole = {0}, pieces = {0};
    expand(target_input(data, size), &input);
    size_t piece_bytes = 1 + size % 7 + input.length / 200;
    read_all(memory, text_slice(&input), &limits, SIZE_MAX, &whole);
    read_all(memory, text_slice(&input), &limits, piece_bytes, &pieces);
    CHECK(slice_equal(text_slice(&whole), text_slice(&pieces)));

    limits = (struct assembler_limits){MIB, 100 * KIB, .admit = admit_at_random, .context = &random};
    read_all(memory, text_slice(&input), &limits, piece_bytes, &pieces);
    text_free(&input);
    text_free(&whole);
    text_free(&pieces);
    return 0;
}
