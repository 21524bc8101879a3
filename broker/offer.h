/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A job with wishes, from slurmctld's first `ask` until its run is freed. */
#pragma once

#include "broker/wish.h"

/* Devices of one stock that the wishes could not use, however many they were.
 * slurmctld hears of none until there are more. */
struct dead_end {
    const struct stock *stock;
    int idle, all; /* how many there were, or -1 */
};

struct offer {
    /* What slurmctld has said. */
    json_int_t job, uid, priority, submitted, serial;
    int64_t session;
    json_t *texts;
    GArray *picks;   /* its demand; empty until it has chosen nodes */
    bool firm;       /* if not, the devices are only given away last */
    int64_t begins;  /* when a job that is not firm is to start */
    int64_t lasts;   /* its time limit */
    struct run *run; /* once it has started */

    struct wishes *wishes; /* NULL if they are wrong */
    char *never;           /* why they are, or can never be met */
    GPtrArray *aside;      /* its picks, and some that it picked before */
    int64_t epoch;         /* slurmctld must acknowledge this first */
    int64_t expected;      /* when its picks should be idle */
    bool promised;         /* slurmctld may start the job on the picks */
    bool retracted;        /* as it may until it acknowledges the epoch */
    bool awaited;          /* slurmctld waits to hear of it */
    void *held[WISHES];
    GArray *dead_ends;
    char *lack;   /* the last word of a hook that failed */
    char *reason; /* what it waits for */
    json_t *told; /* its last message */
};

static inline struct pick *offer_pick(const struct offer *offer, size_t index)
{
    return &g_array_index(offer->picks, struct pick, index);
}

static inline struct choice offer_choice(const struct offer *offer)
{
    return (struct choice){.wishes = offer->wishes,
                           .picks = (struct pick *)offer->picks->data,
                           .pick_count = offer->picks->len};
}

/* offer.c */
struct offer *offer_new(struct core *core, json_int_t job, json_t *texts);
/* Takes back its promise at once, which only slurmctld's word allows. */
void offer_release(struct core *core, struct offer *offer);
void offer_set_aside(struct core *core, struct offer *offer,
                     struct device *device);
void offer_review(struct core *core, struct offer *offer);
/* Sets devices aside for a new demand before the next message is read. */
void offer_hurry(struct core *core, struct offer *offer);

/* supply.c */
/* Whether the first comes before the second. */
bool offer_precedes(const struct offer *first, const struct offer *second);
/* Whether the device can serve the offer's run, or could at once. */
bool supply_holds(const struct core *core, const struct offer *offer,
                  const struct pick *pick);
/* Fills the picks, from idle devices if it can. It changes no device. */
bool supply_choose(struct core *core, struct offer *offer);
/* What slurmctld may choose from. It sets the offer's reason. */
json_t *supply_describe(struct core *core, struct offer *offer);
