/* A server without sockets: the engine, the commands and persistence, with one client. */
#pragma once

#include "reply.h"
#include "runtime/client.h"

struct node {
    struct instance *instance;
    struct keyspace *keyspace;
    struct persistence *persistence;
    struct client *client;
    struct output out;
    struct text replies;
};

/* It touches no file unless it is started. */
void node_open(struct node *node);
/* Turns the log on, and loads what the present directory holds. */
void node_start(struct node *node);
/* Fails if any memory is left. */
void node_close(struct node *node);
void node_set(struct node *node, const char *option, const char *value);

/* What has been replied since the last time, which lasts until the next. It is empty for a postponed command. */
struct reply node_take_reply(struct node *node);
/* Runs a command of words between spaces. */
struct reply node_call(struct node *node, const char *format, ...) PRINTF_LIKE(2);

/* The parts of a turn, for the simulation to order as it likes. The first returns whether more is waiting. */
bool node_step(struct node *node);
void node_tick(struct node *node);
void node_end_turn(struct node *node);

/* Moves all that is queued. */
void drain_output(struct output *from, struct text *to);
