/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where the broker's core puts a job in a fabric of several enclosures. */
#include "tests/unit/world.h"

/* Names run across the enclosures, so the order of the shelf finds none. */
#define TWO_BOXES                                                              \
    "[enclosure even]\ndevices = d0, d2, d4, d6\n"                             \
    "[enclosure odd]\ndevices = d1, d3, d5, d7\n"
#define TWO_LEAVES                                                             \
    "[switch left]\n[switch right]\n[links l]\nleft = right 100G\n"            \
    "n1 = left 100G\nn2 = right 100G\nn3 = right 100G\n"

enum {
    EVEN = 0x55,
    ODD = 0xaa,
    JOBS = 2000,
};

static void begin_with(const char *lines)
{
    world_create(8, 8, lines);
    world_begin();
}

static unsigned units_of(int job, int node)
{
    unsigned units = 0;

    for (int slot = 0; slot < UNITS_MAX; slot++)
        if (granted_unit(job, node, slot) != NOWHERE)
            units |= 1U << granted_unit(job, node, slot);
    return units;
}

static bool is_in_one_box(unsigned units)
{
    return units && !(units & EVEN) != !(units & ODD);
}

START_TEST(small_jobs_fill_one_group_and_leave_the_other_whole)
{
    begin_with(TWO_BOXES);
    run_job(1, 0x1, 0, 0);
    run_job(2, 0, 0x3, 0);
    run_job(3, 0, 0, 0xf);
    ck_assert_uint_eq(units_of(1, 0) | units_of(2, 1), 0x15);
    ck_assert_uint_eq(units_of(3, 2), ODD);
    ck_assert_str_eq(listed(1, "peer_group"), "odd");
}
END_TEST

START_TEST(a_job_takes_the_enclosure_that_is_fewest_hops_away)
{
    begin_with(TWO_BOXES TWO_LEAVES "even = right 100G\nodd = left 100G\n");
    run_job(1, 0xf, 0, 0);
    run_job(2, 0x10, 0, 0);
    ck_assert_uint_eq(units_of(1, 0), ODD);
    const json_t *grant = json_object_get(world.nodes[0].grants, "r2");
    g_autoptr(json_t) places =
        json_of("[{'class': 'gpu', 'peer_group': 'even', 'peer_kind': "
                "'switch', 'path': ['even', 'right', 'left']}]");
    ck_assert(json_equal(json_object_get(grant, "places"), places));
}
END_TEST

/* The load must outlast a restart of the broker, and go with its job. */
START_TEST(a_job_keeps_clear_of_a_loaded_link)
{
    begin_with("[enclosure a]\ndevices = d0, d1\n[enclosure b]\n"
               "devices = d2, d3\n[enclosure c]\ndevices = d4, d5\n"
               "[switch ab]\n[switch cc]\n[switch top]\n[links l]\n"
               "a = ab 100G\nb = ab 100G\nc = cc 100G\nab = top 100G\n"
               "cc = top 100G\nn1 = top 100G\nn2 = top 100G\n");
    run_job(1, 0x3, 0, 0);
    ck_assert_uint_eq(units_of(1, 0), 0x03);
    world_start_broker();
    world_connect_all();
    world_run(1000);
    if (_i)
        end_job(1);
    run_job(2, 0, 0x3, 0);
    ck_assert_uint_eq(units_of(2, 1), _i ? 0x0c : 0x30);
}
END_TEST

START_TEST(topology_costs_no_move)
{
    begin_with(TWO_BOXES);
    run_job(1, 0x7, 0, 0);
    run_job(2, 0, 0x7, 0);
    end_job(1);
    end_job(2);
    run_job(3, 0, 0, 0x3);
    ck_assert_uint_eq(units_of(3, 2), 0xc0);
    end_job(3);
    run_job(4, 0, 0, 0x3);
    ck_assert_uint_eq(units_of(4, 2), 0xc0);
    ck_assert_int_eq(world.attaches, 8);
    ck_assert_int_eq(world.detaches, 0);
}
END_TEST

START_TEST(warm_devices_are_chosen_by_group_here_and_elsewhere)
{
    begin_with(TWO_BOXES);
    for (int unit = 0; unit < 8; unit++)
        ask(json_of("{'op': 'move', 'device': 'gpu%d', 'node': 'n1'}", unit));
    world_run(1000);
    run_job(1, _i ? 0 : 0xf, _i ? 0xf : 0, 0);
    ck_assert(is_in_one_box(units_of(1, _i)));
    ck_assert_int_eq(world.attaches, 8 + 4 * _i);
}
END_TEST

/* Three devices of one enclosure, and one of the other. */
static void warm_three_and_one(void)
{
    static const int units[] = {0, 2, 4, 1};

    for (int i = 0; i < LENGTH(units); i++)
        ask(json_of("{'op': 'move', 'device': 'gpu%d', 'node': 'n1'}",
                    units[i]));
    world_run(1000);
}

START_TEST(devices_that_have_just_been_released_count_as_clean)
{
    begin_with(TWO_BOXES);
    warm_three_and_one();
    run_job(1, 0x3, 0, 0);
    ck_assert_uint_eq(units_of(1, 0), 0x05);
    world.nodes[0].lingering = true;
    end_job(1);
    run_job(2, 0x3, 0, 0);
    machine_release(0);
    world_run(100);
    ck_assert(is_in_one_box(units_of(2, 0)));
}
END_TEST

/* The overwrite of a device that has just come can take minutes. */
START_TEST(a_job_is_split_rather_than_wait_for_a_clearing)
{
    begin_with(TWO_BOXES);
    world.units[0].slow_to_clear = world.units[2].slow_to_clear = true;
    warm_three_and_one();
    run_job(1, 0x3, 0, 0);
    ck_assert_uint_eq(units_of(1, 0), 0x12);
}
END_TEST

START_TEST(a_hint_brings_one_group)
{
    unsigned units = 0;

    begin_with(TWO_BOXES);
    link_say(&world.controller,
             json_of("{'op': 'hint', 'job': 1, 'demand': [{'node': 'n2', "
                     "'type': 'a100', 'fabric': 'ee', 'count': 4}]}"));
    world_run(1000);
    for (int unit = 0; unit < 8; unit++)
        units |= (unsigned)(world.units[unit].wired == 1) << unit;
    ck_assert_uint_eq(units, EVEN);
}
END_TEST

START_TEST(a_job_on_several_nodes_stays_on_one_ring)
{
    begin_with("[enclosure box]\ndevices = d0, d1, d2, d3\n"
               "[peers peach]\nkind = ring\ndevices = d4, d5, d6, d7\n");
    run_job(1, 1, 1, 1);
    ck_assert_uint_eq(units_of(1, 0) | units_of(1, 1) | units_of(1, 2), 0x70);
}
END_TEST

#define DEMAND(node, count)                                                    \
    "{'node': '" node "', 'type': 'a100', 'fabric': 'ee', 'count': " #count "}"

static void ask_peers(int job, const char *mode, const char *demand)
{
    g_autofree char *key = g_strdup_printf("%d", job);
    json_t *message = json_of("{'op': 'ask', 'job': %d, 'serial': %d, 'demand':"
                              " [%s], 'wishes': {'gpu-peer': '%s'}}",
                              job, ++world.serial, demand, mode);

    json_object_set(world.asks, key, message);
    link_say(&world.controller, message);
    world_run(100);
}

static void assert_promise(int job, const char *devices)
{
    g_autoptr(json_t) expected = json_of("%s", devices);
    g_autofree char *actual = json_dumps(slurm_promise(job), 0);

    ck_assert_msg(json_equal(slurm_promise(job), expected), "%s", actual);
}

static bool must_confirm(int node, const char *run)
{
    return json_is_true(json_object_get(
        json_object_get(world.nodes[node].grants, run), "peers_required"));
}

START_TEST(required_takes_a_device_from_another_host_to_complete_a_group)
{
    begin_with(TWO_BOXES);
    run_job(1, 0x3, 0, 0);
    run_job(2, 0, 0x7, 0);
    ask_peers(3, "required", DEMAND("n3", 3));
    ck_assert(!slurm_promise(3));
    ck_assert(!must_confirm(0, "r1"));
    end_job(1);
    slurm_accept(3, 2, 0x7);
    world_run(100);
    ck_assert_uint_eq(units_of(3, 2) & ~EVEN, 0);
    ck_assert_int_eq(world.detaches, 1);
    ck_assert(must_confirm(2, "r3"));
}
END_TEST

START_TEST(required_on_several_nodes_takes_a_ring_and_heeds_its_pins)
{
    begin_with("[enclosure box]\ndevices = d0, d1, d2, d3\n"
               "[peers peach]\nkind = ring\ndevices = d4, d5\n");
    ask(json_of("{'op': 'pin', 'device': 'gpu5', 'node': 'n1'}"));
    world_run(1000);
    ask_peers(1, "required", DEMAND("n1", 1) "," DEMAND("n2", 1));
    assert_promise(1, "{'n1': ['gpu5'], 'n2': ['gpu4']}");
}
END_TEST

/* The H100s are two in each enclosure, and so are the A100s. */
static const char *const verdicts[][3] = {
    {"required", "'nodes': 1, 'devices': 4, 'node_devices': 4", "null"},
    {"required", "'nodes': 1, 'devices': 3, 'node_devices': 3, 'type': 'h100'",
     "has 2 that it can have"},
    {"node", "'nodes': 2, 'devices': 6, 'node_devices': 3", "null"},
    {"node", "'nodes': 3, 'devices': 6, 'node_devices': 2", "null"},
    {"node", "'nodes': 3, 'devices': 9, 'node_devices': 3", "room for 2"},
    {"SPREAD", "'nodes': 2, 'devices': 2, 'node_devices': 1", "null"},
    {"spread", "'nodes': 3, 'devices': 3, 'node_devices': 1", "behind 2"},
};

START_TEST(a_wish_is_refused_only_if_it_can_never_be_met)
{
    world_create(8, 8, TWO_BOXES);
    for (int unit = 4; unit < 8; unit++)
        world.units[unit].pci_id = H100;
    world_begin();
    run_job(1, 0xf, 0, 0);
    const char *said = text_at(
        ask(json_of("{'op': 'possible', 'wishes': {'gpu-peer': '%s'}, %s}",
                    verdicts[_i][0], verdicts[_i][1])),
        "message");
    ck_assert_msg(strstr(said, verdicts[_i][2]), "%s", said);
}
END_TEST

struct outcome {
    int attaches, splits; /* jobs with devices in both enclosures */
};

struct running {
    int job, node;
    unsigned slots;
};

/* As slurmctld steers: to the node with most idle devices. */
static int warmest_node(GRand *rand)
{
    int idle[NODES] = {};
    int best = g_rand_int_range(rand, 0, NODES);

    for (int unit = 0; unit < 8; unit++)
        if (world.units[unit].wired != NOWHERE && !unit_is_granted(unit))
            idle[world.units[unit].wired]++;
    for (int node = 0; node < NODES; node++)
        best = idle[node] > idle[best] ? node : best;
    return best;
}

/* Jobs of 1, 2 or 4 GPUs, of which a third must go to one certain node. */
static struct outcome play(const char *lines)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);
    struct running running[8];
    struct outcome outcome = {};
    unsigned used[NODES] = {};
    int count = 0;

    begin_with(lines);
    for (int job = 1, busy = 0; job <= JOBS; job++) {
        const int size = 1 << g_rand_int_range(rand, 0, 3);
        const int room = g_rand_int_range(rand, size, 8);

        while (8 - busy < room) {
            struct running *old = &running[g_rand_int_range(rand, 0, count)];

            end_job(old->job);
            used[old->node] &= ~old->slots;
            busy -= __builtin_popcount(old->slots);
            *old = running[--count];
        }
        const int node = g_rand_int_range(rand, 0, 3)
                             ? warmest_node(rand)
                             : g_rand_int_range(rand, 0, NODES);
        unsigned slots[NODES] = {};
        for (int n = 0; n < size; n++, busy++) {
            slots[node] |= ~used[node] & (used[node] + 1);
            used[node] |= slots[node];
        }
        run_job(job, slots[0], slots[1], slots[2]);
        running[count++] = (struct running){job, node, slots[node]};
        outcome.splits += !is_in_one_box(units_of(job, node));
    }
    outcome.attaches = world.attaches;
    return outcome;
}

START_TEST(fewer_jobs_are_split_and_warm_devices_are_reused_as_often)
{
    const struct outcome blind = play("");
    world_destroy();
    const struct outcome aware = play(TWO_BOXES);

    printf("%d jobs: %d split and %d attaches, against %d and %d\n", JOBS,
           aware.splits, aware.attaches, blind.splits, blind.attaches);
    ck_assert_int_lt(aware.splits, blind.splits * 3 / 4);
    ck_assert_int_le(aware.attaches, blind.attaches * 105 / 100);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, nullptr, world_destroy);
    tcase_add_test(tests, small_jobs_fill_one_group_and_leave_the_other_whole);
    tcase_add_test(tests, a_job_takes_the_enclosure_that_is_fewest_hops_away);
    tcase_add_loop_test(tests, a_job_keeps_clear_of_a_loaded_link, 0, 2);
    tcase_add_test(tests, topology_costs_no_move);
    tcase_add_loop_test(
        tests, warm_devices_are_chosen_by_group_here_and_elsewhere, 0, 2);
    tcase_add_test(tests, devices_that_have_just_been_released_count_as_clean);
    tcase_add_test(tests, a_job_is_split_rather_than_wait_for_a_clearing);
    tcase_add_test(tests, a_hint_brings_one_group);
    tcase_add_test(tests, a_job_on_several_nodes_stays_on_one_ring);
    tcase_add_test(
        tests, required_takes_a_device_from_another_host_to_complete_a_group);
    tcase_add_test(tests,
                   required_on_several_nodes_takes_a_ring_and_heeds_its_pins);
    tcase_add_loop_test(tests, a_wish_is_refused_only_if_it_can_never_be_met, 0,
                        LENGTH(verdicts));
    tcase_add_test(tests,
                   fewer_jobs_are_split_and_warm_devices_are_reused_as_often);
}
