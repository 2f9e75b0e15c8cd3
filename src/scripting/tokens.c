#include "scripting/tokens.h"

#include <ctype.h>

#include "base/check.h"

/* 0 past the end. */
static unsigned char byte_at(struct slice text, size_t at) {
    return at < text.length ? (unsigned char)text.data[at] : 0;
}

static bool is_name_byte(unsigned char byte) {
    return isalnum(byte) || byte == '_' || byte >= 0x80;
}

/* Of a bracket such as "[==[" or "]]" that starts here, or 0. */
static size_t bracket_length(struct slice text, size_t at, unsigned char bracket) {
    if (byte_at(text, at) != bracket)
        return 0;
    size_t end = at + 1;
    while (byte_at(text, end) == '=')
        end++;
    return byte_at(text, end) == bracket ? end + 1 - at : 0;
}

/* Each of these returns the end of what starts at `at`. */
static size_t end_of_long_string(struct slice text, size_t at) {
    size_t length = bracket_length(text, at, '[');
    for (at += length; at < text.length && bracket_length(text, at, ']') != length;)
        at++;
    return at + length;
}

static size_t end_of_comment(struct slice text, size_t at) {
    if (bracket_length(text, at + 2, '['))
        return end_of_long_string(text, at + 2);
    while (at < text.length && text.data[at] != '\n' && text.data[at] != '\r')
        at++;
    return at;
}

static size_t end_of_quoted(struct slice text, size_t at) {
    char quote = text.data[at++];
    while (at < text.length && text.data[at] != quote)
        at += text.data[at] == '\\' ? 2 : 1;
    return at + 1;
}

static size_t end_of_number(struct slice text, size_t at) {
    int exponent = tolower(byte_at(text, at + 1)) == 'x' ? 'p' : 'e';
    for (at++;; at++) {
        unsigned char byte = byte_at(text, at);
        if (!is_name_byte(byte) && byte != '.' &&
            !((byte == '-' || byte == '+') && tolower(byte_at(text, at - 1)) == exponent))
            return at;
    }
}

static size_t end_of_name(struct slice text, size_t at) {
    while (is_name_byte(byte_at(text, at)))
        at++;
    return at;
}

static size_t end_of_symbol(struct slice text, size_t at) {
    unsigned char first = byte_at(text, at), second = byte_at(text, at + 1);
    if (first == '.' && second == '.')
        return at + 2 + (byte_at(text, at + 2) == '.');
    return at + 1 + ((first == ':' && second == ':') || (second == '=' && strchr("=~<>", first)));
}

static size_t end_of_token(struct slice text, size_t at, enum token_kind *kind) {
    unsigned char first = byte_at(text, at);
    if (isdigit(first) || (first == '.' && isdigit(byte_at(text, at + 1)))) {
        *kind = TOKEN_NUMBER;
        return end_of_number(text, at);
    }
    if (is_name_byte(first)) {
        *kind = TOKEN_NAME;
        return end_of_name(text, at);
    }
    if (first == '"' || first == '\'' || bracket_length(text, at, '[')) {
        *kind = TOKEN_STRING;
        return first == '[' ? end_of_long_string(text, at) : end_of_quoted(text, at);
    }
    *kind = at < text.length ? TOKEN_SYMBOL : TOKEN_END;
    return end_of_symbol(text, at);
}

struct token token_take(struct slice *rest) {
    size_t at = 0;
    while (isspace(byte_at(*rest, at)) || (byte_at(*rest, at) == '-' && byte_at(*rest, at + 1) == '-'))
        at = rest->data[at] == '-' ? end_of_comment(*rest, at) : at + 1;
    at = MIN(at, rest->length);
    struct token token;
    size_t end = end_of_token(*rest, at, &token.kind);
    end = MIN(end, rest->length);
    token.text = (struct slice){rest->data + at, end - at};
    *rest = (struct slice){rest->data + end, rest->length - end};
    if (token.kind == TOKEN_NAME && token_is_among(token, "and break do else elseif end false for function if in local "
                                                          "nil not or repeat return then true until while"))
        token.kind = TOKEN_KEYWORD;
    return token;
}

bool token_is_among(struct token token, const char *words) {
    if (token.kind == TOKEN_END || token.kind == TOKEN_STRING || token.kind == TOKEN_NUMBER)
        return false;
    for (const char *at = words; (at = strchr(at, token.text.data[0])) && *at; at++) {
        if ((at == words || at[-1] == ' ') && strncmp(at, token.text.data, token.text.length) == 0 &&
            (at[token.text.length] == ' ' || !at[token.text.length]))
            return true;
    }
    return false;
}
