#include "server/acl_sources.h"

#include <stdlib.h>

#include "base/option.h"
#include "protocol/request.h"
#include "server/config_file.h"
#include "server/config_rewrite.h"

/* As in Redis, an ACL file knows no quotes. */
static void split(struct slice line, struct buffer *words) {
    words->length = 0;
    for (size_t start = 0, end; start < line.length; start = end + 1) {
        for (end = start; end < line.length && line.data[end] != ' ' && line.data[end] != '\t';)
            end++;
        if (end > start)
            buffer_append(words, &(struct slice){line.data + start, end - start}, sizeof(struct slice));
    }
}

static bool parse_file(const struct acl_sources *sources, struct slice rest, struct name_map *set, struct text *error) {
    struct buffer storage = {.memory = set->memory};
    struct text cause = {0};
    for (size_t number = 1; rest.length && !cause.length; number++) {
        struct slice line = slice_cut(&rest, '\n');
        if (config_file_is_remark(line))
            continue;
        split(line, &storage);
        const struct slice *words = (const void *)storage.data;
        size_t count = storage.length / sizeof *words;
        if (count < 2 || !slice_is(words[0], "user"))
            text_printf(&cause, "a line must start with `user` and a name");
        else
            access_add_to_set(sources->module.instance->access, set, words + 1, count - 1, &cause);
        if (cause.length)
            text_printf(error, "%s, line %zu: %s", sources->path, number, cause.data);
    }
    bool is_parsed = !cause.length;
    text_free(&cause);
    buffer_free(&storage);
    return is_parsed;
}

bool acl_sources_load_file(struct acl_sources *sources, struct text *error) {
    struct access *access = sources->module.instance->access;
    struct text contents = {0};
    struct name_map set;
    access_init_set(access, &set);
    bool is_loaded =
        config_file_read(sources->path, &contents, error) && parse_file(sources, text_slice(&contents), &set, error);
    if (is_loaded)
        access_adopt_set(access, &set);
    access_free_set(&set);
    text_free(&contents);
    return is_loaded;
}

bool acl_sources_save_file(const struct acl_sources *sources, struct text *error) {
    struct instance *instance = sources->module.instance;
    struct buffer users = {.memory = instance->memory};
    struct text contents = {0};
    access_list_users(instance->access, &users);
    for (struct user **user = (void *)users.data; (char *)user < users.data + users.length; user++) {
        text_printf(&contents, "user %.*s ", (int)(*user)->name.length, (*user)->name.data);
        user_describe(*user, true, &contents);
        text_printf(&contents, "\n");
    }
    char *target = realpath(sources->path, NULL);
    bool is_saved = config_replace_file(target ? target : sources->path, text_slice(&contents), error);
    free(target);
    text_free(&contents);
    buffer_free(&users);
    return is_saved;
}

static struct request **lines_of(const struct acl_sources *sources, size_t *count) {
    *count = sources->lines.length / sizeof(struct request *);
    return (struct request **)(void *)sources->lines.data;
}

static void clear_lines(void *owner) {
    struct acl_sources *sources = owner;
    size_t count;
    struct request **lines = lines_of(sources, &count);
    for (size_t i = 0; i < count; i++)
        request_free(sources->lines.memory, lines[i]);
    buffer_free(&sources->lines);
}

/* A line is tried now, so that an error can say where it is, and applied at the start, as acl-pubsub-default may still
   follow. */
static bool parse_line(void *owner, const struct slice *words, size_t count, struct text *error) {
    struct acl_sources *sources = owner;
    struct name_map trial;
    access_init_set(sources->module.instance->access, &trial);
    bool is_valid = access_add_to_set(sources->module.instance->access, &trial, words, count, error);
    access_free_set(&trial);
    if (is_valid)
        buffer_append(&sources->lines, &(struct request *){request_copy(sources->lines.memory, words, count)},
                      sizeof(struct request *));
    return is_valid;
}

static void format_user(const struct access *access, const struct user *user, struct text *to) {
    /* Without its digest in the line, a change of requirepass in the file takes effect. */
    bool follows_requirepass = access_has_only_requirepass(access, user);
    if (user == access->default_user && user->is_enabled && user->is_unlimited && user_selector_count(user) == 1 &&
        (user->needs_no_password || follows_requirepass))
        return;
    struct text rules = {0};
    user_describe(user, !follows_requirepass, &rules);
    text_append(to, to->length ? SLICE("\n") : SLICE(""));
    text_append_quoted(to, user->name);
    for (struct slice rest = text_slice(&rules); rest.length;) {
        text_append(to, SLICE(" "));
        text_append_quoted(to, slice_cut(&rest, ' '));
    }
    text_free(&rules);
}

static void format_lines(void *owner, struct text *to) {
    const struct acl_sources *sources = owner;
    const struct access *access = sources->module.instance->access;
    if (!sources->has_started || *sources->path)
        return;
    struct buffer users = {.memory = sources->lines.memory};
    access_list_users(access, &users);
    for (struct user **user = (void *)users.data; (char *)user < users.data + users.length; user++)
        format_user(access, *user, to);
    buffer_free(&users);
}

static bool start(struct service *service, struct text *error) {
    struct acl_sources *sources = module_of(service);
    struct access *access = sources->module.instance->access;
    size_t count;
    struct request **lines = lines_of(sources, &count);
    sources->has_started = true;
    if (*sources->path && count)
        return text_fail(error, "users can be declared in `user` lines or in an aclfile, but not in both");
    if (*sources->path)
        return acl_sources_load_file(sources, error);
    struct name_map set;
    bool is_valid = true;
    access_init_set(access, &set);
    for (size_t i = 0; i < count && is_valid; i++)
        is_valid = access_add_to_set(access, &set, lines[i]->argv, lines[i]->argc, error);
    if (is_valid)
        access_adopt_set(access, &set);
    access_free_set(&set);
    clear_lines(sources);
    return is_valid;
}

static void destroy(struct service *service) {
    clear_lines(module_of(service));
    module_free(service);
}

static const struct option_row option_rows[] = {
    {"user", .type = OPTION_CUSTOM, .flags = OPTION_AT_START | OPTION_REPEATS | OPTION_SECRET | OPTION_HIDDEN,
     .initial = "", .parse = parse_line, .format = format_lines, .clear = clear_lines,
     .help = "A user's name and its ACL rules."},
    {"aclfile", .type = OPTION_TEXT, .flags = OPTION_AT_START, .offset = offsetof(struct acl_sources, path),
     .initial = "", .help = "A file of `user` lines, for ACL LOAD and ACL SAVE; empty for none."},
};

struct acl_sources *acl_sources_install(struct instance *instance) {
    struct acl_sources *sources =
        module_create(instance, sizeof *sources, (struct service){.start = start, .destroy = destroy});
    sources->lines.memory = instance->memory;
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), sources);
    return sources;
}
