/* What compression needs of a server: a thread to train on, and a wait for the readers of large compressed strings. */
#include <malloc.h>
#include <pthread.h>

#include "base/thread.h"
#include "keyspace/compression/compression.h"
#include "keyspace/compression/training.h"
#include "runtime/admission.h"
#include "runtime/module.h"
#include "server/modules.h"

enum {
    STACK_BYTES = 256 * KIB,
    MAPPED_MIN_BYTES = 128 * KIB,
    /* Also the commands of other types, which find the value before they refuse it. */
    READS_VALUES = CATEGORY_STRING | CATEGORY_BITMAP | CATEGORY_HYPERLOGLOG | CATEGORY_SCRIPTING | CATEGORY_LIST |
                   CATEGORY_HASH | CATEGORY_SET | CATEGORY_SORTEDSET | CATEGORY_GEO | CATEGORY_STREAM,
};

struct compression_module {
    struct module module;
    struct compression_host host;
    struct gate gate;
    struct task retrying;
    pthread_t trainer;
    bool is_training;
};

static struct compression_module *of_host(struct compression_host *host) {
    return CONTAINER_OF(host, struct compression_module, host);
}

static void *run_trainer(void *training) {
    pthread_setname_np(pthread_self(), "ebb-trainer");
    thread_stay_behind(pthread_self());
    training_run(training);
    return NULL;
}

static bool train(struct compression_host *host, struct training *training) {
    struct compression_module *module = of_host(host);
    module->is_training = thread_start(&module->trainer, "ebb-training", STACK_BYTES, run_trainer, training) == 0;
    return module->is_training;
}

static void finish_training(struct compression_module *module) {
    module->is_training = false;
    compression_finish_training(module->module.instance->keyspace);
}

static void await_training(struct compression_host *host) {
    pthread_join(of_host(host)->trainer, NULL);
    finish_training(of_host(host));
}

static bool step(struct service *service) {
    struct compression_module *module = module_of(service);
    if (LIKELY(!module->is_training) || pthread_tryjoin_np(module->trainer, NULL) != 0)
        return false;
    finish_training(module);
    return true;
}

static bool reads_values(const struct command *command) {
    const char *name = command->row.name;
    return command->categories & READS_VALUES || !strcmp(name, "copy") || !strcmp(name, "dump") ||
           !strcmp(name, "migrate");
}

/* A script or a transaction that is under way cannot wait, and decompresses on the spot. */
static enum verdict check_call(struct gate *gate, struct call *call) {
    (void)gate;
    if (!reads_values(call->command) || call->instance->execution || !command_accepts(call->command, call->argc))
        return VERDICT_PASS;
    struct key_list keys;
    call_find_keys(call, &keys);
    bool is_ready = true;
    for (const struct key_run *run = keys.runs; run < keys.runs + keys.run_count; run++) {
        for (size_t i = 0; i < run->count && run->flags & (KEY_RO | KEY_RW | KEY_ACCESS); i++)
            is_ready &= compression_prepare(call->keyspace, call->client->db, key_run_at(run, call->argv, i));
    }
    return is_ready ? VERDICT_PASS : VERDICT_POSTPONE;
}

static void retry(struct task *task) {
    client_retry_postponed(CONTAINER_OF(task, struct compression_module, retrying)->module.instance);
}

static void note_prepared(struct compression_host *host) {
    instance_defer(of_host(host)->module.instance, &of_host(host)->retrying);
}

static void note_large_values(struct compression_host *host, bool exist) {
    if (exist)
        admission_add_gate(of_host(host)->module.instance, &of_host(host)->gate);
    else
        admission_remove_gate(&of_host(host)->gate);
}

static void destroy(struct service *service) {
    struct compression_module *module = module_of(service);
    compression_set_host(module->module.instance->keyspace, NULL);
    admission_remove_gate(&module->gate);
    chain_remove(&module->retrying.link);
    module_free(service);
}

void compression_host_install(struct instance *instance) {
    struct compression_module *module =
        module_create(instance, sizeof *module, (struct service){.step = step, .destroy = destroy});
    module->host = (struct compression_host){train, await_training, note_large_values, note_prepared};
    module->gate = (struct gate){.place = GATE_COMPRESSION, .check = check_call};
    module->retrying.run = retry;
    compression_set_host(instance->keyspace, &module->host);
    /* zstd's tables come and go. Left to itself, malloc would raise this threshold and then keep their memory. */
    mallopt(M_MMAP_THRESHOLD, MAPPED_MIN_BYTES);
}
