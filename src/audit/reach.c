#include "audit/reach.h"

#include "audit/shape.h"
#include "base/glob.h"

/* A pattern that started with '-' would be taken for an option. */
void reach_append_literally(struct text *to, struct slice bytes) {
    for (const char *at = bytes.data; at < bytes.data + bytes.length; at++) {
        if ((*at && strchr("*?[]\\", *at)) || (!to->length && *at == '-'))
            text_append(to, SLICE("\\"));
        text_append(to, (struct slice){at, 1});
    }
}

void reach_append_pattern(struct text *to, const struct audit_prefix *group) {
    struct slice prefix = audit_prefix_slice(group), tag = audit_prefix_tag(group);
    reach_append_literally(to, prefix);
    text_append(to, !prefix.length || prefix_ends_with_separator(prefix) ? SLICE("*") : SLICE("[0-9]*"));
    reach_append_literally(to, tag);
    text_append(to, tag.length && tag.data[tag.length - 1] == ':' ? SLICE("*") : SLICE(""));
}

void reach_append_numbered(struct text *to, struct slice prefix) {
    reach_append_literally(to, prefix);
    text_append(to, SLICE("*[0-9]*"));
}

void reach_append_deeper(struct text *to, struct slice prefix) {
    reach_append_literally(to, prefix);
    text_printf(to, "*%c*", prefix.data[prefix.length - 1]);
}

static bool is_under(const struct audit_prefix *group, const struct prefix_row *row) {
    return slice_starts_with(audit_prefix_slice(&row->prefix), audit_prefix_slice(group));
}

static bool matches_example(const struct audit_prefix *group, const struct prefix_row *row) {
    struct text pattern = {0};
    bool matches = false;
    reach_append_pattern(&pattern, group);
    for (const struct example_key *key = row->untimed; key < row->untimed + FINDING_EXAMPLES; key++)
        matches |=
            glob_match(text_slice(&pattern), (struct slice){key->bytes, MIN(key->length, AUDIT_EXAMPLE_BYTES)}, false);
    text_free(&pattern);
    return matches;
}

bool reach_pattern_covers(const struct audit_prefix *group, const struct prefix_row *row) {
    if (audit_prefix_equal(group, &row->prefix) || !is_under(group, row))
        return false;
    /* To leave out the group without a tag would be to leave out this one. */
    if (group->tag_length && !row->prefix.tag_length && row->prefix.length == group->length)
        return false;
    return !group->tag_length || slice_equal(audit_prefix_tag(group), audit_prefix_tag(&row->prefix)) ||
           matches_example(group, row);
}

bool reach_rule_covers(const struct audit_prefix *group, const struct prefix_row *row) {
    /* "keyboard" has no prefix, yet a rule for "key" applies to it. */
    return is_under(group, row) || (!row->prefix.length && !prefix_ends_with_separator(audit_prefix_slice(group)));
}
