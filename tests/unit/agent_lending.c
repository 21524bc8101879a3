/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the lab cannot show of lending: processes that hold a GPU open, AMD's
 * counters, and a job's exact share of the CPUs. */
#include <pwd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent/usage.h"
#include "tests/unit/mock_node.h"

#define LENDER "[lender n1]\nowner = nobody\nlend = on\nsettle = 1\n"
#define FIXED NVIDIA_TYPE WORKSTATION
#define WORKSTATION                                                            \
    LENDER "[fabric ws]\ndriver = fixed\n[hosts ws]\nn1 = n1\n"                \
           "[device gpu7]\nfabric = ws\nid = " GPU                             \
           "\ntype = a100\nhome = n1\n"
#define MOVABLE                                                                \
    NVIDIA_TYPE LENDER "[fabric ee]\ndriver = x\n[hosts ee]\nn1 = n1\n"        \
                       "[device gpu7]\nfabric = ee\nid = 7\nhome = n1\n"
#define CLAIM "{'op': 'claim', 'address': '" GPU "', 'name': 'gpu7'}"
#define OPEN "u::rw-,g::rw-,o::rw-"
#define JOB "sys/fs/cgroup/slurm/job_7"

enum {
    GREETER = 120
};

static uid_t owner(void)
{
    return getpwnam("nobody")->pw_uid;
}

/* A sensor may be reading it. */
static void set_answer(const char *sensor, const char *line)
{
    struct err err;

    ck_assert(file_replace(mock_path(sensor), line, FILE_PUBLIC, &err));
}

static void set_sessions(int count)
{
    set_answer("logins", mock_text("{\"sessions\": %d}\n", count));
}

static void plug(void)
{
    mock_plug(GPU, 0x10de20b0);
    mock_bind_nvidia(GPU, 4, "GPU-4");
    mock_make_node("dev/nvidia4", 195, 4);
    ck_assert_int_eq(chmod(mock_path("dev/nvidia4"), 0666), 0);
}

/* The sensors answer with the file of their name. */
static void boot(const char *conf)
{
    mock_boot(conf);
    mock_put(&SENSOR_PROGRAM[1],
             "#!/bin/sh\nwhile read -r _; do cat \"$2/$1\"; done\n");
    ck_assert_int_eq(chmod(mock_path(&SENSOR_PROGRAM[1]), 0755), 0);
    mock_put("usage", "{\"cpu\": 0, \"vram\": 0}\n");
    set_sessions(1);
}

static void start_owned(const char *conf)
{
    boot(conf);
    plug();
    mock_start();
    mock_order(CLAIM);
    mock_expect("{'state': 'owned'}");
    ck_assert_str_eq(mock_access("dev/nvidia4"), OPEN);
}

static void consent(bool allow)
{
    mock_order("{'op': 'consent', 'allow': %s}", allow ? "true" : "false");
}

static void lend_to_alice(void)
{
    set_sessions(0);
    mock_expect("{'state': 'ready', 'clean': true}");
    mock_order("{'op': 'grant', 'run': 'a', 'generation': 1, 'job': 7, "
               "'uid': %d, 'slots': [{'slot': 2, 'address': '" GPU "', "
               "'uuid': 'GPU-4', 'name': 'gpu7', 'lent': true}]}",
               ALICE);
    ASSERT_HAS(mock_access("dev/nvidia4"), "u:61001:rw-");
}

START_TEST(an_owned_device_serves_no_job_and_stays)
{
    start_owned(_i ? FIXED : MOVABLE);
    mock_grant("a", 7, ALICE, GPU, "GPU-4");
    mock_step(7, ALICE, getpid());
    mock_expect_no("{'op': 'go'}");
    mock_order("{'op': 'eject', 'address': '" GPU "'}");
    mock_expect("{'state': 'owned'}");
    mock_start();
    mock_expect("{'state': 'owned'}");
    ck_assert_str_eq(mock_access("dev/nvidia4"), OPEN);
    ck_assert_str_eq(mock_get(DEVICES GPU "/remove"), "");
    ASSERT_HAS(mock_get("run/hotgres/guard.json"), "\"exempt\":[]");
}
END_TEST

START_TEST(a_desktop_may_keep_a_fixed_device_open)
{
    const int desktop = mock_process();
    const int stray = mock_process();
    int status = 0;

    start_owned(FIXED);
    mock_hold(desktop, _i ? owner() : GREETER, "shell", "dev/nvidia4", false);
    lend_to_alice();
    ASSERT_HAS(mock_access("dev/nvidia4"), mock_text("u:%u:rw-", owner()));
    mock_hold(stray, ALICE, "stray", "dev/nvidia4", false);
    mock_settle();
    mock_start();
    consent(false);
    ASSERT_HAS(REASON(mock_expect("{'state': 'held'}")), "stray");
    ck_assert_int_eq(waitpid(stray, &status, 0), stray);
    ck_assert_int_eq(WTERMSIG(status), SIGKILL);
    mock_remove(mock_text("proc/%d", stray));
    mock_expect("{'state': 'owned'}");
    ck_assert_str_eq(mock_access("dev/nvidia4"), OPEN);
    ck_assert_int_eq(waitpid(desktop, nullptr, WNOHANG), 0);
}
END_TEST

START_TEST(a_device_that_is_held_cannot_leave_and_comes_back_at_once)
{
    const int desktop = mock_process();

    start_owned(MOVABLE);
    mock_hold(desktop, _i ? owner() : 0, "Xorg", "dev/nvidia4", false);
    set_sessions(0);
    ASSERT_HAS(REASON(mock_expect("{'state': 'held'}")), "Xorg");
    consent(false);
    mock_expect("{'state': 'owned'}");
    ck_assert_str_eq(mock_access("dev/nvidia4"), OPEN);
    ck_assert_int_eq(waitpid(desktop, nullptr, WNOHANG), 0);
}
END_TEST

START_TEST(a_device_that_cannot_be_cleared_is_not_handed_back)
{
    boot(MOVABLE);
    mock_start();
    if (_i)
        mock_put("proc/driver/nvidia/params", "RMDisableScrubOnFree=1\n");
    plug();
    mock_event("add", GPU);
    mock_order(CLAIM);
    mock_expect(_i ? "{'state': 'broken'}" : "{'state': 'owned'}");
    mock_settle();
    ck_assert_str_eq(mock_access("dev/nvidia4"),
                     _i ? "u::rw-,g::---,o::---" : OPEN);
}
END_TEST

#define PARAMS "proc/driver/nvidia/params"
#define NO_SCRUB "RMDisableScrubOnFree=1\n"
#define CLOSED "u::rw-,g::---,o::---"

START_TEST(a_fixed_device_is_withheld_until_a_clearing_works)
{
    start_owned(FIXED);
    lend_to_alice();
    mock_put(PARAMS, NO_SCRUB);
    mock_put("no-cuda", "");
    consent(false);
    ASSERT_HAS(REASON(mock_expect("{'state': 'broken'}")), "no CUDA");
    if (_i) {
        mock_start();
        mock_expect("{'state': 'broken'}");
    }
    ck_assert_str_eq(mock_access("dev/nvidia4"), CLOSED);
    mock_remove("no-cuda");
    mock_expect("{'state': 'owned'}");
    ck_assert_str_eq(mock_access("dev/nvidia4"), OPEN);
}
END_TEST

START_TEST(an_overwrite_returns_a_fixed_device_that_is_not_scrubbed)
{
    start_owned(FIXED);
    lend_to_alice();
    mock_put(PARAMS, NO_SCRUB);
    consent(false);
    mock_expect("{'state': 'owned'}");
    ck_assert_str_eq(mock_access("dev/nvidia4"), OPEN);
}
END_TEST

START_TEST(a_fault_keeps_no_fixed_device_that_can_be_cleared_or_had_no_job)
{
    start_owned(FIXED);
    if (_i) {
        lend_to_alice();
        inventory_take_event(agent_inventory(mock_agent), "change", GPU, "AER");
    } else {
        mock_put("no-cuda", "");
        set_sessions(0);
    }
    mock_expect("{'state': 'broken'}");
    mock_start();
    consent(false);
    mock_expect("{'state': 'owned'}");
    ck_assert_str_eq(mock_access("dev/nvidia4"), OPEN);
}
END_TEST

START_TEST(a_lasting_fault_keeps_no_device_that_need_not_be_cleared)
{
    start_owned(NVIDIA_TYPE "clear = none\n" WORKSTATION);
    lend_to_alice();
    mock_put(DEVICES GPU "/resource", "0x0 0x3ffffffff 0x2014220c\n");
    mock_event("change", GPU);
    mock_expect("{'state': 'broken'}");
    consent(false);
    mock_expect("{'state': 'owned'}");
}
END_TEST

START_TEST(a_sensor_that_babbles_ends_the_loan)
{
    start_owned(FIXED);
    set_sessions(0);
    mock_expect("{'state': 'ready'}");
    set_answer("usage", _i ? "nonsense\n" : "{\"cpu\": 0}\n");
    mock_expect("{'lent': false, 'reason': 'video memory cannot be read'}");
    mock_expect("{'state': 'owned'}");
}
END_TEST

static json_t *measure(int64_t now, const char *devices)
{
    static struct usage last;
    g_autoptr(json_t) question =
        json_loads(mock_text("{\"devices\": [%s], \"jobs\": {\"%s\": true}}",
                             devices, mock_path(JOB)),
                   0, nullptr);
    static json_t *answer;

    json_decref(answer);
    return answer = usage_measure(&last, mock_root, question, now);
}

static const char *cpu(int64_t now)
{
    return mock_dump(json_object_get(measure(now, ""), "cpu"));
}

/* In seconds, on a node with four CPUs. */
static void set_times(bool unified, long all, long job)
{
    const long tick = sysconf(_SC_CLK_TCK);

    mock_put("proc/stat", mock_text("cpu  %ld 0 %ld 999\ncpu0 1\ncpu1 1\ncpu2 "
                                    "1\ncpu3 1\nctxt 5\n",
                                    (all - 1) * tick, tick));
    if (unified)
        mock_put(JOB "/cpu.stat", mock_text("usage_usec %ld000000\n", job));
    else
        mock_put("proc/51/stat",
                 mock_text("51 (a) 1 (b) R 1 1 1 0 -1 0 7 7 7 7 %ld 0 %ld 0 20",
                           (job - 1) * tick, tick));
}

START_TEST(a_borrowers_cpu_time_does_not_count)
{
    mock_boot(NVIDIA_TYPE);
    mock_put(JOB "/step_0/task_0/cgroup.procs", "50\n51\n");
    set_times(_i, 100, 10);
    ck_assert_str_eq(cpu(1000), "null");
    set_times(_i, 104, 14);
    ck_assert_str_eq(cpu(2000), "0.0");
    set_times(_i, 108, 17);
    ck_assert_str_eq(cpu(3000), "25.0");
    /* Without a counter of the job's, a step takes its time with it. */
    mock_remove(JOB "/step_0");
    set_times(_i, 112, 21);
    ck_assert_str_eq(cpu(4000), _i ? "0.0" : "null");
    mock_remove("proc/stat");
    ASSERT_HAS(cpu(5000), "gives no CPU times");
}
END_TEST

static const char *vram(void)
{
    return mock_dump(json_object_get(measure(1, "\"" GPU "\""), "vram"));
}

START_TEST(a_borrowers_memory_on_an_amd_gpu_does_not_count)
{
    static const char client[] = "drm-pdev:\t" GPU "\ndrm-client-id:\t9\n"
                                 "drm-memory-vram:\t102400 KiB\n";

    mock_boot(AMD_TYPE);
    mock_plug(GPU, 0x1002740f);
    mock_bind(GPU, "drm", "dri/renderD129", 226, 129);
    ASSERT_HAS(vram(), "no mem_info_vram_used");
    mock_put(DEVICES GPU "/mem_info_vram_used", "1048576000\n");
    ck_assert_str_eq(vram(), "1000");
    mock_put(JOB "/step_0/cgroup.procs", "50\n51\n");
    mock_put("proc/50/fdinfo/3", client);
    mock_put("proc/51/fdinfo/3", client);
    ck_assert_str_eq(vram(), "900");
    mock_put("sys/class/kfd/kfd/topology/nodes/2/properties",
             "simd_count 4\ndrm_render_minor 129\n");
    mock_put("sys/class/kfd/kfd/topology/nodes/2/gpu_id", "4242\n");
    mock_put("sys/class/kfd/kfd/proc/51/vram_4242", "524288000\n");
    mock_put("sys/class/kfd/kfd/proc/51/vram_17", "104857600\n");
    mock_put("sys/class/kfd/kfd/proc/60/vram_4242", "104857600\n");
    ck_assert_str_eq(vram(), "400");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, an_owned_device_serves_no_job_and_stays, 0, 2);
    tcase_add_loop_test(tests, a_desktop_may_keep_a_fixed_device_open, 0, 2);
    tcase_add_loop_test(
        tests, a_device_that_is_held_cannot_leave_and_comes_back_at_once, 0, 2);
    tcase_add_loop_test(
        tests, a_device_that_cannot_be_cleared_is_not_handed_back, 0, 2);
    tcase_add_loop_test(
        tests, a_fixed_device_is_withheld_until_a_clearing_works, 0, 2);
    tcase_add_test(tests,
                   an_overwrite_returns_a_fixed_device_that_is_not_scrubbed);
    tcase_add_loop_test(
        tests, a_fault_keeps_no_fixed_device_that_can_be_cleared_or_had_no_job,
        0, 2);
    tcase_add_test(tests,
                   a_lasting_fault_keeps_no_device_that_need_not_be_cleared);
    tcase_add_loop_test(tests, a_sensor_that_babbles_ends_the_loan, 0, 2);
    tcase_add_loop_test(tests, a_borrowers_cpu_time_does_not_count, 0, 2);
    tcase_add_test(tests, a_borrowers_memory_on_an_amd_gpu_does_not_count);
}
