/* The allocator against a plain list of blocks: contents survive, the accounts add up, and pages go back. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "memory/heap.h"
#include "memory/name_map.h"
#include "support/engine.h"

enum {
    BLOCKS = 6000,
    ROUNDS = 60000,
    WATCHED_BYTES = 2000 * MIB
};

/* A block starts with its index, and is filled with the index's low byte. */
struct model {
    struct memory *memory;
    struct random random;
    struct block {
        unsigned char *at;
        size_t size;
        enum memory_kind kind;
    } blocks[BLOCKS];
};

static bool move_block(void *context, void *from, void *to) {
    struct model *model = context;
    uint32_t index;
    memcpy(&index, to, sizeof index);
    assert_ptr_equal(model->blocks[index].at, from);
    model->blocks[index].at = to;
    return true;
}

static void fill(struct model *model, uint32_t index) {
    struct block *block = &model->blocks[index];
    memset(block->at, (int)(index & 255), memory_block_size(model->memory, block->at));
    memcpy(block->at, &index, sizeof index);
}

static void check_contents(const struct block *block, uint32_t index, size_t size) {
    assert_memory_equal(block->at, &index, sizeof index);
    for (size_t i = sizeof index; i < size; i += 1 + size / 16)
        assert_int_equal(block->at[i], index & 255);
}

static size_t random_size(struct model *model) {
    size_t most = random_below(&model->random, 300) ? (size_t)16 << random_below(&model->random, 9) : 400 * KIB;
    return sizeof(uint32_t) + random_below(&model->random, most);
}

static void change_block(struct model *model, uint32_t index) {
    struct block *block = &model->blocks[index];
    size_t size = random_size(model);
    if (!block->at) {
        block->kind = (enum memory_kind)random_below(&model->random, MEMORY_KIND_COUNT);
        block->kind = block->kind == MEMORY_BLOB ? MEMORY_OBJECT : block->kind;
        block->at = memory_allocate(model->memory, block->kind, size);
    } else if (random_below(&model->random, 3)) {
        check_contents(block, index, block->size);
        memory_free(model->memory, block->at);
        block->at = NULL;
        return;
    } else {
        block->at = memory_resize(model->memory, block->kind, block->at, size);
        check_contents(block, index, MIN(size, block->size));
    }
    block->size = size;
    assert_true(memory_block_size(model->memory, block->at) >= size);
    fill(model, index);
}

static size_t resident_by_the_kernel(const struct memory *memory) {
    static unsigned char pages[WATCHED_BYTES / MEMORY_PAGE_BYTES];
    size_t count = 0;
    assert_int_equal(mincore(memory_base(memory), WATCHED_BYTES, pages), 0);
    for (size_t i = 0; i < sizeof pages; i++)
        count += pages[i] & 1;
    return count * MEMORY_PAGE_BYTES;
}

static void check_accounts(const struct model *model) {
    const struct memory_usage *usage = memory_usage(model->memory);
    size_t block_bytes[MEMORY_KIND_COUNT] = {0}, resident_bytes = usage->spare_bytes;
    for (const struct block *block = model->blocks; block < model->blocks + BLOCKS; block++)
        block_bytes[block->kind] += block->at ? memory_block_size(model->memory, block->at) : 0;
    for (size_t kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        assert_int_equal(usage->block_bytes[kind], block_bytes[kind]);
        resident_bytes += usage->resident_bytes[kind];
    }
    assert_int_equal(usage->arena_bytes, resident_bytes);
    assert_int_equal(usage->arena_bytes, resident_by_the_kernel(model->memory));
}

static struct model *open_model(void) {
    struct model *model = calloc(1, sizeof *model);
    model->memory = memory_create();
    model->random.state = engine_seed(1);
    for (enum memory_kind kind = MEMORY_OBJECT; kind < MEMORY_KIND_COUNT; kind++)
        memory_set_mover(model->memory, kind, move_block, model);
    return model;
}

static void close_model(struct model *model) {
    for (uint32_t i = 0; i < BLOCKS; i++) {
        if (model->blocks[i].at)
            check_contents(&model->blocks[i], i, model->blocks[i].size);
        memory_free(model->memory, model->blocks[i].at);
    }
    while (memory_compact_step(model->memory) || memory_release_step(model->memory)) {
    }
    assert_int_equal(memory_usage(model->memory)->arena_bytes, 0);
    assert_int_equal(resident_by_the_kernel(model->memory), 0);
    memory_destroy(model->memory);
    free(model);
}

static void test_charges_the_pages_that_the_kernel_does(void **state) {
    (void)state;
    struct model *model = open_model();
    for (size_t round = 1; round <= ROUNDS; round++) {
        change_block(model, (uint32_t)random_below(&model->random, BLOCKS));
        if (round % 7 == 0)
            memory_compact_step(model->memory);
        if (round % 31 == 0)
            memory_release_step(model->memory);
        if (round % 5000 == 0)
            check_accounts(model);
    }
    assert_true(memory_usage(model->memory)->moved_blocks > 0);
    close_model(model);
}

static void test_scattered_survivors_are_packed_into_few_pages(void **state) {
    (void)state;
    struct model *model = open_model();
    for (uint32_t i = 0; i < BLOCKS; i++) {
        model->blocks[i] = (struct block){memory_allocate(model->memory, MEMORY_OBJECT, 512), 512, MEMORY_OBJECT};
        fill(model, i);
    }
    for (uint32_t i = 0; i < BLOCKS; i++) {
        if (i % 10) {
            memory_free(model->memory, model->blocks[i].at);
            model->blocks[i].at = NULL;
        }
    }
    memory_tidy(model->memory);
    while (memory_upkeep_step(model->memory)) {
    }
    assert_in_range(resident_by_the_kernel(model->memory), 1, BLOCKS / 10 * 512 + 3 * MEMORY_PAGE_BYTES);
    close_model(model);
}

static void test_heap_gives_the_least_time(void **state) {
    (void)state;
    struct model *model = open_model();
    struct heap heap = {.memory = model->memory};
    uint32_t members[200] = {0};
    int64_t times[200] = {0};
    for (size_t round = 0; round < 20000; round++) {
        size_t chosen = random_below(&model->random, COUNT_OF(members));
        times[chosen] = (int64_t)random_below(&model->random, 1000);
        if (times[chosen] % 3)
            heap_set(&heap, &members[chosen], times[chosen]);
        else
            heap_remove(&heap, &members[chosen]);
        int64_t least = INT64_MAX;
        for (size_t i = 0; i < COUNT_OF(members); i++)
            least = members[i] ? MIN(least, times[i]) : least;
        assert_int_equal(heap_least_time(&heap), least);
    }
    for (size_t i = 0; i < COUNT_OF(members); i++)
        heap_remove(&heap, &members[i]);
    close_model(model);
}

static void test_name_map_finds_what_was_added_and_not_removed(void **state) {
    (void)state;
    struct model *model = open_model();
    struct name_map map;
    bool present[3000] = {0};
    name_map_init(&map, model->memory, 7);
    for (size_t round = 0; round < ROUNDS; round++) {
        char name[16];
        size_t chosen = random_below(&model->random, COUNT_OF(present));
        snprintf(name, sizeof name, "%zu", chosen);
        struct name_entry *entry = name_map_find(&map, slice_of(name));
        assert_int_equal(entry != NULL, present[chosen]);
        present[chosen] = random_below(&model->random, 10) < (round < ROUNDS / 2 ? 9 : 1);
        if (present[chosen])
            name_map_add(&map, slice_of(name));
        else if (entry)
            name_map_remove(&map, entry);
    }
    size_t walked = 0;
    for (const struct name_entry *entry = NULL; (entry = name_map_next(&map, entry));)
        walked++;
    assert_int_equal(walked, map.count);
    name_map_clear(&map);
    close_model(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_charges_the_pages_that_the_kernel_does),
        cmocka_unit_test(test_scattered_survivors_are_packed_into_few_pages),
        cmocka_unit_test(test_heap_gives_the_least_time),
        cmocka_unit_test(test_name_map_finds_what_was_added_and_not_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
