/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <stdlib.h>
#include <string.h>

#include "common/pool.h"
#include "common/timeline.h"
#include "tests/unit/main.h"

enum {
    N1,
    N2
};
enum {
    A100,
    H100
};

/* n1 is on the fabric "near"; n2 is on both. */
static const char text[] = "[broker]\nhost=x\n"
                           "[fabric near]\ndriver=x\n[fabric far]\ndriver=x\n"
                           "[type a100]\npci_id=10de:0001\n"
                           "[type h100]\npci_id=10de:0002\n"
                           "[hosts near]\nn1=1\nn2=2\n[hosts far]\nn2=2\n";

static struct conf *conf;
static struct pool *pool;

static void update(json_t *mirror)
{
    pool_update(pool, mirror);
    json_decref(mirror);
}

static void set_device(int number, const char *fabric, int type, bool usable,
                       const char *host, int slot)
{
    char name[16];

    snprintf(name, sizeof(name), "gpu%d", number);
    update(json_pack("{s:[{s:s, s:s, s:s, s:b, s:s?, s:i}]}", "devices", "name",
                     name, "fabric", fabric, "type",
                     conf->types[type].section.name, "usable", usable, "host",
                     host, "slot", slot));
}

static void set_fabric(const char *name, bool up)
{
    update(json_pack("{s:[{s:s, s:b, s:b}]}", "fabrics", "name", name, "known",
                     true, "up", up));
}

static void set_up(void)
{
    FILE *file = fmemopen((char *)text, strlen(text), "r");
    struct err err;

    conf = conf_read(file, "f", &err);
    fclose(file);
    pool = pool_new(conf);
    set_fabric("near", true);
    set_fabric("far", true);
    for (size_t i = 0; i < conf->port_count; i++)
        update(json_pack("{s:[{s:s, s:s, s:i, s:b}]}", "hosts", "node",
                         conf->ports[i].node_name, "fabric",
                         conf->ports[i].section.name, "limit", 6, "up", true));
    for (int i = 0; i < 8; i++)
        set_device(i, "near", i < 4 ? A100 : H100, true, nullptr, -1);
    pool_set_live(pool, true);
}

static void tear_down(void)
{
    pool_free(pool);
    conf_free(conf);
}

/* All that a node can get, of A100s and then of H100s too. */
static int most(enum pool_view view, int node, bool both)
{
    int room[4];
    struct pool_share shares[6];
    struct pool_claim claim = {view, room, shares, 0, nullptr};

    pool_room(pool, view, room);
    const int first = pool_take(pool, &claim, node, A100, SLOT_MAX);
    return first + (both ? pool_take(pool, &claim, node, H100, SLOT_MAX) : 0);
}

START_TEST(a_slot_takes_one_device_however_many_jobs_share_it)
{
    pool_hold(pool, N1, 3, A100, -1);
    pool_hold(pool, N1, 3, A100, -1);
    ck_assert_int_eq(most(POOL_NOW, N2, false), 3);
    ck_assert_int_eq(most(POOL_LATER, N2, false), 4);
    pool_release(pool, N1, 3);
    ck_assert_int_eq(most(POOL_NOW, N2, false), 3);
    pool_release(pool, N1, 3);
    ck_assert_int_eq(most(POOL_NOW, N2, false), 4);
}
END_TEST

START_TEST(a_drained_device_in_use_is_missed_once)
{
    pool_hold(pool, N1, 0, A100, -1);
    set_device(0, "near", A100, false, "n1", 0);
    ck_assert_int_eq(most(POOL_NOW, N2, false), 3);
    pool_release(pool, N1, 0);
    ck_assert_int_eq(most(POOL_NOW, N2, false), 3);
    ck_assert_int_eq(most(POOL_EVER, N2, false), 4);
}
END_TEST

static void pin_device(int number, const char *host, int slot)
{
    update(json_pack("{s:[{s:o, s:s, s:s, s:b, s:b, s:s, s:i}]}", "devices",
                     "name", json_sprintf("gpu%d", number), "fabric", "near",
                     "type", number < 4 ? "a100" : "h100", "usable", true,
                     "pinned", true, "host", host, "slot", slot));
}

START_TEST(a_pinned_device_counts_for_its_node_alone)
{
    pin_device(0, "n1", -1);
    ck_assert_int_eq(most(POOL_NOW, N1, false), 4);
    ck_assert_int_eq(most(POOL_NOW, N2, false), 3);
    ck_assert_int_eq(most(POOL_LATER, N2, false), 3);
    ck_assert_int_eq(most(POOL_EVER, N2, false), 4);
    for (int slot = 0; slot < 3; slot++)
        pool_hold(pool, N2, slot, A100, -1);
    ck_assert_int_eq(most(POOL_NOW, N1, false), 1);
    /* Taken, both before the mirror shows the lease and after. */
    pool_hold(pool, N1, 0, A100, -1);
    ck_assert_int_eq(most(POOL_NOW, N1, false), 0);
    pin_device(0, "n1", 0);
    ck_assert_int_eq(most(POOL_NOW, N1, false), 0);
    pool_release(pool, N1, 0);
    ck_assert_int_eq(most(POOL_NOW, N2, false), 0);
    ck_assert_int_eq(most(POOL_NOW, N1, false), 1);
}
END_TEST

START_TEST(one_job_gets_the_pinned_devices_of_all_its_nodes)
{
    int room[4];
    struct pool_share shares[6];
    struct pool_claim claim = {POOL_NOW, room, shares, 0, nullptr};

    for (int i = 0; i < 4; i++)
        pin_device(i, i ? "n2" : "n1", -1);
    pool_room(pool, POOL_NOW, room);
    ck_assert_int_eq(pool_take(pool, &claim, N1, A100, 4), 1);
    ck_assert_int_eq(pool_take(pool, &claim, N2, A100, 4), 3);
    pool_claim_reset(pool, &claim);
    ck_assert_int_eq(room[0], 0);
}
END_TEST

START_TEST(idle_pinned_devices_take_up_their_hosts_room)
{
    for (int i = 4; i < 8; i++)
        pin_device(i, "n1", -1);
    ck_assert_int_eq(most(POOL_NOW, N1, false), 2);
    ck_assert_int_eq(most(POOL_NOW, N1, true), 6);
}
END_TEST

START_TEST(a_host_limit_counts_all_types)
{
    ck_assert_int_eq(most(POOL_EVER, N1, true), 6);
    pool_hold(pool, N1, 9, H100, -1);
    ck_assert_int_eq(most(POOL_NOW, N1, true), 5);
}
END_TEST

START_TEST(a_node_draws_on_every_fabric_that_reaches_it)
{
    set_device(8, "far", A100, true, nullptr, -1);
    ck_assert_int_eq(most(POOL_NOW, N1, false), 4);
    ck_assert_int_eq(most(POOL_NOW, N2, false), 5);
}
END_TEST

START_TEST(a_lease_corrects_the_fabric_guessed_after_a_restart)
{
    pool_hold(pool, N2, 0, A100, -1);
    set_device(8, "far", A100, true, "n2", 0);
    ck_assert_int_eq(most(POOL_NOW, N1, false), 4);
    ck_assert_int_eq(most(POOL_NOW, N2, false), 4);
}
END_TEST

START_TEST(a_fabric_that_is_down_leaves_only_warm_devices)
{
    set_device(0, "near", A100, true, "n1", -1);
    set_fabric("near", false);
    ck_assert_int_eq(most(POOL_NOW, N1, true), 1);
    ck_assert_int_eq(most(POOL_NOW, N2, true), 0);
}
END_TEST

START_TEST(without_a_broker_the_saved_inventory_says_what_can_ever_run)
{
    json_t *saved = pool_inventory(pool);

    pool_free(pool);
    pool = pool_new(conf);
    ck_assert_int_eq(most(POOL_EVER, N1, false), SLOT_MAX);
    update(saved);
    ck_assert_int_eq(most(POOL_EVER, N1, false), 4);
    ck_assert_int_eq(most(POOL_EVER, N1, true), 6);
    ck_assert_int_eq(most(POOL_NOW, N1, true), 0);
}
END_TEST

START_TEST(a_mirror_of_nonsense_changes_nothing)
{
    update(json_loads(
        "{\"hosts\": [1, {}, {\"node\": \"n9\", \"fabric\": \"near\"}],"
        " \"fabrics\": 3, \"devices\": [null, {\"name\": 4},"
        " {\"name\": \"x\", \"fabric\": \"near\", \"type\": \"t4\"},"
        " {\"name\": \"gpu0\", \"fabric\": \"near\", \"type\": \"a100\","
        "  \"usable\": true, \"host\": \"n1\", \"slot\": 1000000}]}",
        0, nullptr));
    ck_assert_int_eq(most(POOL_NOW, N1, false), 4);
}
END_TEST

enum {
    HORIZON = 24
};

static int room_at(const struct timeline *t, int group, int64_t time)
{
    int room = t->room[group];

    for (size_t i = 0; i < t->event_count; i++)
        if (t->events[i].group == group && t->events[i].time <= time)
            room += t->events[i].change;
    return room;
}

static int least_room(const struct timeline *t, int group, int start, int end)
{
    int least = room_at(t, group, start);

    for (int time = start; time < end; time++)
        if (room_at(t, group, time) < least)
            least = room_at(t, group, time);
    return least;
}

static void check_timeline(const struct timeline *t, unsigned *seed)
{
    const int need[2] = {rand_r(seed) % 4, rand_r(seed) % 4};
    const int start = rand_r(seed) % HORIZON;
    const int duration = 1 + rand_r(seed) % 6;
    int expected = TIMELINE_NEVER;
    int room[2];

    for (int time = HORIZON; time >= start; time--)
        if ((!need[0] || least_room(t, 0, time, time + duration) >= need[0]) &&
            (!need[1] || least_room(t, 1, time, time + duration) >= need[1]))
            expected = time;
    ck_assert_int_eq(timeline_fit(t, start, duration, need), expected);
    timeline_room(t, start, start + duration, room);
    ck_assert_int_eq(room[1], least_room(t, 1, start, start + duration));
}

START_TEST(the_timeline_agrees_with_trying_every_second)
{
    unsigned seed = 1;

    for (int round = 0; round < 5000; round++) {
        const int room[2] = {rand_r(&seed) % 5, rand_r(&seed) % 5};
        struct timeline_event events[12];
        int scratch[2];
        struct timeline t = {room, scratch, 2, events, rand_r(&seed) % 13};

        for (size_t i = 0; i < t.event_count; i++)
            events[i] = (struct timeline_event){rand_r(&seed) % HORIZON,
                                                rand_r(&seed) % 2,
                                                rand_r(&seed) % 6 - 2};
        timeline_sort(&t);
        check_timeline(&t, &seed);
    }
}
END_TEST

START_TEST(whole_devices_and_functions_are_not_promised_at_once)
{
    const int first = _i ? A100 : H100;
    const int second = _i ? H100 : A100;
    int room[4];
    struct pool_share shares[6];
    struct pool_claim claim = {POOL_NOW, room, shares, 0, nullptr};

    update(json_pack("{s:[{s:s, s:s, s:s, s:b, s:s}]}", "devices", "name",
                     "gpu4", "fabric", "near", "type", "h100", "usable", true,
                     "part_of", "a100"));
    pool_room(pool, POOL_NOW, room);
    ck_assert_int_eq(pool_take(pool, &claim, N1, first, 1), 1);
    ck_assert_int_eq(pool_take(pool, &claim, N1, second, 1), 0);
    pool_hold(pool, N1, 0, first, 0);
    pool_room(pool, POOL_NOW, room);
    ck_assert_int_eq(room[pool_group(pool, 0, first)], 3);
    ck_assert_int_eq(room[pool_group(pool, 0, second)], 0);

    set_device(_i ? 0 : 4, "near", first, true, "n1", 0);
    set_device(_i ? 4 : 0, "near", second, false, nullptr, -1);
    pool_room(pool, POOL_NOW, room);
    ck_assert_int_eq(room[pool_group(pool, 0, second)], 3);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_slot_takes_one_device_however_many_jobs_share_it);
    tcase_add_test(tests, a_drained_device_in_use_is_missed_once);
    tcase_add_test(tests, a_pinned_device_counts_for_its_node_alone);
    tcase_add_test(tests, one_job_gets_the_pinned_devices_of_all_its_nodes);
    tcase_add_test(tests, idle_pinned_devices_take_up_their_hosts_room);
    tcase_add_test(tests, a_host_limit_counts_all_types);
    tcase_add_test(tests, a_node_draws_on_every_fabric_that_reaches_it);
    tcase_add_test(tests, a_lease_corrects_the_fabric_guessed_after_a_restart);
    tcase_add_test(tests, a_fabric_that_is_down_leaves_only_warm_devices);
    tcase_add_test(tests,
                   without_a_broker_the_saved_inventory_says_what_can_ever_run);
    tcase_add_test(tests, a_mirror_of_nonsense_changes_nothing);
    tcase_add_test(tests, the_timeline_agrees_with_trying_every_second);
    tcase_add_loop_test(
        tests, whole_devices_and_functions_are_not_promised_at_once, 0, 2);
}
