/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Fencing, calls that land past their bound, and `reconcile`. */
#include "tests/unit/world.h"

/* Leaves gpu0 on n1, whose agent is away, with job 1 running there. */
static void begin_with_a_silent_node(void)
{
    begin(1, 8);
    run_job(1, 1, 0, 0);
    link_close(&world.nodes[0].link);
    world_run(5000);
}

static void assert_n2_gets_it(void)
{
    run_job(2, 0, 1, 0);
    world_run(1000);
    ck_assert_int_eq(granted_unit(2, 1, 0), 0);
}

START_TEST(the_command_waits_for_slurm_and_only_its_success_frees_a_device)
{
    begin_with_a_silent_node();
    ck_assert(!world.nodes[0].fencing);
    end_job(1);
    ck_assert(world.nodes[0].fencing);
    machine_end_fence(0, false);
    world_run(5000);
    ck_assert_int_eq(world.detaches, 0);
    ck_assert(!slurm_sees_usable(0));
    machine_end_fence(0, true);
    assert_n2_gets_it();
    world_destroy();
}
END_TEST

START_TEST(a_success_counts_for_nothing_once_the_agent_has_been_back)
{
    begin_with_a_silent_node();
    end_job(1);
    world_connect_all();
    world_run(100);
    link_close(&world.nodes[0].link);
    core_fenced(world.core, "n1", nullptr);
    world_run(500);
    ck_assert_int_eq(world.detaches, 0);
    world_destroy();
}
END_TEST

START_TEST(an_administrators_word_requeues_the_job_and_frees_its_device)
{
    begin_with_a_silent_node();
    machine_power_off(0);
    ck_assert_str_eq(wire_op(ask(json_of("{'op': 'fence', 'node': 'n1'}"))),
                     "fenced");
    world_run(100);
    ck_assert_str_eq(text_at(world.failures, "r1"), "n1 was fenced");
    end_job(1);
    assert_n2_gets_it();
    world_destroy();
}
END_TEST

START_TEST(a_node_that_has_rebooted_gives_its_device_up)
{
    begin_with_a_silent_node();
    end_job(1);
    machine_reboot(0);
    machine_end_fence(0, false);
    world_connect_all();
    assert_n2_gets_it();
    world_destroy();
}
END_TEST

START_TEST(a_detach_past_its_bound_is_detected_and_the_job_requeued)
{
    begin(1, 8);
    run_job(1, 1, 0, 0);
    end_job(1);
    world.fabric_stalled = true;
    run_job(2, 0, 1, 0);
    struct call *call = world.calls->pdata[0];
    ck_assert_int_eq(call->request.verb, CORE_DETACH);
    call_advance(call);
    call_fail(call, FABRIC_ERROR_UNKNOWN);
    world.fabric_stalled = false;
    world_run(CALL_TIMEOUT - 100);
    ck_assert_int_eq(world.detaches, 0);
    world_run(2000);
    ck_assert_int_eq(granted_unit(2, 1, 0), 0);

    unit_rewire(0, NOWHERE);
    world_run(1000);
    ck_assert_ptr_nonnull(json_object_get(world.failures, "r2"));
    end_job(2);
    ck_assert_str_eq(listed(0, "state"), "free");
    world_destroy();
}
END_TEST

static const json_t *differences(const char *dry_run)
{
    return json_object_get(
        ask(json_of("{'op': 'reconcile', 'dry_run': %s}", dry_run)),
        "differences");
}

START_TEST(a_dry_run_shows_a_move_by_hand_and_follows_none)
{
    begin(2, 8);
    ck_assert_int_eq(json_array_size(differences("true")), 0);
    unit_rewire(1, 2);
    for (int i = 0; i < 2; i++) {
        ck_assert_str_eq(
            text_at(json_array_get(differences("true"), 0), "difference"),
            "recorded on no node, but wired to n3");
        ck_assert_str_eq(listed(1, "host"), "null");
    }
    ck_assert_int_eq(json_array_size(differences("false")), 1);
    ck_assert_str_eq(listed(1, "host"), "n3");
    ck_assert_int_eq(json_array_size(differences("true")), 0);
    world_destroy();
}
END_TEST

START_TEST(a_dry_run_names_each_party_that_disagrees)
{
    g_autoptr(GString) found = g_string_new(nullptr);
    json_t *entry = nullptr;
    size_t i = 0;

    begin_with_a_silent_node();
    end_job(1);
    link_close(&world.controller);
    world.units[0].unlisted = true;
    const json_t *all = differences("true");
    json_array_foreach (all, i, entry)
        g_string_append_printf(found, "%s:%s ", text_at(entry, "source"),
                               text_at(entry, "subject"));
    ck_assert_str_eq(found->str,
                     "fabric:gpu0 agent:n1 slurm:n1 slurm:slurmctld ");
    world_destroy();
}
END_TEST

START_TEST(a_node_gets_no_device_while_the_command_runs)
{
    begin_with_a_silent_node();
    end_job(1);
    world_connect_all();
    world_run(100);
    ck_assert(!slurm_sees_usable(0));
    run_job(2, 1, 0, 0);
    world_run(1000);
    ck_assert_int_eq(granted_unit(2, 0, 0), NOWHERE);
    machine_end_fence(0, false);
    world_run(100);
    ck_assert_int_eq(granted_unit(2, 0, 0), 0);
    world_destroy();
}
END_TEST

START_TEST(a_lost_store_waits_for_a_late_call_even_across_a_restart)
{
    begin(2, 8);
    run_job(1, 1, 0, 0);
    end_job(1);
    for (int i = 0; i < STORE_TABLES; i++)
        json_object_clear(world.disk[i]);
    world_start_broker();
    world_connect_all();
    if (_i)
        json_object_set_new(g_queue_peek_head(&world.controller.to_broker),
                            "epoch", json_integer(world.term << 36));
    else
        json_object_set_new(g_queue_peek_head(&world.nodes[0].link.to_broker),
                            "term", json_integer(world.term));
    world_run(100);
    ck_assert(!slurm_sees_usable(0));
    world_begin();
    run_job(2, 1, 1, 0);
    world_run(CALL_TIMEOUT - 200);
    ck_assert_int_eq(world.attaches, 1);
    ck_assert_int_eq(granted_unit(2, 0, 0), NOWHERE);
    world_run(2000);
    ck_assert_int_ne(granted_unit(2, 1, 0), NOWHERE);
    world_destroy();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_node_gets_no_device_while_the_command_runs);
    tcase_add_loop_test(
        tests, a_lost_store_waits_for_a_late_call_even_across_a_restart, 0, 2);
    tcase_add_test(
        tests, the_command_waits_for_slurm_and_only_its_success_frees_a_device);
    tcase_add_test(tests,
                   a_success_counts_for_nothing_once_the_agent_has_been_back);
    tcase_add_test(
        tests, an_administrators_word_requeues_the_job_and_frees_its_device);
    tcase_add_test(tests, a_node_that_has_rebooted_gives_its_device_up);
    tcase_add_test(tests,
                   a_detach_past_its_bound_is_detected_and_the_job_requeued);
    tcase_add_test(tests, a_dry_run_shows_a_move_by_hand_and_follows_none);
    tcase_add_test(tests, a_dry_run_names_each_party_that_disagrees);
}
