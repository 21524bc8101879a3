/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Ends a job's processes on this node, without Slurm's or the broker's help.
 * Main thread only. */
#pragma once

#include <glib.h>
#include <jansson.h>

struct recall_order {
    const char *root; /* stands before every path; empty on a real node */
    json_int_t job, uid;
    const GArray *steps; /* of int: the slurmstepd processes that have asked */
    int64_t deadline;    /* of net_now() */
    bool warned;         /* an earlier agent has sent SIGTERM */
    /* From the main loop, once nothing but those processes is left. */
    void (*done)(void *data);
    void *data;
};

struct recall;

/* Sends SIGTERM now, and SIGKILL from the deadline on. */
struct recall *recall_new(const struct recall_order *order);
void recall_free(struct recall *recall);

/* The job has left the node: its next run here is not to be requeued. */
void recall_forget(const char *root, json_int_t job);
