/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each change of a demand has a new serial, and only an answer with that serial
 * is a promise. So whatever the broker was told to give back is never used. */
#include "slurm_plugin/select/asks.h"

#include <string.h>

#include "common/net.h"
#include "common/wishes.h"
#include "slurm_plugin/select/link.h"
#include "slurm_plugin/select/nodes.h"
#include "slurm_plugin/select/plans.h"

enum {
    LAPSE_MS = 150 * 1000, /* Slurm's schedulers run every 30 and 60 s */
    REST_MS = 2000,
};

static struct petition petitions[WISH_JOBS_MAX];
static size_t count;
static json_int_t last_serial;

#define FOR_PETITIONS(p)                                                       \
    for (struct petition *p = petitions; p < petitions + count; p++)

const char *asks_wishes(const job_record_t *job)
{
    static const char name[] = WISHES_VARIABLE "=";

    for (uint32_t i = 0; i < job->spank_job_env_size; i++)
        if (xstrncmp(job->spank_job_env[i], name, strlen(name)) == 0)
            return job->spank_job_env[i] + strlen(name);
    return nullptr;
}

/* Any user can forge the text. What is no short object of texts becomes null,
 * which the broker refuses. */
static json_t *parse(const char *text)
{
    json_t *wishes = strnlen(text, WISHES_MAX + 1) <= WISHES_MAX
                         ? json_loads(text, 0, nullptr)
                         : nullptr;
    const char *name = nullptr;
    const json_t *value = nullptr;
    bool ok = json_is_object(wishes);

    json_object_foreach (wishes, name, value)
        ok &= json_is_string(value);
    if (ok)
        return wishes;
    json_decref(wishes);
    return json_null();
}

bool asks_only_widen(const char *text)
{
    json_t *wishes = parse(text);
    const char *name = nullptr;
    const json_t *value = nullptr;
    bool widen = json_is_object(wishes);

    json_object_foreach (wishes, name, value)
        widen &= wish_find(name) >= 0 && wish_options[wish_find(name)].widens;
    json_decref(wishes);
    return widen;
}

static struct petition *find(json_int_t job_id)
{
    FOR_PETITIONS (p)
        if (p->job_id == job_id)
            return p;
    return nullptr;
}

static void count_kin(uint32_t uid)
{
    int kin = 0;

    FOR_PETITIONS (p)
        kin += p->uid == uid;
    FOR_PETITIONS (p)
        if (p->uid == uid)
            p->kin = kin;
}

static void forget(struct petition *p)
{
    const uint32_t uid = p->uid;

    if (p->turn)
        link_wake_later(0);
    json_decref(p->wishes);
    json_decref(p->answer);
    xfree(p->shares);
    *p = petitions[--count];
    count_kin(uid);
}

static void withdraw(struct petition *p)
{
    link_send(json_pack("{s:s, s:I}", "op", "withdraw", "job",
                        (json_int_t)p->job_id));
    forget(p);
}

/* The next mirror wakes the scheduler, and a failed connection must not. */
void asks_clear(void)
{
    state.starved |= count > 0;
    FOR_PETITIONS (p)
        p->turn = TURN_NONE;
    while (count > 0)
        forget(petitions);
}

/* As in Slurm's queue, where a job has the place of its best partition. */
static json_int_t priority_of(const job_record_t *job)
{
    const json_int_t reserved = job->resv_id || job->resv_ptr;
    json_int_t tier = job->part_ptr ? job->part_ptr->priority_tier : 0;

    if (job->part_ptr_list)
        FOR_EACH (const part_record_t, partition, job->part_ptr_list)
            tier = MAX(tier, partition->priority_tier);
    return reserved << 48 | tier << 32 | job->priority;
}

static void send_ask(const struct petition *p, const job_record_t *job)
{
    link_send(json_pack(
        "{s:s, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o}", "op", "ask",
        "job", (json_int_t)p->job_id, "uid", (json_int_t)job->user_id, "serial",
        p->serial, "priority", p->priority, "submitted", p->submitted,
        "seconds", (json_int_t)plans_duration(job), "begins",
        (json_int_t)p->begins, "wishes", json_deep_copy(p->wishes), "demand",
        plans_describe(p->shares, p->share_count)));
}

static void rank(struct petition *p, const job_record_t *job)
{
    if (p->priority == priority_of(job))
        return;
    p->priority = priority_of(job);
    send_ask(p, job);
}

/* Whether the first has less claim to a place, were the newcomer let in. The
 * user with the most comes last, so jobs that wait for ever, for a drained or
 * an owned device, keep no other user's out. */
static bool has_less_claim(const struct petition *a, const struct petition *b,
                           const struct petition *newcomer)
{
    const int more = (a->kin + (a->uid == newcomer->uid)) -
                     (b->kin + (b->uid == newcomer->uid));

    if (more != 0)
        return more > 0;
    return a->priority != b->priority ? a->priority < b->priority
                                      : a->job_id > b->job_id;
}

/* The one to go is held or waits for something else, or has the least claim. */
static bool make_room(const job_record_t *job)
{
    struct petition newcomer = {.job_id = job->job_id,
                                .uid = job->user_id,
                                .priority = priority_of(job)};
    struct petition *last = &newcomer;

    if (count < WISH_JOBS_MAX)
        return true;
    FOR_PETITIONS (p)
        newcomer.kin += p->uid == newcomer.uid;
    FOR_PETITIONS (p) {
        const job_record_t *other = find_job_record(p->job_id);

        if (!other || !plans_job_waits(other)) {
            withdraw(p);
            return true;
        }
        if (has_less_claim(p, last, &newcomer))
            last = p;
    }
    if (last == &newcomer)
        return false;
    withdraw(last);
    return true;
}

struct petition *asks_open(const struct test *test)
{
    const job_record_t *job = test->job;
    struct petition *p = find(job->job_id);

    if (!p && !make_room(job))
        return nullptr;
    if (!p) {
        p = &petitions[count++];
        *p = (struct petition){.job_id = job->job_id,
                               .uid = job->user_id,
                               .serial = ++last_serial,
                               .priority = -1,
                               .submitted = job->details->submit_time,
                               .wishes = parse(test->wishes)};
        count_kin(p->uid);
    }
    p->tested = net_now();
    p->types = test->request.types;
    rank(p, job);
    const job_record_t *ahead =
        p->yield_to ? find_job_record(p->yield_to) : nullptr;
    if (!ahead || !plans_job_waits(ahead))
        p->yield_to = 0;
    return p;
}

bool asks_is_answered(const struct petition *p)
{
    return p->answer && json_integer_value(
                            json_object_get(p->answer, "serial")) == p->serial;
}

bool asks_is_promised(const struct petition *p)
{
    return p->firm && asks_is_answered(p) &&
           json_is_object(json_object_get(p->answer, "devices"));
}

static int compare_shares(const void *left, const void *right)
{
    const struct pool_share *a = left;
    const struct pool_share *b = right;
    const int nodes[] = {nodes_index(state.conf->ports[a->port].node),
                         nodes_index(state.conf->ports[b->port].node)};

    if (nodes[0] != nodes[1])
        return nodes[0] - nodes[1];
    return a->port != b->port ? a->port - b->port : a->type - b->type;
}

/* A copy in the order of Slurm's nodes. */
static struct pool_share *claimed_shares(void)
{
    struct pool_share *shares = xcalloc(fit.claim.count + 1, sizeof(*shares));

    for (size_t i = 0; i < fit.claim.count; i++) {
        shares[i] = fit.claim.shares[i];
        shares[i].pinned = 0;
    }
    qsort(shares, fit.claim.count, sizeof(*shares), compare_shares);
    return shares;
}

bool asks_is_claim(const struct petition *p)
{
    if (!p->share_count || p->share_count != fit.claim.count)
        return false;
    struct pool_share *shares = claimed_shares();
    const bool same =
        memcmp(shares, p->shares, p->share_count * sizeof(*shares)) == 0;
    xfree(shares);
    return same;
}

static void revise(struct petition *p, const job_record_t *job)
{
    p->serial = ++last_serial;
    p->changed = net_now();
    p->news = false;
    p->due = p->firm ? p->due : 0;
    send_ask(p, job);
}

void asks_demand(struct petition *p, const job_record_t *job, time_t begins)
{
    if (asks_is_claim(p) && p->begins == begins)
        return;
    xfree(p->shares);
    p->shares = claimed_shares();
    p->share_count = fit.claim.count;
    p->firm = !begins;
    p->begins = begins;
    revise(p, job);
}

void asks_relax(struct petition *p, const job_record_t *job)
{
    if (!p->share_count)
        return;
    p->share_count = 0;
    p->firm = false;
    p->begins = 0;
    revise(p, job);
}

void asks_accept(const struct petition *p)
{
    json_decref(fit.offer);
    fit.offer =
        json_pack("{s:I, s:O, s:O}", "offer", p->serial, "wishes", p->wishes,
                  "devices", json_object_get(p->answer, "devices"));
}

/* A task of an array has a new id by now, so the serial tells its petition. */
json_t *asks_take(void)
{
    json_t *offer = fit.offer;

    fit.offer = nullptr;
    FOR_PETITIONS (p)
        if (p->serial == json_integer_value(json_object_get(offer, "offer")))
            forget(p);
    return offer;
}

bool asks_borrows(const job_record_t *job)
{
    const char *text = asks_wishes(job);
    json_t *wishes = text ? parse(text) : nullptr;
    const bool borrows = json_object_get(wishes, wish_options[WISH_LENT].name);

    json_decref(wishes);
    return borrows;
}

json_t *asks_recall(const job_record_t *job)
{
    const char *text = asks_wishes(job);

    return text ? json_pack("{s:o}", "wishes", parse(text)) : nullptr;
}

static bool is_short_of_devices(const struct test *test)
{
    int *room = group_array();
    int64_t spare = 0;

    pool_room(state.pool, POOL_NOW, room);
    for (int group = 0; group < (int)pool_group_count(state.pool); group++)
        if (test->request.types & SLOT_BIT(group % type_count()))
            spare += MAX(room[group], 0);
    xfree(room);
    for (size_t i = 0; i < test->request.count; i++)
        if (test->request.asks[i].type != ASK_LOCAL)
            spare -= MAX(test->request.asks[i].least, 1);
    return spare < 0;
}

void asks_yield(const struct test *test)
{
    job_record_t *job = test->job;

    if (!asks_hold_devices() || !job->part_ptr || !plans_job_waits(job) ||
        !is_short_of_devices(test))
        return;
    FOR_PETITIONS (p) {
        job_record_t *other = find_job_record(p->job_id);
        uint64_t types = 0;

        for (size_t i = 0; p->firm && i < p->share_count; i++)
            types |= SLOT_BIT(p->shares[i].type);
        if (!(types & test->request.types) || p->yield_to || !other ||
            other == job || !other->part_ptr ||
            !plans_go_before(job, job->part_ptr, job->priority, other))
            continue;
        p->yield_to = job->job_id;
        asks_relax(p, other);
    }
}

void asks_keep_turn(struct petition *p, enum turn turn)
{
    if (!asks_is_answered(p) && p->turn != TURN_NOW)
        p->turn = turn;
}

static bool has_turn_before(const struct petition *p, job_record_t *job)
{
    job_record_t *ahead = p->turn ? find_job_record(p->job_id) : nullptr;

    return ahead && ahead != job && ahead->part_ptr && plans_job_waits(ahead) &&
           plans_go_before(ahead, ahead->part_ptr, ahead->priority, job);
}

static bool claim_has(uint64_t types)
{
    for (size_t i = 0; i < fit.claim.count; i++)
        if (types & SLOT_BIT(fit.claim.shares[i].type))
            return true;
    return false;
}

static bool claim_leaves(const int *wanted)
{
    int *room = group_array();
    int *need = group_array();
    bool leaves = true;

    pool_room(state.pool, POOL_NOW, room);
    search_need(need);
    for (size_t group = 0; group < pool_group_count(state.pool); group++)
        leaves &= !need[group] || !wanted[group] ||
                  need[group] + wanted[group] <= room[group];
    xfree(room);
    xfree(need);
    return leaves;
}

/* No answer is complete while backfill has Slurm's locks, so a turn that it has
 * found holds back no more than it must. A heterogeneous job is let go, since
 * Slurm would requeue the components that have started. */
bool asks_hold_back(const struct test *test)
{
    int *wanted = nullptr;
    bool held = false;

    FOR_PETITIONS (p) {
        if (!p->turn || test->job->het_job_id || !claim_has(p->types) ||
            !has_turn_before(p, test->job))
            continue;
        held |= p->turn == TURN_NOW || (p->turn == TURN_BUSY && fit.offer);
        if (p->turn != TURN_IDLE || fit.offer)
            continue;
        wanted = wanted ? wanted : group_array();
        for (const struct pool_share *share = p->shares;
             share < p->shares + p->share_count; share++)
            wanted[pool_group(state.pool, share->port, share->type)] +=
                share->count;
    }
    held = held || (wanted && !claim_leaves(wanted));
    xfree(wanted);
    return held;
}

/* A job that Slurm would not start after all, for a limit say, rests: or else
 * its offers would keep the scheduler running. Priorities are read here too,
 * as Slurm does not test a job that has fallen behind a blocked one. */
void asks_reap(void)
{
    for (size_t i = count; i-- > 0;) {
        struct petition *p = &petitions[i];
        const job_record_t *job = find_job_record(p->job_id);

        if (!job || !IS_JOB_PENDING(job)) {
            withdraw(p);
            continue;
        }
        rank(p, job);
        if (asks_is_answered(p))
            p->turn = TURN_NONE;
        if (p->share_count &&
            (!plans_job_waits(job) ||
             (asks_is_promised(p) && p->tested + LAPSE_MS < net_now()))) {
            asks_relax(p, job);
            p->rest = net_now() + REST_MS;
        }
    }
}

bool asks_hear(json_t *offer)
{
    struct petition *p =
        find(json_integer_value(json_object_get(offer, "job")));

    if (!p || json_integer_value(json_object_get(offer, "serial")) != p->serial)
        return false;
    const bool news = !json_equal(json_object_get(offer, "supply"),
                                  json_object_get(p->answer, "supply"));
    const bool missed = p->missed;

    json_decref(p->answer);
    p->answer = json_incref(offer);
    p->news |= news;
    p->missed = false;
    return news || missed || p->turn || asks_is_promised(p) ||
           json_object_get(offer, "never");
}

bool asks_hold_devices(void)
{
    FOR_PETITIONS (p)
        if (p->firm)
            return true;
    return false;
}
