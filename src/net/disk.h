/* A thread for the calls that wait on a disk. Jobs run one at a time, in order. */
#pragma once

#include "base/chain.h"
#include "net/loop.h"

struct disk;

/* From disk_submit until `done`, the job and what `run` touches belong to the thread. */
struct disk_job {
    struct chain link;
    void (*run)(struct disk_job *job);  /* on the thread, so without accounted memory */
    void (*done)(struct disk_job *job); /* from the loop; it may free the job */
    bool has_run;
};

/* The thread starts with the first job. If the system refuses one, jobs run on the caller's. */
struct disk *disk_create(struct memory *memory, struct loop *loop);
/* Finishes every job first. */
void disk_destroy(struct disk *disk);
void disk_submit(struct disk *disk, struct disk_job *job);
/* Waits for a submitted job, and calls its `done` and no other's. */
void disk_finish(struct disk *disk, struct disk_job *job);
void disk_finish_all(struct disk *disk);
