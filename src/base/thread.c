#include "base/thread.h"

#include <signal.h>

int thread_start(pthread_t *thread, const char *name, size_t stack_bytes, void *(*run)(void *), void *argument) {
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_attr_setsigmask_np(&attributes, &all);
    int cause = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    if (!cause)
        pthread_setname_np(*thread, name);
    return cause;
}

void thread_stay_behind(pthread_t thread) {
    pthread_setschedparam(thread, SCHED_BATCH, &(struct sched_param){0});
}
