/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a job asks of the pool's classes of devices. It borrows from the job's
 * record. */
#pragma once

#include "slurm_plugin/select/state.h"

enum {
    ASK_ANY = -1,   /* no type is named */
    ASK_LOCAL = -2, /* a type that is not the pool's */
    ASKS_MAX = CONF_TYPES_MAX + 8,
};

struct ask {
    const gres_state_t *whole;
    gres_job_state_t *gres; /* its data */
    enum device_class class;
    int type;       /* a pool type, or one of the above */
    bool shared;    /* shards, which may fit on a GPU that a job holds */
    int per_node;   /* 0 if Slurm decides */
    int node_least; /* devices on each of its nodes, at least */
    int least;      /* devices in all, at least */
};

struct request {
    struct ask asks[ASKS_MAX];
    size_t count;   /* 0: the job asks for none */
    uint64_t types; /* the pool types that could serve it */
    bool untyped, shared;

    /* The first class that the pool could serve it, or else that it asks for.
     * That one gets the choice of its type. */
    enum device_class lead;
    size_t lead_count;   /* of the asks */
    uint64_t lead_types; /* of the types */
};

/* The pool's types of a class; none for -1. */
uint64_t request_types_of(int class);

void request_read(struct request *request, const job_record_t *job,
                  uint32_t min_nodes);

/* The slots that the stock plugin has just chosen on one of the job's nodes. */
uint64_t request_chosen(const struct request *request, int index);
