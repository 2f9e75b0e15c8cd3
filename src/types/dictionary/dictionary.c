#include "types/dictionary/dictionary.h"

#include "types/dictionary/integer_pack.h"
#include "types/dictionary/pack.h"
#include "types/dictionary/table.h"
#include "types/members/timers.h"

_Static_assert(PACK_MAX_MEMBERS <= (int)INTEGER_PACK_MARK, "the first byte tells the two packs apart");

static struct element plain_member(struct slice member) {
    return (struct element){.member = member, .value = SLICE(""), .deadline_ms = NO_DEADLINE};
}

size_t dictionary_count(const struct object *object) {
    if (object_is_external(object))
        return ((const struct pages *)object_external(object))->count;
    return object_is_integer_pack(object) ? integer_pack_count(object) : dictionary_pack_count(object);
}

uint64_t dictionary_walk(const struct object *object, uint64_t cursor, size_t limit, element_visitor *visit,
                         void *context) {
    if (object_is_external(object))
        return dictionary_table_walk(object_external(object), cursor, limit, visit, context);
    if (object_is_integer_pack(object)) {
        for (size_t i = 0, count = integer_pack_count(object); i < count; i++) {
            char digits[NUMBER_INTEGER_SIZE];
            struct element element = plain_member(number_format_integer(digits, integer_pack_at(object, i)));
            visit(context, &element);
        }
        return 0;
    }
    for (size_t offset = dictionary_pack_start(object), end = packed_elements(object).length; offset < end;) {
        struct record record = dictionary_pack_record(object, offset);
        visit(context, &record.element);
        offset += record.size;
    }
    return 0;
}

static bool find_integer(const struct object *set, struct slice member, size_t *index) {
    int64_t number;
    return number_parse_integer(member, &number) && integer_pack_find(set, number, index);
}

bool dictionary_find(const struct object *object, struct slice member, struct element *element) {
    if (object_is_external(object))
        return dictionary_table_find(object_external(object), member, element);
    if (!object_is_integer_pack(object))
        return dictionary_pack_find(object, member, element);
    *element = plain_member(member);
    return find_integer(object, member, &(size_t){0});
}

size_t dictionary_packed_index(const struct object *set, struct slice member) {
    size_t index = 0, count = dictionary_count(set);
    if (object_is_integer_pack(set))
        return find_integer(set, member, &index) ? index : count;
    for (size_t offset = dictionary_pack_start(set); index < count; index++) {
        struct record record = dictionary_pack_record(set, offset);
        if (slice_equal(record.element.member, member))
            break;
        offset += record.size;
    }
    return index;
}

struct slice dictionary_packed_member(const struct object *set, size_t index, char digits[NUMBER_INTEGER_SIZE]) {
    if (object_is_integer_pack(set))
        return number_format_integer(digits, integer_pack_at(set, index));
    size_t offset = dictionary_pack_start(set);
    while (index--)
        offset += dictionary_pack_record(set, offset).size;
    return dictionary_pack_record(set, offset).element.member;
}

static void mark_timed_fields(struct object *object, const struct pages *pages) {
    object_set_variant(object, dictionary_root(pages)->deadlines.root != NO_PAGE || member_timers_of(pages)->count);
}

static void put_in_table(void *pages, const struct element *element) {
    dictionary_table_put(pages, element, false);
}

void dictionary_move_to_table(struct memory *memory, struct object **object) {
    struct pages *pages = directory_create(memory, object_type(*object) == TYPE_HASH);
    dictionary_walk(*object, 0, SIZE_MAX, put_in_table, pages);
    for (size_t i = 0, count = packed_timers_count(*object); i < count; i++) {
        char digits[NUMBER_INTEGER_SIZE];
        struct packed_timer timer = packed_timers_at(*object, i);
        struct slice member = dictionary_packed_member(*object, timer.index, digits);
        member_timers_set(pages, hashing_of(member, dictionary_root(pages)->seed), timer.deadline_ms);
    }
    object_make_external(memory, object, pages);
    mark_timed_fields(*object, pages);
}

static void spell_out_integers(struct memory *memory, struct object **set) {
    if (integer_pack_count(*set) >= PACK_MAX_MEMBERS) {
        dictionary_move_to_table(memory, set);
        return;
    }
    int64_t numbers[INTEGER_PACK_MAX_COUNT];
    for (size_t i = 0, count = integer_pack_take(memory, set, numbers); i < count; i++) {
        char digits[NUMBER_INTEGER_SIZE];
        struct element element = plain_member(number_format_integer(digits, numbers[i]));
        CHECK(dictionary_pack_put(memory, set, &element, false) == PUT_ADDED);
    }
}

/* For a set that is empty or an integer pack. */
static enum put_result put_integer(struct memory *memory, struct object **set, struct slice member) {
    int64_t number;
    size_t index;
    if (!number_parse_integer(member, &number))
        return PUT_TOO_LARGE;
    if (integer_pack_find(*set, number, &index))
        return PUT_PRESENT;
    if (integer_pack_count(*set) == INTEGER_PACK_MAX_COUNT)
        return PUT_TOO_LARGE;
    integer_pack_insert(memory, set, index, number);
    if (UNLIKELY(object_has_timed_members(*set)))
        packed_timers_note_insert(*set, index);
    return PUT_ADDED;
}

/* After PUT_TOO_LARGE the dictionary is in a table. */
static enum put_result put_in_object(struct memory *memory, struct object **object, const struct element *element,
                                     bool replaces) {
    if (object_is_integer_pack(*object) || (object_type(*object) == TYPE_SET && !object_value(*object).length)) {
        enum put_result result = put_integer(memory, object, element->member);
        if (result != PUT_TOO_LARGE)
            return result;
        if (object_is_integer_pack(*object))
            spell_out_integers(memory, object);
        if (object_is_external(*object))
            return PUT_TOO_LARGE;
    }
    enum put_result result = dictionary_pack_put(memory, object, element, replaces);
    if (result == PUT_TOO_LARGE)
        dictionary_move_to_table(memory, object);
    return result;
}

bool dictionary_put(struct memory *memory, struct object **object, const struct element *element, bool replaces) {
    if (!object_is_external(*object)) {
        enum put_result result = put_in_object(memory, object, element, replaces);
        if (result != PUT_TOO_LARGE)
            return result == PUT_ADDED;
    }
    struct pages *pages = object_external(*object);
    bool is_new = dictionary_table_put(pages, element, replaces);
    mark_timed_fields(*object, pages);
    return is_new;
}

static bool parse_integers(const struct element *elements, size_t count, int64_t *numbers) {
    for (size_t i = 0; i < count; i++) {
        if (!number_parse_integer(elements[i].member, &numbers[i]))
            return false;
    }
    return true;
}

/* False when the elements are yet to be added. */
static bool fill(struct memory *memory, struct object **object, const struct element *elements, size_t count) {
    int64_t numbers[COLLECTION_BATCH_MAX];
    if (object_type(*object) == TYPE_SET && parse_integers(elements, count, numbers))
        return integer_pack_fill(memory, object, numbers, count);
    enum put_result result = dictionary_pack_fill(memory, object, elements, count);
    if (result == PUT_TOO_LARGE)
        dictionary_move_to_table(memory, object);
    return result == PUT_ADDED;
}

bool dictionary_add_all(struct memory *memory, struct object **object, const struct element *elements, size_t count) {
    return (count && !object_value(*object).length && fill(memory, object, elements, count)) ||
           collection_add_each(memory, object, elements, count, dictionary_table_prefetch);
}

void dictionary_set_deadline(struct memory *memory, struct object **hash, struct slice field, int64_t deadline_ms) {
    if (!object_is_external(*hash)) {
        dictionary_pack_set_deadline(memory, hash, field, deadline_ms);
        return;
    }
    dictionary_table_set_deadline(object_external(*hash), field, deadline_ms);
    mark_timed_fields(*hash, object_external(*hash));
}

static bool remove_from_object(struct memory *memory, struct object **object, struct slice member) {
    if (!object_is_integer_pack(*object))
        return dictionary_pack_remove(memory, object, member);
    size_t index;
    if (!find_integer(*object, member, &index))
        return false;
    integer_pack_remove(memory, object, index);
    return true;
}

bool dictionary_remove(struct memory *memory, struct object **object, struct slice member) {
    if (object_is_external(*object)) {
        bool removed = dictionary_table_remove(object_external(*object), member);
        mark_timed_fields(*object, object_external(*object));
        return removed;
    }
    if (LIKELY(!object_has_timed_members(*object)))
        return remove_from_object(memory, object, member);
    size_t index = dictionary_packed_index(*object, member);
    if (!remove_from_object(memory, object, member))
        return false;
    packed_timers_note_cut(memory, object, index, 1);
    return true;
}

void dictionary_remove_earliest(struct memory *memory, struct object **hash, element_visitor *visit, void *context) {
    CHECK(object_has_timed_fields(*hash));
    if (object_is_external(*hash)) {
        dictionary_table_remove_earliest(object_external(*hash), visit, context);
        mark_timed_fields(*hash, object_external(*hash));
        return;
    }
    int64_t earliest_ms = dictionary_pack_earliest_deadline(*hash);
    size_t offset = dictionary_pack_start(*hash);
    struct record record;
    while ((record = dictionary_pack_record(*hash, offset)).element.deadline_ms != earliest_ms)
        offset += record.size;
    visit(context, &record.element);
    dictionary_pack_remove(memory, hash, record.element.member);
}

static void note_longest(void *context, const struct element *element) {
    size_t *longest = context;
    *longest = MAX(*longest, MAX(element->member.length, element->value.length));
}

bool dictionary_is_listpack(const struct object *object) {
    if (object_is_external(object))
        return false;
    size_t longest = 0;
    dictionary_walk(object, 0, SIZE_MAX, note_longest, &longest);
    return longest <= PACK_SHORT_STRING_BYTES;
}
