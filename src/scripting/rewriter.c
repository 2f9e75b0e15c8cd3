/* Only expressions are parsed. Of a statement it is enough to know where its expressions and its block are. */
#include "scripting/rewriter.h"

#include <stdlib.h>

#include "base/check.h"
#include "scripting/coercion.h"
#include "scripting/tokens.h"

#define PROLOGUE "local __text, __falsy, __pass, __arg, __list = ... return function(...) "
#define EPILOGUE "\nend"

/* The libraries, and the base functions that raise errors. */
#define LIBRARY_NAMES                                                                                           \
    "redis server cjson cmsgpack struct string table math bit coroutine assert error getmetatable ipairs load " \
    "loadstring next pairs pcall rawequal rawget rawset select setmetatable tonumber tostring type unpack xpcall"

enum {
    LIST_ITEMS_MAX = 32 /* each takes one of a function's 250 registers */
};

struct insertion {
    const char *at;
    size_t order;
    struct slice text;
    size_t removed; /* bytes of the source that it stands for */
};

struct function_notes {
    bool uses_arg, uses_dots;
};

struct rewriter {
    struct slice rest;
    struct token token;
    const char *previous_end;
    struct buffer insertions;
    struct function_notes function;
};

enum phrase_kind {
    PHRASE_OTHER,
    PHRASE_LITERAL, /* a string or a short number */
    PHRASE_TABLE,
    PHRASE_NAME,
    PHRASE_FIELD,
    PHRASE_CALL,
    PHRASE_DOTS,
};

/* An expression, or an operand in one. */
struct phrase {
    enum phrase_kind kind;
    struct token first;
    struct slice name; /* of the variable or of the last field */
    const char *end;
    bool is_constant; /* and not nil */
};

static bool is_at(const struct rewriter *rewriter, const char *words) {
    return token_is_among(rewriter->token, words);
}

static void advance(struct rewriter *rewriter) {
    rewriter->previous_end = rewriter->rest.data;
    rewriter->token = token_take(&rewriter->rest);
}

static bool skip(struct rewriter *rewriter, const char *words) {
    if (!is_at(rewriter, words))
        return false;
    advance(rewriter);
    return true;
}

static void insert(struct rewriter *rewriter, const char *at, struct slice text) {
    struct insertion insertion = {at, rewriter->insertions.length, text, 0};
    buffer_append(&rewriter->insertions, &insertion, sizeof insertion);
}

/* What is inside has been amended already, so this goes before whatever was inserted at the same place. */
static void insert_opening(struct rewriter *rewriter, const char *at, const char *text, size_t removed) {
    struct insertion opening = {at, ~rewriter->insertions.length, slice_of(text), removed};
    buffer_append(&rewriter->insertions, &opening, sizeof opening);
}

static void replace_byte(struct rewriter *rewriter, const char *at, struct slice text) {
    struct insertion insertion = {at, rewriter->insertions.length, text, 1};
    buffer_append(&rewriter->insertions, &insertion, sizeof insertion);
}

static void enclose(struct rewriter *rewriter, const struct phrase *phrase, const char *before, const char *after) {
    insert_opening(rewriter, phrase->first.text.data, before, 0);
    insert(rewriter, phrase->end, slice_of(after));
}

static struct phrase read_expression(struct rewriter *rewriter);
static void read_block(struct rewriter *rewriter);

static bool starts_expression(const struct rewriter *rewriter) {
    enum token_kind kind = rewriter->token.kind;
    return kind == TOKEN_NAME || kind == TOKEN_NUMBER || kind == TOKEN_STRING ||
           is_at(rewriter, "( { - # ... not nil true false function");
}

static void read_through(struct rewriter *rewriter, const char *closer) {
    while (rewriter->token.kind != TOKEN_END && !skip(rewriter, closer)) {
        if (starts_expression(rewriter))
            read_expression(rewriter);
        else
            advance(rewriter);
    }
}

/* From just after the word `function`. */
static void read_function(struct rewriter *rewriter) {
    bool has_dots = false, has_own_arg = false;
    for (; rewriter->token.kind != TOKEN_END && !skip(rewriter, ")"); advance(rewriter)) {
        has_dots |= is_at(rewriter, "...");
        has_own_arg |= is_at(rewriter, "arg");
    }
    const char *body = rewriter->previous_end;
    struct function_notes outer = rewriter->function;
    rewriter->function = (struct function_notes){0};
    read_block(rewriter);
    if (has_dots && !has_own_arg && rewriter->function.uses_arg)
        insert(rewriter, body,
               rewriter->function.uses_dots ? SLICE(" local arg; ") : SLICE(" local arg = __arg(...); "));
    outer.uses_arg |= rewriter->function.uses_arg;
    rewriter->function = outer;
}

/* LuaJIT gives a list its exact size only if it has no constant, and does not end in a varying number of values. */
static void read_table(struct rewriter *rewriter, bool is_argument) {
    const char *opener = rewriter->token.text.data, *last_comma = NULL;
    bool is_plain_list = !is_argument, has_constant = false, may_have_nil = false;
    size_t count = 0;
    struct phrase last = {0};
    for (advance(rewriter); rewriter->token.kind != TOKEN_END && !is_at(rewriter, "}");) {
        last_comma = is_at(rewriter, ",") ? rewriter->token.text.data : NULL;
        if (starts_expression(rewriter)) {
            last = read_expression(rewriter);
            has_constant |= last.is_constant;
            may_have_nil |= !last.is_constant && last.kind != PHRASE_TABLE;
            count++;
        } else {
            is_plain_list &= last_comma != NULL;
            advance(rewriter);
        }
    }
    const char *closer = rewriter->token.text.data;
    advance(rewriter);
    bool ends_in_many = last.kind == PHRASE_CALL || last.kind == PHRASE_DOTS;
    if (!is_plain_list || count > LIST_ITEMS_MAX || is_at(rewriter, "(") ||
        !(ends_in_many || (has_constant && may_have_nil)))
        return;
    insert_opening(rewriter, opener, " __list(", 1);
    if (last_comma)
        replace_byte(rewriter, last_comma, SLICE(""));
    replace_byte(rewriter, closer, SLICE(")"));
}

static void read_suffixes(struct rewriter *rewriter, struct phrase *phrase) {
    for (;;) {
        if (skip(rewriter, ". :")) {
            phrase->kind = PHRASE_FIELD;
            phrase->name = rewriter->token.text;
            advance(rewriter);
            continue;
        }
        if (skip(rewriter, "[")) {
            phrase->kind = PHRASE_OTHER;
            read_through(rewriter, "]");
            continue;
        }
        if (skip(rewriter, "("))
            read_through(rewriter, ")");
        else if (is_at(rewriter, "{"))
            read_table(rewriter, true);
        else if (rewriter->token.kind == TOKEN_STRING)
            advance(rewriter);
        else
            return;
        phrase->kind = PHRASE_CALL;
    }
}

static struct phrase read_value(struct rewriter *rewriter) {
    struct token token = rewriter->token;
    struct phrase phrase = {.first = token, .name = token.text};
    if (token.kind == TOKEN_NAME) {
        rewriter->function.uses_arg |= is_at(rewriter, "arg");
        phrase.kind = PHRASE_NAME;
        advance(rewriter);
        read_suffixes(rewriter, &phrase);
    } else if (skip(rewriter, "(")) {
        read_through(rewriter, ")");
        read_suffixes(rewriter, &phrase);
    } else if (is_at(rewriter, "{")) {
        read_table(rewriter, false);
        phrase.kind = PHRASE_TABLE;
    } else if (skip(rewriter, "function")) {
        read_function(rewriter);
    } else if (skip(rewriter, "...")) {
        rewriter->function.uses_dots = true;
        phrase.kind = PHRASE_DOTS;
    } else {
        if (token.kind == TOKEN_STRING || (token.kind == TOKEN_NUMBER && token.text.length < 4))
            phrase.kind = PHRASE_LITERAL;
        phrase.is_constant = !is_at(rewriter, "nil");
        advance(rewriter);
    }
    return phrase;
}

/* Values and the operators that bind more tightly than `..` does. */
static struct phrase read_operand(struct rewriter *rewriter) {
    struct token first = rewriter->token;
    struct phrase phrase;
    do {
        while (skip(rewriter, "- # not"))
            continue;
        phrase = read_value(rewriter);
    } while (skip(rewriter, "+ - * / % ^"));
    if (phrase.first.text.data != first.text.data)
        phrase = (struct phrase){.first = first, .is_constant = phrase.is_constant};
    phrase.end = rewriter->previous_end;
    return phrase;
}

/* An error names the variable that an operand was last read from, so one that is nil or false is read again. */
static void amend_operand(struct rewriter *rewriter, const struct phrase *operand) {
    if (operand->kind == PHRASE_NAME || operand->kind == PHRASE_FIELD) {
        enclose(rewriter, operand, " (__text(", operand->kind == PHRASE_NAME ? ") or " : ") or __falsy.");
        insert(rewriter, operand->end, operand->name);
        insert(rewriter, operand->end, SLICE(")"));
    } else if (operand->kind != PHRASE_LITERAL && !is_at(rewriter, "(")) { /* which would now continue it */
        enclose(rewriter, operand, " __text(", ")");
    }
}

static struct phrase read_expression(struct rewriter *rewriter) {
    struct phrase operand;
    size_t count = 0;
    bool follows_dots = false;
    do {
        operand = read_operand(rewriter);
        bool precedes_dots = is_at(rewriter, "..");
        if (follows_dots || precedes_dots)
            amend_operand(rewriter, &operand);
        follows_dots = precedes_dots;
        count++;
    } while (skip(rewriter, ".. == ~= < <= > >= and or"));
    return count == 1 ? operand : (struct phrase){0};
}

/* From just after the word `return`. */
static void read_return(struct rewriter *rewriter) {
    if (!starts_expression(rewriter))
        return;
    struct phrase result = read_expression(rewriter);
    if (result.kind != PHRASE_CALL || is_at(rewriter, ",") || !token_is_among(result.first, LIBRARY_NAMES))
        return;
    bool has_one_result = token_is_among(result.first, "redis") && slice_equal(result.name, SLICE("call"));
    enclose(rewriter, &result, has_one_result ? " (" : " __pass(", ")");
}

/* Up to and with the `end` that closes it. */
static void read_block(struct rewriter *rewriter) {
    while (rewriter->token.kind != TOKEN_END && !skip(rewriter, "end")) {
        if (skip(rewriter, "do if"))
            read_block(rewriter);
        else if (skip(rewriter, "function"))
            read_function(rewriter);
        else if (skip(rewriter, "return"))
            read_return(rewriter);
        else if (starts_expression(rewriter))
            read_expression(rewriter);
        else
            advance(rewriter);
    }
}

static int compare_insertions(const void *left, const void *right) {
    const struct insertion *a = left, *b = right;
    if (a->at != b->at)
        return a->at < b->at ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static void append(struct buffer *to, struct slice text) {
    buffer_append(to, text.data, text.length);
}

bool rewriter_amend(struct slice source, struct buffer *to) {
    struct rewriter rewriter = {.rest = source, .insertions.memory = to->memory};
    advance(&rewriter);
    read_block(&rewriter);
    struct insertion *insertions = (void *)rewriter.insertions.data;
    size_t count = rewriter.insertions.length / sizeof *insertions;
    if (count == 0)
        return false;
    qsort(insertions, count, sizeof *insertions, compare_insertions);
    append(to, SLICE(PROLOGUE));
    const char *copied = source.data;
    for (size_t i = 0; i < count; i++) {
        buffer_append(to, copied, (size_t)(insertions[i].at - copied));
        append(to, insertions[i].text);
        copied = insertions[i].at + insertions[i].removed;
    }
    buffer_append(to, copied, (size_t)(source.data + source.length - copied));
    append(to, SLICE(EPILOGUE));
    buffer_free(&rewriter.insertions);
    return true;
}

#define LAST_FALSY lua_upvalueindex(1)

/* A number stays one where it can, for the sake of __concat. */
static int prepare_operand(lua_State *lua) {
    lua_settop(lua, 1);
    int type = lua_type(lua, 1);
    if (LIKELY(type == LUA_TSTRING))
        return 1;
    if (type == LUA_TNUMBER && coercion_is_delicate(lua_tonumber(lua, 1))) {
        lua_pushvalue(lua, 1);
        coercion_to_string(lua, 2);
        lua_pushvalue(lua, 1);
        lua_settop(lua, strcmp(lua_tostring(lua, 2), lua_tostring(lua, 3)) == 0 ? 1 : 2);
    } else if (!lua_toboolean(lua, 1)) {
        lua_pushvalue(lua, 1);
        lua_rawseti(lua, LAST_FALSY, 1);
    }
    return 1;
}

static int recall_falsy(lua_State *lua) {
    lua_rawgeti(lua, 1, 1);
    return 1;
}

static int pass_on(lua_State *lua) {
    return lua_gettop(lua);
}

static int make_list(lua_State *lua) {
    int count = lua_gettop(lua);
    lua_createtable(lua, count, 0);
    lua_insert(lua, 1);
    for (; count > 0; count--)
        lua_rawseti(lua, 1, count);
    return 1;
}

static int make_arg(lua_State *lua) {
    int count = lua_gettop(lua);
    make_list(lua);
    lua_pushinteger(lua, count);
    lua_setfield(lua, 1, "n");
    return 1;
}

int rewriter_push_helpers(lua_State *lua) {
    int bottom = lua_gettop(lua);
    lua_newtable(lua);
    lua_createtable(lua, 0, 1);
    lua_pushcfunction(lua, recall_falsy);
    lua_setfield(lua, -2, "__index");
    lua_setmetatable(lua, -2);
    lua_pushvalue(lua, -1);
    lua_pushcclosure(lua, prepare_operand, 1);
    lua_insert(lua, -2);
    lua_pushcfunction(lua, pass_on);
    lua_pushcfunction(lua, make_arg);
    lua_pushcfunction(lua, make_list);
    return lua_gettop(lua) - bottom;
}
