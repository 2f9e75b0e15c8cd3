#include "net/handshaker.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"

enum {
    STACK_BYTES = 512 * KIB,
    NICENESS = 10, /* where cores are short, the clients that are connected come first */
    RESULTS_PER_TURN = 8,
};

struct handshaker {
    struct memory *memory;
    struct loop *loop;
    struct watch results; /* an eventfd, readable while `finished` is not empty */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct chain waiting, finished;
    const struct handshake_step *running;
    bool is_stopping;
};

static struct handshake_step *pop_step(struct chain *steps) {
    struct chain *link = chain_pop(steps);
    return link ? CONTAINER_OF(link, struct handshake_step, link) : NULL;
}

static void *work(void *context) {
    struct handshaker *handshaker = context;
    (void)!nice(NICENESS); /* on Linux, for this thread alone */
    pthread_mutex_lock(&handshaker->lock);
    while (!handshaker->is_stopping) {
        struct handshake_step *step = pop_step(&handshaker->waiting);
        if (!step) {
            pthread_cond_wait(&handshaker->changed, &handshaker->lock);
            continue;
        }
        handshaker->running = step;
        pthread_mutex_unlock(&handshaker->lock);
        step->progress = step->layer->operations->handshake(step->layer, &step->error);
        pthread_mutex_lock(&handshaker->lock);
        handshaker->running = NULL;
        chain_append(&handshaker->finished, &step->link);
        /* The main thread may take this one's core when it is woken, and must not then find the lock held. */
        pthread_mutex_unlock(&handshaker->lock);
        pthread_cond_broadcast(&handshaker->changed);
        eventfd_write(handshaker->results.fd, 1);
        pthread_mutex_lock(&handshaker->lock);
    }
    pthread_mutex_unlock(&handshaker->lock);
    return NULL;
}

static void take_results(struct watch *watch, uint32_t events) {
    (void)events;
    struct handshaker *handshaker = CONTAINER_OF(watch, struct handshaker, results);
    eventfd_t count;
    eventfd_read(watch->fd, &count);
    for (int i = 0; i < RESULTS_PER_TURN; i++) {
        pthread_mutex_lock(&handshaker->lock);
        struct handshake_step *step = pop_step(&handshaker->finished);
        pthread_mutex_unlock(&handshaker->lock);
        if (!step)
            return;
        step->done(step);
    }
    eventfd_write(watch->fd, 1);
}

static bool start_thread(struct handshaker *handshaker) {
    int failure = thread_start(&handshaker->thread, "ebb-handshakes", STACK_BYTES, work, handshaker);
    errno = failure;
    return !failure;
}

static void release(struct handshaker *handshaker) {
    loop_unwatch(handshaker->loop, &handshaker->results);
    if (handshaker->results.fd >= 0)
        close(handshaker->results.fd);
    memory_free(handshaker->memory, handshaker);
}

struct handshaker *handshaker_create(struct memory *memory, struct loop *loop) {
    struct handshaker *handshaker = memory_allocate(memory, MEMORY_FIXED, sizeof *handshaker);
    *handshaker = (struct handshaker){
        .memory = memory,
        .loop = loop,
        .results = {.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), .ready = take_results, .while_busy = true},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER};
    chain_init(&handshaker->waiting);
    chain_init(&handshaker->finished);
    if (handshaker->results.fd >= 0 && loop_watch(loop, &handshaker->results, EPOLLIN) && start_thread(handshaker))
        return handshaker;
    int cause = errno;
    release(handshaker);
    errno = cause;
    return NULL;
}

void handshaker_destroy(struct handshaker *handshaker) {
    if (!handshaker)
        return;
    pthread_mutex_lock(&handshaker->lock);
    handshaker->is_stopping = true;
    pthread_mutex_unlock(&handshaker->lock);
    pthread_cond_broadcast(&handshaker->changed);
    pthread_join(handshaker->thread, NULL);
    release(handshaker);
}

void handshaker_submit(struct handshaker *handshaker, struct handshake_step *step, bool is_urgent) {
    pthread_mutex_lock(&handshaker->lock);
    chain_insert_after(is_urgent ? &handshaker->waiting : handshaker->waiting.previous, &step->link);
    pthread_mutex_unlock(&handshaker->lock);
    pthread_cond_broadcast(&handshaker->changed);
}

void handshaker_withdraw(struct handshaker *handshaker, struct handshake_step *step) {
    pthread_mutex_lock(&handshaker->lock);
    while (handshaker->running == step)
        pthread_cond_wait(&handshaker->changed, &handshaker->lock);
    chain_remove(&step->link);
    pthread_mutex_unlock(&handshaker->lock);
}
