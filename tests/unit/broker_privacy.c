/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What an ordinary user is shown of others. The world's slurmctld makes nothing
 * public. */
#include "tests/unit/world.h"

static const json_t *ask_as(uid_t uid, json_t *request)
{
    link_open(&world.client);
    world.client.root = false;
    core_vouch(world.client.peer, uid);
    link_say(&world.client, request);
    world_run(0);
    return world.reply;
}

static const json_t *shown_to(uid_t uid)
{
    const json_t *reply =
        ask_as(uid, json_of("{'op': 'list', 'name': 'gpu0'}"));

    return json_array_get(json_object_get(reply, "devices"), 0);
}

static const char *stale_reason(const json_t *pong)
{
    return text_at(json_array_get(json_object_get(pong, "stale"), 0), "reason");
}

static void publish(const char *word)
{
    link_open(&world.controller);
    link_say(&world.controller,
             json_of("{'op': 'hello', 'role': 'controller', 'public': ['%s']}",
                     word));
    world_run(0);
}

static size_t jobs_shown_to(uid_t uid)
{
    return json_array_size(json_object_get(shown_to(uid), "jobs"));
}

START_TEST(a_job_is_shown_to_its_owner_until_jobs_are_public)
{
    begin(1, 8);
    run_job(1, 1, 0, 0);
    ck_assert_uint_eq(jobs_shown_to(101), 1);
    ck_assert_uint_eq(jobs_shown_to(102), 0);
    publish("jobs");
    ck_assert_uint_eq(jobs_shown_to(102), 1);
    publish("usage");
    ck_assert_uint_eq(jobs_shown_to(102), 0);
}
END_TEST

START_TEST(a_holder_is_named_only_to_admins)
{
    static const char words[] = "process 7 (train) of alice has it open";

    begin(1, 8);
    run_job(1, 1, 0, 0);
    end_job(1);
    link_say(&world.nodes[0].link,
             json_of("{'op': 'device', 'address': '%s', 'pci_id': '10de:20b0',"
                     " 'port': null, 'uuid': 'GPU-0', 'state': 'held',"
                     " 'clean': false, 'arrived': true, 'reason': '%s'}",
                     listed(0, "address"), words));
    world_run(0);
    ck_assert_str_eq(listed(0, "reason"), words);
    ck_assert_str_eq(text_at(shown_to(102), "reason"), "a process holds it");
}
END_TEST

START_TEST(the_owner_of_a_stale_mapping_is_named_only_to_admins)
{
    static const char words[] = "process 7 (train) of alice has it mapped";

    begin(1, 8);
    link_say(&world.nodes[0].link,
             json_of("{'op': 'stale', 'reason': '%s'}", words));
    ck_assert_str_eq(stale_reason(ask(json_of("{'op': 'ping'}"))), words);
    ck_assert_str_eq(stale_reason(ask_as(102, json_of("{'op': 'ping'}"))),
                     "a device has vanished, and may still be mapped");
    slurm_start(1, 1, 0, 0);
    world_run(2 * ATTACH_TIMEOUT);
    g_autofree char *failure = json_dumps(world.failures, 0);
    ck_assert_ptr_nonnull(strstr(failure, "may still be mapped"));
    ck_assert_ptr_null(strstr(failure, "alice"));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, nullptr, world_destroy);
    tcase_add_test(tests, a_job_is_shown_to_its_owner_until_jobs_are_public);
    tcase_add_test(tests, a_holder_is_named_only_to_admins);
    tcase_add_test(tests, the_owner_of_a_stale_mapping_is_named_only_to_admins);
}
