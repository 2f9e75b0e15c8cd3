#include "support/engine.h"
#include "types/pages.h"

/* A field and its value share a page, and each may be gigabytes. The bytes are never touched here. */
static void a_page_keeps_a_size_past_32_bits(void **state) {
    (void)state;
    struct engine engine = engine_open(1);
    struct pages *pages = pages_create(engine.memory);
    const size_t sizes[] = {UINT32_MAX - 1, UINT32_MAX, 4 * GIB, 4 * GIB + MEMORY_PAGE_BYTES - sizeof(struct page)};
    uint32_t page = pages_add(pages, 4 * GIB + 1);
    assert_int_equal(pages_size(pages, page), 4 * GIB + 1);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char *bytes = pages_resize(pages, page, sizes[i]);
        bytes[sizes[i] - 1] = 'x';
        assert_int_equal(pages_size(pages, page), sizes[i]);
    }
    pages_resize(pages, page, 10);
    assert_int_equal(pages_size(pages, page), 10);
    assert_true(pages_free_some(pages, SIZE_MAX));
    engine_close(&engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_page_keeps_a_size_past_32_bits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
