/*
 * The rule terms single-flight and refresh-ahead, which keep many clients from rebuilding one key at once.
 *
 * A flight is a key that one client, its leader, has been told is absent, and so is expected to write. Others who miss
 * the key wait in admission, with their request untouched, and are run again when it is written. A key that is about to
 * expire gets a flight too, whose leader is told nil while everyone else is served.
 *
 * A client that shares one connection among its tasks has its write stuck behind any read that waits. So no client
 * waits for a flight that it leads, nor for one whose leader waits for it, directly or through others.
 */
#pragma once

#include "runtime/call.h"

void flights_install(struct instance *instance);
/* For a read marked COMMAND_JOINS_FLIGHTS that has passed all other checks. False when it has to wait: pause its
   connection. Otherwise it may set call->hidden_key. */
bool flights_admit(struct flights *flights, struct call *call);
/* Whether the caller has been told that this key is absent although it is not. Its SET NX must then succeed. */
bool flights_is_refreshing(const struct call *call, struct slice key);
