#include "commands/hashes/options.h"

#include "keyspace/expiry/timeline.h"

/* Redis's limit, in the year 4199. It would refuse a later deadline from a snapshot or as a replica. */
#define LATEST_UNIX_MS ((INT64_C(1) << 46) - 1)

bool hash_options_parse_deadline(struct call *call, struct slice text, enum deadline_unit unit, int64_t *deadline_ms) {
    if (!deadline_parse(call, text, unit, 0, deadline_ms))
        return false;
    if (call_is_replayed(call) || timeline_to_unix(call->keyspace, *deadline_ms) <= LATEST_UNIX_MS)
        return true;
    call_error(call, "ERR invalid expire time in '%s' command", call->command->row.name);
    return false;
}

static unsigned option_named(struct slice word) {
    static const struct {
        const char *name;
        enum hash_option option;
    } words[] = {{"nx", IF_NO_DEADLINE},     {"xx", IF_DEADLINE},          {"gt", IF_LATER},
                 {"lt", IF_EARLIER},         {"fnx", IF_NO_FIELD},         {"fxx", IF_ALL_FIELDS},
                 {"keepttl", DEADLINE_KEPT}, {"persist", DEADLINE_DROPPED}};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (slice_is(word, words[i].name))
            return words[i].option;
    }
    return 0;
}

static bool refuse_field_count(struct call *call) {
    call_error(call, "ERR numfields should be greater than 0 and match the provided number of fields");
    return false;
}

static bool refuse_syntax(struct call *call) {
    call_syntax_error(call);
    return false;
}

/* From the count, which is at `index`. */
static bool parse_fields(struct call *call, size_t index, size_t step, struct field_list *fields) {
    int64_t count = 0;
    if (index < call->argc && !call_integer(call, call->argv[index], &count, NULL))
        return false;
    if (count < 1 || (size_t)count > (call->argc - index - 1) / step)
        return refuse_field_count(call);
    *fields = (struct field_list){call->argv + index + 1, (size_t)count, step};
    return true;
}

static bool has_several(unsigned bits) {
    return bits & (bits - 1);
}

static bool check_conflicts(struct call *call, unsigned given) {
    if (given & IF_NO_DEADLINE && given & (IF_DEADLINE | IF_LATER | IF_EARLIER)) {
        call_error(call, "ERR NX and XX, GT or LT options at the same time are not compatible");
        return false;
    }
    if (has_several(given & (IF_LATER | IF_EARLIER))) {
        call_error(call, "ERR GT and LT options at the same time are not compatible");
        return false;
    }
    if (has_several(given & (IF_NO_FIELD | IF_ALL_FIELDS)) ||
        has_several(given & (DEADLINE_GIVEN | DEADLINE_KEPT | DEADLINE_DROPPED)))
        return refuse_syntax(call);
    return true;
}

bool hash_options_parse(struct call *call, size_t first, unsigned allowed, struct hash_options *options) {
    *options = (struct hash_options){.deadline_ms = NO_DEADLINE};
    struct field_list *fields = &options->fields;
    for (size_t i = first; i < call->argc; i++) {
        struct slice word = call->argv[i];
        enum deadline_unit unit;
        if (!fields->count && slice_is(word, allowed & FIELDS_ARE_MEMBERS ? "members" : "fields")) {
            if (!parse_fields(call, i + 1, allowed & FIELDS_HAVE_VALUES ? 2 : 1, fields))
                return false;
            i += 1 + fields->count * fields->step;
        } else if (allowed & ~options->given & DEADLINE_GIVEN && i + 1 < call->argc &&
                   deadline_parse_unit(word, &unit)) {
            if (!hash_options_parse_deadline(call, call->argv[++i], unit, &options->deadline_ms))
                return false;
            options->given |= DEADLINE_GIVEN;
        } else if (allowed & option_named(word)) {
            options->given |= option_named(word);
        } else {
            return fields->count ? refuse_field_count(call) : refuse_syntax(call);
        }
    }
    return fields->count ? check_conflicts(call, options->given) : refuse_syntax(call);
}
