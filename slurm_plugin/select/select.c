/* SPDX-License-Identifier: GPL-2.0-or-later */
/* select/cons_tres: the stock plugin, held to what the pool can back. A job
 * that asks for no class of the pool's goes straight to the stock plugin. */
#include "slurm_plugin/select/state.h"

#include <sys/stat.h>

#include "slurm_plugin/select/admit.h"
#include "slurm_plugin/select/asks.h"
#include "slurm_plugin/select/exclusive.h"
#include "slurm_plugin/select/limits.h"
#include "slurm_plugin/select/link.h"
#include "slurm_plugin/select/mask.h"
#include "slurm_plugin/select/nodes.h"
#include "slurm_plugin/select/plans.h"
#include "slurm_plugin/select/runs.h"
#include "slurm_plugin/select/saved.h"
#include "slurm_plugin/stock.h"

fini_result fini(void);
int select_p_reconfigure(void);
int select_p_job_begin(job_record_t *job);
int select_p_select_nodeinfo_set(job_record_t *job);
int select_p_job_expand(job_record_t *from, job_record_t *to);
int select_p_job_resized(job_record_t *job, node_record_t *node);
int select_p_job_fini(job_record_t *job);

/* The PrEp plugin tells ours from the stock one by this. */
const bool hotgres_select = true;

struct select_state state = {.lock = PTHREAD_MUTEX_INITIALIZER};

static const job_record_t *starting;
static bool starting_exclusive;

static bool enter(void)
{
    if (state.conf)
        pthread_mutex_lock(&state.lock);
    return state.conf != nullptr;
}

static void leave(void)
{
    pthread_mutex_unlock(&state.lock);
}

void select_settle(void)
{
    exclusive_undo(nullptr);
    limits_undo();
}

static bool conf_has_changed(void)
{
    static struct timespec seen;
    struct stat status = {};

    if (state.conf)
        stat(state.conf->path, &status);
    const bool changed = status.st_ctim.tv_sec != seen.tv_sec ||
                         status.st_ctim.tv_nsec != seen.tv_nsec;
    seen = status.st_ctim;
    return changed;
}

/* A wrong file leaves the last one in force. */
static void start_afresh(void)
{
    struct err err = {"out of memory"};
    struct conf *loaded = conf_load(nullptr, &err);

    if (!loaded && !state.conf)
        fatal("hotgres: %s", err.text);
    if (!loaded)
        slurm_error("hotgres: keeping the last configuration: %s", err.text);
    link_reconnect();
    runs_clear();
    asks_clear();
    pool_free(state.pool);
    if (loaded) {
        conf_free(state.conf);
        state.conf = loaded;
    }
    state.pool = pool_new(state.conf);
    if (!state.pool)
        fatal("hotgres: out of memory");
    conf_has_changed();
    search_reset();
    saved_load();
}

/* Slurm calls this last when it starts, takes over or is reconfigured. */
int select_p_reconfigure(void)
{
    const int rc = STOCK(select_p_reconfigure)();

    if (rc != SLURM_SUCCESS || !running_in_slurmctld())
        return rc;
    const bool was_acting = link_is_running();
    pthread_mutex_lock(&state.lock);
    plans_clear(); /* they point at partitions */
    if (!was_acting || conf_has_changed())
        start_afresh();
    nodes_reset();
    FOR_EACH (job_record_t, job, job_list)
        runs_adopt(job);
    leave();
    link_start();
    return rc;
}

fini_result fini(void)
{
    link_stop();
    STOCK(fini)();
    return FINI_DONE;
}

int select_p_job_test(job_record_t *job, bitstr_t *nodes, uint32_t min_nodes,
                      uint32_t max_nodes, uint32_t req_nodes, uint16_t mode,
                      slurm_list *candidates, slurm_list **victims,
                      TEST_EXTRA_PARAMETERS)
{
    struct test test = {.job = job,
                        .nodes = nodes,
                        .min_nodes = min_nodes,
                        .max_nodes = max_nodes,
                        .req_nodes = req_nodes,
                        .mode = mode,
                        .candidates = candidates,
                        .extra = {TEST_EXTRA_ARGUMENTS()}};
    /* Slurm sizes a reservation with a job that has no id. */
    const bool acting = job->details && job->job_id && enter();
    int rc = SLURM_SUCCESS;

    if (acting) {
        select_settle();
        runs_reap(false);
        nodes_refresh();
        request_read(&test.request, job, min_nodes);
        test.wishes = test.request.count > 0 ? asks_wishes(job) : nullptr;
        if (test.request.count == 0 && mode == SELECT_MODE_WILL_RUN)
            plans_drop(job); /* it may have asked for GPUs before an update */
    }
    if (acting && test.request.count > 0 &&
        (test.wishes || nodes_any_pooled(nodes)))
        rc = admit(&test, victims);
    else
        rc = STOCK(select_p_job_test)(job, nodes, min_nodes, max_nodes,
                                      req_nodes, mode, candidates, victims,
                                      TEST_EXTRA_ARGUMENTS());
    if (acting && rc == SLURM_SUCCESS && mode == SELECT_MODE_RUN_NOW)
        exclusive_conceal(job, nodes);
    if (acting)
        leave();
    return rc;
}

int select_p_job_begin(job_record_t *job)
{
    if (enter()) {
        starting_exclusive = exclusive_undo(job);
        starting = limits_undo() ? nullptr : job;
        leave();
        if (!starting)
            return SLURM_ERROR;
    }
    return STOCK(select_p_job_begin)(job);
}

/* Slurm also calls this for every job when it reads its state. */
int select_p_select_nodeinfo_set(job_record_t *job)
{
    if (job != starting || !enter())
        return STOCK(select_p_select_nodeinfo_set)(job);
    starting = nullptr;
    if (starting_exclusive)
        exclusive_widen(job);
    const int rc = STOCK(select_p_select_nodeinfo_set)(job);
    mask_lift();
    if (job->gres_list_alloc) {
        runs_start(job);
        plans_drop(job);
    }
    leave();
    return rc;
}

int select_p_job_expand(job_record_t *from, job_record_t *to)
{
    const int rc = STOCK(select_p_job_expand)(from, to);

    if (rc == SLURM_SUCCESS && enter()) {
        runs_adopt(to);
        leave();
    }
    return rc;
}

int select_p_job_resized(job_record_t *job, node_record_t *node)
{
    if (enter()) {
        runs_drop_node(job, (int)node->index);
        leave();
    }
    return STOCK(select_p_job_resized)(job, node);
}

int select_p_job_fini(job_record_t *job)
{
    if (enter()) {
        runs_stop(job);
        leave();
    }
    return STOCK(select_p_job_fini)(job);
}
