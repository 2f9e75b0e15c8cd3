/* A configuration file. What loads must, once rewritten, load again and give the same options. */
#include "base/words.h"
#include "fuzz/support/scratch.h"
#include "fuzz/support/server.h"
#include "fuzz/support/target.h"
#include "server/config_file.h"
#include "server/config_rewrite.h"

static const char *const file_only[] = {"ebb.conf", NULL};

static bool includes_from_outside(struct slice line) {
    struct words words;
    if (!words_split(&words, line))
        return false;
    bool is_outside = words.count > 1 && slice_is(words.items[0], "include") &&
                      (!slice_starts_with(words.items[1], SLICE("ebb")) || strchr(words.items[1].data, '/'));
    words_free(&words);
    return is_outside;
}

static bool stays_inside(void) {
    struct text contents = {0}, error = {0};
    bool is_inside = true;
    if (config_file_read(file_only[0], &contents, &error)) {
        for (struct slice rest = text_slice(&contents); is_inside && rest.length;)
            is_inside = !includes_from_outside(slice_cut(&rest, '\n'));
    }
    text_free(&contents);
    text_free(&error);
    return is_inside;
}

static void describe(const struct options *options, struct text *to) {
    for (size_t i = 0; i < options_count(options); i++) {
        text_printf(to, "\n%s ", options_at(options, i)->row->name);
        setting_format(options_at(options, i), to);
    }
}

static void check_rewrite(const struct server *first) {
    struct text before = {0}, after = {0}, error = {0};
    struct server second;
    CHECK(config_rewrite(first->configuration.path, first->instance->options, &error));
    server_create(&second);
    CHECK(server_configure(&second, file_only));
    describe(first->instance->options, &before);
    describe(second.instance->options, &after);
    CHECK(slice_equal(text_slice(&before), text_slice(&after)));
    server_destroy(&second);
    text_free(&before);
    text_free(&after);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    scratch_enter();
    scratch_write(file_only[0], target_input(data, size));
    scratch_write("ebb.more", SLICE("save 7 7\nhz 20\nrule more: pin\n"));
    if (stays_inside()) {
        struct server server;
        server_create(&server);
        if (server_configure(&server, file_only))
            check_rewrite(&server);
        server_destroy(&server);
    }
    scratch_leave();
    return 0;
}
