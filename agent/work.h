/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs what may block, for ever even, away from the main loop. Main thread
 * only. */
#pragma once

#include <glib.h>

#include "common/err.h"

enum work_place {
    /* The agent forks, so run() must take no lock of GLib's: it may use GLib's
     * strings, but not its containers, errors or log. */
    WORK_THREAD,
    /* A child, which can be killed, and which dies with the agent. */
    WORK_PROCESS,
};

struct work_kind {
    const char *name; /* the subject of "did not end" */
    enum work_place place;
    /* Works on a copy of the block. */
    bool (*run)(void *block, struct err *err);
    /* Called from the main loop with the block as run() left it, or as it is
     * at the deadline. The failure is NULL after success. The work is no
     * longer valid. */
    void (*done)(void *owner, const void *block, const char *failure);
};

struct work;

/* A timeout of 0 seconds is none. Never fails, or calls done(), by itself. */
struct work *work_start(const struct work_kind *kind, const void *block,
                        size_t size, int timeout, void *owner);

/* After either, done() is not called. The second also kills a process. */
void work_abandon(struct work *work);
void work_cancel(struct work *work);

/* A source that fires when the process exits, or 0 with errno set. */
guint work_watch_pid(int pid, GSourceFunc exited, void *data);
