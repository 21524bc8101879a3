/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Virtual circuits in the broker's core. A job's circuits are a plan, which
 * takes its room with the job's offer. When the job starts, the plan is stored,
 * and the elements on its paths are programmed: nodes and switches alike. */
#pragma once

#include "broker/circuits/route.h"
#include "broker/state.h"

struct circuit {
    struct plan *plan;
    int number;
    int devices[2]; /* their indices in the job */
    struct path path;
};

/* It is counted: an offer and a run may each refer to it. */
struct plan {
    struct run *run; /* NULL until that starts, and once it has ended */
    int64_t rate;    /* 0 reserves nothing */
    int64_t serial;  /* later tables have it */
    GPtrArray *circuits;
};

struct element {
    struct task task;
    int vertex;
    struct peer *peer;   /* NULL until its agent is ready for a table */
    GPtrArray *circuits; /* of runs; NULL if it has no cable */
    bool stale;          /* its agent has not been sent all of them */
    int64_t sent, done;  /* serials: of the table that is out, or 0; applied */
    int64_t retry;       /* when to see whether a problem has passed, or 0 */
    char *problem;
};

/* core->circuits, which is NULL unless a switch has a driver. */
struct circuits {
    struct network *network;
    struct network *idle;     /* as it would be without jobs or faults */
    struct element *elements; /* by vertex */
    char *(*faults)[2];       /* by link and end */
    GTree *by_number;
    int next_number;
};

/* plan.c */
void circuits_init(struct core *core);
void circuits_clear(struct core *core);
/* How many circuits circuit_network has addresses for. */
int circuits_most(const struct core *core);
struct plan *plan_new(int64_t rate);
/* The path has taken its room. A number of -1 asks for a free one. */
void plan_add(struct core *core, struct plan *plan, int number,
              const int devices[2], const struct path *path);
void plan_start(struct core *core, struct plan *plan, struct run *run);
/* Removes its circuits, and drops the caller's reference. */
void plan_drop(struct core *core, struct plan *plan);
void circuits_end(struct core *core, struct run *run);
void circuits_restore(struct core *core, const json_t *row);
/* An agent holds this grant for the run. */
void circuits_confirm(struct core *core, struct run *run, const json_t *grant);

/* element.c */
extern const struct handler switch_handlers[];
/* NULL unless the node or switch of that name has a cable. */
struct element *element_find(const struct core *core, const char *name);
/* Its agent is ready for a table, or has left. The element may be NULL. */
void element_join(struct core *core, struct element *element,
                  struct peer *peer);
void element_leave(struct core *core, struct element *element);
void element_step(struct core *core, struct element *element);
bool element_programmed(struct core *core, struct peer *peer, json_t *message,
                        struct err *err);
/* The interface by which a link meets a vertex. */
const char *element_port(const struct core *core, int vertex, int link);
/* Why the plan's circuits carry nothing yet, or NULL. The text is interned. */
const char *plan_obstacle(const struct core *core, const struct plan *plan);

/* view.c */
json_t *circuit_address(const struct core *core, const struct circuit *circuit,
                        int end);
/* The `circuits` of the hold's grant, or NULL. */
json_t *circuits_map(const struct core *core, const struct hold *hold);
/* The records that answer `circuits`, for all jobs if job is 0, and `cables`.
 */
json_t *circuits_list(struct core *core, struct peer *peer, json_int_t job);
json_t *circuits_list_cables(const struct core *core);
