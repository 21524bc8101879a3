/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs get devices, steps get answers, and both outlive the agent. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/unit/mock_node.h"

#define CLOSED "u::rw-,g::---,o::---"
#define ALICES "u::rw-,u:61001:rw-,g::---,m::rw-,o::---"
#define REVOKE "{'op': 'revoke', 'run': 'a'}"
#define RELEASED "{'op': 'released', 'run': 'a'}"
#define DENY "{'op': 'deny', 'run': 'a', 'job': 7, 'reason': 'no cable'}"
#define CDI "var/run/cdi/hotgres-job7.json"

static void start_with_gpu(void)
{
    mock_boot(NVIDIA_TYPE);
    mock_start();
    mock_add_gpu(GPU, 4);
}

/* Returns the step's process. */
static int start_job(void)
{
    const int pid = mock_process();

    start_with_gpu();
    mock_grant("a", 7, ALICE, GPU, "GPU-4");
    mock_step(7, ALICE, pid);
    mock_expect("{'op': 'go'}");
    return pid;
}

START_TEST(a_step_waits_for_its_own_grant)
{
    start_with_gpu();
    mock_step(7, ALICE, getpid());
    mock_grant("other-job", 8, ALICE, GPU, "GPU-4");
    mock_grant("other-user", 7, BOB, GPU, "GPU-4");
    mock_grant("other-device", 7, ALICE, GPU, "GPU-5");
    mock_expect_no("{'op': 'go'}");
    mock_grant("a", 7, ALICE, GPU, "GPU-4");
    mock_expect("{'op': 'go', 'devices': [{'slot': 2, 'name': 'gpu7', "
                "'uuid': 'GPU-4', 'nodes': [{'major': 195, 'minor': 4}]}], "
                "'environment': {'HOTGRES_CDI_DEVICE': 'hotgres/gpu=job7', "
                "'HOTGRES_MAP': '/run/hotgres/maps/7-2b606.json', "
                "'HOTGRES_DEVICE_FILES': '/dev/nvidia4,/dev/nvidiactl,"
                "/dev/nvidia-uvm,/dev/nvidia-uvm-tools'}}");
}
END_TEST

START_TEST(a_step_that_hung_up_gets_no_answer)
{
    start_with_gpu();
    mock_step(7, ALICE, getpid());
    agent_drop_step(mock_agent, GINT_TO_POINTER(getpid()));
    mock_grant("a", 7, ALICE, GPU, "GPU-4");
    mock_expect_no("{'op': 'go'}");
    mock_order(REVOKE);
    mock_expect(RELEASED);
}
END_TEST

START_TEST(a_release_waits_for_steps_even_across_a_restart)
{
    const int pid = start_job();

    mock_order(REVOKE);
    mock_expect_no(RELEASED);
    if (_i == 1)
        mock_start();
    mock_expect_no(RELEASED);
    ck_assert_str_eq(mock_access("dev/nvidia4"), ALICES);
    mock_kill(pid);
    mock_expect("{'state': 'ready', 'clean': true}");
    mock_expect(RELEASED);
    ck_assert_str_eq(mock_access("dev/nvidia4"), CLOSED);
}
END_TEST

START_TEST(a_restarted_agent_serves_and_reports_its_grants)
{
    start_job();
    mock_start();
    ck_assert_str_eq(mock_access("dev/nvidia4"), ALICES);
    mock_step(7, ALICE, getpid());
    mock_expect("{'op': 'go'}");
    agent_greet(mock_agent, "n1");
    mock_expect("{'op': 'hello', 'node': 'n1', 'boot': 'first'}");
    mock_expect("{'op': 'device', 'state': 'ready', 'clean': false}");
    mock_expect("{'op': 'grant', 'run': 'a', 'generation': 1}");
    mock_expect("{'op': 'synced'}");
}
END_TEST

START_TEST(a_step_that_ended_while_no_agent_ran_is_forgotten)
{
    const int pid = start_job();

    mock_stop();
    mock_kill(pid);
    mock_start();
    mock_order(REVOKE);
    mock_expect(RELEASED);
}
END_TEST

START_TEST(shards_share_a_device_until_the_last_ends)
{
    mock_kill(start_job());
    mock_grant("b", 8, BOB, GPU, "GPU-4");
    ASSERT_HAS(mock_access("dev/nvidia4"), "u:61001:rw-,u:61002:rw-");
    mock_order(REVOKE);
    mock_expect_no("{'clean': true}");
    mock_expect(RELEASED);
    ck_assert_str_eq(mock_access("dev/nvidia4"),
                     "u::rw-,u:61002:rw-,g::---,m::rw-,o::---");
}
END_TEST

static const struct {
    uid_t uid;
    const char *command, *state;
} strays[] = {
    {ALICE, "python3", "held"},
    {ALICE, "nvidia-persiste", "held"},
    {0, "dcgm", "ready"},
};

START_TEST(a_release_names_strays_but_not_root)
{
    mock_kill(start_job());
    mock_hold(mock_process(), strays[_i].uid, strays[_i].command, "dev/nvidia4",
              false);
    mock_order(REVOKE);
    mock_expect("{'state': '%s', 'clean': %s}", strays[_i].state,
                strays[_i].uid ? "false" : "true");
    mock_expect(RELEASED);
}
END_TEST

START_TEST(a_held_device_is_not_opened_to_the_next_user)
{
    const int stray = mock_process();

    mock_kill(start_job());
    mock_hold(stray, ALICE, "python3", "dev/nvidia4", true);
    mock_order(REVOKE);
    mock_expect(RELEASED);
    mock_grant("b", 8, BOB, GPU, "GPU-4");
    mock_step(8, BOB, getpid());
    mock_expect_no("{'op': 'go'}");
    ck_assert_str_eq(mock_access("dev/nvidia4"), CLOSED);
    mock_kill(stray);
    mock_expect("{'op': 'go'}");
}
END_TEST

START_TEST(a_grant_does_not_pass_to_the_next_device_at_its_address)
{
    start_job();
    mock_unplug(GPU);
    mock_event("remove", GPU);
    mock_expect("{'op': 'gone', 'ejected': false}");
    mock_add_gpu(GPU, 4);
    mock_step(7, ALICE, getpid());
    mock_expect_no("{'op': 'go'}");
    ck_assert_str_eq(mock_access("dev/nvidia4"), CLOSED);
}
END_TEST

START_TEST(a_silent_pcie_error_is_found_before_a_job_starts)
{
    start_with_gpu();
    mock_put(DEVICES GPU "/aer_dev_nonfatal", "TOTAL_ERR_NONFATAL 2\n");
    mock_grant("a", 7, ALICE, GPU, "GPU-4");
    mock_step(7, ALICE, getpid());
    mock_expect_no("{'op': 'go'}");
    mock_expect("{'state': 'broken'}");
}
END_TEST

START_TEST(a_granted_device_is_not_ejected)
{
    start_job();
    mock_order("{'op': 'eject', 'address': '" GPU "'}");
    mock_expect("{'state': 'held'}");
    mock_settle();
    ck_assert_str_eq(mock_get(DEVICES GPU "/remove"), "");
}
END_TEST

START_TEST(a_granted_node_that_is_reopened_gets_its_list_back)
{
    start_job();
    ck_assert_int_eq(chmod(mock_path("dev/nvidia4"), 0666), 0);
    mock_settle();
    ck_assert_str_eq(mock_access("dev/nvidia4"), ALICES);
}
END_TEST

START_TEST(a_denial_lasts_while_the_broker_repeats_it)
{
    start_with_gpu();
    mock_step(7, ALICE, getpid());
    mock_order(DENY);
    mock_expect("{'op': 'error', 'message': 'no cable'}");
    mock_start();
    agent_greet(mock_agent, "n1");
    mock_order(DENY);
    mock_order("{'op': 'synced'}");
    mock_step(7, ALICE, getpid());
    mock_expect("{'op': 'error'}");
    agent_greet(mock_agent, "n1");
    mock_order(_i ? REVOKE : "{'op': 'synced'}");
    mock_step(7, ALICE, getpid());
    mock_expect_no("{'op': 'error'}");
}
END_TEST

START_TEST(an_unknown_run_is_released)
{
    start_with_gpu();
    mock_order(REVOKE);
    mock_expect(RELEASED);
}
END_TEST

START_TEST(containers_have_a_description_while_the_job_runs)
{
    const int pid = start_job();

    ck_assert_str_eq(
        mock_get(CDI),
        "{\"cdiVersion\":\"0.3.0\",\"kind\":\"hotgres/gpu\",\"devices\":[{"
        "\"name\":\"job7\",\"containerEdits\":{\"deviceNodes\":["
        "{\"path\":\"/dev/nvidia4\"},{\"path\":\"/dev/nvidiactl\"},"
        "{\"path\":\"/dev/nvidia-uvm\"},{\"path\":\"/dev/nvidia-uvm-tools\"}"
        "]}}]}");
    mock_kill(pid);
    mock_order(REVOKE);
    mock_expect(RELEASED);
    ck_assert_str_eq(mock_get(CDI), "(none)");
}
END_TEST

struct world {
    GRand *random;
    int job;   /* the last one; its run has the same name */
    uid_t uid; /* of that job while it is not released, or 0 */
    int step, stray;
};

static void end_process(int *pid)
{
    if (*pid)
        mock_kill(*pid);
    *pid = 0;
}

static void finish_job(struct world *world)
{
    end_process(&world->step);
    mock_order("{'op': 'revoke', 'run': '%d'}", world->job);
    mock_expect("{'op': 'released', 'run': '%d'}", world->job);
    world->uid = 0;
}

static void begin_job(struct world *world)
{
    world->uid = ALICE + ++world->job % 2;
    mock_grant(mock_text("%d", world->job), world->job, world->uid, GPU,
               "GPU-4");
    if (world->stray)
        return;
    world->step = mock_process();
    mock_step(world->job, world->uid, world->step);
    mock_expect("{'op': 'go'}");
}

static void act(struct world *world)
{
    switch (g_rand_int_range(world->random, 0, 7)) {
    case 0:
    case 1:
        (world->uid ? finish_job : begin_job)(world);
        break;
    case 2:
        mock_start();
        break;
    case 3:
        mock_order("{'op': 'revoke', 'run': '%d'}", world->job);
        break;
    case 4:
        if (world->stray) {
            end_process(&world->stray);
        } else if (world->step) {
            world->stray = mock_process();
            mock_hold(world->stray, world->uid, "stray", "dev/nvidia4", true);
        }
        break;
    case 5:
        ck_assert_int_eq(chmod(mock_path("dev/nvidia4"), 0666), 0);
        break;
    default:
        mock_order("{'op': 'clear', 'address': '" GPU "'}");
        mock_event("change", GPU);
    }
}

START_TEST(whatever_happens_a_device_is_open_to_its_job_alone)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    struct world world = {.random = random};

    start_with_gpu();
    for (int i = 0; i < 100; i++) {
        act(&world);
        /* Half the time, the next action finds the agent in mid-stride. */
        if (g_rand_boolean(random))
            continue;
        mock_settle();
        const char *access = mock_access("dev/nvidia4");
        const char *own =
            mock_text("u::rw-,u:%u:rw-,g::---,m::rw-,o::---", world.uid);
        if (world.step)
            ck_assert_str_eq(access, own);
        else if (!world.uid || world.stray || strcmp(access, own) != 0)
            ck_assert_str_eq(access, CLOSED);
    }
}
END_TEST

static const char *const nonsense[] = {
    "{\"op\": \"grant\"}",
    "{\"op\": \"grant\", \"run\": \"a\", \"job\": 1, \"uid\": -1, \"slots\": "
    "[]}",
    ("{\"op\": \"grant\", \"run\": \"a\", \"job\": 1, \"uid\": 1, "
     "\"slots\": [{}]}"),
    "{\"op\": \"deny\", \"run\": \"a\"}",
    "{\"op\": \"revoke\", \"run\": 1}",
    "{\"op\": \"claim\", \"address\": \"" GPU "\"}",
    "{\"op\": \"eject\"}",
    "{\"op\": \"dance\"}",
};

START_TEST(a_malformed_order_is_refused_by_name)
{
    g_autoptr(json_t) message = json_loads(nonsense[_i], 0, nullptr);
    struct err err;

    start_with_gpu();
    ck_assert(!agent_obey(mock_agent, message, &err));
    ASSERT_HAS(err.text, wire_op(message));
}
END_TEST

static void *hold_privately(void *ready)
{
    if (unshare(CLONE_FILES) == 0 && open("/dev/full", O_RDONLY) >= 0)
        pthread_barrier_wait(ready);
    pause();
    return nullptr;
}

START_TEST(a_descriptor_of_one_thread_is_found_in_the_real_proc)
{
    struct holders_query query = {.pci = pci_at("", GPU), .scope = HOLDERS_ALL};
    pthread_barrier_t ready;
    pthread_t thread;
    struct err err;

    devnodes_add(&query.nodes, "full", makedev(1, 7));
    pthread_barrier_init(&ready, nullptr, 2);
    pthread_create(&thread, nullptr, hold_privately, &ready);
    pthread_barrier_wait(&ready);
    ck_assert(holders_find(&query, 1, &err));
    ASSERT_HAS(query.holder, "has /dev/full open");
}
END_TEST

/* Of the real /proc it sees only itself, as a copy of it may be running. */
START_TEST(what_any_user_can_open_holds_nothing)
{
    struct holders_query query = {.scope = HOLDERS_ALL};
    struct err err;

    mock_boot(NVIDIA_TYPE);
    mock_start();
    mock_add_gpu(GPU, 61);
    mock_settle();
    const char *self = mock_text("/proc/%d", getpid());
    mock_link(self, self);
    query.pci = pci_at(mock_root, GPU);
    devnodes_add(&query.nodes, "nvidia61", makedev(195, 61));
    ck_assert_int_ge(open(mock_path(DEVICES GPU "/resource"), O_RDONLY), 0);
    ck_assert_int_ge(open(mock_path("dev/nvidia61"), O_PATH), 0);
    ck_assert(holders_find(&query, 1, &err));
    ck_assert_str_eq(query.holder, "");
    mock_grant("a", 7, ALICE, GPU, "GPU-61");
    ck_assert(holders_find(&query, 1, &err));
    ASSERT_HAS(query.holder, "has /dev/nvidia61 open");
}
END_TEST

START_TEST(a_descriptor_parked_by_the_last_user_holds_the_device)
{
    static const char *const parked[] = {
        "pos:\t0\nscm_fds: 1\n", "UserFiles:\t1\n    0: nvidia61\nx:\n"};
    struct holders_query query = {};
    struct err err;

    mock_boot(NVIDIA_TYPE);
    query.pci = pci_at(mock_path(""), GPU);
    devnodes_add(&query.nodes, "nvidia61", makedev(195, 61));
    mock_put("socket", "");
    mock_hold(4242, ALICE, "park", "socket", false);
    mock_put("proc/4242/fdinfo/3", parked[_i]);
    holders_add_user(&query.users, ALICE + 1);
    ck_assert(holders_find(&query, 1, &err));
    ck_assert_int_eq(query.pid, 0);
    holders_add_user(&query.users, ALICE);
    ck_assert(holders_find(&query, 1, &err));
    ck_assert_int_eq(query.pid, 4242);
    query.pid = 0;
    mock_put("proc/4242/fdinfo/3", "pos:\t0\nscm_fds: 0\n");
    ck_assert(holders_find(&query, 1, &err));
    ck_assert_int_eq(query.pid, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(
        tests, a_descriptor_parked_by_the_last_user_holds_the_device, 0, 2);
    tcase_add_test(tests, a_step_waits_for_its_own_grant);
    tcase_add_test(tests, a_step_that_hung_up_gets_no_answer);
    tcase_add_loop_test(tests, a_release_waits_for_steps_even_across_a_restart,
                        0, 2);
    tcase_add_test(tests, a_restarted_agent_serves_and_reports_its_grants);
    tcase_add_test(tests, a_step_that_ended_while_no_agent_ran_is_forgotten);
    tcase_add_test(tests, shards_share_a_device_until_the_last_ends);
    tcase_add_loop_test(tests, a_release_names_strays_but_not_root, 0,
                        LENGTH(strays));
    tcase_add_test(tests, a_held_device_is_not_opened_to_the_next_user);
    tcase_add_test(tests,
                   a_grant_does_not_pass_to_the_next_device_at_its_address);
    tcase_add_test(tests, a_silent_pcie_error_is_found_before_a_job_starts);
    tcase_add_test(tests, a_granted_device_is_not_ejected);
    tcase_add_test(tests, a_granted_node_that_is_reopened_gets_its_list_back);
    tcase_add_loop_test(tests, a_denial_lasts_while_the_broker_repeats_it, 0,
                        2);
    tcase_add_loop_test(
        tests, whatever_happens_a_device_is_open_to_its_job_alone, 0, 30);
    tcase_add_test(tests, an_unknown_run_is_released);
    tcase_add_test(tests, containers_have_a_description_while_the_job_runs);
    tcase_add_loop_test(tests, a_malformed_order_is_refused_by_name, 0,
                        LENGTH(nonsense));
    tcase_add_test(tests, what_any_user_can_open_holds_nothing);
    tcase_add_test(tests, a_descriptor_of_one_thread_is_found_in_the_real_proc);
}
