#include "runtime/command.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/check.h"

enum {
    SLOT_COUNT = 2048 /* a power of two, and several times the number of commands */
};

struct command_table {
    struct command *first, *last;
    size_t count, count_with_subcommands;
    bool has_renames;
    void (*run_help)(struct call *call);
    struct command *slots[SLOT_COUNT];
};

struct command_table *command_table_create(void (*run_help)(struct call *call)) {
    struct command_table *table = calloc(1, sizeof *table);
    CHECK(table);
    table->run_help = run_help;
    return table;
}

static void restore_name(struct command *command) {
    if (command->public_word.data != command->word.data)
        free((char *)command->public_word.data);
    command->public_word = command->word;
}

static void free_commands(struct command *command) {
    for (struct command *next; command; command = next) {
        next = command->next;
        free_commands(command->subcommands);
        restore_name(command);
        free(command);
    }
}

void command_table_destroy(struct command_table *table) {
    free_commands(table->first);
    free(table);
}

static inline char lower(char letter) {
    return (unsigned char)(letter - 'A') < 26 ? (char)(letter | 0x20) : letter;
}

static inline bool is_word(struct slice word, struct slice name) {
    if (word.length != name.length)
        return false;
    for (size_t i = 0; i < name.length; i++) {
        if (lower(name.data[i]) != word.data[i])
            return false;
    }
    return true;
}

/* The slot of the command, or the empty one where it would go. Three letters and the length tell most names apart. */
static inline size_t find_slot(const struct command_table *table, struct slice name) {
    const unsigned char *letters = (const unsigned char *)name.data;
    uint32_t sample = (letters[0] | letters[name.length / 2] << 8 | letters[name.length - 1] << 16 | 0x202020U) |
                      (uint32_t)name.length << 24;
    size_t slot = sample * 0x9e3779b1U / (UINT32_MAX / SLOT_COUNT + 1);
    while (table->slots[slot] && !is_word(table->slots[slot]->public_word, name))
        slot = (slot + 1) % SLOT_COUNT;
    return slot;
}

struct command *command_table_first(const struct command_table *table) {
    return table->first;
}

struct command *command_table_find(const struct command_table *table, struct slice name) {
    return name.length ? table->slots[find_slot(table, name)] : NULL;
}

struct command *command_find_subcommand(const struct command *container, struct slice name) {
    struct command *command = container->subcommands;
    while (command && !is_word(command->word, name))
        command = command->next;
    return command;
}

static inline struct command *descend(struct command *command, const struct slice *argv, size_t argc) {
    struct command *subcommand =
        command && command->subcommands && argc > 1 ? command_find_subcommand(command, argv[1]) : NULL;
    return subcommand ? subcommand : command;
}

struct command *command_table_resolve(const struct command_table *table, const struct slice *argv, size_t argc) {
    return descend(command_table_find(table, argv[0]), argv, argc);
}

struct command *command_table_find_real(const struct command_table *table, struct slice name) {
    struct command *found = command_table_find(table, name);
    if (LIKELY(!table->has_renames) || (found && is_word(found->word, name)))
        return found;
    for (struct command *command = table->first; command; command = command->next) {
        if (is_word(command->word, name))
            return command;
    }
    return found;
}

struct command *command_table_resolve_real(const struct command_table *table, const struct slice *argv, size_t argc) {
    return descend(command_table_find_real(table, argv[0]), argv, argc);
}

size_t command_table_count(const struct command_table *table) {
    return table->count_with_subcommands;
}

static void fill_slots(struct command_table *table) {
    memset(table->slots, 0, sizeof table->slots);
    for (struct command *command = table->first; command; command = command->next) {
        if (command->public_word.length)
            table->slots[find_slot(table, command->public_word)] = command;
    }
}

void command_table_rename(struct command_table *table, struct command *command, struct slice name) {
    char *copy = malloc(name.length + 1);
    CHECK(copy);
    for (size_t i = 0; i < name.length; i++)
        copy[i] = lower(name.data[i]);
    restore_name(command);
    command->public_word = (struct slice){copy, name.length};
    table->has_renames = true;
    fill_slots(table);
}

void command_table_restore_names(struct command_table *table) {
    for (struct command *command = table->first; command; command = command->next)
        restore_name(command);
    table->has_renames = false;
    fill_slots(table);
}

void command_append_capitals(const struct command *command, struct text *to) {
    for (size_t i = 0; i < command->word.length; i++)
        text_printf(to, "%c", toupper((unsigned char)command->word.data[i]));
}

/* With its own copy of a name that is made of two parts. */
static struct command *create(struct command_table *table, struct slice head, const char *tail, const char *group) {
    struct command *command = calloc(1, sizeof *command + head.length + strlen(tail) + 1);
    CHECK(command);
    char *name = (char *)(command + 1);
    memcpy(mempcpy(name, head.data, head.length), tail, strlen(tail) + 1);
    const char *bar = strchr(name, '|');
    command->row.name = name;
    command->public_word = command->word = slice_of(bar ? bar + 1 : name);
    command->index = table->count_with_subcommands++;
    command->group = group;
    return command;
}

const char *const command_category_names[] = {
    "keyspace", "read",        "write",      "set",         "sortedset", "list",  "hash",  "string",
    "bitmap",   "hyperloglog", "geo",        "stream",      "pubsub",    "admin", "fast",  "slow",
    "blocking", "dangerous",   "connection", "transaction", "scripting", "ebb",   "audit", NULL};

int command_category_named(struct slice name) {
    for (int i = 0; command_category_names[i]; i++) {
        if (slice_is(name, command_category_names[i]))
            return i;
    }
    return -1;
}

static unsigned category_of_group(const char *group) {
    static const struct {
        const char *group;
        unsigned category;
    } groups[] = {{"generic", CATEGORY_KEYSPACE},
                  {"string", CATEGORY_STRING},
                  {"bitmap", CATEGORY_BITMAP},
                  {"hash", CATEGORY_HASH},
                  {"list", CATEGORY_LIST},
                  {"set", CATEGORY_SET},
                  {"sorted-set", CATEGORY_SORTEDSET},
                  {"hyperloglog", CATEGORY_HYPERLOGLOG},
                  {"geo", CATEGORY_GEO},
                  {"stream", CATEGORY_STREAM},
                  {"connection", CATEGORY_CONNECTION},
                  {"transactions", CATEGORY_TRANSACTION},
                  {"scripting", CATEGORY_SCRIPTING}};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        if (strcmp(group, groups[i].group) == 0)
            return groups[i].category;
    }
    return 0;
}

static unsigned categories_of(const struct command *command) {
    uint64_t flags = command->row.flags;
    unsigned named = (unsigned)((flags & (CONCERNS(1) - 1)) >> 32), of_group = category_of_group(command->group);
    /* Redis files WAIT and SORT under "generic", yet not under @keyspace; and EVAL_RO not under @read. */
    if (of_group == CATEGORY_KEYSPACE && named & (CATEGORY_CONNECTION | CATEGORY_LIST))
        of_group = 0;
    if (slice_starts_with(slice_of(command->row.name), SLICE("ebb|")))
        named |= CATEGORY_EBB;
    bool reads = flags & COMMAND_READONLY && of_group != CATEGORY_SCRIPTING;
    return named | of_group | (reads ? CATEGORY_READ : 0) | (flags & COMMAND_WRITE ? CATEGORY_WRITE : 0) |
           (flags & COMMAND_ADMIN ? CATEGORY_ADMIN | CATEGORY_DANGEROUS : 0) |
           (flags & COMMAND_PUBSUB ? CATEGORY_PUBSUB : 0) | (flags & COMMAND_BLOCKING ? CATEGORY_BLOCKING : 0) |
           (flags & COMMAND_FAST ? CATEGORY_FAST : CATEGORY_SLOW);
}

static void describe(struct command *command, struct command_row row, void *module) {
    CHECK(!command->row.run);
    row.name = command->row.name;
    command->row = row;
    command->module = module;
    command->categories = categories_of(command);
    command->unknown_to = (unsigned)(row.flags >> COMMAND_PEERS_SHIFT);
    command->first_key = key_spec_is_fixed(row.keys) && !(row.keys->flags & KEY_NOT_KEY) ? (size_t)row.keys->first : 0;
}

static struct command *find_or_add(struct command_table *table, struct slice name, const char *group) {
    struct command **slot = &table->slots[find_slot(table, name)];
    if (!*slot) {
        CHECK(++table->count < SLOT_COUNT / 2);
        *slot = create(table, name, "", group);
        describe(*slot, (struct command_row){.arity = -2, .syntax = "", .summary = "A container for subcommands."},
                 NULL);
        *(table->last ? &table->last->next : &table->first) = *slot;
        table->last = *slot;
    }
    return *slot;
}

/* HELP comes with the first subcommand, and stays last. */
static struct command *add_subcommand(struct command_table *table, struct command *container, const char *name,
                                      const char *group) {
    if (!container->subcommands) {
        container->subcommands = create(table, container->word, "|help", container->group);
        container->subcommands->parent = container;
        describe(container->subcommands,
                 (struct command_row){NULL, table->run_help, 2, COMMAND_ANY_TIME, NO_KEYS, "", "Prints this help."},
                 NULL);
    }
    struct command *command = create(table, slice_of(name), "", group), **place = &container->subcommands;
    CHECK(!command_find_subcommand(container, command->word));
    while ((*place)->next)
        place = &(*place)->next;
    command->parent = container;
    command->next = *place;
    *place = command;
    return command;
}

void command_table_add(struct command_table *table, const char *group, const struct command_row *rows, size_t count,
                       void *module) {
    for (size_t i = 0; i < count; i++) {
        const char *name = rows[i].name;
        size_t length = strcspn(name, "|");
        struct command *command = find_or_add(table, (struct slice){name, length}, group);
        describe(name[length] ? add_subcommand(table, command, name, group) : command, rows[i], module);
    }
}
