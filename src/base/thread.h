#pragma once

#include <pthread.h>

/* The thread takes no signals. `name` is for top and ps: at most 15 bytes. Returns 0 or an errno. */
int thread_start(pthread_t *thread, const char *name, size_t stack_bytes, void *(*run)(void *), void *argument);
/* It keeps its share of the CPU, but waking it does not push the serving thread off its core. */
void thread_stay_behind(pthread_t thread);
