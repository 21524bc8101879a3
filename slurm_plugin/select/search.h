/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds nodes that the stock plugin accepts and the pool can back. */
#pragma once

#include "slurm_plugin/select/request.h"

/* One call of select_p_job_test(). It borrows everything. */
struct test {
    job_record_t *job;
    bitstr_t *nodes;
    uint32_t min_nodes, max_nodes, req_nodes;
    uint16_t mode;
    slurm_list *candidates; /* for preemption */
    struct test_extra extra;
    struct request request;
    const char *wishes; /* as JSON, or NULL */
};

/* The devices that one search may use. */
struct kind {
    bool local; /* of the request's lead class; the others' always may be */
    uint64_t types;
};

struct budget {
    struct kind kind;
    enum pool_view view;
    const int *room; /* by group */

    /* By node, the held slots that shards may join at no cost; NULL: all. */
    const uint64_t *lasting;
    const int *own; /* as in struct pool_claim */
};

/* The outcome of the last search. */
struct fit {
    bitstr_t *nodes;
    struct pool_claim claim;
    slurm_list *victims; /* the stock plugin's, or NULL */
    int refusal;         /* after a failure: the code for Slurm */
    json_int_t epoch;    /* of the mirror that it rests on */
    json_t *offer;       /* the same, or NULL: what the run must say of it */
};

extern struct fit fit;

/* Looks among some of the test's nodes. On success the job's record holds the
 * stock plugin's choice, as after a call of that plugin. */
bool search(const struct test *test, const struct budget *budget,
            bitstr_t *among);

/* Whether the last choice can be backed from another budget. */
bool search_recheck(const struct test *test, const struct budget *budget);

/* Adds the claim's devices to need[group]. */
void search_need(int *need);

/* Lets go of the stock plugin's choice. */
void search_discard(const struct test *test);

/* After the configuration has changed. */
void search_reset(void);
