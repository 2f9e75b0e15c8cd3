#include "runtime/unsupported.h"

#include "base/check.h"

static const struct {
    const char *name, *commands;
} features[] = {
    {"functions", "fcall fcall_ro function"},
    {"modules", "module"},
};

const char *unsupported_feature(struct slice command_name) {
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        for (struct slice rest = slice_of(features[i].commands); rest.length;) {
            struct slice known = slice_cut(&rest, ' ');
            if (known.length == command_name.length && strncasecmp(known.data, command_name.data, known.length) == 0)
                return features[i].name;
        }
    }
    return NULL;
}
