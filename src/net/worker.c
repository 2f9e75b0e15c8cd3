#include "net/worker.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"

enum {
    /* One is being filled, one is being served, and one may be held by a script that runs for long. */
    BATCH_COUNT = 3,
    CACHE_LINE_BYTES = 64,
    STACK_BYTES = 256 * KIB,
    EVENTS_MAX = 128,
    READ_MIN_BYTES = 4 * KIB,
    WRITE_VECTORS_MAX = 64,
    WRITE_MAX_BYTES = MIB + 64 * KIB,
    REPORT_MAX_MS = 1,
    TIMER_SLACK_NS = 5000,
};

_Static_assert(BATCH_BYTES <= UINT16_MAX, "the end of a request fits in 16 bits");

struct worker {
    struct memory *memory;
    pthread_t thread;
    int epoll_fd, wake_fd, main_wake_fd;
    struct input_batch *batches[BATCH_COUNT];
    atomic_size_t gathered_count;
    atomic_llong gathering_us;

    /* The main thread's. */
    struct order_list unpublished;
    struct chain recycled;
    bool must_hurry;
    char main_gap[CACHE_LINE_BYTES];

    /* Under the mutex. */
    pthread_mutex_t mutex;
    pthread_cond_t published;
    struct order_list orders;
    struct chain vacant, posted;
    bool is_polling, is_hurried, is_stopping;
    char thread_gap[CACHE_LINE_BYTES];

    /* The thread's. */
    struct input_batch *batch; /* NULL while the main thread has them all */
    struct order_list done_first, done_last;
    struct chain raised; /* leases that have input of which epoll does not know */
    int64_t gathered_by_us, first_done_us;
    bool is_urgent;
};

static void push_order(struct order_list *list, struct order *order) {
    order->next = NULL;
    *(list->first ? &list->last->next : &list->first) = order;
    list->last = order;
}

static struct order *pop_order(struct order_list *list) {
    struct order *order = list->first;
    if (order)
        list->first = order->next;
    return order;
}

static void move_orders(struct order_list *to, struct order_list *from) {
    if (!from->first)
        return;
    *(to->first ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    from->first = NULL;
}

static void move_batches(struct chain *to, struct chain *from) {
    for (struct chain *link; (link = chain_pop(from));)
        chain_append(to, link);
}

/* The thread's side. */

static void raise_lease(struct worker *worker, struct lease *lease) {
    if (!chain_is_linked(&lease->raised_link))
        chain_append(&worker->raised, &lease->raised_link);
}

static void watch_lease(struct worker *worker, struct lease *lease, uint32_t events) {
    if (events == lease->events)
        return;
    int operation = !events ? EPOLL_CTL_DEL : lease->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (epoll_ctl(worker->epoll_fd, operation, lease->transport.fd, &(struct epoll_event){events, {.ptr = lease}}) ==
        0) {
        lease->events = events;
    } else {
        lease->watch_error = errno;
        raise_lease(worker, lease);
    }
}

static void start_lease(struct worker *worker, struct order *order) {
    struct lease *lease = CONTAINER_OF(order, struct lease, start);
    watch_lease(worker, lease, EPOLLIN);
    if (transport_holds_input(&lease->transport))
        raise_lease(worker, lease);
}

static void end_lease(struct worker *worker, struct order *order) {
    struct lease *lease = CONTAINER_OF(order, struct lease, recall);
    watch_lease(worker, lease, 0);
    chain_remove(&lease->raised_link);
}

static void write_lease(struct worker *worker, struct order *order) {
    struct lease *lease = CONTAINER_OF(order, struct lease, write);
    struct iovec vectors[WRITE_VECTORS_MAX];
    size_t count = output_peek(&lease->output, vectors, COUNT_OF(vectors));
    lease->sent = transport_write(&lease->transport, vectors, count, WRITE_MAX_BYTES, &lease->is_full);
    lease->write_error = lease->sent < 0 ? errno : 0;
    lease->holds_output = transport_holds_output(&lease->transport);
    order->is_urgent |= lease->is_full || (size_t)lease->sent < output_size(&lease->output);
    if (lease->is_full && lease->events)
        watch_lease(worker, lease, EPOLLIN | EPOLLOUT);
}

static bool has_reports(const struct worker *worker) {
    return worker->done_first.first || worker->done_last.first;
}

static void run_order(struct worker *worker, struct order *order) {
    order->run(worker, order);
    if (!order->done)
        return;
    if (!has_reports(worker))
        worker->first_done_us = clock_monotonic_us();
    worker->is_urgent |= order->is_urgent;
    push_order(order->is_last ? &worker->done_last : &worker->done_first, order);
}

static void take_vacant(struct worker *worker) {
    struct chain *link = worker->batch ? NULL : chain_pop(&worker->vacant);
    if (link)
        worker->batch = CONTAINER_OF(link, struct input_batch, link);
}

static void post(struct worker *worker) {
    move_orders(&worker->batch->done_first, &worker->done_first);
    move_orders(&worker->batch->done_last, &worker->done_last);
    worker->is_urgent = false;
    pthread_mutex_lock(&worker->mutex);
    bool is_first = chain_is_empty(&worker->posted);
    chain_append(&worker->posted, &worker->batch->link);
    worker->batch = NULL;
    take_vacant(worker);
    pthread_mutex_unlock(&worker->mutex);
    if (is_first)
        eventfd_write(worker->main_wake_fd, 1);
}

static struct arrival *add_arrival(struct worker *worker, struct lease *lease, enum arrival_kind kind) {
    struct input_batch *batch = worker->batch;
    if (!batch->arrival_count)
        worker->gathered_by_us =
            clock_monotonic_us() + atomic_load_explicit(&worker->gathering_us, memory_order_relaxed);
    worker->is_urgent |= kind != ARRIVAL_INPUT;
    struct arrival *arrival = &batch->arrivals[batch->arrival_count++];
    *arrival = (struct arrival){.lease = lease, .kind = kind};
    return arrival;
}

/* What finds no place here is parsed by the main thread. */
static void parse(struct input_batch *batch, struct arrival *arrival) {
    arrival->first_request = (uint16_t)batch->request_count;
    for (size_t end = 0, argc; end < arrival->length && batch->request_count < BATCH_REQUESTS;) {
        struct slice rest = {batch->bytes + arrival->offset + end, arrival->length - end};
        struct slice *argv = batch->arguments + batch->argument_count;
        size_t size = request_parse(rest, argv, BATCH_ARGUMENTS - batch->argument_count, &argc);
        if (!size)
            break;
        end += size;
        batch->argument_count += argc;
        batch->request_ends[batch->request_count] = (uint16_t)end;
        batch->requests[batch->request_count++] = (struct request){.argv = argv, .argc = argc};
        arrival->request_count++;
    }
}

static void read_lease(struct worker *worker, struct lease *lease) {
    struct input_batch *batch = worker->batch;
    struct iovec space = {batch->bytes + batch->byte_count, BATCH_BYTES - batch->byte_count};
    ssize_t got = lease->watch_error ? -1 : transport_read(&lease->transport, &space, 1);
    if (got > 0) {
        struct arrival *arrival = add_arrival(worker, lease, ARRIVAL_INPUT);
        arrival->offset = (uint32_t)batch->byte_count;
        arrival->length = (uint32_t)got;
        batch->byte_count += (size_t)got;
        parse(batch, arrival);
        if (transport_holds_input(&lease->transport))
            raise_lease(worker, lease);
    } else if (got == 0 || lease->watch_error || (errno != EAGAIN && errno != EINTR)) {
        add_arrival(worker, lease, got ? ARRIVAL_ERROR : ARRIVAL_END);
        watch_lease(worker, lease, 0);
        chain_remove(&lease->raised_link);
    }
}

/* Leaves room for one more client's two arrivals, and for the requests of a usual pipeline. */
static bool is_full(const struct input_batch *batch) {
    return batch->arrival_count + 2 > BATCH_ARRIVALS || batch->byte_count + READ_MIN_BYTES > BATCH_BYTES ||
           batch->request_count > BATCH_REQUESTS * 7 / 8 || batch->argument_count > BATCH_ARGUMENTS * 7 / 8;
}

static void serve_lease(struct worker *worker, struct lease *lease, uint32_t events) {
    if (events & EPOLLOUT) {
        add_arrival(worker, lease, ARRIVAL_ROOM);
        watch_lease(worker, lease, EPOLLIN);
    }
    if (events & ~(uint32_t)EPOLLOUT)
        read_lease(worker, lease);
    if (is_full(worker->batch))
        post(worker);
}

/* Events that find no batch come again, as they are level-triggered. */
static void poll_leases(struct worker *worker, int timeout_ms) {
    struct epoll_event events[EVENTS_MAX];
    int count = epoll_wait(worker->epoll_fd, events, EVENTS_MAX, timeout_ms);
    if (timeout_ms) {
        pthread_mutex_lock(&worker->mutex);
        worker->is_polling = false;
        pthread_mutex_unlock(&worker->mutex);
    }
    for (int i = 0; i < count && worker->batch; i++) {
        if (events[i].data.ptr)
            serve_lease(worker, events[i].data.ptr, events[i].events);
    }
    for (int i = 0; i < EVENTS_MAX && worker->batch && !chain_is_empty(&worker->raised); i++)
        serve_lease(worker, CONTAINER_OF(chain_pop(&worker->raised), struct lease, raised_link), EPOLLIN);
}

static bool is_due(const struct worker *worker) {
    size_t count = worker->batch->arrival_count;
    if (!count && !has_reports(worker))
        return false;
    if (worker->is_urgent || (count && count >= atomic_load_explicit(&worker->gathered_count, memory_order_relaxed)))
        return true;
    return clock_monotonic_us() >= (count ? worker->gathered_by_us : worker->first_done_us + REPORT_MAX_MS * 1000);
}

static bool has_news(const struct worker *worker) {
    return worker->orders.first || worker->is_hurried || worker->is_stopping;
}

/* Waits, unless that is for epoll to do, and returns epoll's timeout. While input gathers, the thread sleeps through
   its arrival, which also spares each sender the cost of waking it. */
static int rest(struct worker *worker) {
    int timeout_ms = 0;
    pthread_mutex_lock(&worker->mutex);
    take_vacant(worker);
    bool has_work = has_news(worker) || (worker->batch && (worker->is_urgent || !chain_is_empty(&worker->raised)));
    if (!has_work && !worker->batch) {
        pthread_cond_wait(&worker->published, &worker->mutex);
    } else if (!has_work && worker->batch->arrival_count) {
        int64_t end_us = worker->gathered_by_us;
        pthread_cond_clockwait(&worker->published, &worker->mutex, CLOCK_MONOTONIC,
                               &(struct timespec){end_us / 1000000, end_us % 1000000 * 1000});
    } else if (!has_work) {
        worker->is_polling = true;
        timeout_ms = has_reports(worker) ? REPORT_MAX_MS : -1;
    }
    pthread_mutex_unlock(&worker->mutex);
    return timeout_ms;
}

/* Returns whether to go on. */
static bool run_orders(struct worker *worker) {
    struct order_list orders = {0};
    pthread_mutex_lock(&worker->mutex);
    move_orders(&orders, &worker->orders);
    take_vacant(worker);
    bool is_stopping = worker->is_stopping, is_hurried = worker->is_hurried;
    worker->is_hurried = false;
    pthread_mutex_unlock(&worker->mutex);
    for (struct order *order; (order = pop_order(&orders));)
        run_order(worker, order);
    worker->is_urgent |= is_hurried && has_reports(worker);
    return !is_stopping;
}

static void *work(void *argument) {
    struct worker *worker = argument;
    prctl(PR_SET_TIMERSLACK, (unsigned long)TIMER_SLACK_NS);
    while (run_orders(worker)) {
        int timeout_ms = rest(worker);
        if (worker->batch)
            poll_leases(worker, timeout_ms);
        if (worker->batch && is_due(worker))
            post(worker);
    }
    return NULL;
}

/* The main thread's side. */

static void empty_batch(struct input_batch *batch) {
    batch->served_count = batch->byte_count = batch->arrival_count = batch->request_count = batch->argument_count = 0;
}

static void free_worker(struct worker *worker) {
    for (size_t i = 0; i < BATCH_COUNT; i++)
        memory_free(worker->memory, worker->batches[i]);
    if (worker->epoll_fd >= 0)
        close(worker->epoll_fd);
    if (worker->wake_fd >= 0)
        close(worker->wake_fd);
    pthread_cond_destroy(&worker->published);
    pthread_mutex_destroy(&worker->mutex);
    memory_free(worker->memory, worker);
}

/* Returns 0 or an errno. The eventfd is never read: each write makes an edge. */
static int start_thread(struct worker *worker, size_t number) {
    worker->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    worker->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (worker->epoll_fd < 0 || worker->wake_fd < 0 ||
        epoll_ctl(worker->epoll_fd, EPOLL_CTL_ADD, worker->wake_fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET}))
        return errno;
    char name[16];
    (void)snprintf(name, sizeof name, "ebb-io-%u", (unsigned)(number % 1000));
    return thread_start(&worker->thread, name, STACK_BYTES, work, worker);
}

struct worker *worker_create(struct memory *memory, int wake_fd, size_t number) {
    struct worker *worker = memory_allocate_zeroed(memory, sizeof *worker);
    worker->memory = memory;
    worker->main_wake_fd = wake_fd;
    pthread_mutex_init(&worker->mutex, NULL);
    pthread_cond_init(&worker->published, NULL);
    struct chain *chains[] = {&worker->recycled, &worker->vacant, &worker->posted, &worker->raised};
    for (size_t i = 0; i < COUNT_OF(chains); i++)
        chain_init(chains[i]);
    for (size_t i = 0; i < BATCH_COUNT; i++) {
        worker->batches[i] = memory_allocate_zeroed(memory, sizeof(struct input_batch));
        worker->batches[i]->worker = worker;
        chain_append(&worker->vacant, &worker->batches[i]->link);
    }
    int cause = start_thread(worker, number);
    if (!cause)
        return worker;
    free_worker(worker);
    errno = cause;
    return NULL;
}

void worker_destroy(struct worker *worker) {
    pthread_mutex_lock(&worker->mutex);
    move_orders(&worker->orders, &worker->unpublished);
    worker->is_stopping = true;
    pthread_mutex_unlock(&worker->mutex);
    pthread_cond_signal(&worker->published);
    eventfd_write(worker->wake_fd, 1);
    pthread_join(worker->thread, NULL);
    for (size_t i = 0; i < BATCH_COUNT; i++) {
        move_orders(&worker->done_first, &worker->batches[i]->done_first);
        move_orders(&worker->done_last, &worker->batches[i]->done_last);
    }
    worker_finish_orders(&worker->done_first);
    worker_finish_orders(&worker->done_last);
    free_worker(worker);
}

void worker_prepare_lease(struct lease *lease) {
    lease->start.run = start_lease;
    lease->write.run = write_lease;
    lease->recall.run = end_lease;
    lease->recall.is_urgent = lease->recall.is_last = true;
}

void worker_order(struct worker *worker, struct order *order) {
    push_order(&worker->unpublished, order);
}

void worker_hurry(struct worker *worker) {
    worker->must_hurry = true;
}

void worker_publish(struct worker *worker) {
    bool has_orders = worker->unpublished.first || worker->must_hurry;
    if (!has_orders && chain_is_empty(&worker->recycled))
        return;
    pthread_mutex_lock(&worker->mutex);
    move_orders(&worker->orders, &worker->unpublished);
    move_batches(&worker->vacant, &worker->recycled);
    worker->is_hurried |= worker->must_hurry;
    bool must_wake = has_orders && worker->is_polling;
    worker->is_polling &= !must_wake;
    pthread_mutex_unlock(&worker->mutex);
    worker->must_hurry = false;
    if (must_wake)
        eventfd_write(worker->wake_fd, 1);
    else
        pthread_cond_signal(&worker->published);
}

void worker_set_gathering(struct worker *worker, size_t count, int64_t wait_us) {
    atomic_store_explicit(&worker->gathered_count, count, memory_order_relaxed);
    atomic_store_explicit(&worker->gathering_us, wait_us, memory_order_relaxed);
}

void worker_collect(struct worker *worker, struct chain *batches) {
    pthread_mutex_lock(&worker->mutex);
    move_batches(batches, &worker->posted);
    pthread_mutex_unlock(&worker->mutex);
}

void worker_finish_orders(struct order_list *orders) {
    for (struct order *order; (order = pop_order(orders));)
        order->done(order);
}

void worker_recycle(struct input_batch *batch) {
    empty_batch(batch);
    chain_append(&batch->worker->recycled, &batch->link);
}
