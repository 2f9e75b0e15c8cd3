#include "persistence/rdb/foreign.h"

#include "persistence/rdb/format.h"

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

const char *rdb_foreign_name(unsigned type, bool is_valkey) {
    if (is_valkey && type > RDB_STREAM_3)
        return NULL;
    if (type == RDB_MODULE)
        return "a module's value";
    return type == RDB_ARRAY ? "an array" : NULL;
}

static void skip_lengths(struct rdb_input *input, int count) {
    while (count--)
        rdb_read_length(input);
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
    else
        skip_array(input);
}
