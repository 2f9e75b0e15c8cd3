#include "persistence/rdb/foreign.h"

#include "persistence/rdb/format.h"

enum {
    STREAM_ID_BYTES = 16,
    TIME_BYTES = 8
};

enum module_tag {
    MODULE_END,
    MODULE_SIGNED,
    MODULE_UNSIGNED,
    MODULE_FLOAT,
    MODULE_DOUBLE,
    MODULE_STRING
};

enum array_tag {
    ARRAY_STRING,
    ARRAY_INTEGER,
    ARRAY_DOUBLE,
    ARRAY_SHORT_STRING
};

#define EACH_COUNTED(left, input) for (uint64_t left = rdb_read_count(input); (left) && !(input)->failed; (left)--)

static bool is_stream(unsigned type) {
    return type == RDB_STREAM_1 || type == RDB_STREAM_2 || type == RDB_STREAM_3 || type == RDB_STREAM_4 ||
           type == RDB_STREAM_5;
}

const char *rdb_foreign_name(unsigned type, bool is_valkey) {
    if (is_valkey && type > RDB_STREAM_3)
        return NULL;
    if (type == RDB_MODULE)
        return "a module's value";
    if (type == RDB_ARRAY)
        return "an array";
    return is_stream(type) ? "a stream" : NULL;
}

static void skip_lengths(struct rdb_input *input, int count) {
    while (count--)
        rdb_read_length(input);
}

static void skip_stream_ids(struct rdb_input *input) {
    rdb_skip_bytes(input, rdb_read_count(input) * STREAM_ID_BYTES);
}

static void skip_consumer_group(struct rdb_input *input, unsigned type) {
    rdb_skip_string(input);
    skip_lengths(input, type >= RDB_STREAM_2 ? 3 : 2); /* the last id, and entries read */
    EACH_COUNTED(pending, input) {
        rdb_skip_bytes(input, STREAM_ID_BYTES + TIME_BYTES);
        rdb_read_length(input);
    }
    EACH_COUNTED(consumers, input) {
        rdb_skip_string(input);
        rdb_skip_bytes(input, type >= RDB_STREAM_3 ? 2 * TIME_BYTES : TIME_BYTES);
        skip_stream_ids(input);
    }
    if (type >= RDB_STREAM_5)
        skip_stream_ids(input); /* those released by XNACK */
}

static void skip_producers(struct rdb_input *input) {
    skip_lengths(input, 2);
    EACH_COUNTED(producers, input) {
        rdb_skip_string(input);
        EACH_COUNTED(ids, input) {
            rdb_skip_string(input);
            skip_lengths(input, 2);
        }
    }
    skip_lengths(input, 2);
}

static void skip_stream(struct rdb_input *input, unsigned type) {
    EACH_COUNTED(nodes, input) {
        rdb_skip_string(input);
        rdb_skip_string(input);
    }
    /* The length and last id; later also the first id, the last deleted and entries added. */
    skip_lengths(input, type >= RDB_STREAM_2 ? 8 : 3);
    EACH_COUNTED(groups, input)
    skip_consumer_group(input, type);
    if (type >= RDB_STREAM_4)
        skip_producers(input);
}

void rdb_skip_module_data(struct rdb_input *input) {
    rdb_read_length(input); /* the module's id */
    for (uint64_t tag; (tag = rdb_read_length(input)) != MODULE_END;) {
        if (tag == MODULE_SIGNED || tag == MODULE_UNSIGNED)
            rdb_read_length(input);
        else if (tag == MODULE_FLOAT || tag == MODULE_DOUBLE)
            rdb_skip_bytes(input, tag == MODULE_FLOAT ? sizeof(float) : sizeof(double));
        else if (tag == MODULE_STRING)
            rdb_skip_string(input);
        else
            rdb_input_fail(input, "a module's data is damaged");
    }
}

static void skip_array(struct rdb_input *input) {
    uint64_t left = rdb_read_count(input);
    bool has_insert_index = rdb_read_length(input);
    skip_lengths(input, has_insert_index);
    for (; left && !input->failed; left--) {
        rdb_read_length(input); /* the index */
        uint64_t tag = rdb_read_length(input);
        if (tag == ARRAY_STRING || tag == ARRAY_SHORT_STRING)
            rdb_skip_string(input);
        else if (tag == ARRAY_INTEGER || tag == ARRAY_DOUBLE)
            rdb_skip_bytes(input, 8);
        else
            rdb_input_fail(input, "an array is damaged");
    }
}

void rdb_skip_foreign(struct rdb_input *input, unsigned type) {
    if (type == RDB_MODULE)
        rdb_skip_module_data(input);
    else if (type == RDB_ARRAY)
        skip_array(input);
    else
        skip_stream(input, type);
}
