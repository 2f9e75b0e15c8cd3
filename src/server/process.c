#include "server/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "base/metric.h"
#include "base/option.h"
#include "runtime/lifecycle.h"
#include "runtime/module.h"

enum supervision {
    SUPERVISED_NO,
    SUPERVISED_SYSTEMD,
    SUPERVISED_AUTO
};

struct process {
    struct module module;
    bool daemonize;
    int supervised;
    char *pidfile;
    unsigned on_sigterm, on_sigint;
    struct task stopping; /* after a signal, by `signal_flags` */
    unsigned signal_flags;
    int64_t signalled_us;
    char *written_pidfile; /* absolute */
    int parent_fd;         /* a daemon's parent waits at its other end for the outcome of the start */
    struct watch signals;
};

static const struct {
    const char *word;
    enum shutdown_flag flag;
} shutdown_words[] = {
    {"save", SHUTDOWN_SAVE}, {"nosave", SHUTDOWN_NOSAVE}, {"now", SHUTDOWN_NOW}, {"force", SHUTDOWN_FORCE}};

static const char *systemd_socket(const struct process *process) {
    return process->supervised == SUPERVISED_NO ? NULL : getenv("NOTIFY_SOCKET");
}

/* The protocol of sd_notify(3): one datagram. A leading '@' names an abstract socket. */
static void notify_systemd(const struct process *process, const char *state) {
    const char *path = systemd_socket(process);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path || strlen(path) > sizeof address.sun_path)
        return;
    memcpy(address.sun_path, path, strlen(path));
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path))) < 0)
        log_write(process->module.instance->log, LOG_LEVEL_WARNING, "Cannot notify systemd: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
}

/* The child keeps the terminal until it is ready, so a failed start shows there and in the parent's exit status. */
static bool daemonize(struct process *process, struct text *error) {
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return text_fail(error, "cannot daemonize: %s", strerror(errno));
    if (child > 0) {
        char ready;
        close(ends[1]);
        _exit(TEMP_FAILURE_RETRY(read(ends[0], &ready, 1)) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    close(ends[0]);
    process->parent_fd = ends[1];
    setsid();
    return true;
}

static void release_parent(struct process *process) {
    int null_fd = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && null_fd >= 0; fd++)
        dup2(null_fd, fd);
    if (null_fd > STDERR_FILENO)
        close(null_fd);
    (void)!write(process->parent_fd, "", 1);
    close(process->parent_fd);
    process->parent_fd = -1;
}

/* As in Redis, a server runs without its pid file rather than not at all. */
static void write_pidfile(struct process *process) {
    FILE *file = fopen(process->pidfile, "we");
    bool written = file && fprintf(file, "%d\n", getpid()) > 0;
    if (file && fclose(file) == 0 && written)
        process->written_pidfile = realpath(process->pidfile, NULL);
    else
        log_write(process->module.instance->log, LOG_LEVEL_WARNING, "Failed to write PID file %s: %s", process->pidfile,
                  strerror(errno));
}

static void obey_signal(struct task *task) {
    struct process *process = CONTAINER_OF(task, struct process, stopping);
    struct instance *instance = process->module.instance;
    chain_remove(&task->link);
    if (!instance_shut_down(instance, process->signal_flags))
        log_write(instance->log, LOG_LEVEL_WARNING, "Errors trying to shut down the server; it keeps running");
}

/* This runs while a script is busy too. */
static void limit_wait_for_script(struct service *service) {
    struct process *process = module_of(service);
    struct instance *instance = process->module.instance;
    if (LIKELY(!chain_is_linked(&process->stopping.link)) ||
        instance->monotonic_us - process->signalled_us < instance->shutdown_timeout_s * 1000000)
        return;
    log_write(instance->log, LOG_LEVEL_WARNING, "The script has not ended: dropping its writes, and saving nothing");
    obey_signal(&process->stopping);
}

static void take_signal(struct watch *watch, uint32_t events) {
    (void)events;
    struct process *process = CONTAINER_OF(watch, struct process, signals);
    struct instance *instance = process->module.instance;
    struct signalfd_siginfo received;
    if (read(watch->fd, &received, sizeof received) != sizeof received || instance->stopping)
        return;
    bool interrupted = received.ssi_signo == SIGINT;
    log_write(instance->log, LOG_LEVEL_WARNING, "Received %s, shutting down", interrupted ? "SIGINT" : "SIGTERM");
    process->signal_flags = interrupted ? process->on_sigint : process->on_sigterm;
    /* Nothing can be saved in the middle of a script that has written, so it gets time to end. A second signal ends it.
     */
    if (instance->execution && instance->execution->has_written && instance->execution->runs_script &&
        !chain_is_linked(&process->stopping.link)) {
        process->signalled_us = instance->monotonic_us;
        instance_defer(instance, &process->stopping);
    } else {
        obey_signal(&process->stopping);
    }
}

static bool watch_signals(struct process *process, struct text *error) {
    /* SIGXFSZ too, so that a file that may not grow is a failed write. */
    static const int ignored[] = {SIGPIPE, SIGHUP, SIGXFSZ};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        (void)signal(ignored[i], SIG_IGN);
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    pthread_sigmask(SIG_BLOCK, &ending, NULL);
    process->signals.fd = signalfd(-1, &ending, SFD_NONBLOCK | SFD_CLOEXEC);
    return (process->signals.fd >= 0 && loop_watch(process->module.instance->loop, &process->signals, EPOLLIN)) ||
           text_fail(error, "cannot watch for signals: %s", strerror(errno));
}

static bool start(struct service *service, struct text *error) {
    struct process *process = module_of(service);
    struct log *log = process->module.instance->log;
    if (process->daemonize && !systemd_socket(process) && !daemonize(process, error))
        return false;
    log_write(log, LOG_LEVEL_NOTICE, "Ebb " EBB_VERSION " is starting");
    if (process->supervised == SUPERVISED_SYSTEMD && !systemd_socket(process))
        log_write(log, LOG_LEVEL_WARNING, "systemd supervision requested, but NOTIFY_SOCKET is not set");
    return watch_signals(process, error);
}

static void destroy(struct service *service) {
    struct process *process = module_of(service);
    if (process->signals.registered)
        loop_unwatch(process->module.instance->loop, &process->signals);
    if (process->signals.fd >= 0)
        close(process->signals.fd);
    if (process->written_pidfile)
        unlink(process->written_pidfile);
    free(process->written_pidfile);
    module_free(service);
}

/* The pid file comes only now, so that a second server that cannot start leaves the first one's alone. */
void process_report_ready(struct process *process) {
    if (*process->pidfile)
        write_pidfile(process);
    log_write(process->module.instance->log, LOG_LEVEL_NOTICE, "Ready to accept connections");
    notify_systemd(process, "STATUS=Ready to accept connections\nREADY=1\n");
    if (process->parent_fd >= 0)
        release_parent(process);
}

void process_report_failure(struct process *process, const char *message) {
    struct instance *instance = process->module.instance;
    struct text logfile = {0};
    if (options_get(instance->options, SLICE("logfile"), &logfile) && logfile.length)
        log_write(instance->log, LOG_LEVEL_WARNING, "Cannot start: %s", message);
    text_free(&logfile);
}

void process_report_stopping(struct process *process) {
    notify_systemd(process, "STOPPING=1\n");
    log_write(process->module.instance->log, LOG_LEVEL_NOTICE, "Ebb is now ready to exit");
}

static bool parse_shutdown_flags(const struct slice *words, size_t count, unsigned *flags) {
    unsigned parsed = 0;
    for (size_t i = 0; i < count; i++) {
        size_t known = 0;
        while (known < COUNT_OF(shutdown_words) && !slice_is(words[i], shutdown_words[known].word))
            known++;
        if (known == COUNT_OF(shutdown_words))
            return false;
        parsed |= shutdown_words[known].flag;
    }
    if (parsed & SHUTDOWN_SAVE && parsed & SHUTDOWN_NOSAVE)
        return false;
    *flags = parsed;
    return true;
}

static void shut_down(struct call *call) {
    unsigned flags;
    if (call->argc == 2 && slice_is(call->argv[1], "abort")) {
        call_error(call, "ERR No shutdown in progress.");
    } else if (!parse_shutdown_flags(call->argv + 1, call->argc - 1, &flags)) {
        call_syntax_error(call);
    } else if (call->instance->execution->runs_script && !(flags & SHUTDOWN_NOSAVE)) {
        call_busy_error(call);
    } else {
        log_write(call->instance->log, LOG_LEVEL_WARNING, "User requested shutdown");
        if (!instance_shut_down(call->instance, flags))
            call_error(call, "ERR Errors trying to SHUTDOWN. Check logs.");
        else if (call->client->connection)
            connection_close_after_replies(call->client->connection);
    }
}

static bool parse_on_signal(void *flags, const struct slice *words, size_t count, struct text *error) {
    bool plain = count == 1 && slice_is(words[0], "default");
    return parse_shutdown_flags(words, plain ? 0 : count, flags) ||
           text_fail(error, "argument(s) must be one of the following: default, save, nosave, now, force");
}

static void format_on_signal(void *owner, struct text *to) {
    unsigned flags = *(unsigned *)owner;
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(shutdown_words); i++) {
        if (flags & shutdown_words[i].flag) {
            text_printf(to, "%s%s", separator, shutdown_words[i].word);
            separator = " ";
        }
    }
    if (!flags)
        text_printf(to, "default");
}

static void write_supervised(void *owner, struct text *to) {
    text_printf(to, "%s", systemd_socket(owner) ? "systemd" : "no");
}

#define AT_START(field) .flags = OPTION_AT_START, .offset = offsetof(struct process, field)
#define ON_SIGNAL                                                                                 \
    .type = OPTION_CUSTOM, .flags = OPTION_WORDS, .initial = "default", .parse = parse_on_signal, \
    .format = format_on_signal

static const struct option_row option_rows[] = {
    {"daemonize", .type = OPTION_BOOL, AT_START(daemonize), .initial = "no",
     .help = "Whether to go into the background once the server is ready."},
    {"supervised", .type = OPTION_CHOICE, AT_START(supervised),
     .choices = (const char *const[]){"no", "systemd", "auto", NULL}, .initial = "no",
     .help = "Whether to tell systemd when the server is ready and when it stops."},
    {"pidfile", .type = OPTION_TEXT, AT_START(pidfile), .initial = "",
     .help = "A file that holds the process's id while it runs."},
};

/* Each is owned by its flags. */
static const struct option_row sigterm_row = {"shutdown-on-sigterm", ON_SIGNAL,
                                              .help = "The arguments of SHUTDOWN that SIGTERM stands for."};
static const struct option_row sigint_row = {"shutdown-on-sigint", ON_SIGNAL,
                                             .help = "The arguments of SHUTDOWN that SIGINT stands for."};

static const struct metric_row metric_rows[] = {
    {"server", "process_supervised", METRIC_TEXT, .write = write_supervised, .help = "Who is told of start and stop."},
};

static const struct option_row timeout_row = {
    "shutdown-timeout",
    .type = OPTION_INTEGER,
    .offset = offsetof(struct instance, shutdown_timeout_s),
    .most = INT32_MAX,
    .initial = "10",
    .help = "Seconds for which a shutdown waits for a script that has written, and for replicas that are behind."};

static const struct command_row command_rows[] = {
    {"shutdown", shut_down, -1, COMMAND_OPERATOR | COMMAND_NO_MULTI | COMMAND_WHILE_BUSY, NO_KEYS,
     "[NOSAVE|SAVE] [NOW] [FORCE] [ABORT]", "Saves if so configured, and ends the server."},
};

struct process *process_install(struct instance *instance) {
    struct process *process =
        module_create(instance, sizeof *process,
                      (struct service){.start = start, .before_replies = limit_wait_for_script, .destroy = destroy});
    process->parent_fd = -1;
    process->stopping.run = obey_signal;
    process->signals = (struct watch){.fd = -1, .ready = take_signal, .while_busy = true};
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), process);
    options_declare(instance->options, &timeout_row, 1, instance);
    options_declare(instance->options, &sigterm_row, 1, &process->on_sigterm);
    options_declare(instance->options, &sigint_row, 1, &process->on_sigint);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), process);
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), process);
    return process;
}
