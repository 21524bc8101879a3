/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Steering chooses only among nodes of the weight that Slurm would use, and
 * only where nothing else has a say: no list of nodes, no switch topology for
 * a job of several nodes, no wish to spread jobs. */
#include "slurm_plugin/select/steer.h"

#include "slurm_plugin/select/nodes.h"

enum {
    TRIES_MAX = 3
};

static bool may_steer(const struct test *test, const struct budget *budget)
{
    const job_record_t *job = test->job;
    const char *topology = slurm_conf.topology_plugin;
    const bool flat = !topology || xstrstr(topology, "none") ||
                      xstrstr(topology, "default") || xstrstr(topology, "flat");

    return state.conf->broker.steering == CONF_ON && budget->kind.types &&
           !job->details->req_node_bitmap && !controller_spreads_jobs(job) &&
           (flat || test->req_nodes == 1);
}

static uint64_t weight_of(int index)
{
    return node_record_table_ptr[index]->sched_weight;
}

static int need_per_node(const struct test *test)
{
    const int nodes = (int)MAX(test->req_nodes, 1);
    int need = 0;

    for (size_t i = 0; i < test->request.count; i++) {
        const struct ask *ask = &test->request.asks[i];

        need += MAX(ask->node_least, (ask->least + nodes - 1) / nodes);
    }
    return MIN(MAX(need, 1), SLOT_MAX);
}

static int warmth(const struct test *test, const struct budget *budget,
                  int index)
{
    const int node = nodes_layout(index)->node;
    int warm = 0;

    if (node < 0)
        return 0;
    /* Another shard on a GPU in use moves nothing either. */
    if (test->request.shared)
        warm = slot_count(pool_held(state.pool, node));
    FOR_SLOTS (type, budget->kind.types)
        warm += pool_warm(state.pool, node, type);
    return warm;
}

/* Tries the nodes with all the devices that the job needs, then the next best.
 */
static bool try_warm(const struct test *test, const struct budget *budget,
                     uint64_t weight, bool *searched)
{
    const int need = need_per_node(test);
    int *warm = xcalloc((size_t)node_record_count + 1, sizeof(*warm));
    bitstr_t *among = bit_alloc(node_record_count);
    int with[SLOT_MAX + 1] = {};
    uint32_t count = 0;
    bool found = false;

    FOR_NODES (index, test->nodes)
        if (weight_of(index) == weight)
            with[warm[index] = MIN(warmth(test, budget, index), need)]++;
    for (int least = need, tries = 0; least > 0 && !found && tries < TRIES_MAX;
         least--) {
        count += (uint32_t)with[least];
        if (!with[least] || count < test->req_nodes)
            continue;
        FOR_NODES (index, test->nodes)
            if (warm[index] >= least)
                bit_set(among, index);
        tries++;
        *searched = true;
        /* Any other number of nodes might not be the one Slurm would choose. */
        found = search(test, budget, among) &&
                (uint32_t)bit_set_count(fit.nodes) == test->req_nodes;
    }
    FREE_NULL_BITMAP(among);
    xfree(warm);
    return found;
}

static void weigh(bitstr_t *nodes, uint64_t *lowest, uint64_t *highest)
{
    *lowest = UINT64_MAX;
    *highest = 0;
    FOR_NODES (index, nodes) {
        *lowest = MIN(*lowest, weight_of(index));
        *highest = MAX(*highest, weight_of(index));
    }
}

bool steer_search(const struct test *test, const struct budget *budget)
{
    uint64_t first = 0;
    uint64_t lowest = 0;
    uint64_t highest = 0;
    bool searched = false;

    if (!may_steer(test, budget))
        return search(test, budget, test->nodes);
    /* A job that had no room probably has none still, and one search tells. */
    if (test->job->state_reason == WAIT_RESOURCES &&
        !search(test, budget, test->nodes))
        return false;
    weigh(test->nodes, &first, &highest);
    if (try_warm(test, budget, first, &searched))
        return true;
    if (!search(test, budget, test->nodes))
        return false;
    weigh(fit.nodes, &lowest, &highest);
    if (lowest == first || lowest != highest)
        return true;
    searched = false;
    return try_warm(test, budget, lowest, &searched) || !searched ||
           search(test, budget, test->nodes);
}
