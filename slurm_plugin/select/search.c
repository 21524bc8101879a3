/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The stock plugin chooses freely first, so a pool with room changes nothing.
 * If the pool cannot back the choice, slots are hidden and it chooses again:
 * first each node shows only what it could get alone, then the devices that ran
 * out are shown only where the last choice put them. */
#include "slurm_plugin/select/search.h"

#include <string.h>

#include "slurm_plugin/select/link.h"
#include "slurm_plugin/select/mask.h"
#include "slurm_plugin/select/nodes.h"
#include "slurm_plugin/select/runs.h"
#include "slurm_plugin/stock.h"

enum {
    ROUNDS_MAX = 8
};

struct fit fit;

struct search {
    const struct test *test;
    const struct budget *budget;
    bitstr_t *open;   /* the nodes still worth asking about */
    uint64_t *hidden; /* by node index */
};

void search_reset(void)
{
    xfree(fit.claim.room);
    xfree(fit.claim.shares);
    fit.claim = (struct pool_claim){
        .room = group_array(),
        .shares = xcalloc(state.conf->port_count * state.conf->type_count + 1,
                          sizeof(*fit.claim.shares))};
}

static const uint64_t *lasting; /* of the claim's budget */

static void start_claim(const struct budget *budget)
{
    const int *room = budget->room;

    lasting = budget->lasting;
    fit.claim.view = budget->view;
    fit.claim.count = 0;
    fit.claim.own = budget->own;
    memcpy(fit.claim.room, room, pool_group_count(state.pool) * sizeof(*room));
}

/* Shards fit on a GPU that other jobs hold at no cost to the pool. */
static uint64_t free_of_charge(const struct test *test, int node)
{
    if (!test->request.shared || fit.claim.view == POOL_EVER)
        return 0;
    return lasting ? lasting[node] : pool_held(state.pool, node);
}

static uint64_t chargeable(const struct search *s, int index, int type)
{
    const struct layout *layout = nodes_layout(index);

    return layout->types[type] & ~s->hidden[index] &
           ~free_of_charge(s->test, layout->node);
}

/* How many more of the node's visible slots of a type the claim could back. */
static int offer(const struct search *s, int index, int type)
{
    struct pool_share shares[CONF_FABRICS_PER_NODE_MAX];
    struct pool_claim trial = {.view = fit.claim.view,
                               .room = fit.claim.room,
                               .shares = shares,
                               .own = fit.claim.own};
    const int count = pool_take(state.pool, &trial, nodes_layout(index)->node,
                                type, slot_count(chargeable(s, index, type)));

    pool_claim_reset(state.pool, &trial);
    return count;
}

static bool serves(const struct ask *ask, int type)
{
    return ask->type == type || (ask->type == ASK_ANY &&
                                 ask->class == state.conf->types[type].class);
}

static bool may_be_local(const struct search *s, const struct ask *ask)
{
    return s->budget->kind.local || ask->class != s->test->request.lead;
}

static int local_supply(const struct search *s, const struct ask *ask,
                        const struct layout *layout)
{
    if (!may_be_local(s, ask))
        return 0;
    if (ask->type < 0)
        return layout->local[ask->class].count;
    return layout->node < 0 ? (int)layout->types[ask->type] : 0;
}

/* Adds to *pooled and *local what one node could give an ask, and returns
 * whether that is enough for it to be one of the job's nodes. */
static bool node_supply(const struct search *s, const struct ask *ask,
                        int index, int *pooled, int *local)
{
    const struct layout *layout = nodes_layout(index);
    const int own = local_supply(s, ask, layout);
    int slots = 0;

    for (int type = 0; layout->node >= 0 && type < type_count(); type++)
        if (serves(ask, type))
            slots += offer(s, index, type) +
                     slot_count(layout->types[type] & ~s->hidden[index] &
                                free_of_charge(s->test, layout->node));
    if (own + slots < MAX(ask->node_least, 1))
        return false;
    *pooled += slots;
    *local += own;
    return true;
}

static int pool_supply(const struct search *s, const struct ask *ask)
{
    int64_t supply = 0;

    for (size_t group = 0; group < pool_group_count(state.pool); group++) {
        const int type = (int)(group % (size_t)type_count());

        if ((s->budget->kind.types & SLOT_BIT(type)) && serves(ask, type))
            supply += MAX(s->budget->room[group], 0) +
                      pool_pinned(state.pool, (int)group);
    }
    for (size_t i = 0; s->budget->own && i < own_count(); i++)
        supply += s->budget->own[i];
    return (int)MIN(supply, POOL_UNBOUNDED);
}

static bool has_only_pool(const struct search *s, const struct ask *ask)
{
    return !may_be_local(s, ask) || !nodes_have_local(ask->class);
}

/* Closes the nodes that cannot serve the job. False if the rest cannot either,
 * which saves a call of the stock plugin. */
static bool rule_out(struct search *s)
{
    const struct test *test = s->test;
    bitstr_t *required = test->job->details->req_node_bitmap;

    start_claim(s->budget);
    for (size_t i = 0; i < test->request.count; i++) {
        const struct ask *ask = &test->request.asks[i];
        const int room = pool_supply(s, ask);
        int pooled = 0;
        int local = 0;

        if (has_only_pool(s, ask) && room < ask->least)
            return false;
        FOR_NODES (index, s->open)
            if (!node_supply(s, ask, index, &pooled, &local))
                bit_clear(s->open, index);
        if (local + MIN(pooled, room) < ask->least)
            return false;
    }
    return bit_set_count(s->open) >= (int)MAX(test->min_nodes, 1) &&
           (!required || bit_super_set(required, s->open));
}

static void hide_other_kinds(struct search *s)
{
    const struct kind *kind = &s->budget->kind;

    FOR_NODES (index, s->open) {
        const struct layout *layout = nodes_layout(index);

        if (!layout->registered && s->budget->view != POOL_EVER) {
            bit_clear(s->open, index);
            link_wake_later(1);
        }
        if (layout->node < 0)
            continue;
        s->hidden[index] =
            kind->local ? 0 : layout->local[s->test->request.lead].slots;
        for (int type = 0; type < type_count(); type++)
            if (!(kind->types & SLOT_BIT(type)))
                s->hidden[index] |= layout->types[type];
    }
}

/* Hides all but `count` slots of a type: those just chosen stay first, then
 * those that are free. */
static void keep_only(struct search *s, int index, int type, int count)
{
    const uint64_t slots = chargeable(s, index, type);

    if (slot_count(slots) <= count)
        return;
    const uint64_t chosen = bit_test(fit.nodes, index)
                                ? request_chosen(&s->test->request, index)
                                : 0;
    const uint64_t tiers[] = {chosen, count ? ~mask_allocated(index) : 0,
                              UINT64_MAX};
    uint64_t kept = 0;

    for (size_t i = 0; i < sizeof(tiers) / sizeof(*tiers); i++)
        FOR_SLOTS (slot, slots & tiers[i] & ~kept)
            if (slot_count(kept) < count)
                kept |= SLOT_BIT(slot);
    s->hidden[index] |= slots & ~kept;
}

static int most_per_node(const struct request *request, int type)
{
    for (size_t i = 0; !request->untyped && i < request->count; i++)
        if (request->asks[i].type == type &&
            request->asks[i].gres->gres_per_node)
            return MAX(request->asks[i].per_node, 1);
    return SLOT_MAX;
}

/* Each node shows what it could get if it were the job's only one. */
static void cap_each_node(struct search *s)
{
    start_claim(s->budget);
    FOR_NODES (index, s->open) {
        const int node = nodes_layout(index)->node;

        for (int type = 0; node >= 0 && type < type_count(); type++) {
            const int wanted = MIN(slot_count(chargeable(s, index, type)),
                                   most_per_node(&s->test->request, type));

            keep_only(s, index, type,
                      pool_take(state.pool, &fit.claim, node, type, wanted));
        }
        pool_claim_reset(state.pool, &fit.claim);
    }
}

static int claimed(int node, int type)
{
    int count = 0;

    for (size_t i = 0; i < fit.claim.count; i++)
        if (fit.claim.shares[i].type == type &&
            state.conf->ports[fit.claim.shares[i].port].node == node)
            count += fit.claim.shares[i].count;
    return count;
}

/* Each node shows its part of the last claim, and what is left of the room. */
static void cap_to_claim(struct search *s)
{
    FOR_NODES (index, s->open) {
        const int node = nodes_layout(index)->node;

        for (int type = 0; node >= 0 && type < type_count(); type++)
            keep_only(s, index, type,
                      offer(s, index, type) + (bit_test(fit.nodes, index)
                                                   ? claimed(node, type)
                                                   : 0));
    }
}

/* The stock plugin names no GPUs when it tests whether a job can ever run. */
static bool claim_estimate(const struct test *test, uint64_t types, int index)
{
    const struct layout *layout = nodes_layout(index);
    bool backed = true;

    for (size_t i = 0; i < test->request.count; i++) {
        const struct ask *ask = &test->request.asks[i];
        int missing = MAX(ask->node_least, 1);

        missing -= ask->type < 0 ? layout->local[ask->class].count : 0;
        for (int type = 0; missing > 0 && type < type_count(); type++)
            if (serves(ask, type) && (types & SLOT_BIT(type)))
                missing -=
                    pool_take(state.pool, &fit.claim, layout->node, type,
                              MIN(missing, slot_count(layout->types[type])));
        backed &= missing <= 0;
    }
    return backed;
}

static bool claim_chosen(const struct test *test, int index)
{
    nodes_reread(index);
    const struct layout *layout = nodes_layout(index);
    const uint64_t chosen = request_chosen(&test->request, index) &
                            ~free_of_charge(test, layout->node);
    bool backed = true;

    for (int type = 0; type < type_count(); type++) {
        const int count = slot_count(chosen & layout->types[type]);

        backed &= pool_take(state.pool, &fit.claim, layout->node, type,
                            count) == count;
    }
    return backed;
}

/* Nodes on one fabric go first: they have no choice. */
static bool claim(const struct test *test, const struct budget *budget)
{
    bool backed = true;

    start_claim(budget);
    for (int several = 0; several <= 1; several++) {
        FOR_NODES (index, fit.nodes) {
            const int node = nodes_layout(index)->node;

            if (node < 0 || (state.conf->nodes[node].port_count > 1) != several)
                continue;
            backed &= budget->view == POOL_EVER
                          ? claim_estimate(test, test->request.types, index)
                          : claim_chosen(test, index);
        }
    }
    return backed;
}

bool search_recheck(const struct test *test, const struct budget *budget)
{
    return claim(test, budget);
}

void search_need(int *need)
{
    for (size_t i = 0; i < fit.claim.count; i++) {
        const struct pool_share *share = &fit.claim.shares[i];

        need[pool_group(state.pool, share->port, share->type)] +=
            share->count - share->pinned;
    }
}

void search_discard(const struct test *test)
{
    free_job_resources(&test->job->job_resrcs);
    FREE_NULL_LIST(fit.victims);
}

/* Makes *copy equal to the nodes, in the memory that it has if that fits. */
static void recopy(bitstr_t **copy, bitstr_t *nodes)
{
    if (*copy && bit_size(*copy) == bit_size(nodes)) {
        bit_copybits(*copy, nodes);
        return;
    }
    FREE_NULL_BITMAP(*copy);
    *copy = bit_copy(nodes);
}

/* A shard must not land on a device that was chosen for other wishes. */
static void hide_from_shards(struct search *s)
{
    for (const struct run *run = runs_first(); run; run = run->next)
        for (size_t i = 0;
             (run->offer || s->budget->own) && i < run->part_count; i++) {
            const int index = nodes_index(run->parts[i].node);

            if (index >= 0)
                s->hidden[index] |= run->parts[i].slots;
        }
}

static bool ask_stock(const struct search *s)
{
    const struct test *t = s->test;

    FREE_NULL_LIST(fit.victims);
    recopy(&fit.nodes, s->open);
    FOR_NODES (index, s->open)
        mask_hide(index, s->hidden[index]);
    const int rc = STOCK(select_p_job_test)(
        t->job, fit.nodes, t->min_nodes, t->max_nodes, t->req_nodes, t->mode,
        t->candidates, &fit.victims, TEST_EXTRA_ARGUMENTS(t->extra.));
    mask_lift();
    if (rc != SLURM_SUCCESS)
        fit.refusal = rc;
    return rc == SLURM_SUCCESS;
}

static bool narrow_down(struct search *s)
{
    const struct budget *budget = s->budget;

    for (int round = 0; round < ROUNDS_MAX; round++) {
        if (!rule_out(s) || !ask_stock(s))
            return false;
        if (claim(s->test, budget))
            return true;
        search_discard(s->test);
        if (round == 0)
            cap_each_node(s);
        else
            cap_to_claim(s);
    }
    /* A job that may be able to run waits, and is not refused. */
    return budget->view == POOL_EVER;
}

bool search(const struct test *test, const struct budget *budget,
            bitstr_t *among)
{
    static struct search s;

    s.hidden = scratch(s.hidden, (size_t)node_record_count, sizeof(*s.hidden));
    recopy(&s.open, among);
    s.test = test;
    s.budget = budget;
    fit.refusal = SLURM_ERROR;
    fit.epoch = state.epoch;
    json_decref(fit.offer);
    fit.offer = nullptr;
    hide_other_kinds(&s);
    if (test->request.shared && budget->view != POOL_EVER)
        hide_from_shards(&s);
    return narrow_down(&s);
}
