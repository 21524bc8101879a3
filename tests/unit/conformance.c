/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The promises of fabric.h, for every driver and dialect. The simulator is the
 * judge of what happened, and rig_stop() of whether a rule was broken. */
#include <string.h>

#include "broker/fabric/driver.h"
#include "tests/unit/main.h"
#include "tests/unit/rig.h"

static const char *const apis[] = {
    "expether",
    "libvirt",
    "redfish",
    "redfish-patch-links",
    "redfish-patch-endpoints",
    "redfish-blocks",
    "liqid",
    "cdim",
    "cdim-oss",
    "script",
};

START_TEST(it_discovers_the_hosts_and_where_each_gpu_is)
{
    rig_start(apis[_i]);
    rig_tell("move gpu5 n2");
    struct fabric_inventory *inventory = fabric_list(rig.fabric, &rig.error);
    ck_assert_done(inventory);
    ck_assert_uint_eq(inventory->hosts->len, 2);
    ck_assert((inventory->width == 1) == g_str_has_prefix(apis[_i], "liqid"));
    for (int i = 0; i < 2; i++)
        ck_assert_pstr_eq(fabric_find_host(inventory, rig.hosts[i])->problem,
                          nullptr);
    for (int i = 0; i < RIG_GPUS; i++) {
        const struct fabric_device *gpu =
            fabric_find_device(inventory, rig.gpus[i]);

        ck_assert_pstr_eq(gpu->host, i == 5 ? rig.hosts[1] : nullptr);
        ck_assert_pstr_eq(gpu->problem, nullptr);
        ck_assert((gpu->port != nullptr) == (i == 5 && !inventory->portless));
    }
    fabric_inventory_free(inventory);
    ck_assert_int_eq(rig_count("attaches") + rig_count("transactions"), 0);
}
END_TEST

START_TEST(it_attaches_and_detaches_and_a_repeat_changes_nothing)
{
    rig_start(apis[_i]);
    ck_assert_done(rig_attach(1, 0));
    ck_assert_int_eq(rig_wired(1), 0);
    ck_assert_done(rig_attach(1, 0));
    ck_assert_int_eq(rig_listed(1), 0);
    ck_assert_done(rig_detach(1, 0));
    ck_assert_int_eq(rig_wired(1), -1);
    ck_assert_done(rig_detach(1, 0));
    ck_assert_int_eq(rig_listed(1), -1);
    ck_assert_done(rig_attach(1, 1));
    ck_assert_int_eq(rig_wired(1), 1);
    ck_assert_int_eq(rig_count("attaches"), 2);
    ck_assert_int_eq(rig_count("detaches"), 1);
}
END_TEST

/* The answer never comes. On a busy machine a short timeout may pass before
 * the change is even sent, and then a longer one is tried. */
START_TEST(a_timeout_whose_change_happened_is_no_refusal)
{
    bool told = false;

    rig_start(apis[_i]);
    rig_tell("slow-reply call=attach");
    for (int timeout = 1; rig_wired(0) != 0; timeout *= 2) {
        rig_open(timeout, true);
        if (rig_attach(0, 0) || rig.error->code == FABRIC_ERROR_UNKNOWN)
            told = true;
        else
            rig_expect(FABRIC_ERROR_DOWN, " s");
    }
    ck_assert(told);
    rig_tell("clear");
    rig_await("calls_in_flight", 0);
    rig_open(RIG_PATIENCE, true);
    ck_assert_int_eq(rig_listed(0), 0);
    ck_assert_done(rig_attach(0, 0));
    ck_assert_int_eq(rig_count("attaches"), 1);
}
END_TEST

START_TEST(a_change_that_may_yet_land_is_unknown_and_then_listed_truly)
{
    rig_start(apis[_i]);
    rig_tell("late call=attach");
    ck_assert(!rig_attach(0, 1));
    rig_expect(FABRIC_ERROR_UNKNOWN, "");
    ck_assert_int_eq(rig_wired(0), -1);
    ck_assert_int_eq(rig_listed(0), -1);
    rig_tell("clear");
    rig_await("calls_in_flight", 0);
    ck_assert_int_eq(rig_listed(0), rig_wired(0));
    ck_assert_done(rig_attach(0, 1));
    ck_assert_int_eq(rig_count("attaches"), 1);
}
END_TEST

START_TEST(an_expired_login_costs_at_most_one_call_that_changes_nothing)
{
    rig_start(apis[_i]);
    rig_tell("expire");
    if (!rig_attach(0, 0)) {
        rig_expect(FABRIC_ERROR_DOWN, "");
        ck_assert_int_eq(rig_wired(0), -1);
        ck_assert_done(rig_attach(0, 0));
    }
    ck_assert_int_eq(rig_wired(0), 0);
}
END_TEST

START_TEST(what_somebody_else_has_done_is_seen_and_left_alone)
{
    rig_start(apis[_i]);
    ck_assert_done(rig_attach(0, 0));
    rig_tell("move gpu0 n2");
    rig_tell("move gpu1 n1");
    ck_assert(!rig_detach(0, 0));
    rig_expect(FABRIC_ERROR_FOREIGN, "");
    ck_assert(!rig_attach(0, 0));
    rig_expect(FABRIC_ERROR_FOREIGN, "");
    ck_assert_done(rig_attach(2, 0));
    ck_assert_int_eq(rig_wired(0), 1);
    ck_assert_int_eq(rig_wired(1), 0);
    ck_assert_int_eq(rig_listed(0), 1);
    rig_tell("move gpu2 pool");
    ck_assert_done(rig_detach(2, 0));
    ck_assert_int_eq(rig_count("detaches"), 0);
}
END_TEST

static bool forbid(void *)
{
    return false;
}

START_TEST(nothing_is_sent_without_the_permit)
{
    rig_start(apis[_i]);
    fabric_guard(rig.fabric, forbid, nullptr);
    ck_assert(!rig_attach(0, 0));
    rig_expect(FABRIC_ERROR_DOWN, "cancelled");
    ck_assert_int_eq(rig_wired(0), -1);
}
END_TEST

START_TEST(a_garbled_listing_is_an_error_and_stops_a_change)
{
    static const char *const faults[] = {"nonsense", "empty", "missing-fields",
                                         "error"};

    rig_start(apis[_i]);
    for (int i = 0; i < LENGTH(faults); i++) {
        rig_tell("clear");
        rig_tell(faults[i]);
        g_clear_error(&rig.error);
        ck_assert_msg(!fabric_list(rig.fabric, &rig.error), "%s", faults[i]);
        rig_expect(FABRIC_ERROR_DOWN, "");
        ck_assert(!rig_attach(0, 0));
        rig_expect(FABRIC_ERROR_DOWN, "");
    }
    ck_assert_int_eq(rig_count("attaches"), 0);
}
END_TEST

START_TEST(every_driver_is_tested)
{
    for (size_t i = 0; fabric_drivers[i]; i++) {
        bool tested = strcmp(fabric_drivers[i]->name, "fixed") == 0;

        for (int k = 0; k < LENGTH(apis); k++)
            tested = tested || strcmp(apis[k], fabric_drivers[i]->name) == 0;
        ck_assert_msg(tested, "add %s", fabric_drivers[i]->name);
    }
}
END_TEST

static void tear_down(void)
{
    if (rig.fabric)
        rig_stop();
}

void add_tests(TCase *tests)
{
    const TTest *const promises[] = {
        it_discovers_the_hosts_and_where_each_gpu_is,
        it_attaches_and_detaches_and_a_repeat_changes_nothing,
        a_timeout_whose_change_happened_is_no_refusal,
        a_change_that_may_yet_land_is_unknown_and_then_listed_truly,
        an_expired_login_costs_at_most_one_call_that_changes_nothing,
        what_somebody_else_has_done_is_seen_and_left_alone,
        nothing_is_sent_without_the_permit,
        a_garbled_listing_is_an_error_and_stops_a_change,
    };

    tcase_add_checked_fixture(tests, nullptr, tear_down);
    for (int i = 0; i < LENGTH(promises); i++)
        tcase_add_loop_test(tests, promises[i], 0, LENGTH(apis));
    tcase_add_test(tests, every_driver_is_tested);
}
