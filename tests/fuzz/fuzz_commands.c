/*
 * Commands, from the connection to the handler. Each line is a command in inline syntax, which is sent as RESP.
 *
 *   @1 or @2   as the first word: from another client
 *   %N         a word of N bytes
 *   #N         N words that count up from 1, which makes a collection large
 */
#include <stdio.h>

#include "base/number.h"
#include "base/words.h"
#include "fuzz/support/peer.h"
#include "fuzz/support/scratch.h"
#include "fuzz/support/target.h"

enum {
    WORD_MAX_BYTES = 70000,
    COUNT_MAX = 1200,
    LAST_TURNS = 4,
    USAGES_MAX = 1024
};

struct request_text {
    struct text arguments;
    size_t count;
};

static void add_argument(struct request_text *request, struct slice word) {
    text_printf(&request->arguments, "$%zu\r\n", word.length);
    text_append(&request->arguments, word);
    text_append(&request->arguments, SLICE("\r\n"));
    request->count++;
}

static bool is_shorthand(struct slice word, char marker, uint64_t most, uint64_t *number) {
    return word.length && word.data[0] == marker &&
           number_parse_unsigned((struct slice){word.data + 1, word.length - 1}, number) && *number <= most;
}

static void add_word(struct request_text *request, struct slice word) {
    static char letters[WORD_MAX_BYTES];
    char digits[NUMBER_INTEGER_SIZE];
    uint64_t number;
    if (is_shorthand(word, '%', WORD_MAX_BYTES, &number)) {
        add_argument(request, (struct slice){memset(letters, 'x', number), number});
    } else if (is_shorthand(word, '#', COUNT_MAX, &number)) {
        for (int64_t i = 1; i <= (int64_t)number; i++)
            add_argument(request, number_format_integer(digits, i));
    } else {
        add_argument(request, word);
    }
}

static void send_line(struct server *server, struct slice line) {
    struct words words;
    if (!words_split(&words, line))
        return;
    uint64_t number;
    bool names_peer = words.count && is_shorthand(words.items[0], '@', PEERS_MAX - 1, &number);
    struct request_text request = {0};
    for (size_t i = names_peer; i < words.count; i++)
        add_word(&request, words.items[i]);
    struct text whole = {0};
    text_printf(&whole, "*%zu\r\n", request.count);
    text_append(&whole, text_slice(&request.arguments));
    peer_send(server, names_peer ? number : 0, text_slice(&whole));
    text_free(&whole);
    text_free(&request.arguments);
    words_free(&words);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct server server;
    scratch_enter();
    server_create(&server);
    CHECK(server_start(&server, (const char *[]){"--enable-debug-command=yes", NULL}));
    for (struct slice rest = target_input(data, size); rest.length;)
        send_line(&server, slice_cut(&rest, '\n'));
    for (int i = 0; i < LAST_TURNS && !server.instance->stopping; i++)
        server_turn(&server);
    peers_close();
    server_destroy(&server);
    scratch_leave();
    return 0;
}

/* Changing bytes seldom gives a command that passes its checks, so most mutations add one made from its syntax. */

static void append_choice(struct random *random, struct text *to, const char *choices) {
    size_t count = 1;
    for (const char *at = choices; (at = strchr(at, ' ')); at++)
        count++;
    struct slice rest = slice_of(choices), choice = rest;
    for (uint64_t left = random_below(random, count) + 1; left; left--)
        choice = slice_cut(&rest, ' ');
    text_printf(to, " %.*s", (int)choice.length, choice.data);
}

static void append_placeholder(struct random *random, struct text *to, struct slice name) {
    if (!random_below(random, 6))
        append_choice(random, to,
                      "\"\" -1 -2 0.5 inf -inf nan (1 [a - + * 1e308 2147483648 -2147483649 4294967295 u63 i64 "
                      "9223372036854775807 -9223372036854775808 4611686018427387904 281474976710655 \"a\\r\\nb\" "
                      "%70 %3000 %40000 #6 #300 #1200");
    else if (slice_is(name, "key") || slice_is(name, "newkey") || slice_is(name, "source") ||
             slice_is(name, "destination"))
        append_choice(random, to, "a a a b b c");
    else if (slice_is(name, "id") || slice_is(name, "start") || slice_is(name, "end"))
        append_choice(random, to, "0 1 2 -1 1-1 2-* * * > > $ - + (1 18446744073709551615");
    else if (slice_is(name, "unit"))
        append_choice(random, to, "m km");
    else if (slice_is(name, "prefix"))
        append_choice(random, to, "\"\" a b 1");
    else if (slice_is(name, "duration"))
        append_choice(random, to, "1ms 5ms 1h");
    else
        append_choice(random, to, "0 1 1 1 2 3 100");
}

/* Takes one of the group's alternatives, leaves some inner groups out, and returns what follows the group. */
static const char *append_group(struct random *random, struct text *to, const char *at, bool is_inner) {
    size_t start = to->length, alternatives = 1;
    bool is_taken = true;
    while (*at && *at != ']' && *at != '>') {
        size_t before = to->length;
        struct slice word = {at, MAX(strcspn(at, " []<>|"), 1)};
        at += word.length;
        if (word.data[0] == '[') {
            at = append_group(random, to, at, true);
            to->length = random_below(random, 2) ? to->length : before;
        } else if (word.data[0] == '<') {
            at = append_group(random, to, at, true);
        } else if (word.data[0] == '|') {
            is_taken = !random_below(random, ++alternatives);
            to->length = is_taken ? start : before;
        } else if (word.data[0] >= 'A' && word.data[0] <= 'Z') {
            text_printf(to, " %.*s", (int)word.length, word.data);
        } else if (word.data[0] >= 'a' && word.data[0] <= 'z') {
            append_placeholder(random, to, word);
        } else if (word.data[0] == ' ' && !is_inner) {
            /* Outside brackets an alternative is one word. */
            start = before;
            alternatives = 1;
            is_taken = true;
        }
        to->length = is_taken ? to->length : before;
    }
    return at + (*at != '\0');
}

struct usage {
    char name[64];
    const char *syntax;
};

static size_t list_usages(struct usage usages[USAGES_MAX]) {
    size_t count = 0;
    struct server server;
    server_create(&server);
    for (struct command *at = command_table_first(server.instance->commands); at; at = command_after(at)) {
        if (at->subcommands || slice_is(at->word, "help"))
            continue;
        CHECK(count < USAGES_MAX);
        (void)snprintf(usages[count].name, sizeof usages->name, "%s %.*s", at->parent ? at->parent->row.name : "",
                       (int)at->word.length, at->word.data);
        usages[count++].syntax = at->row.syntax;
    }
    server_destroy(&server);
    return count;
}

static void append_command(struct random *random, struct text *to) {
    static struct usage usages[USAGES_MAX];
    static size_t count;
    count = count ? count : list_usages(usages);
    const struct usage *usage = &usages[random_below(random, count)];
    text_printf(to, "%s%s", random_below(random, 4) ? "" : "@1 ", usage->name);
    append_group(random, to, usage->syntax, false);
    text_append(to, SLICE("\n"));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most_bytes, unsigned seed) {
    struct random random = {seed};
    struct text lines = {0};
    for (uint64_t left = random_below(&random, 3) * 4; left; left--)
        append_command(&random, &lines);
    if (!lines.length || size + lines.length > most_bytes) {
        size = LLVMFuzzerMutate(data, size, most_bytes);
    } else {
        size_t place = random_below(&random, size + 1);
        while (place && data[place - 1] != '\n')
            place--;
        memmove(data + place + lines.length, data + place, size - place);
        memcpy(data + place, lines.data, lines.length);
        size += lines.length;
    }
    text_free(&lines);
    return size;
}
