#include "base/words.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/check.h"

struct splitter {
    const char *at, *end;
    char *to;
};

static bool is_space(char byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static int hex_value(char digit) {
    return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

/* Reads what follows a backslash inside double quotes. */
static char read_escape(struct splitter *splitter) {
    static const char letters[] = "nrtba", bytes[] = "\n\r\t\b\a";
    const char *at = splitter->at++;
    if (*at == 'x' && splitter->end - at >= 3 && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
        splitter->at += 2;
        return (char)(hex_value(at[1]) * 16 + hex_value(at[2]));
    }
    const char *found = memchr(letters, *at, sizeof letters - 1);
    return *(found ? &bytes[found - letters] : at);
}

static bool read_quoted(struct splitter *splitter, char quote) {
    while (splitter->at < splitter->end) {
        char byte = *splitter->at++;
        bool more = splitter->at < splitter->end;
        if (byte == quote)
            return true;
        if (byte == '\\' && more && quote == '"')
            byte = read_escape(splitter);
        else if (byte == '\\' && more && *splitter->at == '\'')
            byte = *splitter->at++;
        *splitter->to++ = byte;
    }
    return false;
}

static bool read_word(struct splitter *splitter) {
    while (splitter->at < splitter->end) {
        char byte = *splitter->at++;
        if (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n')
            break;
        if (byte != '"' && byte != '\'')
            *splitter->to++ = byte;
        else if (!read_quoted(splitter, byte))
            return false;
    }
    return true;
}

bool words_split(struct words *words, struct slice line) {
    /* A word and its terminator are no longer than its spelling and the separator after it. */
    *words = (struct words){.storage = malloc(line.length + 1)};
    CHECK(words->storage);
    struct splitter splitter = {line.data, line.data + line.length, words->storage};
    for (size_t capacity = 0;;) {
        while (splitter.at < splitter.end && is_space(*splitter.at))
            splitter.at++;
        if (splitter.at == splitter.end)
            return true;
        const char *start = splitter.to;
        if (!read_word(&splitter)) {
            words_free(words);
            return false;
        }
        if (words->count == capacity) {
            capacity = MAX(8, capacity * 2);
            struct slice *grown = reallocarray(words->items, capacity, sizeof *grown);
            CHECK(grown);
            words->items = grown;
        }
        words->items[words->count++] = (struct slice){start, (size_t)(splitter.to - start)};
        *splitter.to++ = '\0';
    }
}

void words_free(struct words *words) {
    free(words->items);
    free(words->storage);
    *words = (struct words){0};
}
