/*
 * Whether a request may run. Every request passes the same checks in the same order:
 *
 *   1. resolve:   the command exists, and has its arguments
 *   2. authorise: the client has logged in, its session allows the command, and its user has the right
 *   3. route:     its keys are served here
 *   4. refuse or postpone: the server's state allows it now
 *   5. reserve:   there is memory for what it stores
 *
 * Eviction comes last, so nothing is evicted for a request that is refused or has to wait. Steps 2 to 4 belong to other
 * modules, which each keep a gate.
 */
#pragma once

#include "runtime/call.h"

enum verdict {
    VERDICT_PASS,
    VERDICT_REFUSE,   /* after call_error */
    VERDICT_POSTPONE, /* until client_retry_postponed; inside a script it counts as a pass */
};

/* The order in which gates are asked. */
enum gate_place {
    GATE_ACCESS,
    GATE_CLUSTER,
    /* Those above are asked again for each command of a transaction or a script, and when a blocked client wakes. */
    GATE_SHUTDOWN,
    GATE_BUSY,
    GATE_LOADING,
    GATE_FAILED_SAVE,
    GATE_ROLE,
    GATE_LOG,
    GATE_PAUSE,
    GATE_SNAPSHOT,
    GATE_COMPRESSION,
    GATE_DROP,
    GATE_REPLICAS,
};

/* Sees each command before it runs or is queued, a script's too, but not replayed ones. Add it only while it may
   object. Judge by call->flags, which for EXEC include those of the queued commands. */
struct gate {
    struct chain link;
    enum gate_place place;
    enum verdict (*check)(struct gate *gate, struct call *call);
    /* Optional: says what it is refusing, as a service's hook of this name does. */
    void (*add_findings)(struct gate *gate, struct finding_list *findings);
};

/* Both do nothing if that is so already. */
void admission_add_gate(struct instance *instance, struct gate *gate);
void admission_remove_gate(struct gate *gate);

/* All five steps, for a request from a client. `was_refused` is that of struct request. */
enum verdict admission_check(struct call *call, bool was_refused);
/* Steps 2 to 4, for a script and for its commands up to its first write. */
enum verdict admission_ask_gates(struct call *call);
/* Steps 2 and 3, for a command that was admitted earlier or is part of something that cannot be stopped any more. */
bool admission_recheck(struct call *call);
/* The `admit` of a client's connection: whether a request that is still arriving may have more memory. */
bool admission_allow_growth(void *owner, const struct request_growth *growth);
/* The memory that the command's arguments will take when they are stored. */
size_t admission_room_needed(const struct call *call);

static inline bool admission_is_unknown(const struct call *call) {
    return !call->command || (call->command->subcommands && call->argc > 1);
}
