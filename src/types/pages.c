/*
 * A page is shared exactly when a collection's table and its frozen view's hold the same pointer, so pages need no
 * counts. A shared page's owner is the collection; whichever of the two lets go of it first leaves it to the other.
 */
#include "types/pages.h"

#include <string.h>

#include "base/cache_line.h"

/* A vacant place of the table holds the next vacant number, shifted to be odd and so unlike a pointer. */
static struct page *vacancy(uint32_t next) {
    return (struct page *)((uintptr_t)next << 1 | 1); /* NOLINT(performance-no-int-to-ptr) */
}

static bool is_vacant(const struct page *page) {
    return (uintptr_t)page & 1;
}

static bool twin_holds(const struct pages *pages, const struct page *page, uint32_t number) {
    return pages->twin && number < pages->twin->end && pages->twin->table[number] == page;
}

static void set_capacity(struct pages *pages, uint32_t capacity) {
    pages->table = memory_resize(pages->memory, MEMORY_FIXED, pages->table, capacity * sizeof(struct page *));
    pages->capacity = capacity;
}

struct pages *pages_create(struct memory *memory) {
    struct pages *pages = memory_allocate_zeroed(memory, sizeof *pages);
    pages->memory = memory;
    set_capacity(pages, 4);
    pages->table[NO_PAGE] = vacancy(NO_PAGE);
    pages->end = 1;
    return pages;
}

static size_t block_size_for(size_t size) {
    return sizeof(struct page) + size + (size >= PAGE_HUGE ? sizeof size : 0);
}

static size_t last_word_offset(const struct pages *pages, const struct page *page) {
    return memory_block_size(pages->memory, page) - sizeof(size_t);
}

size_t pages_huge_size(const struct pages *pages, const struct page *page) {
    size_t size;
    memcpy(&size, (const char *)page + last_word_offset(pages, page), sizeof size);
    return size;
}

static void set_size(const struct pages *pages, struct page *page, size_t size) {
    page->size = (uint32_t)MIN(size, PAGE_HUGE);
    if (UNLIKELY(size >= PAGE_HUGE))
        memcpy((char *)page + last_word_offset(pages, page), &size, sizeof size);
}

static struct page *create_page(struct pages *pages, uint32_t number, size_t size) {
    CHECK(!pages->frozen);
    struct page *page = memory_allocate(pages->memory, MEMORY_PAGE, block_size_for(size));
    *page = (struct page){.owner = pages, .number = number};
    set_size(pages, page, size);
    pages->bytes += memory_block_size(pages->memory, page);
    return pages->table[number] = page;
}

static void let_go(struct pages *pages, struct page *page, uint32_t number) {
    size_t bytes = memory_block_size(pages->memory, page);
    bool shared = twin_holds(pages, page, number);
    if (!pages->frozen || !shared)
        pages->bytes -= bytes;
    if (!shared) {
        memory_free(pages->memory, page);
    } else if (!pages->frozen) {
        page->owner = pages->twin;
        pages->twin->bytes += bytes;
    }
}

uint32_t pages_add(struct pages *pages, size_t size) {
    uint32_t number = pages->first_vacant;
    if (number != NO_PAGE) {
        pages->first_vacant = (uint32_t)((uintptr_t)pages->table[number] >> 1);
    } else {
        if (pages->end == pages->capacity)
            set_capacity(pages, 2 * pages->capacity);
        number = pages->end++;
    }
    create_page(pages, number, size);
    return number;
}

static void *replace(struct pages *pages, uint32_t number, size_t size) {
    size_t old_size = pages_size(pages, number);
    struct page *old = pages->table[number], *page = create_page(pages, number, size);
    memcpy(page->data, old->data, MIN(size, old_size));
    let_go(pages, old, number);
    return page->data;
}

void *pages_write(struct pages *pages, uint32_t number) {
    struct page *page = pages->table[number];
    return UNLIKELY(twin_holds(pages, page, number)) ? replace(pages, number, pages_size(pages, number)) : page->data;
}

void *pages_resize(struct pages *pages, uint32_t number, size_t size) {
    struct page *page = pages->table[number];
    if (UNLIKELY(twin_holds(pages, page, number)))
        return replace(pages, number, size);
    pages->bytes -= memory_block_size(pages->memory, page);
    page = pages->table[number] = memory_resize(pages->memory, MEMORY_PAGE, page, block_size_for(size));
    pages->bytes += memory_block_size(pages->memory, page);
    set_size(pages, page, size);
    return page->data;
}

void pages_remove(struct pages *pages, uint32_t number) {
    let_go(pages, pages->table[number], number);
    pages->table[number] = vacancy(pages->first_vacant);
    pages->first_vacant = number;
}

size_t pages_bytes(const struct pages *pages) {
    return sizeof *pages + pages->capacity * sizeof(struct page *) + pages->bytes;
}

/* The same root and table, with no pages of its own yet. */
static struct pages *copy_table(const struct pages *pages) {
    struct pages *copy = memory_allocate(pages->memory, MEMORY_FIXED, sizeof *copy);
    *copy = (struct pages){
        .memory = pages->memory, .end = pages->end, .first_vacant = pages->first_vacant, .count = pages->count};
    memcpy(copy->root, pages->root, sizeof copy->root);
    set_capacity(copy, pages->end);
    memcpy(copy->table, pages->table, pages->end * sizeof(struct page *));
    return copy;
}

struct pages *pages_copy(const struct pages *pages) {
    struct pages *copy = copy_table(pages);
    for (uint32_t number = 1; number < pages->end; number++) {
        const struct page *page = pages->table[number];
        if (is_vacant(page))
            continue;
        size_t size = pages_size(pages, number);
        memcpy(create_page(copy, number, size)->data, page->data, size);
    }
    return copy;
}

static void let_go_of_some(struct pages *pages, size_t limit) {
    for (; pages->end > 0 && limit > 0; limit--) {
        uint32_t number = --pages->end;
        if (!is_vacant(pages->table[number]))
            let_go(pages, pages->table[number], number);
        if (number >= 8)
            cache_line_load(pages->table[number - 8]);
    }
    if (!pages->end && pages->twin) {
        pages->twin->twin = NULL;
        pages->twin = NULL;
    }
}

struct pages *pages_freeze(struct pages *pages) {
    /* The view of an earlier snapshot may still be waiting in the reclaim queue. */
    if (pages->twin)
        let_go_of_some(pages->twin, SIZE_MAX);
    struct pages *view = copy_table(pages);
    view->frozen = true;
    view->twin = pages;
    pages->twin = view;
    return view;
}

bool pages_free_some(struct pages *pages, size_t limit) {
    let_go_of_some(pages, limit);
    if (pages->end)
        return false;
    memory_free(pages->memory, pages->table);
    memory_free(pages->memory, pages);
    return true;
}

bool pages_move(void *context, void *from, void *to) {
    (void)context;
    struct page *page = to;
    struct pages *owner = page->owner;
    CHECK(owner->table[page->number] == from);
    if (twin_holds(owner, from, page->number))
        owner->twin->table[page->number] = page;
    owner->table[page->number] = page;
    return true;
}
