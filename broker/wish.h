/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How the broker grants wishes. Each is a row of wish_kinds[], and any of its
 * hooks may be NULL. Except for `guards`, they are called only for jobs that
 * have the wish. `value` is what `parse` made, which jobs with equal wishes
 * share. An error is shown to the job's user. */
#pragma once

#include "broker/state.h"
#include "common/wishes.h"

/* A job's wishes, parsed. */
struct wishes {
    char *key;
    int users;
    json_t *texts;
    bool has[WISHES];
    void *values[WISHES];
    uint64_t judged; /* the types that `admits` is asked about */

    /* The devices that every `admits` has passed, as of core->described. */
    GArray *matches; /* struct candidate */
    int64_t described;
};

/* What a job takes. At submit these are lower bounds, unless `exact`. */
struct wish_size {
    int nodes, devices;
    int node_devices; /* on the node that has most */
    bool exact;
    int type; /* of all its devices, or -1 */
};

struct candidate {
    struct device *device;
    double rank;  /* higher is better */
    int64_t ends; /* when it should be idle; 0 if it is */
};

/* One of a job's slots. */
struct pick {
    struct host *host;
    struct stock *stock;
    struct device *device;
};

/* The candidates are those that the job may have, the best first: idle before
 * busy, then by rank, then warm. The picks of one node are adjacent, in the
 * order of the job's nodes. */
struct choice {
    const struct wishes *wishes;
    const struct candidate *candidates;
    size_t candidate_count;
    struct pick *picks;
    size_t pick_count;
};

struct wish_kind {
    /* `wishes` has the texts of the others. */
    bool (*parse)(struct core *core, const char *text,
                  const struct wishes *wishes, void **value, struct err *err);
    void (*free)(void *value);

    /* Whether a job of this size could ever be served. It is refused at submit
     * if not, or held if only slurmctld knows the size. */
    bool (*check)(struct core *core, const struct wishes *wishes,
                  const struct wish_size *size, struct err *err);

    /* Whether the device is only for jobs with this wish, and so outside
     * slurmctld's counts. device_touch() it when the answer changes. */
    bool (*guards)(const struct device *device);

    /* Their answers are kept until wish_redescribe(). */
    bool (*admits)(void *value, const struct device *device);
    double (*rank)(void *value, const struct device *device);

    /* Gives each pick a different candidate that pick_fits(), or says what is
     * lacking. It is tried with the idle candidates, and then with all: the job
     * waits for the busy ones that it names. The first row that has this hook
     * decides; without one, wish_choose_best() does. */
    bool (*choose)(struct core *core, void *value, struct choice *choice,
                   struct err *err);

    /* Takes what else the picks need, once they are all idle. Jobs come in
     * order of priority. After a failure the job waits until offers_wake(). */
    bool (*reserve)(struct core *core, void *value, const struct choice *choice,
                    void **held, struct err *err);
    /* The offer has changed or lapsed, or its run has left every node. */
    void (*release)(struct core *core, void *held);

    /* Why the run cannot be granted yet, or NULL. It is first asked once the
     * run has started, and again whenever the run's task is woken. */
    const char *(*obstacle)(struct core *core, struct run *run, void *held);
};

/* Declares `wish` and visits each of a job's that has the hook. */
#define FOR_WISHES(wish, wishes, hook)                                         \
    for (int wish = 0; wish < WISHES; wish++)                                  \
        if ((wishes)->has[wish] && wish_kinds[wish]->hook)

extern const struct wish_kind wish_require, wish_rank;
extern const struct wish_kind wish_topology, wish_bandwidth;

/* wish_peer.c */
extern const struct wish_kind wish_peer;
/* Whether the run's devices on a node must have a direct path. */
bool wish_peer_binds(const struct run *run);

/* wish.c */
extern const struct wish_kind *const wish_kinds[WISHES];
/* NULL if they are wrong. Each that is got must be put. */
struct wishes *wishes_get(struct core *core, json_t *texts, struct err *err);
void wishes_put(struct core *core, struct wishes *wishes);
/* The devices that it admits, guarded or not, by rank and then by name. */
const GArray *wishes_matches(struct core *core, struct wishes *wishes);
bool wishes_pass_guards(const struct wishes *wishes,
                        const struct device *device);
bool wishes_judge(const struct wishes *wishes, const struct device *device);
bool wishes_allow(const struct wishes *wishes, const struct device *device);
bool wishes_check(struct core *core, struct wishes *wishes,
                  const struct wish_size *size, struct err *err);
bool wishes_choose(struct core *core, struct choice *choice, struct err *err);
bool wish_choose_best(struct choice *choice, struct err *err);
bool pick_fits(const struct pick *pick, const struct device *device);
/* The one host that can have it now, or NULL if any can. */
const struct host *device_only_host(const struct device *device);
