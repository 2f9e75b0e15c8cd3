/*
 * One outermost command, transaction, script or replayed unit, from its admission to its end. Only one runs at a time.
 * The keyspace's time stands still for it, deferred tasks wait for it, and its effects leave together or not at all.
 *
 * Data cannot be rolled back, so an execution that has begun to write is not refused lightly. It has one budget for all
 * that it runs: it may pass maxmemory by a little without evicting, so that its keys stay while it works on them, and
 * evicts beyond that. Where nothing can be evicted, it may borrow up to a fixed reserve, which is measured from
 * maxmemory and so does not grow from one execution to the next.
 */
#pragma once

#include "runtime/client.h"

struct call;

struct execution {
    struct call *call;     /* the outermost one */
    struct client *caller; /* a script's commands run for this client, and with its rights */
    bool runs_script;
    bool has_written; /* set for nested commands only */
    bool has_flushed_all;
    bool is_aborted;
    /* In cluster mode: whether the running script must stay in one slot, and that slot plus one, or 0. */
    bool keeps_to_slot;
    unsigned script_slot;
};

/* What a script may take beyond maxmemory, for its writes and for Lua's heap each. */
size_t execution_reserve_bytes(const struct keyspace *keyspace);
/* Makes room for a nested command's write. Objects may move and keys go, as with room_make. */
bool execution_make_room(struct execution *execution, size_t bytes);
/* For a server that stops in mid-execution. None of the effects leave, the caller gets no reply, and the data, which is
   now half changed, is not saved. */
void execution_abort(struct execution *execution);
