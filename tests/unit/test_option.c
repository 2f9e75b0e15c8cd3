#include "base/option.h"
#include "support/testing.h"

struct owner {
    struct options *options;
    int64_t size, applied_size, odd;
    char *name;
};

static bool apply_size(void *context, struct text *error) {
    (void)error;
    struct owner *owner = context;
    owner->applied_size = owner->size;
    return true;
}

static bool apply_odd(void *context, struct text *error) {
    return ((struct owner *)context)->odd % 2 || text_fail(error, "it is even");
}

static const struct option_row rows[] = {
    {"size", "bulk", OPTION_SIZE, .offset = offsetof(struct owner, size), .most = MIB, .initial = "1kb",
     .apply = apply_size},
    {"odd", .type = OPTION_INTEGER, .offset = offsetof(struct owner, odd), .initial = "1", .apply = apply_odd},
    {"name", .type = OPTION_TEXT, .offset = offsetof(struct owner, name), .initial = "first"},
};

static void declare(struct owner *owner) {
    *owner = (struct owner){.options = options_create()};
    options_declare(owner->options, rows, COUNT_OF(rows), owner);
}

static void a_value_is_checked_stored_and_applied(void **state) {
    (void)state;
    struct owner owner;
    struct text error = {0};
    declare(&owner);
    assert_int_equal(owner.size, KIB);
    assert_true(options_set(owner.options, SLICE("BULK"), SLICE("2k"), &error));
    assert_int_equal(owner.applied_size, 2000);
    assert_false(options_set(owner.options, SLICE("size"), SLICE("2mb"), &error));
    assert_string_equal(error.data, "argument must be between 0 and 1048576 inclusive");
    assert_false(options_set(owner.options, SLICE("name"), SLICE("a\0b"), &error));
    assert_string_equal(owner.name, "first");
    text_free(&error);
    options_destroy(owner.options);
}

static void a_refused_change_undoes_the_others(void **state) {
    (void)state;
    struct owner owner;
    struct text error = {0};
    declare(&owner);
    const struct setting_change changes[] = {{options_find(owner.options, SLICE("size")), SLICE("5")},
                                             {options_find(owner.options, SLICE("name")), SLICE("second")},
                                             {options_find(owner.options, SLICE("odd")), SLICE("2")}};
    assert_ptr_equal(settings_change(changes, COUNT_OF(changes), &error), changes[2].setting);
    assert_string_equal(error.data, "it is even");
    assert_int_equal(owner.applied_size, KIB);
    assert_int_equal(owner.odd, 1);
    assert_string_equal(owner.name, "first");
    text_free(&error);
    options_destroy(owner.options);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_is_checked_stored_and_applied),
        cmocka_unit_test(a_refused_change_undoes_the_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
