/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Transactions, and what is particular to each vendor, before the simulator. */
#include <string.h>
#include <unistd.h>

#include "tests/unit/main.h"
#include "tests/unit/rig.h"

static struct fabric_change changes[RIG_GPUS];

/* Attaches the first GPUs, to that many hosts by turns. */
static void attach_together(int count, int hosts)
{
    struct fabric_change *pointers[RIG_GPUS];

    for (int i = 0; i < count; i++) {
        changes[i] = (struct fabric_change){.attach = true,
                                            .device = rig.gpus[i],
                                            .host = rig.hosts[i % hosts]};
        pointers[i] = &changes[i];
    }
    ck_assert(fabric_merges(rig.fabric));
    fabric_apply(rig.fabric, pointers, count);
}

static const struct {
    const char *api;
    int transactions;
} mergers[] = {
    {"cdim", 1},
    {"cdim-oss", 1},
    {"script", 1},
    {"liqid", 2},
    {"redfish-patch-links", 2},
    {"redfish-patch-endpoints", 2},
    {"redfish", RIG_GPUS},
    {"redfish-blocks", RIG_GPUS},
};

START_TEST(changes_take_as_few_transactions_as_the_api_allows)
{
    rig_start(mergers[_i].api);
    attach_together(RIG_GPUS, 2);
    for (int i = 0; i < RIG_GPUS; i++) {
        ck_assert_msg(!changes[i].error, "%s", changes[i].error->message);
        ck_assert_int_eq(rig_wired(i), i % 2);
    }
    ck_assert_int_eq(rig_count("transactions"), mergers[_i].transactions);
}
END_TEST

START_TEST(a_device_that_fails_takes_no_other_with_it)
{
    rig_start(mergers[_i].api);
    rig_tell("fail device=gpu1");
    attach_together(3, 1);
    ck_assert(!changes[0].error && !changes[2].error);
    rig.error = changes[1].error;
    rig_expect(FABRIC_ERROR_REFUSED, "the device did not respond");
    ck_assert_int_eq(rig_count("attaches"), 2);
    ck_assert_done(rig_attach(3, 1));
}
END_TEST

START_TEST(a_host_is_not_sent_more_than_it_says_it_takes)
{
    rig_start("script");
    attach_together(RIG_SLOTS + 1, 1);
    rig.error = changes[RIG_SLOTS].error;
    rig_expect(FABRIC_ERROR_REFUSED, "its limit of 4");
    ck_assert_int_eq(rig_count("attaches"), RIG_SLOTS);
}
END_TEST

START_TEST(a_transaction_that_is_refused_whole_is_tried_in_parts)
{
    rig_start("cdim");
    rig_tell("error call=attach device=gpu0 status=400");
    attach_together(3, 2);
    ck_assert(!changes[1].error && !changes[2].error);
    rig.error = changes[0].error;
    rig_expect(FABRIC_ERROR_REFUSED, "HTTP 400: E40001, injected error");
}
END_TEST

static void *attach_first(void *)
{
    return GINT_TO_POINTER(rig_attach(0, 0));
}

struct caller {
    GThread *thread;
    int gpu, id;
};

static void *attach_own(void *data)
{
    struct caller *caller = data;
    g_autofree char *port = nullptr;

    g_atomic_int_set(&caller->id, gettid());
    return GINT_TO_POINTER(fabric_attach(rig.fabric, rig.gpus[caller->gpu],
                                         rig.hosts[caller->gpu % 2], &port,
                                         nullptr));
}

static bool is_asleep(struct caller *caller)
{
    g_autofree char *path = g_strdup_printf("/proc/self/task/%d/stat",
                                            g_atomic_int_get(&caller->id));
    g_autofree char *stat = nullptr;

    return g_file_get_contents(path, &stat, nullptr, nullptr) &&
           strstr(stat, ") S ");
}

/* As for guests behind the fabric, whose changes each have a thread. */
START_TEST(threads_that_wait_share_the_next_transaction)
{
    struct caller callers[RIG_GPUS] = {};

    rig_start("cdim");
    rig_tell("slow-task device=gpu0");
    for (int i = 0; i < RIG_GPUS; i++) {
        callers[i].gpu = i;
        callers[i].thread = g_thread_new("attach", attach_own, &callers[i]);
        rig_await("transactions", 1);
        while (!is_asleep(&callers[i]))
            g_usleep(G_USEC_PER_SEC / 1000);
    }
    rig_tell("clear");
    for (int i = 0; i < RIG_GPUS; i++) {
        ck_assert(g_thread_join(callers[i].thread));
        ck_assert_int_eq(rig_wired(i), i % 2);
    }
    ck_assert_int_eq(rig_count("transactions"), 2);
}
END_TEST

/* Waits for more requests than an attach makes before it is accepted. */
static void await_retries(void)
{
    const int calls = rig_count("calls");

    while (rig_count("calls") < calls + 5)
        g_usleep(G_USEC_PER_SEC / 100);
}

static void apply_by_hand(void)
{
    g_autoptr(json_t) layout =
        json_pack("{s[{si ss ss ss s[]}]}", "procedures", "operationID", 1,
                  "operation", "connect", "targetCPUID", "cpu-n2",
                  "targetDeviceID", "gpu7", "dependencies");
    long status = 0;

    json_decref(rig_request("/layout-apply", layout, &status));
    ck_assert_int_eq(status, 202);
}

/* Leaves an edit of n2 open. */
static void edit_by_hand(void)
{
    long status = 0;
    g_autoptr(json_t) machines = rig_request("/machine", nullptr, &status);
    json_t *machine = nullptr;

    ck_assert(!json_unpack(machines, "{s{s[oo]}}", "response", "data", &machine,
                           &machine));
    g_autoptr(json_t) opened = rig_request("/fabric/edit", machine, &status);
    ck_assert_int_eq(reply_number(json_object_get(opened, "response"), "code"),
                     0);
}

START_TEST(a_device_that_is_taken_while_the_manager_is_busy_is_left_alone)
{
    rig_start(_i ? "liqid" : "cdim-oss");
    ck_assert_done(rig_attach(0, 0));
    ck_assert_done(rig_detach(0, 0));
    rig_open(RIG_PATIENCE, false);
    if (_i) {
        edit_by_hand();
    } else {
        rig_tell("slow-task device=gpu7");
        apply_by_hand();
    }
    GThread *thread = g_thread_new("attach", attach_first, nullptr);
    await_retries();
    await_retries();
    rig_tell("move gpu0 n2");
    ck_assert(!g_thread_join(thread));
    rig_expect(FABRIC_ERROR_FOREIGN, "is on n2");
}
END_TEST

/* As after a request that arrived later than its own cancelling. */
START_TEST(liqid_cancels_a_stray_edit_of_another_of_its_machines)
{
    rig_start("liqid");
    edit_by_hand();
    ck_assert_done(rig_attach(0, 0));
}
END_TEST

START_TEST(cdim_waits_for_an_apply_of_somebody_elses)
{
    rig_start("cdim-oss");
    rig_tell("slow-task device=gpu7");
    apply_by_hand();
    GThread *thread = g_thread_new("attach", attach_first, nullptr);
    await_retries();
    ck_assert_int_eq(rig_wired(0), -1);
    rig_tell("clear");
    ck_assert_done(g_thread_join(thread));

    rig_tell("fail device=gpu7");
    apply_by_hand();
    rig_await("calls_in_flight", 0);
    ck_assert(!rig_attach(1, 0));
    rig_expect(FABRIC_ERROR_DOWN, "E40027");
}
END_TEST

/* Leaves edits of a machine and of a pool open, as a broker that died would. */
START_TEST(liqid_cancels_an_edit_that_a_crash_left_open)
{
    rig_start("liqid");
    ck_assert_done(rig_attach(0, 0));
    long status = 0;
    g_autoptr(json_t) machines = rig_request("/machine", nullptr, &status);
    g_autoptr(json_t) groups = rig_request("/group", nullptr, &status);
    g_autoptr(json_t) gpus = rig_request("/status/gpu", nullptr, &status);
    json_t *machine = nullptr;
    json_t *group = nullptr;
    json_t *gpu = nullptr;
    ck_assert(
        !json_unpack(machines, "{s{s[o]}}", "response", "data", &machine));
    ck_assert(
        !json_unpack(groups, "{s{s[oo]}}", "response", "data", &gpu, &group));
    ck_assert(!json_unpack(gpus, "{s{s[oo]}}", "response", "data", &gpu, &gpu));
    g_autoptr(json_t) member =
        json_pack("{sO sO}", "deviceStatus", gpu, "group", group);
    g_autoptr(json_t) relation =
        json_pack("{sO sO}", "groupDeviceRelator", member, "machine", machine);
    rig_tell("move gpu1 n1");
    ck_assert_int_eq(rig_listed(1), 0);
    rig_tell("move gpu1 pool");
    json_decref(rig_request("/fabric/edit", machine, &status));
    json_decref(rig_request("/relate/gpu", relation, &status));

    g_autoptr(json_t) pool =
        json_pack("{si si s{si si si}}", "grp_id", 2, "fabr_id", 7,
                  "coordinates", "rack", 0, "shelf", 0, "node", 1);
    g_autoptr(json_t) opened = rig_request("/pool/edit", pool, &status);
    ck_assert_int_eq(reply_number(json_object_get(opened, "response"), "code"),
                     0);

    rig_open(RIG_PATIENCE, false);
    ck_assert_int_eq(rig_listed(1), 0);
    rig_open(RIG_PATIENCE, true);
    ck_assert_int_eq(rig_listed(1), -1);
    ck_assert_done(rig_attach(2, 1));
    ck_assert_int_eq(rig_wired(1), -1);
}
END_TEST

START_TEST(liqid_lists_nothing_while_its_own_edit_may_be_open)
{
    rig_start("liqid");
    ck_assert_done(rig_attach(0, 0));
    rig_tell("error call=detach");
    ck_assert(!rig_detach(0, 0));
    rig_expect(FABRIC_ERROR_UNKNOWN, "reprogram");
    ck_assert_int_eq(rig_listed(0), 0);
    rig_tell("error call=other");
    ck_assert(!rig_detach(0, 0));
    g_clear_error(&rig.error);
    ck_assert_ptr_null(fabric_list(rig.fabric, &rig.error));
    rig_expect(FABRIC_ERROR_DOWN, "an edit may be open");
    rig_tell("clear");
    ck_assert_done(rig_detach(0, 0));
}
END_TEST

START_TEST(redfish_keeps_one_session_and_renews_it_unnoticed)
{
    rig_start("redfish-patch-links");
    ck_assert_done(rig_attach(0, 0));
    ck_assert_int_eq(rig_count("logins"), 1);
    rig_tell("expire");
    ck_assert_done(rig_attach(1, 1));
    ck_assert_int_eq(rig_count("logins"), 2);
}
END_TEST

START_TEST(redfish_does_not_overwrite_a_zone_that_has_just_changed)
{
    rig_start("redfish-patch-endpoints");
    rig_tell("move gpu3 n1");
    rig_tell("slow call=attach times=1");
    GThread *thread = g_thread_new("attach", attach_first, nullptr);
    rig_await("strikes", 1);
    rig_tell("move gpu1 n1");
    rig_tell("clear");
    ck_assert_done(g_thread_join(thread));
    ck_assert_int_eq(rig_wired(0) + rig_wired(1) + rig_wired(3), 0);
}
END_TEST

START_TEST(retry_after_is_waited_out_unless_it_is_past_the_timeout)
{
    rig_start("redfish");
    rig_tell("error call=attach status=503 ms=1000 times=1");
    const int64_t began = g_get_monotonic_time();
    ck_assert_done(rig_attach(0, 0));
    ck_assert_int_ge(g_get_monotonic_time() - began, G_USEC_PER_SEC);
    rig_tell("error call=attach status=429 ms=999000");
    ck_assert(!rig_attach(1, 0));
    rig_expect(FABRIC_ERROR_DOWN, "HTTP 429");
}
END_TEST

static const char *const taskers[] = {"redfish", "liqid", "cdim", "script"};

START_TEST(the_end_of_a_term_ends_the_wait_for_a_task)
{
    rig_start(taskers[_i]);
    rig_tell("slow-task");
    GThread *thread = g_thread_new("attach", attach_first, nullptr);
    rig_await("transactions", 1);
    fabric_cancel(rig.fabric);
    ck_assert(!g_thread_join(thread));
    rig_expect(FABRIC_ERROR_UNKNOWN, "");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, nullptr, rig_stop);
    tcase_add_loop_test(tests,
                        changes_take_as_few_transactions_as_the_api_allows, 0,
                        LENGTH(mergers));
    tcase_add_loop_test(tests, a_device_that_fails_takes_no_other_with_it, 0,
                        LENGTH(mergers));
    tcase_add_test(tests, a_host_is_not_sent_more_than_it_says_it_takes);
    tcase_add_test(tests,
                   a_transaction_that_is_refused_whole_is_tried_in_parts);
    tcase_add_loop_test(
        tests, a_device_that_is_taken_while_the_manager_is_busy_is_left_alone,
        0, 2);
    tcase_add_test(tests,
                   liqid_cancels_a_stray_edit_of_another_of_its_machines);
    tcase_add_test(tests, cdim_waits_for_an_apply_of_somebody_elses);
    tcase_add_test(tests, threads_that_wait_share_the_next_transaction);
    tcase_add_test(tests, liqid_cancels_an_edit_that_a_crash_left_open);
    tcase_add_test(tests, liqid_lists_nothing_while_its_own_edit_may_be_open);
    tcase_add_test(tests, redfish_keeps_one_session_and_renews_it_unnoticed);
    tcase_add_test(tests,
                   redfish_does_not_overwrite_a_zone_that_has_just_changed);
    tcase_add_test(tests,
                   retry_after_is_waited_out_unless_it_is_past_the_timeout);
    tcase_add_loop_test(tests, the_end_of_a_term_ends_the_wait_for_a_task, 0,
                        LENGTH(taskers));
}
