/* RESTORE of a large payload, which is checked and decoded in the background. */
#pragma once

#include "runtime/call.h"

enum large_restore_outcome {
    LARGE_RESTORE_NONE,     /* the caller decodes the payload itself, and finds any fault in it */
    LARGE_RESTORE_STARTED,  /* the request will be run again */
    LARGE_RESTORE_REFUSED,  /* with an error, as the value cannot fit */
    LARGE_RESTORE_VERIFIED, /* as NONE, but the checksum is right */
    LARGE_RESTORE_DONE,
};

/* For the request's key and payload. On DONE, `*object` is the caller's, and has no deadline. */
enum large_restore_outcome large_restore_obtain(struct call *call, bool verifies, struct object **object);
