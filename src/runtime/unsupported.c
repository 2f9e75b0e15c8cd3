#include "runtime/unsupported.h"

#include "base/check.h"

static const struct {
    const char *name, *commands;
} features[] = {
    {"arrays",
     "arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext "
     "arop arring arscan arseek arset"},
    {"vector sets", "vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim"},
    /* The commands of a module share a name before a dot. */
    {"modules", "module bf cf cms ft json tdigest topk ts"},
};

const char *unsupported_feature(struct slice command_name) {
    command_name = slice_cut(&command_name, '.');
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        for (struct slice rest = slice_of(features[i].commands); rest.length;) {
            struct slice known = slice_cut(&rest, ' ');
            if (known.length == command_name.length && strncasecmp(known.data, command_name.data, known.length) == 0)
                return features[i].name;
        }
    }
    return NULL;
}
