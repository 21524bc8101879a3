/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Rewirings that a manager makes together, in the time of one. */
#ifndef SIM_BATCH_H
#define SIM_BATCH_H

#include "api.h"

struct rewiring {
    struct device *device;
    struct host *host;
    bool attach;
    bool failed; /* known once the batch is done */
};

struct batch {
    struct fabric *fabric;
    GArray *rewirings;
    bool done;
    bool failed; /* any of them */
};

struct batch *batch_new(struct fabric *fabric);
void batch_free(struct batch *batch);
typedef struct batch batch_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(batch_t, batch_free)

void batch_add(struct batch *batch, struct device *device, struct host *host,
               bool attach);
struct rewiring *batch_at(const struct batch *batch, unsigned index);

/* Labels a call by the first rewiring, if there is a batch and it has one. */
void batch_classify(const struct batch *batch, struct call *call);

/* A detach from a host that does not have the device fails. */
void batch_run(struct batch *batch);

/*
 * Runs it in the background, whatever becomes of the API. The fabric keeps it.
 * Returns its number, from 1.
 */
unsigned batch_start(struct batch *batch);

/* By its number as text, or the last one for NULL. NULL if there is none. */
struct batch *batch_find(const struct fabric *fabric, const char *number);

#endif
