/*
 * A collection and its views form a chain, from the oldest view to the collection. A view starts with no pages: for a
 * number that it lacks it reads the next newer member's. Before the collection changes what a number means, it hands
 * the old page to its newest view, unless that has one for the number already. So freezing takes constant time, and
 * every page has one owner.
 *
 * Whichever member is freed hands its pages on in the same way. A view that is being freed takes no more, but stays in
 * the chain until it has passed on all that it has.
 */
#include "types/pages.h"

#include <string.h>

#include "base/cache_line.h"

enum {
    COLLECTION_BYTES = offsetof(struct pages, newer),
    SHELF_PAGES = 128,
    COPIED_BYTES_PER_STEP = 64 * KIB,
    COMPARISON_COST_BYTES = 64
};

/* Part of a view's sparse table. NULL: the view lacks that number. */
struct page_shelf {
    struct page *pages[SHELF_PAGES];
};

/* A vacant place of the table holds the next vacant number, shifted to be odd and so unlike a pointer. */
static struct page *vacancy(uint32_t next) {
    return (struct page *)((uintptr_t)next << 1 | 1); /* NOLINT(performance-no-int-to-ptr) */
}

static bool is_vacant(const struct page *page) {
    return (uintptr_t)page & 1;
}

static size_t shelf_count(const struct pages *view) {
    return (view->end + (size_t)SHELF_PAGES - 1) / SHELF_PAGES;
}

static struct page_shelf *shelf_for(const struct pages *view, uint32_t number) {
    return view->shelves ? view->shelves[number / SHELF_PAGES] : NULL;
}

static struct page *kept_by(const struct pages *view, uint32_t number) {
    const struct page_shelf *shelf = shelf_for(view, number);
    return shelf ? shelf->pages[number % SHELF_PAGES] : NULL;
}

struct page *pages_find_frozen(const struct pages *view, uint32_t number) {
    for (; !view->table; view = view->newer) {
        struct page *page = kept_by(view, number);
        if (page)
            return page;
    }
    return view->table[number];
}

/* The view that has to get this member's page before it changes or goes, or NULL. */
static inline struct pages *heir_of(const struct pages *pages, uint32_t number) {
    for (struct pages *view = pages->older; UNLIKELY(view); view = view->older) {
        if (number >= view->end || kept_by(view, number))
            break;
        if (view->holders)
            return view;
    }
    return NULL;
}

static void keep(struct pages *view, uint32_t number, struct page *page) {
    if (!view->shelves) {
        view->shelves = memory_allocate_zeroed(view->memory, shelf_count(view) * sizeof(struct page_shelf *));
        view->capacity = (uint32_t)shelf_count(view);
    }
    struct page_shelf **shelf = &view->shelves[number / SHELF_PAGES];
    if (!*shelf) {
        *shelf = memory_allocate_zeroed(view->memory, sizeof **shelf);
        view->bytes += sizeof **shelf;
    }
    (*shelf)->pages[number % SHELF_PAGES] = page;
    if (is_vacant(page))
        return;
    page->owner = view;
    view->bytes += memory_block_size(view->memory, page);
}

static void let_go(struct pages *pages, struct page *page, uint32_t number) {
    struct pages *heir = heir_of(pages, number);
    if (!is_vacant(page))
        pages->bytes -= memory_block_size(pages->memory, page);
    if (heir)
        keep(heir, number, page);
    else if (!is_vacant(page))
        memory_free(pages->memory, page);
}

static void set_capacity(struct pages *pages, uint32_t capacity) {
    pages->table = memory_resize(pages->memory, MEMORY_FIXED, pages->table, capacity * sizeof(struct page *));
    pages->capacity = capacity;
}

struct pages *pages_create(struct memory *memory) {
    struct pages *pages = memory_allocate_zeroed(memory, COLLECTION_BYTES);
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
    struct page *page = memory_allocate(pages->memory, MEMORY_PAGE, block_size_for(size));
    *page = (struct page){.owner = pages, .number = number};
    set_size(pages, page, size);
    pages->bytes += memory_block_size(pages->memory, page);
    return pages->table[number] = page;
}

uint32_t pages_add(struct pages *pages, size_t size) {
    CHECK(pages->table);
    uint32_t number = pages->first_vacant;
    if (number != NO_PAGE) {
        pages->first_vacant = (uint32_t)((uintptr_t)pages->table[number] >> 1);
        let_go(pages, pages->table[number], number);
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
    return heir_of(pages, number) ? replace(pages, number, pages_size(pages, number)) : pages->table[number]->data;
}

void *pages_resize(struct pages *pages, uint32_t number, size_t size) {
    if (heir_of(pages, number))
        return replace(pages, number, size);
    struct page *page = pages->table[number];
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
    return COLLECTION_BYTES + pages->capacity * sizeof(struct page *) + pages->bytes;
}

size_t pages_content_bytes(const struct pages *pages) {
    return pages->table ? pages_bytes(pages) : pages->frozen_bytes;
}

size_t pages_changed_bytes(const struct pages *view) {
    size_t bytes = 0;
    for (; view && !view->table; view = view->newer)
        bytes += view->bytes;
    return bytes;
}

bool pages_are_as_frozen(const struct pages *pages, const struct pages *view) {
    const struct pages *member = view;
    while (member && !member->table && !member->shelves)
        member = member->newer;
    return member == pages && pages->end == view->end && pages->count == view->count &&
           !memcmp(pages->root, view->root, sizeof view->root);
}

bool pages_have_view(const struct pages *pages, const struct pages *view) {
    while (view && !view->table)
        view = view->newer;
    return view == pages;
}

static void copy_root(struct pages *to, const struct pages *from) {
    to->first_vacant = from->first_vacant;
    to->count = from->count;
    memcpy(to->root, from->root, sizeof to->root);
}

struct pages *pages_freeze(struct pages *pages) {
    struct pages *newest = pages->table ? pages->older : pages;
    if (newest == pages || (newest && newest->holders && pages_are_as_frozen(pages, newest))) {
        newest->holders++;
        return newest;
    }
    struct pages *view = memory_allocate(pages->memory, MEMORY_FIXED, sizeof *view);
    *view = (struct pages){.memory = pages->memory,
                           .end = pages->end,
                           .holders = 1,
                           .older = newest,
                           .newer = pages,
                           .frozen_bytes = pages_bytes(pages)};
    copy_root(view, pages);
    if (newest)
        newest->newer = view;
    return pages->older = view;
}

/* Whether any number on this one's shelf may have changed since the view. */
static bool shelf_has_changed(const struct pages *view, uint32_t number) {
    for (; view && !view->table; view = view->newer) {
        if (shelf_for(view, number))
            return true;
    }
    return false;
}

/* These two return about how many bytes they dealt with. */
static size_t continue_page(struct page_copier *copier) {
    size_t size = pages_size(copier->copy, copier->next), count = MIN(size - copier->offset, COPIED_BYTES_PER_STEP);
    memcpy(copier->copy->table[copier->next]->data + copier->offset,
           (const char *)pages_read(copier->from, copier->next) + copier->offset, count);
    copier->offset += count;
    if (copier->offset == size) {
        copier->offset = 0;
        copier->next++;
    }
    return count;
}

static size_t start_page(struct page_copier *copier) {
    struct pages *copy = copier->copy;
    uint32_t number = copier->next;
    struct page *page = pages_find(copier->from, number);
    if (number == copy->end) {
        copy->end++;
    } else if (!shelf_has_changed(copier->base, number)) {
        copier->next = (uint32_t)MIN(((size_t)number | (SHELF_PAGES - 1)) + 1, copy->end);
        return 0;
    } else if (page == pages_find(copier->base, number)) {
        copier->next++;
        return 0;
    } else {
        let_go(copy, copy->table[number], number);
    }
    if (is_vacant(page)) {
        copy->table[copier->next++] = page;
        return 0;
    }
    create_page(copy, number, pages_size(copier->from, number));
    return continue_page(copier);
}

void pages_start_copy(struct page_copier *copier, struct pages *copy, const struct pages *base,
                      const struct pages *from) {
    if (!copy) {
        copy = memory_allocate_zeroed(from->memory, COLLECTION_BYTES);
        copy->memory = from->memory;
    }
    if (copy->capacity < from->end)
        set_capacity(copy, from->end);
    copy_root(copy, from);
    *copier = (struct page_copier){.copy = copy, .base = base, .from = from};
}

bool pages_copy_some(struct page_copier *copier) {
    for (size_t bytes = 0; copier->next < copier->from->end; bytes += COMPARISON_COST_BYTES) {
        if (bytes >= COPIED_BYTES_PER_STEP)
            return true;
        bytes += copier->offset ? continue_page(copier) : start_page(copier);
    }
    return false;
}

struct pages *pages_copy(const struct pages *pages) {
    struct page_copier copier;
    pages_start_copy(&copier, NULL, NULL, pages);
    while (pages_copy_some(&copier)) {
    }
    return copier.copy;
}

/* These two return whether any pages are left. */
static bool empty_table(struct pages *pages, size_t limit) {
    for (; pages->end > 0 && limit > 0; limit--) {
        uint32_t number = --pages->end;
        let_go(pages, pages->table[number], number);
        if (number >= 8)
            cache_line_load(pages->table[number - 8]);
    }
    return pages->end;
}

static bool empty_shelves(struct pages *view, size_t limit) {
    for (size_t work = 0; view->capacity > 0 && work / SHELF_PAGES < limit; work++) {
        struct page_shelf *shelf = view->shelves[--view->capacity];
        if (!shelf)
            continue;
        for (uint32_t i = 0; i < SHELF_PAGES; i++) {
            if (shelf->pages[i]) {
                let_go(view, shelf->pages[i], view->capacity * SHELF_PAGES + i);
                work += SHELF_PAGES;
            }
        }
        view->shelves[view->capacity] = NULL;
        view->bytes -= sizeof *shelf;
        memory_free(view->memory, shelf);
    }
    return view->capacity;
}

bool pages_free_some(struct pages *pages, size_t limit) {
    if (pages->holders && --pages->holders)
        return true;
    if (pages->table ? empty_table(pages, limit) : empty_shelves(pages, limit))
        return false;
    struct pages *newer = pages->table ? NULL : pages->newer;
    if (pages->older)
        pages->older->newer = newer;
    if (newer)
        newer->older = pages->older;
    memory_free(pages->memory, pages->table ? (void *)pages->table : pages->shelves);
    memory_free(pages->memory, pages);
    return true;
}

bool pages_move(void *context, void *from, void *to) {
    (void)context;
    struct page *page = to;
    struct pages *owner = page->owner;
    struct page **place =
        owner->table ? &owner->table[page->number] : &shelf_for(owner, page->number)->pages[page->number % SHELF_PAGES];
    CHECK(*place == from);
    *place = page;
    return true;
}
