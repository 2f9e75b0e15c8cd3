/*
 * The members of sets and sorted sets, with their deadlines. Those are in packed_timers.h for a small collection and in
 * timers.h for a large one. Its own operations see due members like any others: runtime/due_members.h keeps those from
 * commands.
 */
#pragma once

#include "types/collection.h"

/* The element has the member's score and deadline. */
bool members_find(const struct object *object, struct slice member, struct element *element);
/* For a member that exists. */
int64_t members_deadline(const struct object *object, struct slice member);
void members_set_deadline(struct memory *memory, struct object **object, struct slice member, int64_t deadline_ms);
void members_remove(struct memory *memory, struct object **object, struct slice member);
/* Adds an element, with its deadline, unless its member is there. */
bool members_add(struct memory *memory, struct object **object, const struct element *element);

/* The rest need object_has_timed_members. */
int64_t members_earliest_deadline(const struct object *object);
/* It stops counting once it has passed `limit`. */
size_t members_count_due(const struct object *object, int64_t now_ms, size_t limit);
/* Takes constant time. For a large collection it may say no although they are, until members_check_all_due. */
bool members_are_all_due(const struct object *object, int64_t now_ms);
/* Exact, in a time that grows with the number that are due. */
bool members_check_all_due(struct object *object, int64_t now_ms);
/* Shows the member with the earliest deadline to the visitor, and removes it. */
void members_remove_earliest(struct memory *memory, struct object **object, element_visitor *visit, void *context);
