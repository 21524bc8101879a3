/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the broker's core does with gpu0, whose home is n2, over times that are
 * too long for the lab. */
#include "tests/unit/world.h"

enum {
    HOME = 1,
    SILENCE = 30000,
};

static struct machine *const home = &world.nodes[HOME];

static void lend(bool lent)
{
    home->lent = lent;
    machine_tell_loan(HOME);
    world_run(200);
}

static void create_owned(void)
{
    world_create(1, 8,
                 "[lender n2]\nowner = root\n"
                 "[device gpu0]\nfabric = ee\nid = d0\nhome = n2\n");
    home->lender = true;
}

static void begin_owned(void)
{
    create_owned();
    world_begin();
    ck_assert_int_eq(world.units[0].wired, HOME);
}

static void ask_for_loan(void)
{
    slurm_wish(1, json_of("{'gpu-lent': ''}"), 0, 1);
    world_run(200);
}

static void begin_borrowed(void)
{
    begin_owned();
    lend(true);
    ask_for_loan();
    slurm_accept(1, 0, 1);
    world_run(1000);
    ck_assert_int_eq(granted_unit(1, 0, 0), 0);
}

static bool has_failed(void)
{
    return json_object_get(world.failures, "r1") != nullptr;
}

START_TEST(no_other_job_gets_it_lent_or_not)
{
    begin_owned();
    lend(_i);
    ck_assert(!slurm_sees_usable(0));
    slurm_ask(2, "name == 'gpu0'", HOME, 1);
    slurm_start(1, 0, 1, 0);
    world_run(ATTACH_TIMEOUT + 1000);
    ck_assert(!slurm_promise(2));
    ck_assert(has_failed());
    ck_assert(!unit_is_granted(0));
}
END_TEST

START_TEST(a_promise_ends_with_the_loan)
{
    begin_owned();
    ask_for_loan();
    ck_assert(!slurm_promise(1));
    lend(true);
    ck_assert(slurm_promise(1));
    lend(false);
    ck_assert(!slurm_promise(1));
}
END_TEST

START_TEST(it_is_not_unplugged_before_its_job_has_gone)
{
    begin_borrowed();
    lend(false);
    world_run(5000);
    ck_assert(has_failed());
    ck_assert_int_eq(world.nodes[0].recalls, 1);
    ck_assert_int_eq(world.units[0].wired, 0);
    end_job(1);
    world_run(1000);
    ck_assert_int_eq(world.units[0].wired, HOME);
}
END_TEST

START_TEST(a_job_outlasts_a_short_silence_of_the_home_but_no_long_one)
{
    begin_borrowed();
    if (_i) {
        world_start_broker();
        slurm_connect();
        machine_connect(0);
    } else {
        link_close(&home->link);
    }
    world_run(SILENCE - 2000);
    machine_connect(HOME);
    world_run(SILENCE);
    ck_assert(!has_failed());
    link_close(&home->link);
    world_run(SILENCE + 1000);
    ck_assert(has_failed());
    ck_assert_int_eq(world.nodes[0].recalls, 1);
}
END_TEST

START_TEST(a_silent_home_lends_nothing_and_is_not_fenced)
{
    begin_owned();
    lend(true);
    link_close(&home->link);
    ask_for_loan();
    ck_assert(!slurm_promise(1));
    world_run(INT64_C(2) * SILENCE);
    ck_assert(!home->fencing && !home->off);
    ck_assert_int_eq(world.units[0].wired, HOME);
    ck_assert_str_eq(listed(0, "state"), "owned");
}
END_TEST

START_TEST(a_home_is_heard_before_the_fabric_has_listed_its_device)
{
    create_owned();
    home->lent = world.fabric_down = true;
    world_begin();
    world.fabric_down = false;
    world_run(2000);
    ask_for_loan();
    ck_assert(slurm_promise(1));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests,
                   a_home_is_heard_before_the_fabric_has_listed_its_device);
    tcase_add_loop_test(tests, no_other_job_gets_it_lent_or_not, 0, 2);
    tcase_add_test(tests, a_promise_ends_with_the_loan);
    tcase_add_test(tests, it_is_not_unplugged_before_its_job_has_gone);
    tcase_add_loop_test(
        tests, a_job_outlasts_a_short_silence_of_the_home_but_no_long_one, 0,
        2);
    tcase_add_test(tests, a_silent_home_lends_nothing_and_is_not_fenced);
}
