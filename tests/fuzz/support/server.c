#include "fuzz/support/server.h"

#include "runtime/call.h"
#include "runtime/lifecycle.h"
#include "runtime/main_loop.h"
#include "server/modules.h"

/* build.cmake has the linker send the server's calls of these functions here. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

struct process *__real_process_install(struct instance *instance);
void __real_listening_install(struct instance *instance, struct dashboard *dashboard);

int __wrap_socket(int domain, int type, int protocol) {
    (void)domain, (void)type, (void)protocol;
    check_failed("a fuzz target opens no socket", __FILE__, __LINE__);
}

int __wrap_chdir(const char *path) {
    (void)path;
    return 0;
}

int __wrap_fsync(int fd) {
    (void)fd;
    return 0;
}

int __wrap_fdatasync(int fd) {
    return __wrap_fsync(fd);
}

/* The sanitizer's and the fuzzer's memory would fill any maxmemory. */
int __wrap_machine_open_residence(void) {
    return -1;
}

/* A module adds its own service first, and may add others after it. */
static void never_start_service_after(const struct chain *link) {
    CONTAINER_OF(link->next, struct service, link)->start = NULL;
}

struct process *__wrap_process_install(struct instance *instance) {
    const struct chain *last = instance->services.previous;
    struct process *process = __real_process_install(instance);
    never_start_service_after(last);
    return process;
}

void __wrap_listening_install(struct instance *instance, struct dashboard *dashboard) {
    const struct chain *last = instance->services.previous;
    __real_listening_install(instance, dashboard);
    never_start_service_after(last);
}

/* Replies are sent during a command only when it is a script that has passed busy-reply-threshold. */
static void stop_busy_script(struct service *service) {
    struct instance *instance = CONTAINER_OF(service, struct server, watchdog)->instance;
    instance->stopping |= instance->execution != NULL;
}

/* Whether to set this option could reach beyond the process, stall it or lift the bounds on an input. */
static bool is_fenced_option(struct instance *instance, struct slice name) {
    static const char *const parts[] = {"port",  "bind",   "dashboard", "replicaof", "maxclients", "loglevel",
                                        "delay", "script", "busy",      "lua",       "bulk"};
    const struct setting *setting = options_find(instance->options, name);
    for (size_t i = 0; setting && i < COUNT_OF(parts); i++) {
        if (strstr(setting->row->name, parts[i]))
            return true;
    }
    return slice_is(name, "maxmemory");
}

static enum verdict check_fence(struct gate *gate, struct call *call) {
    (void)gate;
    static const char *const commands[] = {"replicaof",   "slaveof", "failover",    "shutdown",
                                           "debug|sleep", "migrate", "cluster|meet"};
    const char *name = call->command->row.name;
    bool is_fenced = false;
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        is_fenced |= strcmp(name, commands[i]) == 0;
    for (size_t i = 2; strcmp(name, "config|set") == 0 && i < call->argc; i += 2)
        is_fenced |= is_fenced_option(call->instance, call->argv[i]);
    if (is_fenced)
        call_error(call, "ERR not while fuzzing");
    return is_fenced ? VERDICT_REFUSE : VERDICT_PASS;
}

void server_create(struct server *server) {
    *server = (struct server){.instance = instance_create(1),
                              .watchdog.before_replies = stop_busy_script,
                              .fence.place = GATE_BUSY,
                              .fence.check = check_fence};
    CHECK(server->instance);
    modules_install(server->instance, &server->configuration);
    instance_add_service(server->instance, &server->watchdog);
    admission_add_gate(server->instance, &server->fence);
}

bool server_configure(struct server *server, const char *const *arguments) {
    struct text error = {0};
    bool is_loaded = configuration_load(&server->configuration, server->instance->options, (char **)arguments, &error);
    CHECK(is_loaded || error.length);
    text_free(&error);
    return is_loaded;
}

bool server_start(struct server *server, const char *const *arguments) {
    static const char *const bounds[] = {"--loglevel=nothing",
                                         "--maxmemory=4mb",
                                         "--proto-max-bulk-len=1mb",
                                         "--script-memory-limit=8mb",
                                         "--busy-reply-threshold=200",
                                         "--save=",
                                         NULL};
    CHECK(server_configure(server, bounds) && server_configure(server, arguments));
    struct text error = {0};
    bool is_started = instance_start(server->instance, &error);
    CHECK(is_started || error.length);
    text_free(&error);
    return is_started;
}

void server_turn(struct server *server) {
    server->instance->has_background_work = true;
    instance_turn(server->instance);
}

void server_destroy(struct server *server) {
    instance_destroy(server->instance);
    configuration_free(&server->configuration);
}
