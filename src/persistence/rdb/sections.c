#include "persistence/rdb/sections.h"

struct section *rdb_find_section(const struct chain *sections, unsigned opcode) {
    if (!sections)
        return NULL;
    CHAIN_EACH (link, sections) {
        if (section_of(link)->opcode == opcode)
            return section_of(link);
    }
    return NULL;
}

struct section_writer {
    struct rdb_encoder *encoder;
    struct buffer *to;
    unsigned opcode;
};

static void put_record(void *context, struct slice record) {
    const struct section_writer *writer = context;
    put_byte(writer->to, writer->opcode);
    put_string(writer->encoder, writer->to, record);
}

void rdb_encode_section(struct rdb_encoder *encoder, struct buffer *to, const struct section *section) {
    section->each(section, put_record, &(struct section_writer){encoder, to, section->opcode});
}

void rdb_encode_sections(struct rdb_encoder *encoder, struct buffer *to, const struct chain *sections) {
    CHAIN_EACH (link, sections)
        rdb_encode_section(encoder, to, section_of(link));
}

void rdb_read_record(struct rdb_input *input, struct section *section, bool replaces) {
    if (!section) {
        rdb_skip_string(input);
        return;
    }
    struct rdb_string string = {0};
    struct slice record = rdb_read_string(input, &string);
    struct section_change change = {&record, 1, replaces ? SECTION_REPLACE : SECTION_APPEND, .is_replayed = true};
    struct text error = {0};
    if (input->refused_bytes)
        rdb_input_fail(input, "a library of functions does not fit maxmemory");
    else if (!input->failed && !section->change(section, &change, &error))
        rdb_input_fail(input, "a library of functions cannot be loaded (%s)", error.data);
    text_free(&error);
    rdb_string_free(input, &string);
}
