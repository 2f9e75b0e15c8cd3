#include "replication/link.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/log.h"
#include "base/number.h"
#include "keyspace/database.h"
#include "net/dialer.h"
#include "replication/applier.h"
#include "replication/diskless.h"
#include "replication/handshake.h"
#include "replication/history.h"
#include "replication/replicas.h"
#include "runtime/main_loop.h"

enum {
    INPUT_BYTES = 64 * KIB,
    TORRENT_BYTES = 4 * KIB, /* a read this long is likely to be followed by another at once */
    LINE_MAX_BYTES = 4 * KIB,
    RETRY_MIN_MS = 50,
    RETRY_MAX_MS = 2000,
    /* A full sync costs the primary dearly, so one that fails is repeated less eagerly. */
    SYNC_RETRY_MIN_MS = 250,
    SYNC_RETRY_MAX_MS = 60000,
};

struct link {
    struct replication *replication;
    struct instance *instance;
    void (*handed_over)(struct role *role, const char *failure);
    enum link_stage stage;
    bool asks_to_take_over, has_lost_data;
    bool awaits_leave_to_skip; /* the primary has keys that only rdb-skip-unsupported gets past */
    struct timer retry;
    unsigned failures, failed_syncs; /* in a row */
    struct text error;               /* the last one, until the link is up */
    int64_t heard_us, told_us;
    int64_t down_us; /* 0 if it has never been up */
    int64_t told_offset, told_synced_offset;

    struct dialer dialer;
    struct transport transport; /* until the link is up; then it is the client's */
    struct watch watch;         /* its `fd` is -1 when there is none, and a duplicate while the link is up */
    char *input;
    size_t held_bytes; /* at the start of `input`, from the last read */
    bool is_paused;
    struct handshake handshake;
    struct download *download;
    uint64_t downloaded_bytes;
    struct applier applier;
};

static void note(const struct link *link, enum log_level level, const char *what, const char *detail) {
    const struct endpoint *primary = &link->replication->settings.primary;
    log_write(link->instance->log, level, "Primary %s:%" PRId64 ": %s%s", primary->host, primary->port, what, detail);
}

static void hang_up(struct link *link, enum link_stage stage) {
    struct client *client = link->applier.client;
    if (link->stage == LINK_UP)
        link->down_us = link->instance->monotonic_us;
    link->stage = stage;
    link->awaits_leave_to_skip = false;
    loop_stop_timer(link->instance->loop, &link->retry);
    dialer_cancel(&link->dialer);
    handshake_free(&link->handshake);
    applier_close(&link->applier);
    if (client)
        connection_close(client->connection);
    if (link->download)
        download_abandon(link->download);
    link->download = NULL;
    loop_unwatch(link->instance->loop, &link->watch);
    if (link->watch.fd >= 0 && link->watch.fd != link->transport.fd)
        close(link->watch.fd);
    transport_close(&link->transport);
    link->watch.fd = -1;
    link->held_bytes = 0;
    link->is_paused = false;
}

static int64_t doubled_ms(int64_t least_ms, unsigned times, int64_t most_ms) {
    return MIN(least_ms << MIN(times, 16U), most_ms);
}

/* The jitter keeps replicas that lost their primary together from coming back together. */
static int64_t retry_delay_ms(struct link *link, bool was_syncing) {
    int64_t delay_ms = was_syncing ? doubled_ms(SYNC_RETRY_MIN_MS, link->failed_syncs++, SYNC_RETRY_MAX_MS)
                                   : doubled_ms(RETRY_MIN_MS, link->failures++, RETRY_MAX_MS);
    return delay_ms / 2 + (int64_t)(random_seed() % (uint64_t)(delay_ms / 2));
}

static void end_handover(struct link *link, const char *failure) {
    bool was_asked = link->asks_to_take_over;
    link->asks_to_take_over = false;
    if (was_asked)
        link->handed_over(link->replication->role, failure);
}

static void fail(struct link *link, const char *cause) {
    bool is_news = !slice_equal(text_slice(&link->error), slice_of(cause));
    bool was_syncing = link->stage == LINK_DOWNLOADING || link->stage == LINK_LOADING;
    note(link, is_news ? LOG_LEVEL_WARNING : LOG_LEVEL_VERBOSE,
         was_syncing ? "the full sync failed: " : "the link is down: ", cause);
    text_free(&link->error);
    text_printf(&link->error, "%s", cause);
    /* The same data would fail again, and each try costs the primary a snapshot. */
    bool is_refused = link->stage == LINK_LOADING && persistence_refused_load(link->replication->persistence);
    hang_up(link, LINK_RESTING);
    link->awaits_leave_to_skip = is_refused && !persistence_skips_foreign(link->replication->persistence);
    loop_start_timer(link->instance->loop, &link->retry,
                     is_refused ? SYNC_RETRY_MAX_MS : retry_delay_ms(link, was_syncing));
    end_handover(link, cause);
}

static void fail_with(struct link *link, struct text *error) {
    fail(link, text_slice(error).data);
    text_free(error);
}

static void disown_history(struct link *link, const char *reason) {
    replicas_drop_all(link->replication->replicas, reason);
    history_close(link->replication);
}

/* Trying again would meet the same command, and skipping it would hide that the data differs. */
static void stop(struct link *link, struct text *error) {
    note(link, LOG_LEVEL_WARNING, "replication has stopped until REPLICAOF is given again: ", error->data);
    text_free(&link->error);
    link->error = *error;
    hang_up(link, LINK_STOPPED);
    disown_history(link, "this server has stopped following its own primary");
}

static const struct transport *transport_of(const struct link *link) {
    return link->stage == LINK_UP ? connection_transport(link->applier.client->connection) : &link->transport;
}

/* Of the stream, `input` holds only what a slice of time has left over. */
static bool has_unapplied(const struct link *link) {
    return link->stage == LINK_UP && (link->held_bytes || link->applier.is_assembled);
}

/* That epoll does not know of. */
static bool has_input(const struct link *link) {
    return has_unapplied(link) || transport_holds_input(transport_of(link));
}

static void set_paused(struct link *link, bool is_paused) {
    link->is_paused = is_paused;
    link->heard_us = link->instance->monotonic_us;
    if (is_paused)
        loop_unwatch(link->instance->loop, &link->watch);
    else if (!loop_watch(link->instance->loop, &link->watch, EPOLLIN))
        fail(link, strerror(errno));
    else if (has_input(link))
        loop_raise(link->instance->loop, &link->watch);
}

static void tell_offset(struct link *link) {
    struct connection *connection = link->applier.client->connection;
    struct output *out = connection_output(connection);
    /* A primary that does not read would make these pile up. */
    if (out->sealed_bytes > INPUT_BYTES)
        return;
    link->replication->is_asked_for_offset = false;
    link->told_us = link->instance->monotonic_us;
    link->told_offset = replication_offset(link->replication);
    link->told_synced_offset = applier_synced_offset(&link->applier);
    reply_array(out, link->told_synced_offset < 0 ? 3 : 5);
    reply_bulk(out, SLICE("REPLCONF"));
    reply_bulk(out, SLICE("ACK"));
    reply_bulk_integer(out, link->told_offset);
    if (link->told_synced_offset >= 0) {
        reply_bulk(out, SLICE("FACK"));
        reply_bulk_integer(out, link->told_synced_offset);
    }
    connection_send_soon(connection);
}

/* As a client the primary shows in CLIENT LIST and can be killed, and is told offsets only after the log has them. */
static void go_up(struct link *link) {
    struct transport transport = link->transport;
    loop_unwatch(link->instance->loop, &link->watch);
    link->watch.fd = fcntl(transport.fd, F_DUPFD_CLOEXEC, 0);
    if (link->watch.fd < 0 || !loop_watch(link->instance->loop, &link->watch, EPOLLIN)) {
        fail(link, strerror(errno));
        return;
    }
    struct client *client = client_accept(link->instance, transport.fd);
    if (!client) {
        link->transport.fd = -1;
        fail(link, strerror(errno));
        return;
    }
    link->transport = (struct transport){.fd = -1};
    connection_set_layer(client->connection, transport.layer);
    connection_stop_reading(client->connection);
    applier_open(&link->applier, link->replication, client);
    link->stage = LINK_UP;
    link->heard_us = link->instance->monotonic_us;
    link->failures = link->failed_syncs = 0;
    text_free(&link->error);
    tell_offset(link);
}

static void resume_stream(struct link *link) {
    struct replication *replication = link->replication;
    const char *id = link->handshake.position.id;
    if (strcmp(id, replication->history.id) != 0) {
        history_branch(replication, id);
        replicas_drop_all(replication->replicas, "it has to learn the stream's new id");
    }
    note(link, LOG_LEVEL_NOTICE, "going on from its backlog", "");
    go_up(link);
}

static void adopt(struct link *link, struct rdb_position loaded) {
    struct rdb_position position = link->handshake.position;
    link->has_lost_data = false;
    position.stream_db = MAX(loaded.stream_db, 0);
    if (position.stream_db >= database_count(link->instance->keyspace)) {
        fail(link, "it writes to a database beyond 'databases'");
        return;
    }
    history_adopt(link->replication, &position);
    note(link, LOG_LEVEL_NOTICE, "the full sync is done", "");
    go_up(link);
}

static void begin_loading(struct link *link) {
    link->stage = LINK_LOADING;
    disown_history(link, "this server's data is being replaced");
}

static void load(struct link *link) {
    struct download *download = link->download;
    struct rdb_position loaded;
    struct text error = {0};
    bool is_emptied;
    link->download = NULL;
    begin_loading(link);
    if (download_load(download, &loaded, &is_emptied, &error)) {
        adopt(link, loaded);
    } else {
        link->has_lost_data |= is_emptied;
        fail_with(link, &error);
    }
}

static void load_from_socket(struct link *link, struct slice *input) {
    struct rdb_position loaded;
    struct text error = {0};
    struct diskless_source source = {.replication = link->replication,
                                     .transport = &link->transport,
                                     .handshake = &link->handshake,
                                     .buffer = link->input,
                                     .buffer_bytes = INPUT_BYTES,
                                     .unread = input};
    note(link, LOG_LEVEL_NOTICE, "loading a full sync straight from the socket", "");
    begin_loading(link);
    if (diskless_load(&source, &loaded, &error)) {
        adopt(link, loaded);
    } else {
        link->has_lost_data = true;
        fail_with(link, &error);
    }
}

static void skip(struct slice *input, size_t size) {
    *input = (struct slice){input->data + size, input->length - size};
}

/* Each of the `take_` functions returns whether the rest of the input can be taken without reading more. */
static bool take_image(struct link *link, struct slice *input) {
    const struct handshake *handshake = &link->handshake;
    bool has_mark = handshake->mark[0];
    size_t size = has_mark ? input->length - MIN(input->length, ID_LENGTH)
                           : MIN(input->length, handshake->image_bytes - link->downloaded_bytes);
    download_write(link->download, (struct slice){input->data, size});
    link->downloaded_bytes += size;
    skip(input, size);
    bool is_whole = has_mark ? slice_equal(*input, (struct slice){handshake->mark, ID_LENGTH})
                             : link->downloaded_bytes == handshake->image_bytes;
    if (is_whole) {
        skip(input, has_mark ? ID_LENGTH : 0);
        load(link);
    } else if (download_is_full(link->download)) {
        set_paused(link, true);
    }
    return is_whole;
}

static void resume_download(void *context) {
    set_paused(context, false);
}

static void begin_download(struct link *link) {
    struct text error = {0};
    link->stage = LINK_DOWNLOADING;
    link->downloaded_bytes = 0;
    link->download = download_begin(link->replication->persistence, resume_download, link, &error);
    if (link->download)
        note(link, LOG_LEVEL_NOTICE, "receiving a full sync", "");
    else
        fail_with(link, &error);
}

/* They are short, and each waits for the answer to the last, so the socket has room. */
static void send_requests(struct link *link) {
    struct buffer *requests = &link->handshake.requests;
    if (requests->length && !transport_write_whole(&link->transport, buffer_slice(requests)))
        fail(link, strerror(errno));
    buffer_free(requests);
}

static bool take_line(struct link *link, struct slice *input) {
    if (!memchr(input->data, '\n', input->length)) {
        if (input->length > LINE_MAX_BYTES)
            fail(link, "it does not speak Redis's protocol");
        return false;
    }
    struct slice line = slice_cut(input, '\n');
    line.length -= line.length && line.data[line.length - 1] == '\r';
    struct text error = {0};
    enum handshake_outcome outcome = handshake_hear(&link->handshake, line, &error);
    if (outcome == HANDSHAKE_CONTINUE || handshake_awaits_image(&link->handshake)) {
        link->stage = LINK_AWAITS_IMAGE;
        end_handover(link, NULL);
    }
    if (outcome == HANDSHAKE_GOES_ON)
        send_requests(link);
    else if (outcome == HANDSHAKE_FAILED)
        fail_with(link, &error);
    else if (outcome == HANDSHAKE_CONTINUE)
        resume_stream(link);
    else if (diskless_is_wanted(link->replication))
        load_from_socket(link, input);
    else
        begin_download(link);
    return true;
}

/* No gate holds the stream back, so the link itself waits where a client's write would. */
static bool must_hold_stream(const struct link *link) {
    return replay_is_waiting(&link->applier.replay) ||
           images_hold_writes(persistence_images(link->replication->persistence)) ||
           replicas_are_congested(link->replication->replicas);
}

static bool take_stream(struct link *link, struct slice *input) {
    struct text error = {0};
    if (!applier_feed(&link->applier, input, &error))
        stop(link, &error);
    if (link->stage == LINK_UP && must_hold_stream(link))
        set_paused(link, true);
    return false;
}

static void take(struct link *link, struct slice input) {
    for (bool goes_on = true; goes_on && (input.length || link->applier.is_assembled) && link->watch.fd >= 0;) {
        goes_on = link->stage == LINK_UP            ? take_stream(link, &input)
                  : link->stage == LINK_DOWNLOADING ? take_image(link, &input)
                                                    : take_line(link, &input);
    }
    link->held_bytes = link->watch.fd >= 0 ? input.length : 0;
    memmove(link->input, input.data, link->held_bytes);
}

static size_t receive(struct link *link) {
    struct iovec space = {link->input + link->held_bytes, INPUT_BYTES - link->held_bytes};
    ssize_t got = transport_read(transport_of(link), &space, 1);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        fail(link, got ? strerror(errno) : "it closed the connection");
    if (got <= 0)
        return 0;
    link->replication->stats.input_bytes += (size_t)got;
    network_stats(link->instance->network)->input_bytes += (size_t)got;
    return (size_t)got;
}

static void ready(struct watch *watch, uint32_t events) {
    (void)events;
    struct link *link = CONTAINER_OF(watch, struct link, watch);
    /* Nothing may change after a shutdown has saved the data. */
    if (link->instance->stopping)
        return;
    size_t got = has_unapplied(link) ? 0 : receive(link);
    if (!got && !has_unapplied(link))
        return;
    link->heard_us = link->instance->monotonic_us;
    take(link, (struct slice){link->input, link->held_bytes + got});
    if (link->watch.fd >= 0 && !link->is_paused && has_input(link))
        loop_raise(link->instance->loop, watch);
    if (got >= TORRENT_BYTES || has_unapplied(link))
        instance_give_way(link->instance);
}

static void greet(struct dialer *dialer, struct transport transport, const char *cause) {
    struct link *link = CONTAINER_OF(dialer, struct link, dialer);
    link->transport = transport;
    link->watch.fd = transport.fd;
    if (cause || !loop_watch(link->instance->loop, &link->watch, EPOLLIN)) {
        fail(link, cause ? cause : strerror(errno));
        return;
    }
    link->stage = LINK_GREETING;
    handshake_start(&link->handshake, link->replication, link->asks_to_take_over);
    send_requests(link);
}

static void dial(struct timer *timer) {
    struct link *link = CONTAINER_OF(timer, struct link, retry);
    if (!link->input)
        link->input = memory_allocate(link->instance->memory, MEMORY_FIXED, INPUT_BYTES);
    link->stage = LINK_DIALING;
    link->heard_us = link->instance->monotonic_us;
    dialer_start(&link->dialer, &link->replication->settings.primary, link->instance->tls.for_replication);
}

void link_follow(struct link *link, bool asks_to_take_over) {
    CHECK(link->stage != LINK_LOADING);
    bool follows = link->replication->settings.primary.host[0];
    hang_up(link, follows ? LINK_RESTING : LINK_NONE);
    text_free(&link->error);
    link->asks_to_take_over = asks_to_take_over;
    link->failures = link->failed_syncs = 0;
    link->down_us = 0;
    link->has_lost_data &= follows;
    if (follows)
        loop_start_timer(link->instance->loop, &link->retry, 0);
}

/* Redis starts its stream at a confirmation that comes after its child has ended, which the first may not. */
static bool has_news(struct link *link) {
    return seconds_since(link->replication, link->applier.client->created_us) < 1 ||
           link->told_offset != replication_offset(link->replication) ||
           link->told_synced_offset != applier_synced_offset(&link->applier);
}

void link_tick(struct link *link) {
    const struct replication *replication = link->replication;
    if (link->stage == LINK_RESTING && link->awaits_leave_to_skip &&
        persistence_skips_foreign(replication->persistence))
        link_follow(link, false);
    if (link->stage < LINK_DIALING || link->stage > LINK_UP)
        return;
    if (!link->is_paused && seconds_since(replication, link->heard_us) > replication->settings.timeout_s)
        fail(link, "it has been silent for repl-timeout");
    else if (link->stage == LINK_UP && (has_news(link) || seconds_since(replication, link->told_us) >= 1))
        tell_offset(link);
}

/* This is also called now and then during a load, when nothing else of the link's is. */
void link_before_replies(struct link *link) {
    if (link->stage == LINK_UP && link->replication->is_asked_for_offset)
        tell_offset(link);
    if (link->stage == LINK_UP && link->is_paused && !must_hold_stream(link))
        set_paused(link, false);
    if (link->stage == LINK_LOADING && seconds_since(link->replication, link->told_us) >= 1) {
        link->told_us = link->instance->monotonic_us;
        (void)transport_write_whole(&link->transport, SLICE("\n"));
    }
}

void link_forget_client(struct link *link, const struct client *client) {
    if (client == link->applier.client)
        fail(link, "the connection was closed");
}

enum link_stage link_stage(const struct link *link) {
    return link->stage;
}

bool link_has_lost_data(const struct link *link) {
    return link->has_lost_data;
}

static void report_transfer(const struct link *link, struct text *to) {
    uint64_t total_bytes = link->handshake.image_bytes;
    text_printf(to, "master_sync_total_bytes:%" PRIu64 "\r\nmaster_sync_read_bytes:%" PRIu64 "\r\n", total_bytes,
                link->downloaded_bytes);
    text_printf(to, "master_sync_last_io_seconds_ago:%" PRId64 "\r\n",
                seconds_since(link->replication, link->heard_us));
}

void link_report(const struct link *link, struct text *to) {
    const struct replication *replication = link->replication;
    bool is_up = link->stage == LINK_UP, is_syncing = link->stage >= LINK_AWAITS_IMAGE && link->stage < LINK_UP;
    text_printf(to, "master_link_status:%s\r\nmaster_last_io_seconds_ago:%" PRId64 "\r\n", is_up ? "up" : "down",
                is_up ? seconds_since(replication, link->heard_us) : -1);
    text_printf(to, "master_sync_in_progress:%d\r\n", is_syncing);
    if (is_syncing && link->stage != LINK_AWAITS_IMAGE)
        report_transfer(link, to);
    if (!is_up)
        text_printf(to, "master_link_down_since_seconds:%" PRId64 "\r\n",
                    link->down_us ? seconds_since(replication, link->down_us) : -1);
    text_printf(to, "master_link_stopped:%d\r\n", link->stage == LINK_STOPPED);
    if (!link->error.length)
        return;
    /* Clients split a value that has both ',' and '='. */
    text_printf(to, "master_link_error:");
    for (const char *at = link->error.data; *at; at++)
        text_printf(to, "%c", (unsigned char)*at < ' ' || *at == '=' ? ' ' : *at);
    text_printf(to, "\r\n");
}

struct link *link_create(struct replication *replication, void (*handed_over)(struct role *role, const char *failure)) {
    struct instance *instance = replication->instance;
    struct link *link = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *link);
    *link = (struct link){.replication = replication,
                          .instance = instance,
                          .handed_over = handed_over,
                          .retry.fire = dial,
                          .dialer = {.network = instance->network, .done = greet},
                          .transport.fd = -1,
                          .watch = {.fd = -1, .ready = ready},
                          .handshake.requests.memory = instance->memory};
    return link;
}

void link_destroy(struct link *link) {
    hang_up(link, LINK_NONE);
    text_free(&link->error);
    memory_free(link->instance->memory, link->input);
    memory_free(link->instance->memory, link);
}
