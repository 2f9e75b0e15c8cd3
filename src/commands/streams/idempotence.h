/* XADD's IDMP and IDMPAUTO, with XCFGSET and XIDMPRECORD. */
#pragma once

#include "commands/streams/edit.h"

enum {
    IDMP_DURATION_MAX_SECONDS = 86400,
    IDMP_LIMIT_MAX = 10000
};

/* Start from {0}. */
struct idempotence {
    struct slice producer, iid; /* no producer: the command is not idempotent */
    uint64_t hash[2];           /* the IID of IDMPAUTO */
};

/* As trim_parse_option. */
bool idempotence_parse_option(struct call *call, size_t *at, struct idempotence *idempotence);
/* Gives IDMPAUTO its IID, which does not depend on the order of the fields. */
void idempotence_derive(struct idempotence *idempotence, const struct slice *pairs, size_t count);
/* Whether this has been added already, as `id`. */
bool idempotence_is_duplicate(struct stream_edit *edit, const struct idempotence *idempotence, struct stream_id *id);
void idempotence_record(struct stream_edit *edit, const struct idempotence *idempotence, struct stream_id id);
/* Frees a few IIDs that are too old. */
void idempotence_tidy(struct stream_edit *edit);

struct idempotence_settings {
    uint64_t duration_seconds, limit;
    uint64_t cutoff_ms; /* the IIDs of earlier entries are forgotten */
};

struct idempotence_settings idempotence_settings(const struct call *call, const struct pages *stream);

void idempotence_install(struct streams *streams);
