/* From a request to its handler: lookup, admission, execution and statistics. */
#pragma once

#include "runtime/admission.h"

extern const struct connection_handlers dispatch_handlers;

/* Runs one request for an internal client, through every check that applies to it, MULTI included. Returns false when
   the reply is an error; a replayed EXEC also fails when one of its commands does. */
bool dispatch_request(struct client *client, const struct slice *argv, size_t argc);

/* Fills in a call, for the functions below. */
void dispatch_prepare(struct call *call, struct client *client, struct command *command, const struct slice *argv,
                      size_t argc);
/* Runs the handler with no further check, for a script. */
void dispatch_run(struct call *call);
/* The same after admission_recheck: for EXEC, and for a blocked client whose turn has come. */
void dispatch_run_admitted(struct call *call);
