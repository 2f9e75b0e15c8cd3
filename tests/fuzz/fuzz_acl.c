/* Lines of ACL rules for one user. Whatever they make must be described by rules that make the same user again, and
   the gate's shortcuts must pass nothing that the full check refuses. */
#include "access/access.h"
#include "fuzz/support/scratch.h"
#include "fuzz/support/server.h"
#include "fuzz/support/target.h"
#include "keyspace/settings.h"
#include "runtime/dispatch.h"

enum {
    WORDS_MAX = 8192
};

static bool apply_line(struct access *access, struct slice name, struct slice line) {
    static struct slice words[WORDS_MAX];
    struct text error = {0};
    size_t count = 0;
    while (line.length && count < WORDS_MAX)
        words[count++] = slice_cut(&line, ' ');
    bool is_applied = access_set_user(access, name, words, count, &error);
    CHECK(is_applied == !error.length);
    text_free(&error);
    return is_applied;
}

static bool passes_gate(struct client *client, const struct rights_question *request) {
    struct call call;
    dispatch_prepare(&call, client, (struct command *)request->command, request->argv, request->argc);
    bool passes = admission_recheck(&call);
    output_clear(client->out);
    return passes;
}

static void compare_verdicts(struct instance *instance, const struct user *user, const struct user *copy,
                             struct slice argument) {
    struct output out;
    output_init(&out, instance->memory);
    struct client *client = client_create_internal(instance, &out, 0);
    client->user = user;
    for (const struct command *command = command_table_first(instance->commands); command;
         command = command_after(command)) {
        struct slice argv[] = {command->word, argument, SLICE("1"), argument, SLICE("get"), argument};
        struct rights_question request = {ASK_REQUEST, command, argv, COUNT_OF(argv), .db = 0};
        while (request.argc && !command_accepts(command, request.argc))
            request.argc--;
        if (!request.argc)
            continue;
        enum denial_reason reason = judge_request(user, &request, 16).reason;
        CHECK(reason == judge_request(copy, &request, 16).reason);
        CHECK(!reason || !passes_gate(client, &request));
    }
    client_destroy(client);
}

static void check_description(struct instance *instance, const struct user *user, struct slice argument) {
    struct text first = {0}, second = {0};
    user_describe(user, true, &first);
    CHECK(apply_line(instance->access, SLICE("copy"), text_slice(&first)));
    const struct user *copy = access_find_user(instance->access, SLICE("copy"));
    user_describe(copy, true, &second);
    CHECK(slice_equal(text_slice(&first), text_slice(&second)));
    compare_verdicts(instance, user, copy, argument);
    text_free(&first);
    text_free(&second);
}

/* The first line is the key, channel or database that is asked for. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct server server;
    scratch_enter();
    server_create(&server);
    CHECK(server_configure(&server, (const char *const[]){"--acllog-max-len", "0", NULL}));
    keyspace_apply_settings(server.instance->keyspace);
    struct slice rest = target_input(data, size), argument = slice_cut(&rest, '\n');
    while (rest.length)
        apply_line(server.instance->access, SLICE("user"), slice_cut(&rest, '\n'));
    const struct user *user = access_find_user(server.instance->access, SLICE("user"));
    if (user)
        check_description(server.instance, user, argument);
    server_destroy(&server);
    scratch_leave();
    return 0;
}
