/*
 * The server's users, and who is logged in as which.
 *
 * A user stays at one address while it exists, so a change to it holds for its open connections at once. The gate is
 * added when the first user with limits appears: a server without one pays nothing.
 */
#pragma once

#include "access/gate.h"
#include "memory/name_map.h"
#include "runtime/module.h"

struct access {
    struct module module;
    struct access_gate gate;
    struct name_map users; /* to struct user */
    struct user *default_user;
    struct user nobody;   /* of the clients of a deleted user, until they have gone */
    struct text password; /* requirepass */
    int new_users_get_all_channels;
};

/* Sets instance->access. */
void access_install(struct instance *instance);
struct user_rules_context access_rules_context(const struct access *access);

/* NULL when there is none. */
struct user *access_find_user(const struct access *access, struct slice name);
/* Fills a buffer of struct user *, in the order of their names. */
void access_list_users(const struct access *access, struct buffer *users);
struct slice access_user_name(const struct client *client);
/* Changes or makes a user, by all of the rules or none. Connections that it may no longer have are closed. */
bool access_set_user(struct access *access, struct slice name, const struct slice *rules, size_t count,
                     struct text *error);
/* Closes its connections. Not for the default user. */
void access_delete_user(struct access *access, struct user *user);

/* A set of users is a name_map, like `users`, that is put together apart from those in force. */
void access_init_set(const struct access *access, struct name_map *set);
/* From a name and rules. The error shows no password. */
bool access_add_to_set(const struct access *access, struct name_map *set, const struct slice *words, size_t count,
                       struct text *error);
void access_free_set(struct name_map *set);
/* Puts the set in force, in place of all users, and leaves it empty. A default user that it gives no password of its
   own gets requirepass. */
void access_adopt_set(struct access *access, struct name_map *set);
/* Whether requirepass is its only password. */
bool access_has_only_requirepass(const struct access *access, const struct user *user);

/* A failure is replied, and goes to ACL LOG. */
bool access_log_in(struct call *call, struct slice name, struct slice password);
/* For a client whose certificate names the user. False if there is no such user, or it is disabled. */
bool access_log_in_by_name(struct client *client, struct slice name);

enum visitor_standing {
    VISITOR_UNKNOWN,
    VISITOR_FORBIDDEN, /* known, but may not run the command */
    VISITOR_UNPROVEN,  /* may run it, as a user that needs no password */
    VISITOR_PROVEN,
};

/* For HTTP, where the default user's password goes with any name. `name` and `password` are NULL if none were given. */
enum visitor_standing access_judge_visitor(struct access *access, const char *name, const char *password,
                                           const struct command *command);
