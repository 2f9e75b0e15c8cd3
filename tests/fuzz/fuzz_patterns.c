/* A pattern, a newline and a subject. The matcher must agree with one that tries every way to match. */
#include <ctype.h>

#include "base/glob.h"
#include "fuzz/support/target.h"

enum {
    SUBJECT_MAX_BYTES = 200
};

static bool is_between(char byte, char one, char other, bool ignore_case) {
    int values[] = {(unsigned char)byte, (unsigned char)one, (unsigned char)other};
    for (size_t i = 0; ignore_case && i < COUNT_OF(values); i++)
        values[i] = tolower(values[i]);
    return values[0] >= MIN(values[1], values[2]) && values[0] <= MAX(values[1], values[2]);
}

/* Whether the element that starts the pattern takes the byte. */
static bool takes(struct slice pattern, char byte, bool ignore_case, size_t *element_bytes) {
    const char *text = pattern.data;
    if (text[0] != '[') {
        *element_bytes = text[0] == '\\' && pattern.length > 1 ? 2 : 1;
        return text[0] == '?' || is_between(byte, text[*element_bytes - 1], text[*element_bytes - 1], ignore_case);
    }
    bool is_negated = pattern.length > 1 && text[1] == '^', is_listed = false;
    size_t at = 1 + is_negated;
    while (at < pattern.length && text[at] != ']') {
        size_t left = pattern.length - at;
        size_t size = text[at] == '\\' && left >= 2 ? 2 : left >= 3 && text[at + 1] == '-' ? 3 : 1;
        is_listed |= is_between(byte, text[at + (size == 2)], text[at + size - 1], ignore_case);
        at += size;
    }
    *element_bytes = MIN(at + 1, pattern.length);
    return is_listed != is_negated;
}

static bool matches(struct slice pattern, struct slice subject, bool ignore_case) {
    /* Which beginnings of the subject the pattern so far can match. */
    bool reached[SUBJECT_MAX_BYTES + 1] = {true};
    while (pattern.length) {
        size_t element_bytes = 1;
        if (pattern.data[0] == '*') {
            for (size_t i = 0; i < subject.length; i++)
                reached[i + 1] |= reached[i];
        } else {
            for (size_t i = subject.length; i-- > 0;)
                reached[i + 1] = reached[i] && takes(pattern, subject.data[i], ignore_case, &element_bytes);
            reached[0] = false;
        }
        pattern = (struct slice){pattern.data + element_bytes, pattern.length - element_bytes};
    }
    return reached[subject.length];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct slice second = target_input(data, size), first = slice_cut(&second, '\n');
    /* Either comes last in its turn, where AddressSanitizer sees a read past its end. */
    for (int turn = 0; turn < 4; turn++) {
        struct slice pattern = turn % 2 ? second : first, subject = turn % 2 ? first : second;
        bool ignore_case = turn / 2, is_matched = glob_match(pattern, subject, ignore_case);
        CHECK(glob_is_within_limits(pattern) || pattern.length > GLOB_STRETCH_MAX_BYTES);
        if (subject.length <= SUBJECT_MAX_BYTES)
            CHECK(is_matched == matches(pattern, subject, ignore_case));
    }
    return 0;
}
