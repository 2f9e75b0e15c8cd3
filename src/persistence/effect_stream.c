#include "persistence/effect_stream.h"

#include "protocol/reply.h"

void effect_stream_write(struct output *to, int64_t *selected_db, const struct effect *effect) {
    if (effect->db != EFFECT_ANY_DB && effect->db != *selected_db) {
        *selected_db = effect->db;
        reply_array(to, 2);
        reply_bulk(to, SLICE("SELECT"));
        reply_bulk_integer(to, effect->db);
    }
    reply_array(to, effect->argc);
    for (size_t i = 0; i < effect->argc; i++)
        reply_bulk(to, effect->argv[i]);
}
