/* Draws orders. A name's number says which type it is meant for; low numbers are used most, and grow largest. */
#include <stdlib.h>

#include "order.h"

enum {
    LOTS_MAX = 1 << 16,
    LARGE_RANKS = 2,
    RANK_MAX_BITS = 10,
};

struct repertoire {
    unsigned rank_bits, ttl_bits, bulk_odds;
    bool has_long_strings; /* so that the data outweighs the allocator's part-used pages */
    struct choice {
        const struct verb *verb;
        int type;
    } choices[UINT8_MAX];
    size_t lot_count;
    uint8_t lots[LOTS_MAX]; /* each choice, as often as its weight says */
};

struct drawing {
    struct order *order;
    const struct repertoire *repertoire;
    struct random *random;
};

struct repertoire *repertoire_create(struct random *random) {
    const struct family *families[] = {&string_family, &key_family,  &hash_family,  &set_family,
                                       &list_family,   &zset_family, &stream_family};
    struct repertoire *repertoire = malloc(sizeof *repertoire);
    repertoire->rank_bits = RANK_MAX_BITS - 2 * (unsigned)random_below(random, 4);
    repertoire->ttl_bits = 8 + (unsigned)random_below(random, 12);
    repertoire->bulk_odds = 16U << random_below(random, 4);
    repertoire->has_long_strings = random_below(random, 3) == 0;
    repertoire->lot_count = 0;
    for (size_t i = 0, choice = 0; i < COUNT_OF(families); i++) {
        for (const struct verb *verb = families[i]->verbs; verb->pattern; verb++, choice++) {
            CHECK(choice < COUNT_OF(repertoire->choices));
            repertoire->choices[choice] = (struct choice){verb, families[i]->type};
            for (size_t lots = verb->weight * random_below(random, 4); lots > 0; lots--) {
                CHECK(repertoire->lot_count < LOTS_MAX);
                repertoire->lots[repertoire->lot_count++] = (uint8_t)choice;
            }
        }
    }
    return repertoire;
}

void repertoire_destroy(struct repertoire *repertoire) {
    free(repertoire);
}

static size_t below(const struct drawing *drawing, size_t bound) {
    return random_below(drawing->random, bound);
}

/* Each number of bits is as likely as any other. */
static size_t skewed(const struct drawing *drawing, unsigned most_bits) {
    return below(drawing, (size_t)2 << below(drawing, most_bits));
}

/* Commands for any type, and destinations, mostly spare the large keys, or those would never grow. */
static uint16_t draw_name(const struct drawing *drawing, bool spares_large) {
    unsigned bits = drawing->repertoire->rank_bits;
    size_t rank = below(drawing, 2) ? skewed(drawing, bits) : below(drawing, (size_t)1 << bits);
    if (spares_large && below(drawing, 32))
        rank += LARGE_RANKS;
    bool strays = drawing->order->type == ANY_TYPE || !below(drawing, rank < LARGE_RANKS ? 4096 : 256);
    return (uint16_t)(rank * TYPE_COUNT + (strays ? below(drawing, TYPE_COUNT) : (size_t)drawing->order->type));
}

static uint16_t draw_word(const struct drawing *drawing) {
    size_t rank = drawing->order->key.name / TYPE_COUNT;
    if (rank < LARGE_RANKS)
        return (uint16_t)below(drawing, WORD_COUNT);
    return (uint16_t)(rank % 3 * WORD_BAND + below(drawing, (size_t)5 << rank % 8));
}

static uint16_t draw_value(const struct drawing *drawing) {
    if (drawing->order->type != TYPE_STRING || below(drawing, 2))
        return draw_word(drawing);
    size_t number = below(drawing, WORD_COUNT);
    return (uint16_t)(drawing->repertoire->has_long_strings ? number - number % LONG_WORD_STEP : number);
}

static void draw_items(const struct drawing *drawing) {
    struct order *order = drawing->order;
    bool is_bulk = order->key.name < 16 * TYPE_COUNT && !below(drawing, drawing->repertoire->bulk_odds);
    order->item_count = 1 + (is_bulk ? below(drawing, ORDER_MAX_ITEMS) : skewed(drawing, 2));
    const struct value *value = model_stored(order->model, order->key);
    for (size_t i = 0; i < order->item_count; i++) {
        bool repeats = value_count(value) && !below(drawing, 4);
        order->items[i] =
            (struct item){.member = repeats ? value->items[below(drawing, value->count)].member : draw_word(drawing),
                          .value = draw_value(drawing),
                          .number = (int64_t)skewed(drawing, 20) - 8,
                          .deadline_ms = NO_DEADLINE};
    }
}

static void add_word(struct order *order, struct slice word) {
    order->argv[order->argc++] = word;
}

static void add_number(struct order *order, int64_t number) {
    add_word(order, number_format_integer(order->digits[order->digits_used++], number));
}

static void add_items(struct order *order, char letter) {
    for (size_t i = 0; i < order->item_count; i++) {
        if (letter == 'S')
            add_number(order, order->items[i].number);
        add_word(order, order_word(order, order->items[i].member));
        if (letter == 'P')
            add_word(order, order_word(order, order->items[i].value));
    }
}

static void add_deadline(const struct drawing *drawing, bool is_relative) {
    struct order *order = drawing->order;
    int64_t ttl_ms = 1 + (int64_t)skewed(drawing, below(drawing, 64) ? drawing->repertoire->ttl_bits : 42);
    order->deadline_ms = order->model->now_ms + ttl_ms - (is_relative ? 0 : 2);
    add_number(order, is_relative ? ttl_ms : order->deadline_ms - order->skew_ms);
}

static int64_t draw_id(const struct drawing *drawing, bool is_new) {
    const struct value *stream = model_stored(drawing->order->model, drawing->order->key);
    if (!stream || stream->type != TYPE_STREAM)
        return 1 + (int64_t)skewed(drawing, 40);
    const struct value *known = below(drawing, 2) ? stream->pending : stream;
    if (!is_new && value_count(known))
        return known->items[below(drawing, known->count)].number + !below(drawing, 8);
    return MAX(stream->last_id, 1) + (int64_t)skewed(drawing, 20);
}

static void add_drawn(const struct drawing *drawing, char letter) {
    struct order *order = drawing->order;
    int64_t reach = (int64_t)value_count(model_stored(order->model, order->key)) + 2;
    switch (letter) {
    case 'o':
        add_word(order, order->model->words->names[order->other.name]);
        break;
    case 'd':
        add_number(order, order->db = (uint16_t)below(drawing, MODEL_DATABASES));
        break;
    case 'n':
        add_number(order, (int64_t)(order->small_count = 1 + skewed(drawing, below(drawing, 64) ? 2 : 9)));
        break;
    case 'a':
        add_number(order, order->from = (int64_t)below(drawing, 2 * (size_t)reach) - reach);
        break;
    case 'l':
        add_number(order, order->from = order->items[0].number);
        break;
    case 'i':
    case 'e':
        add_number(order, order->from = draw_id(drawing, letter == 'i'));
        break;
    case 'b':
    case 'h':
        add_number(order, order->to = order->from + (int64_t)skewed(drawing, below(drawing, 64) ? 4 : 12) - 1);
        break;
    default:
        CHECK(letter == 't' || letter == 'T');
        add_deadline(drawing, letter == 't');
    }
}

static void add_placeholder(const struct drawing *drawing, char letter) {
    struct order *order = drawing->order;
    if (letter == 'm')
        order->item_count = 1;
    if (letter == 'k')
        add_word(order, order->model->words->names[order->key.name]);
    else if (letter == 'v')
        add_word(order, order_word(order, order->items[0].value));
    else if (letter == '#')
        add_number(order, (int64_t)order->item_count);
    else if (letter == 'm' || letter == 'M' || letter == 'P' || letter == 'S')
        add_items(order, letter);
    else
        add_drawn(drawing, letter);
}

void order_draw(struct order *order, const struct repertoire *repertoire, struct random *random, uint16_t db) {
    struct drawing drawing = {order, repertoire, random};
    const struct choice *choice = &repertoire->choices[repertoire->lots[below(&drawing, repertoire->lot_count)]];
    order->verb = choice->verb;
    order->type = choice->type;
    order->key = order->other = (struct place){db, draw_name(&drawing, choice->type == ANY_TYPE)};
    if (strstr(choice->verb->pattern, "%o"))
        order->other.name = draw_name(&drawing, true);
    order->db = db;
    order->deadline_ms = NO_DEADLINE;
    order->argc = order->digits_used = 0;
    order->key_writing = order->other_writing = WROTE_NOTHING;
    draw_items(&drawing);
    for (struct slice rest = slice_of(choice->verb->pattern); rest.length;) {
        struct slice word = slice_cut(&rest, ' ');
        if (word.data[0] == '%')
            add_placeholder(&drawing, word.data[1]);
        else
            add_word(order, word);
    }
}
