/* The tokens of Lua source that has compiled. Other text gives some tokens too, and then the end. */
#pragma once

#include "base/slice.h"

enum token_kind {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_KEYWORD,
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_SYMBOL
};

struct token {
    enum token_kind kind;
    struct slice text;
};

/* Takes the first token off `rest`, with the space and the comments before it. */
struct token token_take(struct slice *rest);
/* Whether it is one of `words`, which have a space between them. */
bool token_is_among(struct token token, const char *words);
