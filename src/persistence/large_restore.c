#include "persistence/large_restore.h"

#include "persistence/rdb/decode.h"
#include "persistence/rdb/format.h"
#include "runtime/preparation.h"
#include "types/string/string_value.h"

enum {
    AT_ONCE_BYTES = 64 * KIB,
    STEP_BYTES = 64 * KIB,
    KEY_AT = 1,
    PAYLOAD_AT = 3
};

enum restore_stage {
    STAGE_SUMMING,
    STAGE_VERIFIED,
    STAGE_COLLECTION,
    STAGE_STRING,
};

struct restoration {
    struct preparation base;
    enum restore_stage stage;
    bool verifies;
    size_t summed_bytes;
    uint64_t checksum;
    struct rdb_host host;
    struct text error;
    struct rdb_decoder decoder;
    struct blob *string;
};

/* A string that lies in the payload as it is, and is all of it. */
static bool begin_string(struct restoration *restoration) {
    struct rdb_input *input = &restoration->decoder.input;
    if (input->at == input->end || *input->at != RDB_LENGTH_32)
        return false;
    uint64_t length = rdb_read_length(input);
    if (input->failed || length != (uint64_t)(input->end - input->at))
        return false;
    restoration->string = blob_reserve(input->memory, length);
    return restoration->string;
}

static bool copy_some(struct restoration *restoration) {
    struct rdb_input *input = &restoration->decoder.input;
    size_t done = restoration->string->length, count = MIN((size_t)(input->end - input->at), STEP_BYTES);
    restoration->string = blob_resize(input->memory, restoration->string, done + count);
    memcpy(restoration->string->data + done, input->at, count);
    input->at += count;
    return input->at < input->end;
}

static bool begin_decoding(struct restoration *restoration) {
    struct keyspace *keyspace = restoration->base.keyspace;
    struct slice body;
    unsigned version;
    rdb_payload_open(restoration->base.argv[PAYLOAD_AT], false, &body, &version);
    restoration->decoder = (struct rdb_decoder){
        .input = {.memory = keyspace_memory(keyspace), .host = &restoration->host, .error = &restoration->error},
        .keyspace = keyspace,
        .is_valkey = version >= RDB_VERSION_VALKEY,
        .due_before_ms = INT64_MIN};
    rdb_input_open_bytes(&restoration->decoder.input, body);
    unsigned type = rdb_read_byte(&restoration->decoder.input);
    if (type == RDB_STRING && begin_string(restoration))
        restoration->stage = STAGE_STRING;
    else if (rdb_decode_begin(&restoration->decoder, type, restoration->base.argv[KEY_AT]))
        restoration->stage = STAGE_COLLECTION;
    else
        restoration->stage = STAGE_VERIFIED;
    return restoration->stage != STAGE_VERIFIED;
}

static bool sum_some(struct restoration *restoration) {
    struct slice payload = restoration->base.argv[PAYLOAD_AT];
    size_t end = payload.length - RDB_CHECKSUM_BYTES, count = MIN(end - restoration->summed_bytes, STEP_BYTES);
    if (!restoration->verifies)
        return begin_decoding(restoration);
    if (!count)
        return restoration->checksum == rdb_unsigned_at(payload.data + end, RDB_CHECKSUM_BYTES) &&
               begin_decoding(restoration);
    restoration->checksum =
        rdb_checksum(restoration->checksum, (struct slice){payload.data + restoration->summed_bytes, count});
    restoration->summed_bytes += count;
    return true;
}

static bool step(struct preparation *base) {
    struct restoration *restoration = CONTAINER_OF(base, struct restoration, base);
    if (restoration->stage == STAGE_SUMMING)
        return sum_some(restoration);
    return restoration->stage == STAGE_STRING ? copy_some(restoration) : rdb_decode_some(&restoration->decoder);
}

static void release(struct preparation *base) {
    struct restoration *restoration = CONTAINER_OF(base, struct restoration, base);
    if (restoration->stage != STAGE_SUMMING)
        rdb_decoder_close(&restoration->decoder);
    if (restoration->string)
        blob_release(keyspace_memory(base->keyspace), restoration->string);
    text_free(&restoration->error);
}

static struct object *take_object(struct call *call, struct restoration *restoration) {
    if (restoration->stage == STAGE_STRING)
        return string_create(call->memory, call->argv[KEY_AT], blob_slice(restoration->string), NO_DEADLINE);
    return restoration->stage == STAGE_COLLECTION ? rdb_decode_end(&restoration->decoder) : NULL;
}

enum large_restore_outcome large_restore_obtain(struct call *call, bool verifies, struct object **object) {
    if (call->argv[PAYLOAD_AT].length <= AT_ONCE_BYTES || !preparation_is_possible(call))
        return LARGE_RESTORE_NONE;
    struct preparation *prepared = preparation_take(call);
    if (!prepared) {
        struct restoration restoration = {.base = {.step = step, .release = release}, .verifies = verifies};
        preparation_start(call, &restoration.base, sizeof restoration);
        return LARGE_RESTORE_STARTED;
    }
    struct restoration *restoration = CONTAINER_OF(prepared, struct restoration, base);
    if (prepared->lacks_room) {
        preparation_free(prepared);
        call_memory_error(call);
        return LARGE_RESTORE_REFUSED;
    }
    bool is_verified = restoration->stage != STAGE_SUMMING;
    *object = take_object(call, restoration);
    preparation_free(prepared);
    return *object ? LARGE_RESTORE_DONE : is_verified ? LARGE_RESTORE_VERIFIED : LARGE_RESTORE_NONE;
}
