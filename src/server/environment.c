#include "server/environment.h"

#include <ctype.h>

#include "server/compatibility.h"
#include "server/config_file.h"

#define PREFIX "EBB_"
#define FILE_SUFFIX "_FILE"

enum {
    NAME_MAX_BYTES = 128
};

struct variable {
    struct slice name, value; /* the value is terminated */
    struct setting *setting;  /* or NULL */
    bool names_file;
};

static bool contains(struct slice text, const char *part) {
    return memmem(text.data, text.length, part, strlen(part));
}

/* For a service named ebb, or ebb-http, Kubernetes sets EBB_PORT or EBB_HTTP_PORT to "tcp://address:port", and several
   more variables that are no options. Docker's links do the same. */
static bool describes_service(const struct variable *variable) {
    static const char *const schemes[] = {"tcp://", "udp://", "sctp://"};
    for (size_t i = 0; i < COUNT_OF(schemes) && contains(variable->name, "_PORT"); i++) {
        if (slice_starts_with(variable->value, slice_of(schemes[i])))
            return true;
    }
    return !variable->setting && (contains(variable->name, "_SERVICE_") || contains(variable->name, "_PORT_"));
}

static struct setting *setting_for(const struct options *options, struct slice name) {
    char option[NAME_MAX_BYTES];
    size_t length = name.length - strlen(PREFIX);
    if (length > sizeof option)
        return NULL;
    for (size_t i = 0; i < length; i++) {
        char letter = name.data[strlen(PREFIX) + i];
        option[i] = (char)(letter == '_' ? '-' : tolower((unsigned char)letter));
    }
    return options_find(options, (struct slice){option, length});
}

static struct variable identify(const struct options *options, const char *assignment) {
    struct variable variable = {.value = slice_of(assignment)};
    variable.name = slice_cut(&variable.value, '=');
    variable.setting = setting_for(options, variable.name);
    size_t stem = variable.name.length - strlen(FILE_SUFFIX);
    if (!variable.setting && variable.name.length > strlen(PREFIX FILE_SUFFIX) &&
        memcmp(variable.name.data + stem, FILE_SUFFIX, strlen(FILE_SUFFIX)) == 0) {
        variable.setting = setting_for(options, (struct slice){variable.name.data, stem});
        variable.names_file = true;
    }
    return variable;
}

static bool load_line(struct setting *setting, struct slice value, struct text *error) {
    const char *objection = compatibility_objection((struct slice[]){slice_of(setting->row->name), value}, 2);
    return objection ? text_fail(error, "%s", objection) : setting_load(setting, &value, 1, error);
}

/* An option that can be given several times takes a line for each. */
static bool load_value(struct setting *setting, struct slice value, struct text *error) {
    if (!(setting->row->flags & OPTION_REPEATS) || !value.length)
        return load_line(setting, value, error);
    while (value.length) {
        struct slice line = slice_cut(&value, '\n');
        if (!config_file_is_remark(line) && !load_line(setting, line, error))
            return false;
    }
    return true;
}

static bool load_file(struct setting *setting, const char *path, struct text *error) {
    struct text contents = {0};
    bool is_loaded = config_file_read(path, &contents, error);
    while (contents.length && contents.data[contents.length - 1] == '\n')
        contents.length--;
    /* An empty password would leave the server open. */
    is_loaded = is_loaded && (contents.length ? load_value(setting, text_slice(&contents), error)
                                              : text_fail(error, "%s is empty", path));
    text_free(&contents);
    return is_loaded;
}

static bool load(const struct variable *variable, struct text *error) {
    struct setting *setting = variable->setting;
    if (setting->is_from_environment)
        return text_fail(error, "another variable sets %s too", setting->row->name);
    setting->is_from_environment = true;
    return variable->names_file ? load_file(setting, variable->value.data, error)
                                : load_value(setting, variable->value, error);
}

bool environment_load(char *const *variables, struct options *options, struct text *remarks, struct text *error) {
    for (; *variables; variables++) {
        if (!slice_starts_with(slice_of(*variables), SLICE(PREFIX)))
            continue;
        struct variable variable = identify(options, *variables);
        int length = (int)MIN(variable.name.length, NAME_MAX_BYTES);
        if (describes_service(&variable))
            continue;
        /* A template leaves a variable empty when its source is missing, and that must not lift a protection. */
        bool is_blank = variable.setting && !variable.value.length &&
                        (variable.names_file || variable.setting->row->flags & (OPTION_SECRET | OPTION_HIDDEN));
        if (!variable.setting || is_blank) {
            text_printf(remarks, "The variable %.*s is ignored, as it %s\n", length, variable.name.data,
                        is_blank ? "is empty" : "names no option");
            continue;
        }
        text_printf(error, "in the environment: %.*s: ", length, variable.name.data);
        if (!load(&variable, error))
            return false;
        text_free(error);
    }
    return true;
}
