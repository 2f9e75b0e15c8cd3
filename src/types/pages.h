/*
 * The storage of every large collection: numbered pages, and a small root.
 *
 * A collection refers to its pages by number only, and keeps all its state in them and in `root`. That lets this one
 * module move, copy, freeze and free a collection of any type without knowing its structure. A page may have any size,
 * so a directory or a large member is a page too. Aim for 1 to 4 KiB: a write to a frozen page copies all of it.
 *
 * A pointer into a page lasts until that page is written, resized or removed, and never beyond the command.
 */
#pragma once

#include <stdalign.h>

#include "base/check.h"
#include "memory/memory.h"

#define PAGE_HUGE UINT32_MAX

enum {
    NO_PAGE = 0,
    PAGES_ROOT_BYTES = 96
};

struct page {
    struct pages *owner;
    uint32_t number;
    uint32_t size; /* or PAGE_HUGE, and then the true one is the last word of its block */
    alignas(8) unsigned char data[];
};

struct pages {
    struct memory *memory;
    struct page **table;
    uint32_t capacity, end, first_vacant;
    bool frozen;
    struct pages *twin;                              /* the frozen view of these pages, or the reverse */
    struct pages *next_dying;                        /* belongs to the reclaim queue */
    size_t bytes;                                    /* of its pages; for a view, of those that only it holds */
    uint64_t count;                                  /* of elements; the type keeps it true */
    alignas(8) unsigned char root[PAGES_ROOT_BYTES]; /* the type's own, zeroed at first */
};

struct pages *pages_create(struct memory *memory);
/* Returns the number of a new, uninitialised page. */
uint32_t pages_add(struct pages *pages, size_t size);
void *pages_write(struct pages *pages, uint32_t number);
/* Keeps the first bytes, and returns the page for writing. */
void *pages_resize(struct pages *pages, uint32_t number, size_t size);
void pages_remove(struct pages *pages, uint32_t number);

static inline const void *pages_read(const struct pages *pages, uint32_t number) {
    return pages->table[number]->data;
}

size_t pages_huge_size(const struct pages *pages, const struct page *page);

/* As it was last given to pages_add or pages_resize. */
static inline size_t pages_size(const struct pages *pages, uint32_t number) {
    const struct page *page = pages->table[number];
    return LIKELY(page->size != PAGE_HUGE) ? page->size : pages_huge_size(pages, page);
}

/* All that the collection takes. */
size_t pages_bytes(const struct pages *pages);
struct pages *pages_copy(const struct pages *pages);
/* A read-only view of this instant, at the cost of copying the table. An earlier view must have been given up. */
struct pages *pages_freeze(struct pages *pages);
/* Frees up to `limit` pages of a collection or of a view. When it returns true, `pages` itself is gone too. */
bool pages_free_some(struct pages *pages, size_t limit);
/* The memory_mover of MEMORY_PAGE. */
bool pages_move(void *context, void *from, void *to);
