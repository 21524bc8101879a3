/* SPDX-License-Identifier: GPL-2.0-or-later */
/* When devices are lent, and what the configuration says of it. */
#include <glib.h>
#include <string.h>

#include "agent/policy.h"
#include "common/hours.h"
#include "tests/unit/main.h"

enum {
    SETTLE = 60000,
    TICK = 1000,
};

static struct policy policy;
static struct policy_input input = {
    .now = 1,
    .settle = SETTLE,
    .allowed = true,
    .in_hours = true,
    .readings = {POLICY_QUIET, POLICY_QUIET, POLICY_QUIET},
};

/* Returns whether it lends at the end. */
static bool pass(int64_t duration)
{
    policy_decide(&policy, &input);
    for (; duration > 0; duration -= TICK) {
        input.now += TICK;
        policy_decide(&policy, &input);
    }
    ck_assert(policy.lent == !policy.reason);
    return policy.lent;
}

START_TEST(a_loan_waits_for_the_whole_settling_time)
{
    ck_assert(!pass(SETTLE - TICK));
    ck_assert(pass(TICK));
}
END_TEST

START_TEST(each_sense_alone_blocks_a_loan)
{
    static const enum policy_reading readings[] = {POLICY_BUSY, POLICY_FAILED,
                                                   POLICY_PENDING};

    for (size_t i = 0; i < G_N_ELEMENTS(readings); i++) {
        input.readings[_i] = readings[i];
        ck_assert(!pass(INT64_C(3) * SETTLE));
    }
    input.readings[_i] = POLICY_QUIET;
    ck_assert(!pass(SETTLE - TICK));
    ck_assert(pass(TICK));
}
END_TEST

START_TEST(a_failed_sensor_ends_a_loan_at_once)
{
    ck_assert(pass(SETTLE));
    input.readings[_i] = POLICY_FAILED;
    ck_assert(!pass(0));
}
END_TEST

START_TEST(a_login_ends_a_loan_at_once_and_load_when_it_lasts)
{
    ck_assert(pass(SETTLE));
    input.readings[_i] = POLICY_BUSY;
    ck_assert(pass(0) == (_i != POLICY_LOGINS));
    ck_assert(!pass(POLICY_PATIENCE));
}
END_TEST

START_TEST(consent_and_hours_come_before_idleness)
{
    bool *condition = _i ? &input.allowed : &input.in_hours;

    ck_assert(pass(SETTLE));
    *condition = false;
    ck_assert(!pass(0));
    ck_assert(!pass(SETTLE));
    *condition = true;
    ck_assert(!pass(0));
    ck_assert(pass(SETTLE));
}
END_TEST

START_TEST(a_loan_outlasts_sensors_that_are_starting)
{
    policy.lent = true;
    memset(input.readings, 0, sizeof(input.readings));
    ck_assert(pass(TICK));
}
END_TEST

/* Whatever the input, two loans begin at least the settling time apart, and
 * none while the input flaps faster than that. */
START_TEST(flapping_input_makes_no_flapping_loans)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    int64_t last_noise = input.now;
    int loans = 0;

    for (int step = 0; step < 20000; step++) {
        const bool was_lent = policy.lent;
        const int sense = g_rand_int_range(random, 0, POLICY_SENSES);
        const bool noisy = g_rand_int_range(random, 0, 40) == 0;

        input.now += TICK;
        input.readings[sense] = !noisy                   ? POLICY_QUIET
                                : g_rand_boolean(random) ? POLICY_BUSY
                                                         : POLICY_FAILED;
        last_noise = noisy ? input.now : last_noise;
        if (pass(0) && !was_lent) {
            ck_assert_int_ge(input.now - last_noise, SETTLE);
            loans++;
        }
    }
    ck_assert_int_gt(loans, 0);
}
END_TEST

static const struct {
    char *span;
    int day, hour, minute;
    bool inside;
} times[] = {
    {"19:00-07:00", 3, 19, 0, true},
    {"19:00-07:00", 3, 6, 59, true},
    {"19:00-07:00", 3, 7, 0, false},
    {"12:00-13:30", 3, 13, 29, true},
    {"12:00-13:30", 3, 11, 59, false},
    {"22:00-24:00", 3, 23, 59, true},
    {"sat-SUN", 0, 23, 59, true},
    {"Sat-Sun", 1, 0, 0, false},
    {"Wed", 3, 0, 0, true},
    {"Mon-Fri/19:00-07:00", 6, 6, 0, true},
    {"Mon-Fri/19:00-07:00", 1, 6, 0, false},
    {"Mon-Fri/19:00-07:00", 6, 20, 0, false},
    {"Sat/19:00-07:00", 0, 6, 0, true},
};

START_TEST(hours_follow_days_and_pass_midnight)
{
    char *span = times[_i].span;
    const struct conf_list list = {&span, 1};
    const struct tm time = {.tm_wday = times[_i].day,
                            .tm_hour = times[_i].hour,
                            .tm_min = times[_i].minute};

    ck_assert(hours_contain(&list, &time) == times[_i].inside);
    ck_assert(hours_contain(&(const struct conf_list){}, &time));
}
END_TEST

#define LENDER "[lender n1]\nowner = alice\n"
#define FIXED "[fabric ws]\ndriver = fixed\n[hosts ws]\nn1 = n1\n"
#define DEVICE "[device g]\nfabric = ws\nid = 0000:01:00.0\n"

static const char *const mistakes[][2] = {
    {LENDER, "no [hosts] section has the node n1"},
    {FIXED "[lender n1]\n", "lacks owner"},
    {FIXED LENDER "hours = 7-19\n", "not \"7-19\""},
    {FIXED LENDER "hours = 07:00-07:00\n", "hours must look like"},
    {FIXED LENDER "hours = 07:60-09:00\n", "hours must look like"},
    {FIXED LENDER "hours = Mon, Monday\n", "not \"Monday\""},
    {FIXED LENDER "hours = Mon-\n", "hours must look like"},
    {FIXED LENDER "cpu_limit = 101\n", "from 1 to 100"},
    {FIXED LENDER DEVICE "type = t\n", "needs type and home"},
    {FIXED DEVICE "type = t\nhome = n1\n", "there is no [lender n1]"},
    {FIXED "n2 = n2\n", "a fixed fabric has one host"},
    {FIXED LENDER "[fabric e]\ndriver = x\n[device g]\nfabric = e\nid = 1\n"
                  "home = n1\n",
     "is not in [hosts e]"},
};

START_TEST(mistakes_in_the_configuration_are_named)
{
    g_autofree char *text =
        g_strconcat("[broker]\nhost = ctl\n[type t]\npci_id = 10de:20b0\n",
                    mistakes[_i][0], nullptr);
    FILE *file = fmemopen(text, strlen(text), "r");
    struct err err;

    ck_assert_ptr_null(conf_read(file, "hotgres.conf", &err));
    ck_assert_msg(strstr(err.text, mistakes[_i][1]), "%s", err.text);
    fclose(file);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_loan_waits_for_the_whole_settling_time);
    tcase_add_loop_test(tests, each_sense_alone_blocks_a_loan, 0,
                        POLICY_SENSES);
    tcase_add_loop_test(tests, a_failed_sensor_ends_a_loan_at_once, 0,
                        POLICY_SENSES);
    tcase_add_loop_test(tests,
                        a_login_ends_a_loan_at_once_and_load_when_it_lasts, 0,
                        POLICY_SENSES);
    tcase_add_loop_test(tests, consent_and_hours_come_before_idleness, 0, 2);
    tcase_add_test(tests, a_loan_outlasts_sensors_that_are_starting);
    tcase_add_loop_test(tests, flapping_input_makes_no_flapping_loans, 0, 5);
    tcase_add_loop_test(tests, hours_follow_days_and_pass_midnight, 0,
                        LENGTH(times));
    tcase_add_loop_test(tests, mistakes_in_the_configuration_are_named, 0,
                        LENGTH(mistakes));
}
