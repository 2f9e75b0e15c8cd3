/*
 * Each key draws, from its hash, a waiting time that is exponential with its size as the rate. The shortest wait in a
 * register is then exponential with the sum of its keys' sizes as the rate, however often each key comes.
 */
#include "tool/simulation/footprint.h"

#include <math.h>

#include "base/hashing.h"

enum {
    KEY_OVERHEAD_BYTES = 20
};

void footprint_visit(void *context, const struct trace_request *request) {
    struct footprint_estimate *estimate = context;
    uint64_t hash = hashing_of(request->key, request->db);
    int64_t value_bytes = request->size_bytes == TRACE_UNKNOWN ? estimate->value_bytes : request->size_bytes;
    double bytes = (double)request->key.length + (double)value_bytes + KEY_OVERHEAD_BYTES;
    double *highest = &estimate->highest[hash % FOOTPRINT_REGISTERS];
    *highest = fmax(*highest, bytes / -log(((double)(hash >> 12) + 0.5) * 0x1p-52));
}

double footprint_bytes(const struct footprint_estimate *estimate) {
    double waits = 0;
    for (size_t i = 0; i < FOOTPRINT_REGISTERS; i++) {
        if (estimate->highest[i] == 0)
            return 0;
        waits += 1 / estimate->highest[i];
    }
    return FOOTPRINT_REGISTERS * (FOOTPRINT_REGISTERS - 1) / waits;
}
