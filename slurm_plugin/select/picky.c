/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A job with wishes starts only on the broker's promise, and on exactly the
 * demand that was promised. Until then, each test chooses nodes from the supply
 * that the broker last described, asks for that, and fails without waiting.
 * It keeps its turn meanwhile: see asks_hold_back().
 *
 * Devices are set aside only for a job whose nodes are in sight, and only if no
 * job ahead of it has planned on them. Any other job plans by counts. */
#include "slurm_plugin/select/picky.h"

#include <string.h>

#include "common/net.h"
#include "slurm_plugin/select/asks.h"
#include "slurm_plugin/select/limits.h"
#include "slurm_plugin/select/link.h"
#include "slurm_plugin/select/nodes.h"
#include "slurm_plugin/select/plans.h"
#include "slurm_plugin/select/steer.h"

enum {
    STEADY_MS = 1000, /* before a demand changes, unless the supply has */
    TRIES_MAX = 8,    /* of single groups */
};

/* Which of the matching devices a search may use. */
enum reach {
    REACH_IDLE, /* that no job ahead has planned on */
    REACH_BUSY, /* the same, once their jobs have ended */
    REACH_ALL,  /* which sets none aside */
};

struct quest {
    const struct test *test;
    struct petition *petition;
    struct outlook outlook;
    int *room, *own;
    struct blocked blocked;
};

/* One entry of the supply. */
struct source {
    int type, group;
    int port; /* -1 if any can have its devices */
    int idle, all, uncounted;
};

static int count_of(const json_t *entry, const char *key)
{
    const json_int_t count = json_integer_value(json_object_get(entry, key));

    return (int)MIN(MAX(count, 0), POOL_UNBOUNDED);
}

static const char *text_of(const json_t *entry, const char *key)
{
    return json_string_value(json_object_get(entry, key));
}

static const json_t *supply_of(const struct quest *q)
{
    return json_object_get(q->petition->answer, "supply");
}

static bool read_source(const struct quest *q, size_t index, struct source *s)
{
    const json_t *entry = json_array_get(supply_of(q), index);
    const int fabric = conf_find_fabric(state.conf, text_of(entry, "fabric"));
    const char *node = text_of(entry, "node");

    s->type = conf_find_type(state.conf, text_of(entry, "type"));
    s->group = fabric * type_count() + s->type;
    s->port =
        conf_find_port(state.conf, conf_find_node(state.conf, node), fabric);
    s->idle = count_of(entry, "idle");
    s->all = count_of(entry, "all");
    s->uncounted = count_of(entry, "uncounted");
    return fabric >= 0 && s->type >= 0 && (!node || s->port >= 0) &&
           (q->test->request.types & SLOT_BIT(s->type));
}

static bool is_planned_on(const struct quest *q, int group)
{
    const struct timeline *timeline = &q->outlook.timeline;

    for (size_t i = 0; i < timeline->event_count; i++)
        if (timeline->events[i].group == group &&
            timeline->events[i].change < 0)
            return true;
    return false;
}

static int within_reach(const struct quest *q, const struct source *s,
                        enum reach reach)
{
    const bool planned = is_planned_on(q, s->group);

    if (reach == REACH_IDLE && planned && s->port < 0)
        return MIN(s->idle, MAX(q->outlook.now[s->group] + s->uncounted, 0));
    if (reach == REACH_IDLE)
        return s->idle;
    return reach == REACH_BUSY && (planned || q->petition->yield_to) ? 0
                                                                     : s->all;
}

static struct budget empty_budget(const struct quest *q, enum pool_view view)
{
    memset(q->room, 0, pool_group_count(state.pool) * sizeof(int));
    memset(q->own, 0, own_count() * sizeof(int));
    return (struct budget){.view = view, .room = q->room, .own = q->own};
}

/* Searches one group, or else some types. Without `blocked`, limits do not
 * count. */
static bool search_sources(struct quest *q, enum reach reach, int group,
                           uint64_t types, struct blocked *blocked)
{
    struct budget budget =
        empty_budget(q, reach == REACH_IDLE ? POOL_NOW : POOL_LATER);
    const struct test *test = q->test;
    struct source s;

    for (size_t i = 0; i < json_array_size(supply_of(q)); i++) {
        if (!read_source(q, i, &s) || !(types & SLOT_BIT(s.type)) ||
            (group >= 0 && s.group != group))
            continue;
        const int count = within_reach(q, &s, reach);
        *(s.port < 0 ? &q->room[s.group]
                     : &q->own[s.port * type_count() + s.type]) = count;
        budget.kind.types |= count > 0 ? SLOT_BIT(s.type) : 0;
    }
    if (!budget.kind.types ||
        !(test->mode == SELECT_MODE_RUN_NOW && !test->candidates
              ? steer_search(test, &budget)
              : search(test, &budget, test->nodes)))
        return false;
    return !blocked || limits_allow(test, budget.kind, blocked);
}

static bool try_sources(struct quest *q, enum reach reach, int group,
                        uint64_t types)
{
    return search_sources(q, reach, group, types, &q->blocked);
}

/* The supply comes best first. A mixture of types is the last resort. */
static bool try_reach(struct quest *q, enum reach reach)
{
    const struct request *request = &q->test->request;
    const uint64_t others = request->types & ~request->lead_types;
    const size_t count =
        request->lead_count == 1 ? json_array_size(supply_of(q)) : 0;
    uint64_t tried = 0;
    struct source s;
    int tries = 0;

    for (size_t i = 0; state.conf->fabric_count > 1 && !others && i < count;
         i++)
        if (read_source(q, i, &s) && within_reach(q, &s, reach) > 0 &&
            tries++ < TRIES_MAX && try_sources(q, reach, s.group, UINT64_MAX))
            return true;
    for (size_t i = 0; i < count; i++) {
        if (!read_source(q, i, &s) || ((tried | others) & SLOT_BIT(s.type)))
            continue;
        tried |= SLOT_BIT(s.type);
        if (try_sources(q, reach, -1, SLOT_BIT(s.type) | others))
            return true;
    }
    return slot_count(tried) != 1 && try_sources(q, reach, -1, UINT64_MAX);
}

/* Whether the stock plugin can still choose just what has been asked for. A
 * demand that a limit has come to forbid is given up. */
static bool try_demand(struct quest *q, enum pool_view view)
{
    struct petition *p = q->petition;
    struct budget budget = empty_budget(q, view);
    bitstr_t *among = bit_alloc(node_record_count);

    for (size_t i = 0; i < p->share_count; i++) {
        const struct pool_share *share = &p->shares[i];
        const int index = nodes_index(state.conf->ports[share->port].node);

        q->own[share->port * type_count() + share->type] = share->count;
        budget.kind.types |= SLOT_BIT(share->type);
        if (index >= 0 && bit_test(q->test->nodes, index))
            bit_set(among, index);
    }
    const bool found = search(q->test, &budget, among) && asks_is_claim(p);
    FREE_NULL_BITMAP(among);
    if (!found || limits_allow(q->test, budget.kind, &q->blocked))
        return found;
    asks_relax(p, q->test->job);
    return false;
}

/* Tests in different partitions may disagree, and must not do so in a loop. */
static bool may_demand(const struct petition *p)
{
    return asks_is_answered(p) && p->rest <= net_now() &&
           (!p->firm || p->news || asks_is_promised(p) ||
            p->changed + STEADY_MS <= net_now());
}

/* A job that only moves its demand between nodes has had its turn. Were Slurm's
 * cycles STEADY_MS apart, it could otherwise take one in each of them. */
static bool demand_now(struct quest *q)
{
    struct petition *p = q->petition;
    const bool idle = try_reach(q, REACH_IDLE);

    if (!idle && (asks_is_promised(p) || !try_reach(q, REACH_BUSY)))
        return false;
    const bool turn = !p->firm || asks_is_promised(p) || (idle && p->news);
    asks_demand(p, q->test->job, 0);
    if (turn)
        asks_keep_turn(p, TURN_NOW);
    return true;
}

static bool start_now(struct quest *q)
{
    struct petition *p = q->petition;
    const struct test *test = q->test;

    if (asks_is_promised(p) && try_demand(q, POOL_NOW)) {
        if (limits_allow(test, (struct kind){}, &(struct blocked){})) {
            asks_accept(p);
            return true;
        }
        /* Another job has used up the limit since this one asked. */
        asks_relax(p, test->job);
        p->missed = true;
    }
    if (!(may_demand(p) && demand_now(q)) && q->blocked.type >= 0 &&
        search_sources(q, REACH_ALL, -1, q->blocked.kind.types, nullptr)) {
        /* Slurm gives the limit as the reason, and the job does not start. */
        limits_blame(test, q->blocked.type);
        link_settle_soon();
        return true;
    }
    if (p->rest > net_now())
        link_wake_later(1);
    search_discard(test);
    state.starved = true;
    return false;
}

static time_t nodes_free_at(const struct test *test)
{
    return MAX(test->job->start_time, TEST_NOT_BEFORE(&test->extra));
}

/* Its plan holds no devices by count if the broker holds them by name. */
static void plan(struct quest *q, time_t start, bool firm)
{
    job_record_t *job = q->test->job;
    struct petition *p = q->petition;
    int *need = group_array();

    if (!firm) {
        search_need(need);
        const time_t fits = timeline_fit(&q->outlook.timeline, start,
                                         plans_duration(job), need);
        if (fits == TIMELINE_NEVER)
            memset(need, 0, pool_group_count(state.pool) * sizeof(*need));
        else
            start = fits;
    }
    if (may_demand(p) || !firm)
        asks_demand(p, job, firm ? 0 : start);
    job->start_time = start;
    plans_record(job, &q->outlook, need);
    xfree(need);
    state.starved = true;
}

static bool start_some_time(struct quest *q)
{
    const struct test *test = q->test;
    struct petition *p = q->petition;
    const time_t now = time(nullptr);
    const time_t expected =
        (time_t)json_integer_value(json_object_get(p->answer, "expected"));

    if (asks_is_promised(p) && try_demand(q, POOL_NOW) &&
        nodes_free_at(test) <= now) {
        test->job->start_time = now;
        return true;
    }
    if (test->job->bit_flags & TEST_NOW_ONLY)
        return false;
    const bool idle = try_reach(q, REACH_IDLE);
    const bool unclaimed = idle || try_reach(q, REACH_BUSY);
    if (!unclaimed && !try_reach(q, REACH_ALL))
        return false;
    p->due = p->firm ? MAX(p->due, expected) : 0;
    const bool firm =
        unclaimed && nodes_free_at(test) <= MAX(now, p->due) + NEAR_SECONDS;
    const bool turn = firm && !p->firm && nodes_free_at(test) <= now;
    plan(q, MAX(MAX(nodes_free_at(test), now + 1), idle ? 0 : expected), firm);
    if (turn && p->firm)
        asks_keep_turn(p, idle ? TURN_IDLE : TURN_BUSY);
    return true;
}

static bool pursue(const struct test *test, struct petition *p)
{
    struct quest q = {.test = test, .petition = p, .blocked.type = -1};
    const time_t before = test->job->start_time;

    q.room = group_array();
    q.own = xcalloc(own_count() + 1, sizeof(int));
    plans_outlook(&q.outlook, test->job, test->mode == SELECT_MODE_WILL_RUN);
    const bool found =
        test->mode == SELECT_MODE_RUN_NOW ? start_now(&q) : start_some_time(&q);
    if (!found && test->mode == SELECT_MODE_WILL_RUN) {
        test->job->start_time = before;
        plans_give_up(test->job);
    }
    plans_outlook_free(&q.outlook);
    fit.claim.own = nullptr;
    xfree(q.room);
    xfree(q.own);
    return found;
}

/* Slurm holds the job, and its comment says why. */
static bool is_hopeless(job_record_t *job, const struct petition *p)
{
    const char *never = p ? text_of(p->answer, "never") : nullptr;

    if (!never)
        return false;
    xfree(job->system_comment);
    job->system_comment = xstrdup_printf("hotgres: %.400s", never);
    for (char *c = job->system_comment; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = ' ';
    return true;
}

bool picky_admit(const struct test *test,
                 bool (*by_counts)(const struct test *test))
{
    job_record_t *job = test->job;
    const bool starts = test->mode == SELECT_MODE_RUN_NOW;
    const bool widens = asks_only_widen(test->wishes);
    const bool planning =
        test->mode == SELECT_MODE_WILL_RUN && (job->bit_flags & BACKFILL_TEST);

    if (widens && (starts || planning) && by_counts(test) &&
        (starts || job->start_time <= time(nullptr)))
        return true;
    struct petition *p = asks_open(test);
    fit.refusal = SLURM_ERROR;
    state.starved = true;
    if (is_hopeless(job, p))
        return false;
    if (!starts && !planning)
        return by_counts(test);
    if (p && asks_is_answered(p))
        return pursue(test, p) || (widens && planning && by_counts(test));
    if (p)
        p->missed = true;
    if (p && starts && (!p->firm || p->turn))
        asks_keep_turn(p, TURN_NOW);
    /* Without a place it cannot start, so a plan would keep devices idle. */
    if (!p && planning && !widens) {
        plans_give_up(job);
        return false;
    }
    if (starts || !by_counts(test))
        return false;
    /* Until the broker answers, it keeps its place by counts. */
    job->start_time = MAX(job->start_time, time(nullptr) + 1);
    return true;
}
