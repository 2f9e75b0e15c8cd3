/* From a request to its handler: lookup, checks, admission, statistics and effects. */
#pragma once

#include "commands/call.h"

/* The `run` of a client's connection. */
size_t dispatch_batch(void *owner, const struct request *requests, size_t count);
/* The `foresee` of clients' connections. */
void dispatch_foresee(void *const *owners, const struct request *requests, size_t count);
/* The `admit` of a client's connection. */
bool dispatch_admit(void *owner, const struct request_growth *growth);
/* Runs one request for an internal client, through every check that applies to it, MULTI included. Returns false when
   the reply is an error; a replayed EXEC also fails when one of its commands does. */
bool dispatch_request(struct client *client, const struct slice *argv, size_t argc);

/* Fills in a call, for the functions below. */
void dispatch_prepare(struct call *call, struct client *client, struct command *command, const struct slice *argv,
                      size_t argc);
/* Asks the gates. */
enum verdict dispatch_ask_gates(struct call *call);
/* Runs the handler with no further check: for EXEC, for a script, and for a blocked client whose turn has come. */
void dispatch_run(struct call *call);
/* The memory that the command's arguments will take when they are stored. */
size_t dispatch_room_needed(const struct call *call);
