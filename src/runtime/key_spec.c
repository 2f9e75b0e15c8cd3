#include "runtime/key_spec.h"

#include <strings.h>

#include "base/check.h"
#include "base/number.h"

static bool is_keyword(struct slice argument, const char *keyword) {
    return argument.length == strlen(keyword) && strncasecmp(argument.data, keyword, argument.length) == 0;
}

/* `argc` when there is none. A negative start searches backwards from the end. */
static size_t find_first(const struct key_spec *spec, const struct slice *argv, size_t argc) {
    if (!spec->keyword)
        return spec->first ? (size_t)spec->first : argc;
    int64_t end = (int64_t)argc, step = spec->first < 0 ? -1 : 1;
    for (int64_t at = spec->first < 0 ? end + spec->first : spec->first; at > 0 && at < end; at += step) {
        if (is_keyword(argv[at], spec->keyword))
            return (size_t)at + 1;
    }
    return argc;
}

static bool find_run(const struct key_spec *spec, const struct slice *argv, size_t argc, struct key_run *run) {
    size_t first = find_first(spec, argv, argc), step = (size_t)MAX(spec->step, 1);
    *run = (struct key_run){.first = first, .step = step, .flags = spec->flags & ~(unsigned)KEY_VARIABLE};
    if (first >= argc)
        return !spec->is_counted;
    size_t left = argc - first;
    if (spec->is_counted) {
        uint64_t count;
        if (!number_parse_unsigned(argv[first], &count) || count > (left - 1) / step)
            return false;
        run->first++;
        run->count = count;
        return true;
    }
    size_t span = spec->last < 0 ? left - MIN(left, (size_t)(-spec->last - 1)) : MIN(left, (size_t)spec->last + 1);
    run->count = (span / (size_t)MAX(spec->share, 1) + step - 1) / step;
    return true;
}

void key_list_find(struct key_list *list, const struct key_spec *specs, const struct slice *argv, size_t argc) {
    list->run_count = 0;
    list->is_malformed = false;
    for (const struct key_spec *spec = specs; spec < specs + KEY_SPECS_MAX && spec->flags; spec++) {
        struct key_run *run = &list->runs[list->run_count];
        list->is_malformed |= !find_run(spec, argv, argc, run);
        if (spec->adjust)
            spec->adjust(run, argv, argc);
        list->run_count += run->count != 0;
    }
}
