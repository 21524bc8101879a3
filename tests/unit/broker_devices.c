/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the broker's core promises about devices: inventory, identity, moves and
 * the administrator's orders. */
#include "tests/unit/world.h"

START_TEST(only_the_pools_own_devices_are_touched)
{
    world_create(4, 8, "ignore = D0");
    world.units[1].pci_id = 0x144da808;
    unit_rewire(2, ELSEWHERE);
    world_begin();
    ck_assert_int_eq(json_object_size(world.mirror), 1);
    ck_assert_str_eq(listed(0, "id"), "d3");
}
END_TEST

START_TEST(devices_come_and_go_under_stable_names)
{
    world_create(3, 8, "[device spare]\nfabric = ee\nid = d2");
    world.units[0].unlisted = true;
    world_begin();
    world.units[0].unlisted = false;
    world.units[1].unlisted = true;
    world_run(1000);
    ck_assert(!slurm_sees_usable(0) && slurm_sees_usable(1));
    world_begin();
    ck_assert_str_eq(listed(0, "id"), "d1");
    ck_assert_str_eq(listed(0, "reason"), "missing from the fabric");
    ck_assert_ptr_nonnull(json_object_get(world.mirror, "spare"));
    world.units[1].unlisted = false;
    world_run(1000);
    ck_assert_str_eq(listed(0, "state"), "free");
}
END_TEST

START_TEST(what_is_wired_is_adopted_and_cleared)
{
    world_create(2, 8, "");
    for (int u = 0; u < 2; u++) {
        unit_rewire(u, 1);
        world.units[u].present = true;
    }
    world_begin();
    ck_assert_str_eq(listed(1, "state"), "warm");
    ck_assert_str_eq(listed(1, "uuid"), "GPU-1");
    run_job(1, 0, 3, 0);
    ck_assert_int_ne(granted_unit(1, 1, 1), NOWHERE);
    ck_assert_int_eq(world.attaches, 0);
}
END_TEST

START_TEST(a_device_that_may_be_a_local_one_is_left_alone)
{
    world_create(1, 8, "identify = arrival");
    unit_rewire(0, 1);
    world.units[0].present = true;
    world_begin();
    world_run(2 * ATTACH_TIMEOUT);
    ck_assert(!slurm_sees_usable(0));
    ck_assert(world.units[0].present);
}
END_TEST

START_TEST(without_ports_strangers_arrive_one_at_a_time)
{
    world_create(3, 8, _i ? "identify = arrival" : "");
    world.no_ports = true;
    *world.units[1].uuid = '\0';
    world_begin();
    slurm_start(1, 7, 0, 0);
    world_run(_i ? 0 : ATTACH_TIMEOUT);
    ck_assert_int_ne(granted_unit(1, 0, 2), NOWHERE);
    ck_assert_str_eq(listed(1, "uuid"), "null");
    ck_assert_str_eq(listed(2, "uuid"), "GPU-2");
}
END_TEST

static void begin_portless(int units)
{
    world_create(units, 8, "");
    world.portless = true;
}

static int unidentified(void)
{
    const json_t *info = ask(json_of("{'op': 'info'}"));

    return number_at(json_array_get(json_object_get(info, "fabrics"), 0),
                     "unidentified");
}

START_TEST(strangers_visit_idle_nodes_once_and_then_come_all_at_once)
{
    begin_portless(8);
    *world.units[5].uuid = '\0';
    world_begin();
    world_run(ATTACH_TIMEOUT);
    for (int u = 0; u < 8; u++) {
        ck_assert_str_eq(listed(u, "uuid"),
                         u == 5 ? "null" : world.units[u].uuid);
        ck_assert_str_eq(listed(u, "state"), "free");
    }
    ck_assert_int_eq(unidentified(), 0);
    ck_assert_int_eq(world.attaches, 8);

    world.fabric_stalled = true;
    slurm_start(1, 0xff, 0, 0);
    world_run(0);
    for (int u = 0; u < 8; u++)
        ck_assert_str_eq(listed(u, "host"), "n1");
}
END_TEST

START_TEST(a_stranger_waits_while_it_is_drained_or_each_node_has_a_job)
{
    begin_portless(5);
    world_start_broker();
    slurm_connect();
    world_run(0);
    ask(json_of("{'op': 'drain', 'device': 'gpu0', 'reason': 'not yet'}"));
    world_connect_all();
    world_run(ATTACH_TIMEOUT);
    ck_assert_int_eq(unidentified(), 0);
    run_job(1, 1, 1, 1);
    ask(json_of("{'op': 'resume', 'device': 'gpu0'}"));
    world_run(ATTACH_TIMEOUT);
    ck_assert_str_eq(listed(0, "uuid"), "null");
    ck_assert_int_eq(unidentified(), 1);
    run_job(2, 2, 0, 0);
    ck_assert_int_eq(granted_unit(2, 0, 1), 4);
    end_job(1);
    world_run(ATTACH_TIMEOUT);
    ck_assert_str_eq(listed(0, "uuid"), "GPU-0");
    ck_assert_str_eq(listed(0, "state"), "free");
}
END_TEST

START_TEST(a_node_on_which_a_visit_fails_gets_no_second_one)
{
    begin_portless(8);
    for (int u = 0; u < 8; u++) {
        world.units[u].broken = _i;
        world.units[u].unseen = !_i;
    }
    world_begin();
    world_run(3 * ATTACH_TIMEOUT);
    ck_assert_int_eq(world.attaches, NODES);
}
END_TEST

static int count_in_state(const char *state)
{
    int count = 0;

    for (int u = 0; u < world.unit_count; u++)
        count += strcmp(listed(u, "state"), state) == 0;
    return count;
}

START_TEST(no_more_visitors_travel_than_the_fabric_moves_at_once)
{
    begin_portless(8);
    world.width = _i;
    world.fabric_stalled = true;
    world_begin();
    world_run(CALL_TIMEOUT);
    ck_assert_int_eq(count_in_state("attaching"), _i ? _i : NODES);
    world.fabric_stalled = false;
    world_run(0);
    ck_assert_int_eq(world.attaches, 8);
    ck_assert_int_eq(count_in_state("free"), 8);
}
END_TEST

START_TEST(a_visit_that_the_manager_turns_away_is_made_later)
{
    begin_portless(8);
    world.fabric_stalled = true;
    world_begin();
    while (world.calls->len > 0) {
        call_fail(world.calls->pdata[0], FABRIC_ERROR_DOWN);
        world_run(0);
    }
    world.fabric_stalled = false;
    world_run(CALL_TIMEOUT);
    ck_assert_int_eq(world.attaches, 0);
    ck_assert_int_eq(unidentified(), 8);
    world_run(ATTACH_TIMEOUT);
    for (int u = 0; u < 8; u++)
        ck_assert_str_eq(listed(u, "uuid"), world.units[u].uuid);
    ck_assert_int_eq(unidentified(), 0);
}
END_TEST

/* A job there would take the visitor, and wait with it. */
START_TEST(no_visitor_is_sent_where_it_could_not_be_told_from_another)
{
    begin_portless(8);
    unit_rewire(0, 0);
    world.units[0].present = true;
    world_begin();
    world_run(ATTACH_TIMEOUT);
    ck_assert_str_eq(listed(0, "uuid"), "null");
    ck_assert_int_eq(unidentified(), 0);
    run_job(1, 1, 0, 0);
    ck_assert_int_ne(granted_unit(1, 0, 0), NOWHERE);
}
END_TEST

START_TEST(a_visit_is_over_when_the_node_keeps_the_visitor)
{
    begin_portless(1);
    world.units[0].unseen = true;
    world_begin();
    world.units[0].unseen = false;
    unit_arrive(0, false);
    world.units[0].held = true;
    world_run(0);
    world.units[0].held = false;
    unit_report(0);
    world_run(ATTACH_TIMEOUT);
    ck_assert_str_eq(listed(0, "state"), "warm");
    ck_assert_int_eq(unidentified(), 0);
}
END_TEST

START_TEST(a_contradicting_uuid_fails_the_device_until_it_is_resumed)
{
    begin(1, 8);
    run_job(1, 1, 0, 0);
    end_job(1);
    g_strlcpy(world.units[0].uuid, "GPU-other", sizeof(world.units[0].uuid));
    run_job(2, 0, 1, 0);
    ck_assert_int_eq(granted_unit(2, 1, 0), NOWHERE);
    ck_assert_str_eq(listed(0, "reason"),
                     "n2 sees GPU-other in its place, not GPU-0");
    ask(json_of("{'op': 'resume', 'device': 'GPU-0'}"));
    ck_assert_int_eq(granted_unit(2, 1, 0), 0);
    ck_assert_str_eq(listed(0, "uuid"), "GPU-other");
}
END_TEST

START_TEST(a_host_that_has_needed_a_rescan_gets_the_next_at_once)
{
    begin(2, 8);
    world.units[0].needs_rescan = world.units[1].needs_rescan = true;
    slurm_start(1, 1, 0, 0);
    world_run(0);
    ck_assert_int_eq(world.nodes[0].rescans, 0);
    world_run(100);
    ck_assert_int_eq(granted_unit(1, 0, 0), 0);
    slurm_start(2, 2, 0, 0);
    world_run(0);
    ck_assert_int_eq(granted_unit(2, 0, 1), 1);
}
END_TEST

START_TEST(a_device_moved_by_hand_is_followed_and_its_run_fails)
{
    begin(2, 8);
    run_job(1, 1, 0, 0);
    run_job(2, 2, 0, 0);
    unit_rewire(0, 2);
    world_run(1000);
    ck_assert_int_eq(json_object_size(world.failures), 1);
    ck_assert_ptr_nonnull(json_object_get(world.failures, "r1"));
    ck_assert_str_eq(listed(0, "state"), "warm");
    ck_assert_str_eq(listed(0, "host"), "n3");
}
END_TEST

START_TEST(a_surprise_removal_fails_the_device_and_its_run_only)
{
    begin(2, 8);
    run_job(1, 1, 0, 0);
    run_job(2, 2, 0, 0);
    world.units[0].unseen = true;
    unit_leave(0, false);
    world_run(1000);
    ck_assert_int_eq(json_object_size(world.failures), 1);
    ck_assert_ptr_nonnull(strstr(text_at(world.failures, "r1"), "vanished"));
    ck_assert_str_eq(listed(0, "state"), "failed");
    ck_assert_int_eq(json_object_size(world.drains), 0);
}
END_TEST

START_TEST(a_stuck_removal_drains_the_node_and_frees_nothing)
{
    begin(1, 8);
    run_job(1, 1, 0, 0);
    end_job(1);
    world.units[0].stuck = true;
    slurm_start(2, 0, 1, 0);
    world_run(ATTACH_TIMEOUT);
    ck_assert_ptr_nonnull(json_object_get(world.drains, "n1"));
    ck_assert_int_eq(world.detaches, 0);
    ck_assert(!slurm_sees_usable(0));
}
END_TEST

START_TEST(nothing_is_taken_from_an_agent_that_is_away)
{
    begin(1, 8);
    run_job(1, 1, 0, 0);
    end_job(1);
    link_close(&world.nodes[0].link);
    slurm_start(2, 0, 1, 0);
    world_run(ATTACH_TIMEOUT / 2);
    ck_assert(!slurm_sees_usable(0));
    ck_assert_int_eq(world.detaches, 0);
    machine_end_fence(0, false);
    world_connect_all();
    world_run(0);
    ck_assert_int_eq(granted_unit(2, 1, 0), 0);
}
END_TEST

START_TEST(a_paused_agent_is_not_taken_to_have_seen_nothing)
{
    begin(1, 8);
    world.nodes[0].paused = true;
    slurm_start(1, 1, 0, 0);
    world_run(3 * ATTACH_TIMEOUT);
    ck_assert_int_eq(world.detaches, 0);
    world.nodes[0].paused = false;
    world_run(1000);
    ck_assert_str_eq(listed(0, "state"), "free");
}
END_TEST

START_TEST(an_unknown_outcome_keeps_the_device_until_read_back_or_the_bound)
{
    begin(1, 8);
    world.fabric_stalled = true;
    run_job(1, 1, 0, 0);
    struct call *call = world.calls->pdata[0];

    call_advance(call);
    if (_i)
        call_advance(call);
    call_fail(call, FABRIC_ERROR_UNKNOWN);
    slurm_say("end", 1);
    world.fabric_stalled = false;
    slurm_start(2, 0, 1, 0);
    world_run(CALL_TIMEOUT - 1);
    ck_assert_int_eq(granted_unit(2, 1, 0), _i ? 0 : NOWHERE);
    world_run(1000);
    ck_assert_int_eq(granted_unit(2, 1, 0), 0);
}
END_TEST

START_TEST(a_whole_device_and_its_functions_exclude_each_other)
{
    world_create(3, 8, "");
    world.units[0].pci_id = H100;
    world.units[1].parent = world.units[2].parent = 0;
    unit_rewire(0, 2);
    world_begin();
    run_job(1, 1, 1, 0);
    ck_assert_int_ne(granted_unit(1, 1, 0), NOWHERE);
    ck_assert(!slurm_sees_usable(0) && slurm_sees_usable(1));
    end_job(1);
    ck_assert_str_eq(
        wire_op(ask(json_of("{'op': 'move', 'device': 'gpu0', 'node': 'n1'}"))),
        "done");
    ck_assert_int_eq(wired_count(NOWHERE), 2);
    ask(json_of("{'op': 'drain', 'device': 'gpu0', 'reason': 'fan'}"));
    ck_assert(!slurm_sees_usable(1) && !slurm_sees_usable(2));
    ck_assert_str_eq(listed(2, "reason"), "fan");
}
END_TEST

START_TEST(a_whole_device_is_known_as_such_and_does_not_stay_warm)
{
    world_create(2, 8, "");
    world.units[1].pci_id = H100;
    world.units[1].parent = 0;
    world_begin();
    ck_assert_str_eq(text_at(json_object_get(world.mirror, "gpu1"), "part_of"),
                     "a100");
    run_job(1, 1, 0, 0);
    ck_assert_int_eq(granted_unit(1, 0, 0), 0);
    ck_assert(!slurm_sees_usable(1));
    end_job(1);
    ck_assert_int_eq(wired_count(NOWHERE), 2);
    ck_assert(slurm_sees_usable(0) && slurm_sees_usable(1));
}
END_TEST

START_TEST(nothing_is_plugged_in_where_a_vanished_device_may_be_mapped)
{
    begin(1, 8);
    link_say(&world.nodes[0].link, json_of("{'op': 'stale', 'reason': 'x'}"));
    world_settle();
    slurm_start(1, 1, 0, 0);
    world_run(ATTACH_TIMEOUT / 2);
    ck_assert_int_eq(world.attaches, 0);
    link_say(&world.nodes[0].link, json_of("{'op': 'stale', 'reason': null}"));
    world_run(1000);
    ck_assert_int_eq(granted_unit(1, 0, 0), 0);
}
END_TEST

START_TEST(nothing_is_plugged_in_where_a_kernel_has_missed_a_removal)
{
    begin(2, 8);
    run_job(1, 1, 0, 0);
    const int unit = granted_unit(1, 0, 0);
    world.nodes[0].lingering = true;
    world.units[unit].wired = NOWHERE;
    world_run(2000);
    ck_assert_ptr_nonnull(json_object_get(world.failures, "r1"));
    slurm_start(2, 2, 0, 0);
    world_run(2000);
    ck_assert_int_eq(world.attaches, 1);
}
END_TEST

START_TEST(an_order_waits_a_bounded_time_for_slurmctld)
{
    begin(1, 8);
    const int64_t began = world.now;

    world.deaf = _i;
    const json_t *device = json_object_get(
        ask(json_of("{'op': 'move', 'device': 'gpu0', 'node': 'n2'}")),
        "device");
    ck_assert_int_eq(world.now - began, _i ? 5000 : 0);
    ck_assert_str_eq(text_at(device, "state"), "warm");
    ck_assert_str_eq(text_at(device, "host"), "n2");
}
END_TEST

static const char *const refusals[][2] = {
    {"'op': 'move', 'device': 'gpu0', 'node': 'n2'",
     "cannot move gpu0 to n2: it is busy"},
    {"'op': 'move', 'device': 'gpu1', 'node': 'n1'",
     "cannot move gpu1 to n1: that node is full of devices that are in use"},
    {"'op': 'move', 'device': 'gpu1', 'node': 'n9'",
     "no [hosts] section has the node n9"},
    {"'op': 'drain', 'device': 'gpu1'",
     "a drain needs a reason of 1 to 400 bytes"},
    {"'op': 'list', 'name': 'gpu7'", "there is no device gpu7"},
};

START_TEST(a_wrong_order_is_refused_with_its_cause)
{
    begin(2, 1);
    run_job(1, 1, 0, 0);
    ck_assert_str_eq(text_at(ask(json_of("{%s}", refusals[_i][0])), "message"),
                     refusals[_i][1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, nullptr, world_destroy);
    tcase_add_test(tests, only_the_pools_own_devices_are_touched);
    tcase_add_test(tests, devices_come_and_go_under_stable_names);
    tcase_add_test(tests, what_is_wired_is_adopted_and_cleared);
    tcase_add_test(tests, a_device_that_may_be_a_local_one_is_left_alone);
    tcase_add_loop_test(tests, without_ports_strangers_arrive_one_at_a_time, 0,
                        2);
    tcase_add_test(tests,
                   strangers_visit_idle_nodes_once_and_then_come_all_at_once);
    tcase_add_test(tests,
                   a_stranger_waits_while_it_is_drained_or_each_node_has_a_job);
    tcase_add_loop_test(tests, a_node_on_which_a_visit_fails_gets_no_second_one,
                        0, 2);
    tcase_add_loop_test(
        tests, no_more_visitors_travel_than_the_fabric_moves_at_once, 0, 3);
    tcase_add_test(tests, a_visit_that_the_manager_turns_away_is_made_later);
    tcase_add_test(tests,
                   no_visitor_is_sent_where_it_could_not_be_told_from_another);
    tcase_add_test(tests, a_visit_is_over_when_the_node_keeps_the_visitor);
    tcase_add_test(tests,
                   a_contradicting_uuid_fails_the_device_until_it_is_resumed);
    tcase_add_test(tests,
                   a_host_that_has_needed_a_rescan_gets_the_next_at_once);
    tcase_add_test(tests, a_device_moved_by_hand_is_followed_and_its_run_fails);
    tcase_add_test(tests, a_surprise_removal_fails_the_device_and_its_run_only);
    tcase_add_test(tests, a_stuck_removal_drains_the_node_and_frees_nothing);
    tcase_add_test(tests, nothing_is_taken_from_an_agent_that_is_away);
    tcase_add_test(tests, a_paused_agent_is_not_taken_to_have_seen_nothing);
    tcase_add_loop_test(
        tests, an_unknown_outcome_keeps_the_device_until_read_back_or_the_bound,
        0, 2);
    tcase_add_test(tests, a_whole_device_and_its_functions_exclude_each_other);
    tcase_add_test(tests,
                   a_whole_device_is_known_as_such_and_does_not_stay_warm);
    tcase_add_test(tests,
                   nothing_is_plugged_in_where_a_vanished_device_may_be_mapped);
    tcase_add_test(tests,
                   nothing_is_plugged_in_where_a_kernel_has_missed_a_removal);
    tcase_add_loop_test(tests, an_order_waits_a_bounded_time_for_slurmctld, 0,
                        2);
    tcase_add_loop_test(tests, a_wrong_order_is_refused_with_its_cause, 0,
                        LENGTH(refusals));
}
