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

enum {
    NUMBERS = 400,
    VIEWS = 6
};

/* For each number, the byte that fills its page and that also gives its size, or 0. */
struct image {
    struct pages *pages;
    uint8_t fills[NUMBERS + 1];
};

static size_t size_for(uint8_t fill) {
    return fill == 255 ? 100 * KIB : (size_t)fill * 8;
}

static void check_image(const struct pages *pages, const uint8_t *fills) {
    for (uint32_t number = 1; number <= NUMBERS; number++) {
        if (!fills[number])
            continue;
        const uint8_t *bytes = pages_read(pages, number);
        assert_int_equal(pages_size(pages, number), size_for(fills[number]));
        assert_true(bytes[0] == fills[number] && bytes[size_for(fills[number]) - 1] == fills[number]);
    }
}

static void change(struct image *live, struct random *random) {
    uint32_t number = 1 + (uint32_t)random_below(random, NUMBERS);
    uint8_t fill = (uint8_t)(1 + random_below(random, 255));
    if (!live->fills[number]) {
        number = pages_add(live->pages, size_for(fill));
    } else if (fill % 2) {
        pages_resize(live->pages, number, size_for(fill));
    } else {
        pages_remove(live->pages, number);
        fill = 0;
    }
    if (fill)
        memset(pages_write(live->pages, number), fill, size_for(fill));
    live->fills[number] = fill;
}

static void check_catching_up(const struct image *view, const struct image *live) {
    struct page_copier copier;
    pages_start_copy(&copier, pages_copy(view->pages), view->pages, live->pages);
    while (pages_copy_some(&copier)) {
    }
    check_image(copier.copy, live->fills);
    assert_int_equal(copier.copy->first_vacant, live->pages->first_vacant);
    assert_true(pages_free_some(copier.copy, SIZE_MAX));
}

/* Views and collections go in any order and in steps, beside writes and compaction. */
static void views_keep_their_instants(void **state) {
    (void)state;
    struct engine engine = engine_open(engine_seed(2));
    struct random *random = keyspace_random(engine.keyspace);
    struct image live = {.pages = pages_create(engine.memory)}, views[VIEWS] = {0};
    struct pages *dying[VIEWS] = {0};
    for (int step = 0; step < 30000; step++) {
        size_t i = random_below(random, VIEWS), choice = random_below(random, 200);
        if (choice < 150) {
            change(&live, random);
        } else if (choice < 165 && !views[i].pages) {
            views[i] = live;
            views[i].pages = pages_freeze(live.pages);
        } else if (choice < 170 && views[i].pages && !dying[i]) {
            dying[i] = pages_free_some(views[i].pages, 1) ? NULL : views[i].pages;
            views[i].pages = NULL;
        } else if (choice < 190 && dying[i]) {
            dying[i] = pages_free_some(dying[i], 20) ? NULL : dying[i];
        } else if (choice == 190 && !dying[i] && step % 8 == 0) {
            dying[i] = live.pages;
            live = (struct image){.pages = pages_create(engine.memory)};
        } else if (choice == 191 && views[i].pages && pages_have_view(live.pages, views[i].pages)) {
            check_catching_up(&views[i], &live);
        } else if (views[i].pages) {
            memory_compact_step(engine.memory);
            check_image(views[i].pages, views[i].fills);
        }
    }
    check_image(live.pages, live.fills);
    assert_true(pages_free_some(live.pages, SIZE_MAX));
    for (size_t i = 0; i < VIEWS; i++) {
        assert_true(!views[i].pages || pages_free_some(views[i].pages, SIZE_MAX));
        assert_true(!dying[i] || pages_free_some(dying[i], SIZE_MAX));
    }
    engine_close(&engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_page_keeps_a_size_past_32_bits),
                                       cmocka_unit_test(views_keep_their_instants)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
