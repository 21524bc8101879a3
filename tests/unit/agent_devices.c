/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Devices come, are verified and leave. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/paths.h"
#include "tests/unit/mock_node.h"

#define CLOSED "u::rw-,g::---,o::---"
#define OPEN "u::rw-,g::rw-,o::rw-"
#define EJECT "{'op': 'eject', 'address': '" GPU "'}"
#define REMOVE DEVICES GPU "/remove"
#define CLAIMS "var/lib/hotgres-agent/claims.json"

static void start_with_gpu(const char *types)
{
    mock_boot(types);
    mock_start();
    mock_add_gpu(GPU, 0);
}

static void plug_bound_gpu(const char *address, unsigned minor)
{
    mock_plug(address, 0x10de20b0);
    mock_bind_nvidia(address, minor, mock_text("GPU-%u", minor));
    mock_make_node(mock_text("dev/nvidia%u", minor), 195, minor);
}

static dev_t number_of(const char *path)
{
    struct stat status;

    ck_assert_msg(lstat(mock_path(path), &status) == 0, "no %s", path);
    ck_assert(S_ISCHR(status.st_mode));
    return status.st_rdev;
}

START_TEST(an_arrival_is_closed_at_once_and_reported_whole)
{
    mock_boot(NVIDIA_TYPE);
    mock_start();
    plug_bound_gpu(GPU, 5);
    mock_event("add", GPU);
    ck_assert_str_eq(mock_access("dev/nvidia5"), CLOSED);
    mock_expect("{'op': 'device', 'address': '" GPU "', 'port': '05.0', "
                "'pci_id': '10de:20b0', 'uuid': 'GPU-5', 'state': 'ready', "
                "'clean': false, 'arrived': true, "
                "'link': {'width': 8, 'speed': '8.0 GT/s PCIe'}}");
}
END_TEST

START_TEST(missing_and_wrong_nodes_are_made)
{
    mock_boot(NVIDIA_TYPE);
    mock_start();
    mock_make_node("dev/nvidia-uvm", 99, 0);
    mock_add_gpu(GPU, 3);
    ck_assert(number_of("dev/nvidia3") == makedev(195, 3));
    ck_assert(number_of("dev/nvidiactl") == makedev(195, 255));
    ck_assert(number_of("dev/nvidia-uvm") == makedev(234, 0));
    ck_assert_str_eq(mock_access("dev/nvidiactl"), OPEN);
}
END_TEST

START_TEST(a_late_driver_is_awaited)
{
    mock_boot(NVIDIA_TYPE);
    mock_start();
    mock_plug(GPU, 0x10de20b0);
    mock_event("add", GPU);
    ASSERT_HAS(REASON(mock_expect("{'state': 'arriving'}")), "not done");
    ASSERT_HAS(REASON(mock_expect("{'state': 'arriving'}")), "no driver");
    mock_bind_nvidia(GPU, 0, "GPU-0");
    mock_event("bind", GPU);
    mock_expect("{'state': 'ready', 'uuid': 'GPU-0'}");
}
END_TEST

static const char *const bars_without_address[] = {
    "0xfe000000 0xfe000fff 0x40200\n0x0 0x3ffffffff 0x2014220c\n",
    "0xfe000000 0xfe000fff 0x40200\n0x0 0x0 0x0\n",
};

START_TEST(an_unassigned_bar_names_window_and_remedy)
{
    const unsigned char config[64] = {[0x14] = 0x0c};

    mock_boot(NVIDIA_TYPE);
    mock_start();
    plug_bound_gpu(GPU, 0);
    mock_put(DEVICES GPU "/resource", bars_without_address[_i]);
    mock_put_bytes(DEVICES GPU "/config", config, sizeof(config));
    mock_event("add", GPU);
    const char *reason = REASON(mock_expect("{'state': 'broken'}"));
    ASSERT_HAS(reason, "BAR 1 has no address");
    ASSERT_HAS(reason, "prefetchable memory window of bridge 0000:02:05.0");
    ASSERT_HAS(reason, "hpmmioprefsize=");
}
END_TEST

START_TEST(bars_assigned_after_the_first_event_are_no_fault)
{
    mock_boot(NVIDIA_TYPE);
    mock_start();
    mock_plug(GPU, 0x10de20b0);
    const char *assigned = mock_get(DEVICES GPU "/resource");
    mock_put(DEVICES GPU "/resource", bars_without_address[0]);
    mock_event("add", GPU);
    mock_expect_no("{'state': 'broken'}");
    mock_put(DEVICES GPU "/resource", assigned);
    mock_bind_nvidia(GPU, 0, "GPU-0");
    mock_event("bind", GPU);
    mock_expect("{'state': 'ready'}");
}
END_TEST

START_TEST(a_local_device_is_exempt_and_untouched)
{
    mock_boot(NVIDIA_TYPE);
    plug_bound_gpu(GPU, 0);
    mock_plug(GPU2, 0x10de1eb8);
    mock_bind_nvidia(GPU2, 1, "GPU-1");
    mock_start();
    mock_expect("{'state': 'ready', 'arrived': false, 'clean': false}");
    ASSERT_HAS(mock_get(GUARD_FILE),
               "\"ranges\":[{\"major\":195,\"first\":0,\"last\":63}]");
    ASSERT_HAS(mock_get(GUARD_FILE), "{\"major\":195,\"minor\":0}");
    ASSERT_HAS(mock_get(GUARD_FILE), "{\"major\":195,\"minor\":1}");
    mock_order(EJECT);
    mock_expect("{'state': 'held'}");
    mock_start();
    mock_expect("{'arrived': false}");
    ck_assert_str_eq(mock_access("dev/nvidia0"), OPEN);
    ck_assert_str_eq(mock_get(REMOVE), "");
}
END_TEST

START_TEST(a_claimed_device_is_closed_after_a_reboot_wherever_it_is)
{
    mock_boot(NVIDIA_TYPE);
    plug_bound_gpu(GPU, 0);
    mock_start();
    mock_order("{'op': 'claim', 'address': '" GPU "', 'name': 'gpu7'}");
    mock_expect("{'state': 'ready', 'arrived': true}");
    ck_assert_str_eq(mock_access("dev/nvidia0"), CLOSED);
    ASSERT_HAS(mock_get(GUARD_FILE), "\"exempt\":[]");
    mock_await_file(CLAIMS, "GPU-0");

    mock_stop();
    mock_put("proc/sys/kernel/random/boot_id", "second\n");
    mock_remove("dev");
    mock_unplug(GPU);
    plug_bound_gpu(GPU2, 0);
    plug_bound_gpu(GPU, 1);
    mock_start();
    ck_assert_str_eq(mock_access("dev/nvidia0"), CLOSED);
    ck_assert_str_eq(mock_access("dev/nvidia1"), OPEN);
}
END_TEST

START_TEST(a_device_that_came_while_no_agent_ran_has_arrived)
{
    mock_boot(NVIDIA_TYPE);
    mock_start();
    mock_stop();
    plug_bound_gpu(GPU, 0);
    mock_start();
    ck_assert_str_eq(mock_access("dev/nvidia0"), CLOSED);
    mock_expect("{'state': 'ready', 'arrived': true}");
}
END_TEST

START_TEST(a_reopened_node_is_closed_and_its_holder_found)
{
    const int pid = mock_process();

    start_with_gpu(NVIDIA_TYPE);
    mock_grant("a", 7, ALICE, GPU, "GPU-0");
    mock_order("{'op': 'revoke', 'run': 'a'}");
    mock_expect("{'op': 'released'}");
    mock_hold(pid, BOB, "miner", "dev/nvidia0", false);
    ck_assert_int_eq(chmod(mock_path("dev/nvidia0"), 0666), 0);
    ASSERT_HAS(REASON(mock_expect("{'state': 'held', 'clean': false}")),
               mock_text("process %d (miner) of uid 61002", pid));
    ck_assert_str_eq(mock_access("dev/nvidia0"), CLOSED);
    mock_kill(pid);
    mock_expect("{'state': 'ready', 'clean': true}");
}
END_TEST

START_TEST(a_mapping_of_an_unplugged_device_holds_the_next)
{
    const int pid = mock_process();

    mock_boot(NVIDIA_TYPE);
    mock_start();
    mock_make_node("dev/nvidia9", 195, 9);
    const int fd = open(mock_path("dev/nvidia9"), O_RDONLY);
    mock_remove("dev/nvidia9");
    mock_hold(pid, BOB, "old", mock_text("/proc/self/fd/%d", fd), true);
    plug_bound_gpu(GPU, 0);
    mock_event("add", GPU);
    ASSERT_HAS(REASON(mock_expect("{'state': 'held'}")),
               "has an unplugged device mapped");
    mock_kill(pid);
    mock_expect("{'state': 'ready'}");
}
END_TEST

enum {
    SEEN_AT_ONCE,
    THEN_RESTARTED,
    WHILE_NO_AGENT_RAN,
    VANISHINGS
};

START_TEST(a_node_takes_no_device_while_a_vanished_one_is_mapped)
{
    const int pid = mock_process();

    start_with_gpu(NVIDIA_TYPE);
    mock_hold(pid, BOB, "old", "/sys/devices/pci0000:00/" GPU "/resource2",
              true);
    if (_i == WHILE_NO_AGENT_RAN)
        mock_stop();
    mock_unplug(GPU);
    if (_i != WHILE_NO_AGENT_RAN) {
        mock_event("remove", GPU);
        ASSERT_HAS(REASON(mock_expect("{'op': 'stale'}")), "may still be");
        mock_expect("{'op': 'gone', 'ejected': false}");
    }
    if (_i != SEEN_AT_ONCE)
        mock_start();
    mock_expect(mock_text("{'op': 'stale', 'reason': 'a device has vanished, "
                          "and process %d (old) of uid 61002 has resource2 "
                          "mapped'}",
                          pid));
    mock_kill(pid);
    mock_expect("{'op': 'stale', 'reason': null}");
}
END_TEST

START_TEST(lost_events_are_made_up_for)
{
    start_with_gpu(NVIDIA_TYPE);
    mock_unplug(GPU);
    mock_plug(GPU, 0x10de20b0);
    mock_bind_nvidia(GPU, 0, "GPU-other");
    inventory_refresh(agent_inventory(mock_agent));
    mock_expect("{'op': 'gone', 'address': '" GPU "', 'ejected': false}");
    mock_expect("{'state': 'ready', 'uuid': 'GPU-other'}");
}
END_TEST

START_TEST(a_pcie_error_fails_only_its_device)
{
    start_with_gpu(NVIDIA_TYPE);
    mock_add_gpu(GPU2, 1);
    if (_i == 0)
        mock_put(DEVICES GPU "/aer_dev_fatal", "DLP 1\nTOTAL_ERR_FATAL 1\n");
    inventory_take_event(agent_inventory(mock_agent), "change",
                         "/devices/pci0000:00/0000:02:05.0/" GPU,
                         _i == 0 ? nullptr : "BEGIN_RECOVERY");
    mock_expect_no("{'address': '" GPU2 "'}");
    ASSERT_HAS(REASON(mock_expect("{'state': 'broken'}")), "PCIe error");
}
END_TEST

START_TEST(an_eject_removes_companions_device_and_node)
{
    start_with_gpu(NVIDIA_TYPE);
    mock_plug("0000:03:00.1", 0x10de1aef);
    mock_order(EJECT);
    mock_await_file(REMOVE, "1");
    ck_assert_str_eq(mock_get(DEVICES "0000:03:00.1/remove"), "1");
    mock_expect_no("{'op': 'gone'}");
    mock_unplug(GPU);
    mock_event("remove", GPU);
    mock_expect("{'op': 'gone', 'ejected': true}");
    ck_assert_str_eq(mock_access("dev/nvidia0"), "(none)");
    mock_order(EJECT);
    mock_expect("{'op': 'gone', 'ejected': true}");
}
END_TEST

START_TEST(slot_power_is_preferred_except_for_a_virtual_function)
{
    start_with_gpu(NVIDIA_TYPE);
    mock_put("sys/bus/pci/slots/0-2/address", "0000:03:00\n");
    mock_put("sys/bus/pci/slots/0-2/power", "1");
    if (_i == 1)
        mock_link(DEVICES GPU "/physfn", "..");
    mock_order(EJECT);
    mock_expect("{'state': 'ejecting'}");
    mock_settle();
    ck_assert_str_eq(mock_get("sys/bus/pci/slots/0-2/power"), _i ? "1" : "0");
    ck_assert_str_eq(mock_get(REMOVE), _i ? "1" : "");
}
END_TEST

static const struct {
    uid_t uid;
    const char *path, *what;
    bool mapped;
} holds[] = {
    {0, "dev/nvidia0", "of root has /dev/nvidia0 open", false},
    {BOB, "dev/nvidia0", "has /dev/nvidia0 mapped", true},
    {BOB, "dev/other-name", "has /dev/nvidia0 open", false},
    {0, "/sys/devices/pci0000:00/" GPU "/resource2 (deleted)", "resource2",
     true},
};

START_TEST(a_held_device_is_not_removed_and_the_order_lapses)
{
    const int pid = mock_process();

    start_with_gpu(NVIDIA_TYPE);
    mock_make_node("dev/other-name", 195, 0);
    mock_hold(pid, holds[_i].uid, "Xorg", holds[_i].path, holds[_i].mapped);
    mock_order(EJECT);
    const char *reason = REASON(mock_expect("{'state': 'held'}"));
    ASSERT_HAS(reason, mock_text("process %d (Xorg)", pid));
    ASSERT_HAS(reason, holds[_i].what);
    mock_kill(pid);
    mock_expect("{'state': 'ready'}");
    mock_settle();
    ck_assert_str_eq(mock_get(REMOVE), "");
}
END_TEST

/* Returns how far the device's departure gets once no holder is found. */
static enum departure await_search(void)
{
    const struct device *device =
        inventory_find(agent_inventory(mock_agent), GPU);

    while (device->departure == DEPARTURE_ORDERED ||
           g_main_context_pending(nullptr))
        g_main_context_iteration(nullptr, TRUE);
    return device->departure;
}

START_TEST(an_endless_removal_is_stuck_and_holds_up_nothing)
{
    start_with_gpu(NVIDIA_TYPE IMPATIENT);
    mock_remove(REMOVE);
    ck_assert_int_eq(mkfifo(mock_path(REMOVE), 0600), 0);
    mock_order(EJECT);
    await_search();
    mock_order("{'op': 'rescan'}");
    mock_expect("{'state': 'stuck'}");
    ASSERT_HAS(REASON(mock_expect("{'op': 'fault'}")), GPU);
    mock_add_gpu(GPU2, 1);
    ck_assert_str_eq(mock_get("sys/bus/pci/rescan"), "");
    mock_start();
    mock_expect("{'address': '" GPU "', 'state': 'stuck'}");
}
END_TEST

/* The kernel takes a device off the bus before it is done with it, and events
 * of the unbinding may be read after that. */
START_TEST(a_device_is_not_gone_before_its_removal_has_ended)
{
    static const char *const events[][2] = {
        {"remove", GPU}, {"unbind", GPU}, {"remove", GPU "/drm/renderD128"}};

    start_with_gpu(NVIDIA_TYPE);
    mock_put("sys/bus/pci/slots/2/address", "0000:03:00\n");
    const char *power = mock_path("sys/bus/pci/slots/2/power");
    ck_assert_int_eq(mkfifo(power, 0600), 0);
    /* The removal's write goes on only when the pipe is read. */
    const int pipe = open(power, O_RDWR | O_NONBLOCK);
    char page[4096] = "";
    while (write(pipe, page, sizeof(page)) > 0)
        continue;
    mock_order(EJECT);
    const enum departure reached = await_search();
    ck_assert_int_eq(reached, DEPARTURE_UNDERWAY);
    mock_unplug(GPU);
    if (_i < LENGTH(events))
        mock_event(events[_i][0], events[_i][1]);
    else
        inventory_refresh(agent_inventory(mock_agent));
    ck_assert_ptr_nonnull(inventory_find(agent_inventory(mock_agent), GPU));
    ck_assert_str_eq(mock_access("dev/nvidia0"), "(none)");
    while (read(pipe, page, sizeof(page)) > 0)
        continue;
    mock_expect("{'op': 'gone', 'ejected': true}");
    close(pipe);
}
END_TEST

START_TEST(a_survey_reports_a_device_whose_event_has_not_come)
{
    start_with_gpu(NVIDIA_TYPE);
    mock_plug(GPU2, 0x10de20b0);
    mock_order("{'op': 'survey', 'serial': 7}");
    mock_expect("{'op': 'device', 'address': '" GPU2 "'}");
    mock_expect("{'op': 'surveyed', 'serial': 7}");
}
END_TEST

START_TEST(a_removal_waits_for_a_rescan)
{
    start_with_gpu(NVIDIA_TYPE);
    mock_remove("sys/bus/pci/rescan");
    ck_assert_int_eq(mkfifo(mock_path("sys/bus/pci/rescan"), 0600), 0);
    mock_order("{'op': 'rescan'}");
    mock_order(EJECT);
    const enum departure reached = await_search();
    ck_assert_int_eq(reached, DEPARTURE_CLEARED);
    ck_assert_str_eq(mock_get("sys/bus/pci/rescan"), "1");
    mock_await_file(REMOVE, "1");
}
END_TEST

START_TEST(slots_are_closed_and_no_real_device)
{
    struct err err;

    mock_boot(NVIDIA_TYPE);
    ck_assert(agent_make_slots(mock_root, &err));
    ck_assert(number_of("dev/hotgres/slot63") == makedev(60, 63));
    ck_assert_str_eq(mock_access("dev/hotgres/slot0"), "u::---,g::---,o::---");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, an_arrival_is_closed_at_once_and_reported_whole);
    tcase_add_test(tests, missing_and_wrong_nodes_are_made);
    tcase_add_test(tests, a_late_driver_is_awaited);
    tcase_add_loop_test(tests, an_unassigned_bar_names_window_and_remedy, 0,
                        LENGTH(bars_without_address));
    tcase_add_test(tests, bars_assigned_after_the_first_event_are_no_fault);
    tcase_add_test(tests, a_local_device_is_exempt_and_untouched);
    tcase_add_test(tests,
                   a_claimed_device_is_closed_after_a_reboot_wherever_it_is);
    tcase_add_test(tests, a_device_that_came_while_no_agent_ran_has_arrived);
    tcase_add_test(tests, a_reopened_node_is_closed_and_its_holder_found);
    tcase_add_test(tests, a_mapping_of_an_unplugged_device_holds_the_next);
    tcase_add_loop_test(tests,
                        a_node_takes_no_device_while_a_vanished_one_is_mapped,
                        0, VANISHINGS);
    tcase_add_test(tests, lost_events_are_made_up_for);
    tcase_add_loop_test(tests, a_pcie_error_fails_only_its_device, 0, 2);
    tcase_add_test(tests, an_eject_removes_companions_device_and_node);
    tcase_add_loop_test(
        tests, slot_power_is_preferred_except_for_a_virtual_function, 0, 2);
    tcase_add_loop_test(tests,
                        a_held_device_is_not_removed_and_the_order_lapses, 0,
                        LENGTH(holds));
    tcase_add_test(tests, an_endless_removal_is_stuck_and_holds_up_nothing);
    tcase_add_test(tests, a_removal_waits_for_a_rescan);
    tcase_add_loop_test(
        tests, a_device_is_not_gone_before_its_removal_has_ended, 0, 4);
    tcase_add_test(tests, a_survey_reports_a_device_whose_event_has_not_come);
    tcase_add_test(tests, slots_are_closed_and_no_real_device);
}
