#include "net/disk.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"

enum {
    STACK_BYTES = 256 * KIB
};

struct disk {
    struct memory *memory;
    struct loop *loop;
    struct watch watch;
    struct timer timer; /* reports jobs that ran without a thread */
    pthread_t thread;
    bool has_thread;
    size_t job_count;

    pthread_mutex_t mutex;
    pthread_cond_t submitted, finished;
    struct chain waiting, ran;
    bool stopping;
};

static void *work(void *argument) {
    struct disk *disk = argument;
    pthread_mutex_lock(&disk->mutex);
    while (!disk->stopping) {
        struct chain *link = chain_pop(&disk->waiting);
        if (!link) {
            pthread_cond_wait(&disk->submitted, &disk->mutex);
            continue;
        }
        struct disk_job *job = CONTAINER_OF(link, struct disk_job, link);
        pthread_mutex_unlock(&disk->mutex);
        job->run(job);
        pthread_mutex_lock(&disk->mutex);
        bool is_first = chain_is_empty(&disk->ran);
        job->has_run = true;
        chain_append(&disk->ran, link);
        pthread_mutex_unlock(&disk->mutex);
        pthread_cond_signal(&disk->finished);
        if (is_first)
            eventfd_write(disk->watch.fd, 1);
        pthread_mutex_lock(&disk->mutex);
    }
    pthread_mutex_unlock(&disk->mutex);
    return NULL;
}

/* False when no job has run, which with `may_wait` cannot be. */
static bool report_one(struct disk *disk, bool may_wait) {
    pthread_mutex_lock(&disk->mutex);
    while (may_wait && chain_is_empty(&disk->ran))
        pthread_cond_wait(&disk->finished, &disk->mutex);
    struct chain *link = chain_pop(&disk->ran);
    pthread_mutex_unlock(&disk->mutex);
    if (!link)
        return false;
    struct disk_job *job = CONTAINER_OF(link, struct disk_job, link);
    disk->job_count--;
    job->done(job);
    return true;
}

static void report_all(struct disk *disk) {
    while (report_one(disk, false)) {
    }
}

static void on_ready(struct watch *watch, uint32_t events) {
    (void)events;
    eventfd_read(watch->fd, &(eventfd_t){0});
    report_all(CONTAINER_OF(watch, struct disk, watch));
}

static void on_timer(struct timer *timer) {
    report_all(CONTAINER_OF(timer, struct disk, timer));
}

struct disk *disk_create(struct memory *memory, struct loop *loop) {
    struct disk *disk = memory_allocate(memory, MEMORY_FIXED, sizeof *disk);
    *disk = (struct disk){
        .memory = memory, .loop = loop, .watch = {.fd = -1, .ready = on_ready}, .timer = {.fire = on_timer}};
    pthread_mutex_init(&disk->mutex, NULL);
    pthread_cond_init(&disk->submitted, NULL);
    pthread_cond_init(&disk->finished, NULL);
    chain_init(&disk->waiting);
    chain_init(&disk->ran);
    return disk;
}

void disk_destroy(struct disk *disk) {
    disk_finish_all(disk);
    if (disk->has_thread) {
        pthread_mutex_lock(&disk->mutex);
        disk->stopping = true;
        pthread_cond_signal(&disk->submitted);
        pthread_mutex_unlock(&disk->mutex);
        pthread_join(disk->thread, NULL);
    }
    if (disk->watch.fd >= 0) {
        loop_unwatch(disk->loop, &disk->watch);
        close(disk->watch.fd);
    }
    loop_stop_timer(disk->loop, &disk->timer);
    pthread_cond_destroy(&disk->submitted);
    pthread_cond_destroy(&disk->finished);
    pthread_mutex_destroy(&disk->mutex);
    memory_free(disk->memory, disk);
}

static bool start_thread(struct disk *disk) {
    if (disk->watch.fd < 0)
        disk->watch.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (disk->watch.fd < 0 || !loop_watch(disk->loop, &disk->watch, EPOLLIN))
        return false;
    disk->has_thread = thread_start(&disk->thread, "ebb-disk", STACK_BYTES, work, disk) == 0;
    if (disk->has_thread)
        thread_stay_behind(disk->thread);
    return disk->has_thread;
}

void disk_submit(struct disk *disk, struct disk_job *job) {
    disk->job_count++;
    job->has_run = !disk->has_thread && !start_thread(disk);
    if (job->has_run) {
        job->run(job);
        chain_append(&disk->ran, &job->link);
        loop_start_timer(disk->loop, &disk->timer, 0);
        return;
    }
    pthread_mutex_lock(&disk->mutex);
    chain_append(&disk->waiting, &job->link);
    pthread_mutex_unlock(&disk->mutex);
    pthread_cond_signal(&disk->submitted);
}

void disk_finish(struct disk *disk, struct disk_job *job) {
    pthread_mutex_lock(&disk->mutex);
    while (!job->has_run)
        pthread_cond_wait(&disk->finished, &disk->mutex);
    chain_remove(&job->link);
    pthread_mutex_unlock(&disk->mutex);
    disk->job_count--;
    job->done(job);
}

void disk_finish_all(struct disk *disk) {
    while (disk->job_count)
        report_one(disk, true);
}
