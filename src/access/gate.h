/* The gate at GATE_ACCESS, which checks each request against its user and answers the questions of runtime/rights.h. */
#pragma once

#include "access/denial_log.h"

struct access_gate {
    struct authority authority;
    const struct user *default_user; /* of a client whose `user` is NULL */
    struct denial_log log;
};

/* It is not added to the instance's gates. */
void access_gate_init(struct access_gate *gate, struct instance *instance);
/* Where ACL LOG says that the call was made. */
const char *access_gate_context(const struct call *call);

static inline const struct user *access_gate_user(const struct access_gate *gate, const struct client *client) {
    return client->user ? client->user : gate->default_user;
}
