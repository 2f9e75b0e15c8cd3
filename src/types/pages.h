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
    struct page **table; /* NULL in a view, which has `shelves` instead */
    uint32_t capacity, end, first_vacant;
    uint32_t holders;                                /* of a view; 0 while it is being freed */
    struct pages *older;                             /* the newest view of an earlier instant, or NULL */
    struct pages *next_dying;                        /* belongs to the reclaim queue */
    size_t bytes;                                    /* of its pages; for a view, of those that only it holds */
    uint64_t count;                                  /* of elements; the type keeps it true */
    alignas(8) unsigned char root[PAGES_ROOT_BYTES]; /* the type's own, zeroed at first */
    /* Only a view has these, or even room for them. */
    struct pages *newer;
    struct page_shelf **shelves;
    size_t frozen_bytes;
};

struct pages *pages_create(struct memory *memory);
/* Returns the number of a new, uninitialised page. */
uint32_t pages_add(struct pages *pages, size_t size);
void *pages_write(struct pages *pages, uint32_t number);
/* Keeps the first bytes, and returns the page for writing. */
void *pages_resize(struct pages *pages, uint32_t number, size_t size);
void pages_remove(struct pages *pages, uint32_t number);

struct page *pages_find_frozen(const struct pages *view, uint32_t number) __attribute__((pure, cold));

static inline struct page *pages_find(const struct pages *pages, uint32_t number) {
    return LIKELY(pages->table) ? pages->table[number] : pages_find_frozen(pages, number);
}

static inline const void *pages_read(const struct pages *pages, uint32_t number) {
    return pages_find(pages, number)->data;
}

size_t pages_huge_size(const struct pages *pages, const struct page *page);

/* As it was last given to pages_add or pages_resize. */
static inline size_t pages_size(const struct pages *pages, uint32_t number) {
    const struct page *page = pages_find(pages, number);
    return LIKELY(page->size != PAGE_HUGE) ? page->size : pages_huge_size(pages, page);
}

/* All that the collection takes; of a view, what only it holds. */
size_t pages_bytes(const struct pages *pages);
/* The same, but of a view what its collection took then. */
size_t pages_content_bytes(const struct pages *pages);
struct pages *pages_copy(const struct pages *pages);

/* A read-only view of this instant, in constant time. There may be any number, and they may outlive the collection.
   Those of one state are one object, which each holder gives up by pages_free_some. */
struct pages *pages_freeze(struct pages *pages);
bool pages_have_view(const struct pages *pages, const struct pages *view);
/* Whether it is a view of these pages, and they have not been written since. */
bool pages_are_as_frozen(const struct pages *pages, const struct pages *view);
/* At least what the pages that have been written or removed since the view took. */
size_t pages_changed_bytes(const struct pages *view);

/* A copy that is made in steps. */
struct page_copier {
    struct pages *copy;
    const struct pages *base, *from;
    uint32_t next;
    size_t offset;
};

/* `from` must not change meanwhile. `copy` and `base` are NULL, or else a finished copy of an earlier view of the same
   collection and that view: then only what differs is copied. An unfinished copy can only be freed. */
void pages_start_copy(struct page_copier *copier, struct pages *copy, const struct pages *base,
                      const struct pages *from);
/* Returns whether there is more to copy. */
bool pages_copy_some(struct page_copier *copier);

/* Frees up to `limit` pages of a collection or of a view. When it returns true, `pages` itself is gone too. */
bool pages_free_some(struct pages *pages, size_t limit);
/* The memory_mover of MEMORY_PAGE. */
bool pages_move(void *context, void *from, void *to);
