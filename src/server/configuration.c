#include "server/configuration.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/words.h"
#include "server/compatibility.h"
#include "server/config_file.h"
#include "server/environment.h"

enum {
    INCLUDE_DEPTH_MAX = 16,
    FILES_MAX = 1000,
    NAME_SHOWN_MAX = 64,
    WARNINGS_MAX_BYTES = 16 * KIB,
};

struct config_loader {
    struct options *options;
    struct text *error, *warnings;
    int depth; /* of includes */
    int files;
    objection_handler *handle; /* optional: a line that is refused then does not end the load */
    void *context;
};

static bool load_file(struct config_loader *loader, const char *path);

/* A pattern may match nothing; a plain name must exist. */
static bool include(struct config_loader *loader, const char *pattern) {
    if (loader->depth == INCLUDE_DEPTH_MAX || loader->files >= FILES_MAX)
        return text_fail(loader->error, "too many includes: does a file include itself?");
    loader->depth++;
    bool loaded;
    if (strpbrk(pattern, "*?[")) {
        glob_t matches = {0};
        int status = glob(pattern, 0, NULL, &matches);
        loaded = status == 0 || status == GLOB_NOMATCH || text_fail(loader->error, "cannot list %s", pattern);
        for (size_t i = 0; loaded && i < matches.gl_pathc; i++)
            loaded = load_file(loader, matches.gl_pathv[i]);
        globfree(&matches);
    } else {
        loaded = load_file(loader, pattern);
    }
    loader->depth--;
    return loaded;
}

/* "${NAME}" or "$(NAME)" anywhere, or all of "$NAME". */
static bool looks_like_variable(struct slice word) {
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    if (word.length > 3 && word.data[0] == '$' && strspn(word.data + 1, letters) == word.length - 1)
        return true;
    for (const char *at = word.data; (at = strchr(at, '$')); at++) {
        if ((at[1] == '{' && (isalpha((unsigned char)at[2]) || at[2] == '_')) ||
            (at[1] == '(' && isupper((unsigned char)at[2])))
            return strchr(at, at[1] == '{' ? '}' : ')');
    }
    return false;
}

static void warn_of_variables(const struct config_loader *loader, const struct option_row *row,
                              const struct slice *words, size_t count) {
    size_t at = 1;
    while (at < count && !looks_like_variable(words[at]))
        at++;
    if (at == count || loader->warnings->length > WARNINGS_MAX_BYTES)
        return;
    text_printf(loader->warnings, "%sthe value looks like a variable, but is taken literally. Set EBB_",
                loader->error->data);
    for (const char *letter = row->name; *letter; letter++)
        text_printf(loader->warnings, "%c", *letter == '-' ? '_' : toupper((unsigned char)*letter));
    text_printf(loader->warnings, " in the environment instead\n");
}

/* The words are terminated. A message never shows a value, which may be a password, even in "name=value". */
static bool load_directive(struct config_loader *loader, const struct slice *words, size_t count) {
    struct text *error = loader->error;
    if (slice_is(words[0], "include"))
        return count == 2 ? include(loader, words[1].data) : text_fail(error, "include takes one path");
    text_append_quoted(error, (struct slice){words[0].data, MIN(strcspn(words[0].data, "=: "), NAME_SHOWN_MAX)});
    text_printf(error, ": ");
    const char *objection = compatibility_objection(words, count);
    if (objection)
        return text_fail(error, "%s", objection);
    struct setting *setting = options_find(loader->options, words[0]);
    if (!setting)
        return text_fail(error, "no such option");
    warn_of_variables(loader, setting->row, words, count);
    setting->included |= loader->depth > 0;
    return setting_load(setting, words + 1, count - 1, error);
}

static bool load_line(struct config_loader *loader, struct slice line) {
    struct words words;
    if (!words_split(&words, line))
        return text_fail(loader->error, "unbalanced quotes");
    bool loaded = load_directive(loader, words.items, words.count);
    words_free(&words);
    return loaded;
}

/* Each step writes where it is into the error first, and a step that succeeds takes that back. */
static bool load_file(struct config_loader *loader, const char *path) {
    struct text contents = {0}, *error = loader->error;
    bool loaded = config_file_read(path, &contents, error);
    loader->files++;
    struct slice rest = text_slice(&contents);
    for (size_t number = 1, mark = error->length; loaded && rest.length; number++) {
        struct slice line = slice_cut(&rest, '\n');
        if (config_file_is_remark(line))
            continue;
        text_printf(error, "%s, line %zu: ", path, number);
        loaded = load_line(loader, line);
        if (!loaded && loader->handle) {
            loader->handle(loader->context, error->data);
            loaded = true;
        }
        if (loaded)
            error->data[error->length = mark] = '\0';
    }
    text_free(&contents);
    return loaded;
}

static bool is_flag(const char *argument) {
    return slice_starts_with(slice_of(argument), SLICE("--"));
}

/* Takes one flag and its values off the arguments. */
static bool load_flag(struct config_loader *loader, char ***arguments) {
    const char *flag = *(*arguments)++;
    if (!is_flag(flag))
        return text_fail(loader->error, "expected --name before each value; see --help");
    struct text line = {0};
    bool has_value = strpbrk(flag, " \t="), is_save = strcasecmp(flag, "--save") == 0;
    text_printf(&line, "%.*s ", (int)strcspn(flag + 2, " \t="), flag + 2);
    const char *attached = flag + strcspn(flag, " \t=");
    if (*attached == '=')
        text_append_quoted(&line, slice_of(attached + 1));
    else
        text_printf(&line, "%s", attached);
    /* As in Redis, a first value may look like a flag, but a bare --save turns saving off. */
    for (; **arguments && (!is_flag(**arguments) || (!has_value && !is_save)); has_value = true) {
        text_printf(&line, " ");
        text_append_quoted(&line, slice_of(*(*arguments)++));
    }
    if (is_save && !has_value)
        text_printf(&line, "\"\"");
    bool loaded = config_file_is_remark(text_slice(&line)) ? text_fail(loader->error, "a flag has no name")
                                                           : load_line(loader, text_slice(&line));
    text_free(&line);
    return loaded;
}

bool configuration_load(struct configuration *configuration, struct options *options, char **arguments,
                        struct text *error) {
    struct config_loader loader = {.options = options, .error = error, .warnings = &configuration->warnings};
    if (*arguments && !is_flag(*arguments)) {
        /* Before `dir` changes what a relative path means. */
        configuration->path = strcmp(*arguments, "-") == 0 ? NULL : realpath(*arguments, NULL);
        if (!load_file(&loader, *arguments++))
            return false;
    }
    if (configuration->environment &&
        !environment_load(configuration->environment, options, &configuration->warnings, error))
        return false;
    while (*arguments) {
        text_printf(error, "on the command line: ");
        if (!load_flag(&loader, &arguments))
            return false;
        text_free(error);
    }
    return true;
}

bool configuration_check_file(struct options *options, const char *path, objection_handler *handle, void *context,
                              struct text *error) {
    return load_file(&(struct config_loader){options, error, .handle = handle, .context = context}, path);
}

bool configuration_check_directive(struct options *options, const struct slice *words, size_t count,
                                   struct text *error) {
    return load_directive(&(struct config_loader){.options = options, .error = error}, words, count);
}

void configuration_free(struct configuration *configuration) {
    free(configuration->path);
    configuration->path = NULL;
    text_free(&configuration->warnings);
}
