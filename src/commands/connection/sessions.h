/* What HELLO shares with CLIENT and INFO. */
#pragma once

#include "runtime/call.h"

/* The release whose behaviour clients can count on. They choose their features by it. */
#define SESSION_REDIS_VERSION "7.4.0"
#define SESSION_REDIS_VERSION_NUMBER 0x070400

enum {
    SESSION_LABEL_MAX = 4096
};

/* Whether a client's name, or its library's, can stand in CLIENT LIST. If not, replies with an error about `what`. */
bool session_check_label(struct call *call, struct slice label, struct slice what);
