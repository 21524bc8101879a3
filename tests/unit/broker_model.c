/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Seeded schedules of jobs, faults and crashes. The world checks safety at each
 * step; afterwards the faults end, and the whole pool must serve again.
 *
 * MODEL_FIRST and MODEL_COUNT choose the seeds, and WORLD_TRACE=1 prints what
 * the broker hears, says and saves. */
#include "tests/unit/world.h"

enum {
    UNITS = 5,
    LIMIT = 3,
    SLOTS = 4,
    STEPS = 600,
    JOBS_MAX = 64,
    SCHEDULES = 1000,
};

static GRand *dice;
static int job_count;
static unsigned job_slots[JOBS_MAX][NODES];

/* Jobs with this wish must get even units. One of them waits at a time. */
static const char wish[] = "substr(name, 4) % 2 == 0";
static bool job_is_picky[JOBS_MAX];
static struct {
    int job, node, count;
} picky;
static int picky_grants;

static int roll(int sides)
{
    return g_rand_int_range(dice, 0, sides);
}

static struct link *any_link(void)
{
    const int i = roll(NODES + 2);

    return i < NODES    ? &world.nodes[i].link
           : i == NODES ? &world.controller
                        : &world.client;
}

static struct call *any_call(void)
{
    return world.calls->len ? world.calls->pdata[roll((int)world.calls->len)]
                            : nullptr;
}

static void exchange(void)
{
    struct link *link = any_link();

    for (int n = roll(4); n >= 0; n--)
        (roll(2) ? link_deliver : link_take)(link);
}

static void advance_call(void)
{
    struct call *call = any_call();

    if (call)
        call_advance(call);
}

static void fail_call(void)
{
    struct call *call = any_call();

    if (call)
        call_fail(call, roll(2) ? FABRIC_ERROR_DOWN : FABRIC_ERROR_REFUSED);
}

static void pass_time(void)
{
    world_wait(roll(8) ? roll(200) : roll(ATTACH_TIMEOUT / 2));
}

static void run_smoothly(void)
{
    world_run(roll(300));
}

/* Like slurmctld, it asks for no more than the pool and its hosts can hold. */
static void start_job(void)
{
    unsigned taken[NODES] = {};
    unsigned *slots = job_slots[job_count];
    const bool shares = roll(5) == 0;
    int total = 0;

    for (int job = 0; job < job_count; job++)
        for (int n = 0; n < NODES; n++)
            taken[n] |= job_slots[job][n];
    for (int n = 0; n < NODES; n++) {
        slots[n] = roll(2) ? roll(1 << SLOTS) : 0;
        slots[n] &= roll(1 << SLOTS);
        slots[n] &= shares ? ~0U : ~taken[n];
        const int held = __builtin_popcount(taken[n] | slots[n]);
        total += held > LIMIT ? UNITS + 1 : held;
    }
    if (total > UNITS || job_count == JOBS_MAX - 2)
        return;
    slurm_start(job_count, slots[0], slots[1], slots[2]);
    job_count++;
}

static void ask_or_withdraw(void)
{
    if (picky.count && roll(3) == 0) {
        link_say(&world.controller,
                 json_of("{'op': 'withdraw', 'job': %d}", picky.job));
        picky.count = 0;
    } else if (job_count < JOBS_MAX - 2) {
        picky.job = picky.count ? picky.job : job_count++;
        memset(job_slots[picky.job], 0, sizeof(job_slots[picky.job]));
        picky.node = roll(NODES);
        picky.count = 1 + roll(2);
        slurm_ask(picky.job, wish, picky.node, picky.count);
    }
}

static void start_picky_job(void)
{
    unsigned taken = 0;
    unsigned slots = 0;

    for (int job = 0; job < job_count; job++)
        taken |= job_slots[job][picky.node];
    if (!picky.count || !slurm_promise(picky.job) ||
        __builtin_popcount(taken) + picky.count > LIMIT)
        return;
    FOR_SLOTS (slot, ~taken & ((1 << SLOTS) - 1))
        slots |= __builtin_popcount(slots) < picky.count ? 1U << slot : 0;
    job_slots[picky.job][picky.node] = slots;
    job_is_picky[picky.job] = true;
    slurm_accept(picky.job, picky.node, slots);
    picky.count = 0;
}

static void check_wishes(int job)
{
    for (int n = 0; job_is_picky[job] && n < NODES; n++)
        FOR_SLOTS (slot, job_slots[job][n]) {
            const int unit = granted_unit(job, n, slot);

            REQUIRE(unit == NOWHERE || unit % 2 == 0, "job %d has got gpu%d",
                    job, unit);
            picky_grants += unit != NOWHERE;
        }
}

static void finish_job(int job)
{
    check_wishes(job);
    job_is_picky[job] = false;
    memset(job_slots[job], 0, sizeof(job_slots[job]));
    if (roll(2))
        slurm_say("stop", job);
    slurm_say("end", job);
}

static void end_any_job(void)
{
    if (job_count > 0)
        finish_job(roll(job_count));
}

static void crash(void)
{
    world.fuse = roll(5);
    world_settle();
    for (int n = 0; n < NODES; n++)
        while (roll(4) && link_take(&world.nodes[n].link))
            continue;
    for (guint i = world.calls->len; i-- > 0;) {
        struct call *call = world.calls->pdata[i];

        if (!call->sent && roll(2))
            call_advance(call);
    }
    world_start_broker();
}

static void cut_link(void)
{
    link_close(any_link());
}

static void administer(void)
{
    static const char *const ops[] = {"drain", "resume", "resume", "move"};

    link_open(&world.client);
    link_say(&world.client,
             json_of("{'op': '%s', 'device': 'gpu%d', 'node': 'n%d',"
                     " 'reason': 'test'}",
                     ops[roll(LENGTH(ops))], roll(UNITS), roll(NODES) + 1));
}

static void hint(void)
{
    link_say(&world.controller,
             json_of("{'op': 'hint', 'job': 99, 'demand': [{'node': 'n%d',"
                     " 'type': 'a100', 'fabric': 'ee', 'count': %d}]}",
                     roll(NODES) + 1, roll(SLOTS)));
}

static void trouble_unit(void)
{
    const int u = roll(UNITS);
    struct unit *unit = &world.units[u];

    unit->refused = roll(8) == 0;
    unit->held = unit->present && !unit_is_granted(u) && roll(6) == 0;
    unit->broken = roll(12) == 0;
    if (unit->wired == NOWHERE) {
        unit->unseen = roll(5) == 0;
        unit->needs_rescan = roll(3) == 0;
    }
    unit_report(u);
}

static void trouble_node(void)
{
    const int node = roll(NODES);
    bool steady = true;

    world.nodes[node].lingering = roll(3) == 0;
    machine_release(node);
    /* A boot finds all that is wired, which no broker could make safe. */
    for (int u = 0; u < UNITS; u++)
        steady =
            steady && (world.units[u].wired != node || world.units[u].present);
    if (steady && roll(4) == 0)
        machine_reboot(node);
}

/* A node that boots while a device is being pulled could still get hold of it.
 */
static void boot_if_bare(int node)
{
    bool bare = wired_count(node) == 0;

    for (guint i = 0; i < world.calls->len; i++) {
        const struct call *call = world.calls->pdata[i];

        bare = bare && (call->request.verb == CORE_LIST || call->node != node);
    }
    world.nodes[node].off &= !bare;
}

static void switch_power(void)
{
    const int node = roll(NODES);

    if (roll(3) == 0)
        boot_if_bare(node);
    machine_end_fence(node, roll(4) && !world.nodes[node].returned);
}

static void trouble_services(void)
{
    world.fabric_down = roll(5) == 0;
    world.disk_full = roll(6) == 0;
}

static const struct {
    void (*act)(void);
    int weight;
} actions[] = {
    {exchange, 100},
    {world_settle, 60},
    {advance_call, 50},
    {pass_time, 12},
    {run_smoothly, 3},
    {start_job, 10},
    {end_any_job, 14},
    {world_connect_all, 8},
    {fail_call, 4},
    {crash, 2},
    {cut_link, 2},
    {administer, 2},
    {hint, 2},
    {trouble_unit, 3},
    {trouble_node, 2},
    {trouble_services, 2},
    {switch_power, 10},
    {ask_or_withdraw, 4},
    {start_picky_job, 20},
};

static void act(void)
{
    int total = 0;

    for (int i = 0; i < LENGTH(actions); i++)
        total += actions[i].weight;
    int i = 0;
    for (int left = roll(total); left >= actions[i].weight; i++)
        left -= actions[i].weight;
    actions[i].act();
}

static void end_faults(void)
{
    world.fabric_down = world.disk_full = false;
    for (int u = 0; u < UNITS; u++) {
        struct unit *unit = &world.units[u];

        unit->refused = unit->held = unit->broken = false;
        unit_report(u);
    }
    for (int n = 0; n < NODES; n++) {
        world.nodes[n].lingering = false;
        machine_release(n);
    }
    world_connect_all();
    for (int n = 0; n < NODES; n++)
        for (int waited = 0; world.nodes[n].off; waited += 500) {
            REQUIRE(waited < 2 * ATTACH_TIMEOUT, "n%d keeps its devices",
                    n + 1);
            machine_end_fence(n, true);
            world_run(500);
            boot_if_bare(n);
        }
    world_connect_all();
    world_run(0);
    for (int n = 0; n < NODES; n++)
        machine_end_fence(n, false); /* at fence_timeout, if not before */
}

static void check_jobs_are_decided(void)
{
    for (int job = 0; job < job_count; job++) {
        g_autofree char *run = g_strdup_printf("r%d", job);

        for (int n = 0; n < NODES; n++)
            FOR_SLOTS (slot, job_slots[job][n])
                REQUIRE(granted_unit(job, n, slot) != NOWHERE ||
                            json_object_get(world.nodes[n].denials, run),
                        "%s is neither granted nor denied", run);
    }
}

static void check_nothing_is_lost(void)
{
    REQUIRE(json_object_size(world.disk[STORE_LEASE]) == 0, "a lease is left");
    for (int n = 0; n < NODES; n++)
        REQUIRE(json_object_size(world.nodes[n].grants) == 0,
                "a grant is left");
    for (int u = 0; u < UNITS; u++) {
        const struct unit *unit = &world.units[u];
        g_autofree char *host = g_strdup_printf("n%d", unit->wired + 1);

        REQUIRE(slurm_sees_usable(u), "gpu%d is lost: %s", u,
                listed(u, "reason"));
        REQUIRE(!strcmp(listed(u, "state"), unit->present ? "warm" : "free") &&
                    !strcmp(listed(u, "host"),
                            unit->wired == NOWHERE ? "null" : host),
                "gpu%d is listed wrongly", u);
    }
    slurm_start(JOBS_MAX - 1, 0x7, 0, 0x3);
    world_run(1000);
    REQUIRE(granted_unit(JOBS_MAX - 1, 0, 0) != NOWHERE,
            "the whole pool cannot be had");
}

static void recover(void)
{
    end_faults();
    world_run(ATTACH_TIMEOUT + 1000);
    check_jobs_are_decided();
    for (int job = 0; job < job_count; job++)
        finish_job(job);
    link_say(&world.controller, json_of("{'op': 'hint', 'demand': []}"));
    link_say(&world.controller,
             json_of("{'op': 'withdraw', 'job': %d}", picky.job));
    world_run(ATTACH_TIMEOUT);
    for (int u = 0; u < UNITS; u++)
        ask(json_of("{'op': 'resume', 'device': 'gpu%d'}", u));
    /* A stranger that was drained has its visit now, and may never be seen. */
    world_run(world.portless ? 2 * ATTACH_TIMEOUT : 2000);
    for (int u = 0; u < UNITS; u++)
        world.units[u].unseen = false;
    check_nothing_is_lost();
}

static void run_schedule(unsigned seed)
{
    dice = g_rand_new_with_seed(seed);
    job_count = picky.count = 0;
    world_create(UNITS, LIMIT, roll(4) ? "" : "identify = arrival");
    snprintf(world.context, sizeof(world.context), "seed %u: ", seed);
    if (roll(4) == 0)
        *world.units[roll(UNITS)].uuid = '\0';
    world.portless = seed % 8 == 7;
    world.width = seed % 16 == 7;
    world_start_broker();
    for (int step = 0; step < STEPS; step++)
        act();
    recover();
    world_destroy();
    g_rand_free(dice);
}

static unsigned setting(const char *name, unsigned fallback)
{
    const char *text = g_getenv(name);

    return text ? (unsigned)strtoul(text, nullptr, 10) : fallback;
}

START_TEST(no_schedule_breaks_a_promise)
{
    const unsigned first = setting("MODEL_FIRST", 0);

    for (unsigned i = 0; i < setting("MODEL_COUNT", SCHEDULES); i++)
        run_schedule(first + i);
    ck_assert(picky_grants > 0 || setting("MODEL_COUNT", SCHEDULES) < 100);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, no_schedule_breaks_a_promise);
}
