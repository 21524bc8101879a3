/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the broker's core promises to runs: placement, sharing and failure. */
#include "tests/unit/world.h"

static void assert_failed(const char *run, const char *part)
{
    const char *reason = text_at(world.failures, run);

    ck_assert_msg(strstr(reason, part), "%s: %s", run, reason);
}

START_TEST(all_devices_of_a_run_are_attached_at_once)
{
    begin(6, 8);
    world.fabric_stalled = true;
    run_job(1, 0x7, 0x7, 0);
    ck_assert_int_eq(world.calls->len, 6);
    world.fabric_stalled = false;
    world_run(0);
    ck_assert_int_ne(granted_unit(1, 1, 2), NOWHERE);
    ck_assert_int_eq(world.nodes[0].rescans, 0);
}
END_TEST

START_TEST(warm_comes_first_then_free_then_the_longest_idle)
{
    begin(3, 8);
    run_job(1, 1, 0, 0);
    run_job(2, 0, 1, 0);
    end_job(2);
    end_job(1);
    run_job(3, 2, 0, 0);
    ck_assert_int_eq(granted_unit(3, 0, 1), 0);
    ck_assert_int_eq(world.attaches, 2);
    end_job(3);
    run_job(4, 0, 0, 3);
    ck_assert_int_eq(granted_unit(4, 2, 0), 2);
    ck_assert_int_eq(granted_unit(4, 2, 1), 1);
}
END_TEST

START_TEST(a_warm_lease_takes_a_grant_a_revoke_and_three_saves)
{
    struct link *agent = &world.nodes[0].link;

    begin(1, 8);
    run_job(1, 1, 0, 0);
    end_job(1);
    world.saves = 0;
    world.nodes[0].paused = true;
    run_job(2, 1, 0, 0);
    end_job(2);
    ck_assert_int_eq(agent->from_broker.length, 2);
    world.nodes[0].paused = false;
    world_run(100);
    ck_assert_int_eq(world.saves, 3);
    ck_assert_str_eq(listed(0, "state"), "warm");
}
END_TEST

START_TEST(a_warm_device_is_kept_for_the_run_on_its_host)
{
    begin(2, 8);
    run_job(1, 1, 0, 0);
    run_job(2, 0, 1, 0);
    end_job(1);
    end_job(2);
    slurm_start(3, 0, 0, 1);
    slurm_start(4, 1, 0, 0);
    world_run(100);
    ck_assert_int_eq(granted_unit(4, 0, 0), 0);
    ck_assert_int_eq(granted_unit(3, 2, 0), 1);
}
END_TEST

START_TEST(a_run_waits_for_a_device_that_is_being_released)
{
    begin(1, 8);
    run_job(1, 1, 0, 0);
    world.nodes[0].lingering = true;
    end_job(1);
    run_job(2, 0, 1, 0);
    ck_assert(slurm_sees_usable(0));
    world_run(2000);
    ck_assert(!slurm_sees_usable(0));
    ck_assert_int_eq(granted_unit(2, 1, 0), NOWHERE);
    machine_release(0);
    world_run(0);
    ck_assert_int_eq(granted_unit(2, 1, 0), 0);
}
END_TEST

START_TEST(a_slot_is_not_shared_with_a_run_that_may_be_over)
{
    begin(1, 8);
    run_job(1, 1, 0, 0);
    link_open(&world.controller);
    json_object_del(world.runs, "r1");
    link_say(&world.controller,
             json_of("{'op': 'hello', 'role': 'controller'}"));
    slurm_start(2, 1, 0, 0);
    world_run(0);
    ck_assert_int_eq(granted_unit(2, 0, 0), NOWHERE);
    link_say(&world.controller, json_of("{'op': 'synced'}"));
    world_run(0);
    ck_assert_int_eq(granted_unit(1, 0, 0), NOWHERE);
    ck_assert_int_eq(granted_unit(2, 0, 0), 0);
}
END_TEST

START_TEST(a_live_slot_is_shared_and_an_ending_one_is_awaited)
{
    begin(2, 8);
    run_job(1, 1, 0, 0);
    run_job(2, 1, 0, 0);
    ck_assert_int_eq(granted_unit(2, 0, 0), 0);
    world.nodes[0].lingering = true;
    end_job(1);
    end_job(2);
    run_job(3, 1, 0, 0);
    ck_assert_int_eq(granted_unit(3, 0, 0), NOWHERE);
    machine_release(0);
    world_run(0);
    ck_assert_int_eq(granted_unit(3, 0, 0), 0);
}
END_TEST

START_TEST(a_full_host_gives_up_an_idle_device_of_another_type)
{
    world_create(3, 2, "");
    world.units[0].pci_id = H100;
    unit_rewire(0, 0);
    world_begin();
    run_job(1, 3, 0, 0);
    ck_assert_int_ne(granted_unit(1, 0, 1), NOWHERE);
    ck_assert_int_eq(world.units[0].wired, NOWHERE);
}
END_TEST

START_TEST(a_refused_unseen_or_broken_device_is_replaced)
{
    begin(4, 8);
    world.units[0].refused = true;
    world.units[1].unseen = true;
    world.units[2].broken = true;
    slurm_start(1, 1, 0, 0);
    world_run(ATTACH_TIMEOUT);
    ck_assert_int_eq(granted_unit(1, 0, 0), 3);
    ck_assert_str_eq(listed(1, "state"), "free");
    ck_assert_str_eq(listed(2, "state"), "failed");
}
END_TEST

START_TEST(a_device_found_held_stays_and_another_is_taken)
{
    begin(2, 8);
    run_job(1, 3, 0, 0);
    end_job(1);
    world.units[0].held = true;
    run_job(2, 0, 1, 0);
    ck_assert_int_eq(granted_unit(2, 1, 0), 1);
    ck_assert_str_eq(listed(0, "reason"), "held by pid 7");
    ck_assert(!slurm_sees_usable(0));
    world.units[0].held = false;
    unit_report(0);
    world_run(0);
    ck_assert(slurm_sees_usable(0) && world.units[0].present);
}
END_TEST

START_TEST(a_run_that_times_out_is_failed_then_denied_and_rolled_back)
{
    begin(2, 8);
    world.units[1].unseen = world.deaf = true;
    slurm_start(1, 1, 1, 0);
    world_run(ATTACH_TIMEOUT);
    assert_failed("r1", "the host never saw it");
    ck_assert_int_eq(json_object_size(world.nodes[0].grants), 0);
    ck_assert_int_eq(json_object_size(world.nodes[0].denials), 0);
    world_run(5000);
    ck_assert_int_eq(json_object_size(world.nodes[0].denials), 1);
    ck_assert_int_eq(wired_count(NOWHERE), 2);
    ck_assert(slurm_sees_usable(0) && slurm_sees_usable(1));
    end_job(1);
    ck_assert_int_eq(json_object_size(world.nodes[0].denials), 0);
}
END_TEST

START_TEST(a_device_that_keeps_failing_is_set_aside)
{
    begin(1, 8);
    world.units[0].refused = true;
    slurm_start(1, 1, 0, 0);
    world_run(ATTACH_TIMEOUT);
    assert_failed("r1", "the manager says no");
    ck_assert_str_eq(listed(0, "state"), "failed");
    ask(json_of("{'op': 'resume', 'device': 'gpu0'}"));
    ck_assert(slurm_sees_usable(0));
}
END_TEST

START_TEST(a_fabric_or_host_at_fault_blames_no_device)
{
    begin(2, 8);
    world.fabric_down = _i == 0;
    world.units[0].refused = world.units[1].refused = _i == 1;
    slurm_start(1, 1, 0, 0);
    world_run(ATTACH_TIMEOUT);
    assert_failed("r1", _i ? "the manager says no" : "fabric ee is down");
    ck_assert(slurm_sees_usable(0) && slurm_sees_usable(1));
}
END_TEST

START_TEST(an_unseen_device_is_set_aside_only_if_it_fails_on_other_hosts_too)
{
    begin(1, 8);
    world.units[0].unseen = true;
    for (int job = 0; job < 3; job++) {
        const int node = _i ? job : 0;

        slurm_start(job, node == 0, node == 1, node == 2);
        world_run(ATTACH_TIMEOUT + 1000);
        end_job(job);
    }
    ck_assert_str_eq(listed(0, "state"), _i ? "failed" : "free");
}
END_TEST

START_TEST(a_stop_before_the_grant_denies_the_steps)
{
    begin(1, 8);
    world.fabric_stalled = true;
    run_job(1, 1, 0, 0);
    slurm_say("stop", 1);
    world.fabric_stalled = false;
    world_run(100);
    ck_assert_int_eq(json_object_size(world.nodes[0].denials), 1);
    ck_assert_int_eq(json_object_size(world.nodes[0].grants), 0);
    ck_assert_str_eq(listed(0, "state"), "warm");
}
END_TEST

START_TEST(a_repeat_with_fewer_nodes_releases_the_others)
{
    begin(2, 8);
    run_job(1, 1, 1, 0);
    slurm_start(1, 1, 0, 0);
    json_object_set_new(json_object_get(world.runs, "r1"), "shrunk",
                        json_true());
    world_run(0);
    ck_assert_int_ne(granted_unit(1, 0, 0), NOWHERE);
    ck_assert_int_eq(granted_unit(1, 1, 0), NOWHERE);
}
END_TEST

START_TEST(a_running_job_outlives_the_broker_and_even_its_store)
{
    begin(2, 8);
    run_job(1, 2, 0, 0);
    for (int i = 0; _i && i < STORE_TABLES; i++)
        json_object_clear(world.disk[i]);
    world_begin();
    run_job(2, 1, 0, 0);
    ck_assert_int_eq(granted_unit(1, 0, 1), 0);
    ck_assert_int_eq(granted_unit(2, 0, 0), 1);
    ck_assert_str_eq(listed(0, "state"), "busy");
    ck_assert_int_eq(json_object_size(world.failures), 0);
    end_job(1);
    ck_assert_str_eq(listed(0, "state"), "warm");
}
END_TEST

START_TEST(a_full_disk_refuses_new_runs_and_loses_none)
{
    begin(2, 8);
    run_job(1, 1, 0, 0);
    world.disk_full = true;
    slurm_start(2, 0, 1, 0);
    world_run(ATTACH_TIMEOUT);
    assert_failed("r2", "disk is full");
    ck_assert_int_eq(world.attaches, 1);
    world.disk_full = false;
    end_job(2);
    slurm_start(3, 0, 1, 0);
    world_run(2000);
    ck_assert_int_eq(granted_unit(1, 0, 0), 0);
    ck_assert_int_eq(granted_unit(3, 1, 0), 1);
}
END_TEST

START_TEST(a_drained_device_serves_only_runs_admitted_before_the_drain)
{
    begin(1, 8);
    const json_int_t before = world.epoch;

    ask(json_of("{'op': 'drain', 'device': 'gpu0', 'reason': 'fan'}"));
    ck_assert(!slurm_sees_usable(0));
    run_job(1, 1, 0, 0);
    ck_assert_int_eq(granted_unit(1, 0, 0), NOWHERE);
    slurm_announce(json_of("{'op': 'run', 'run': 'r2', 'job': 2, 'uid': 2,"
                           " 'epoch': %lld, 'demand': [{'node': 'n2',"
                           " 'type': 'a100', 'slots': [0]}]}",
                           before));
    world_run(100);
    ck_assert_int_eq(granted_unit(2, 1, 0), 0);
    end_job(2);
    ck_assert_str_eq(listed(0, "state"), "drained");
}
END_TEST

static void hint_at(int node)
{
    link_say(&world.controller,
             json_of("{'op': 'hint', 'job': 9, 'demand': [{'node': 'n%d',"
                     " 'type': 'a100', 'fabric': 'ee', 'count': 2}]}",
                     node + 1));
    world_run(2000);
}

START_TEST(a_hint_moves_idle_devices_ahead_but_only_once)
{
    begin(3, 8);
    run_job(1, 3, 0, 0);
    run_job(2, 4, 0, 0);
    end_job(1);
    hint_at(1);
    ck_assert_int_eq(wired_count(1), 2);
    hint_at(2);
    ck_assert_int_eq(world.attaches, 5);
    run_job(9, 0, 3, 0);
    ck_assert_int_ne(granted_unit(9, 1, 1), NOWHERE);
    ck_assert_int_eq(world.attaches, 5);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, nullptr, world_destroy);
    tcase_add_test(tests, all_devices_of_a_run_are_attached_at_once);
    tcase_add_test(tests, warm_comes_first_then_free_then_the_longest_idle);
    tcase_add_test(tests, a_warm_lease_takes_a_grant_a_revoke_and_three_saves);
    tcase_add_test(tests, a_warm_device_is_kept_for_the_run_on_its_host);
    tcase_add_test(tests, a_run_waits_for_a_device_that_is_being_released);
    tcase_add_test(tests, a_live_slot_is_shared_and_an_ending_one_is_awaited);
    tcase_add_test(tests, a_full_host_gives_up_an_idle_device_of_another_type);
    tcase_add_test(tests, a_refused_unseen_or_broken_device_is_replaced);
    tcase_add_test(tests,
                   a_run_that_times_out_is_failed_then_denied_and_rolled_back);
    tcase_add_test(tests, a_device_found_held_stays_and_another_is_taken);
    tcase_add_test(tests, a_device_that_keeps_failing_is_set_aside);
    tcase_add_loop_test(tests, a_fabric_or_host_at_fault_blames_no_device, 0,
                        2);
    tcase_add_loop_test(
        tests,
        an_unseen_device_is_set_aside_only_if_it_fails_on_other_hosts_too, 0,
        2);
    tcase_add_test(tests, a_stop_before_the_grant_denies_the_steps);
    tcase_add_test(tests, a_repeat_with_fewer_nodes_releases_the_others);
    tcase_add_loop_test(
        tests, a_running_job_outlives_the_broker_and_even_its_store, 0, 2);
    tcase_add_test(tests, a_slot_is_not_shared_with_a_run_that_may_be_over);
    tcase_add_test(tests, a_full_disk_refuses_new_runs_and_loses_none);
    tcase_add_test(tests,
                   a_drained_device_serves_only_runs_admitted_before_the_drain);
    tcase_add_test(tests, a_hint_moves_idle_devices_ahead_but_only_once);
}
