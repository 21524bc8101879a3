/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What each vendor's table does. The vendors' libraries and commands, and
 * amdgpu's ioctl, are mocks. */
#include <dlfcn.h>
#include <errno.h>

#include "tests/unit/mock_node.h"

#define EJECT "{'op': 'eject', 'address': '" GPU "'}"
#define CLEAR "{'op': 'clear', 'address': '" GPU "'}"
#define MEMORY DEVICES GPU "/resource2"
#define VRAM_USED DEVICES GPU "/mem_info_vram_used"
#define SMI_WITH_PERSISTENCE                                                   \
    "case $3 in --query*) echo Enabled ;; *) echo \"$@\" >>smi.log ;; esac\n"

enum {
    VRAM = 1500 << 20
};

int __wrap_ioctl(int fd, unsigned long request, const uint64_t *in);
void *__wrap_dlopen(const char *name, int flags);
void *__real_dlopen(const char *name, int flags);

/* DRM_IOCTL_AMDGPU_GEM_CREATE, for memory that is in VRAM and cleared. */
int __wrap_ioctl(int, unsigned long request, const uint64_t *in)
{
    const uint64_t used = strtoull(mock_get(VRAM_USED), nullptr, 10) + in[0];

    errno = EINVAL;
    if (request != 0xc0206440 || in[2] != 4 || !(in[3] & 8) || used > VRAM)
        return -1;
    g_file_set_contents(mock_path(VRAM_USED),
                        mock_text("%" G_GUINT64_FORMAT, used), -1, nullptr);
    return 0;
}

/* A library that the node has is this program. */
void *__wrap_dlopen(const char *name, int flags)
{
    const char *path = mock_path(mock_text("usr/lib/%s", name));

    return __real_dlopen(file_exists("%s", path) ? nullptr : path, flags);
}

int nvmlInit_v2(void);
int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **gpu);
int nvmlDeviceGetUUID(void *gpu, char *uuid, unsigned size);
int nvmlDeviceGetMemoryInfo(void *gpu, unsigned long long sizes[3]);
const char *nvmlErrorString(int status);

int nvmlInit_v2(void)
{
    return (int)strtol(mock_get("usr/lib/libnvidia-ml.so.1"), nullptr, 10);
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **gpu)
{
    *gpu = (void *)address;
    return 0;
}

int nvmlDeviceGetUUID(void *gpu, char *uuid, unsigned size)
{
    g_snprintf(uuid, size, "GPU-at-%s", (const char *)gpu);
    return 0;
}

int nvmlDeviceGetMemoryInfo(void *, unsigned long long sizes[3])
{
    sizes[0] = 24564ULL << 20;
    return 0;
}

const char *nvmlErrorString(int status)
{
    return mock_text("error %d", status);
}

int cuInit(unsigned flags);
int cuDeviceGetByPCIBusId(int *gpu, const char *address);
int cuDevicePrimaryCtxRetain(void **context, int gpu);
int cuCtxSetCurrent(void *context);
int cuMemGetInfo_v2(size_t *available, size_t *total);
int cuMemAlloc_v2(unsigned long long *memory, size_t size);
int cuMemsetD8_v2(unsigned long long memory, unsigned char value, size_t size);
int cuCtxSynchronize(void);

static size_t allocated, zeroed, in_use;

int cuMemGetInfo_v2(size_t *available, size_t *total)
{
    *available = VRAM;
    *total = VRAM + in_use;
    return 0;
}

int cuInit(unsigned)
{
    return (int)strtol(mock_get("usr/lib/libcuda.so.1"), nullptr, 10);
}

int cuDeviceGetByPCIBusId(int *gpu, const char *address)
{
    *gpu = 7;
    return strcmp(address, GPU) != 0;
}

int cuDevicePrimaryCtxRetain(void **context, int gpu)
{
    *context = &allocated;
    return gpu != 7;
}

int cuCtxSetCurrent(void *context)
{
    return context != &allocated;
}

int cuMemAlloc_v2(unsigned long long *memory, size_t size)
{
    if (allocated + size > VRAM)
        return 2;
    *memory = allocated;
    allocated += size;
    return 0;
}

int cuMemsetD8_v2(unsigned long long memory, unsigned char value, size_t size)
{
    if (memory == zeroed && value == 0)
        zeroed += size;
    return 0;
}

int cuCtxSynchronize(void)
{
    return !g_file_set_contents(mock_path("zeroed"), mock_text("%zu", zeroed),
                                -1, nullptr);
}

static void start(const char *types)
{
    mock_boot(types);
    mock_start();
}

static void add_gpu_with(const char *uuid)
{
    mock_plug(GPU, 0x10de20b0);
    mock_bind_nvidia(GPU, 0, uuid);
    mock_event("add", GPU);
}

START_TEST(nvml_gives_a_uuid_that_procfs_lacks)
{
    start(NVIDIA_TYPE);
    mock_put("usr/lib/libnvidia-ml.so.1", "0");
    add_gpu_with(_i ? "GPU-????????" : nullptr);
    mock_expect("{'state': 'ready', 'vram_gb': 40, 'uuid': 'GPU-at-" GPU "'}");
}
END_TEST

START_TEST(a_missing_or_failing_nvml_is_an_error)
{
    start(NVIDIA_TYPE);
    if (_i)
        mock_put("usr/lib/libnvidia-ml.so.1", "18");
    add_gpu_with(nullptr);
    ASSERT_HAS(REASON(mock_expect("{'state': 'broken'}")),
               _i ? "error 18" : "load NVML");
}
END_TEST

START_TEST(the_first_gpu_loads_the_module_for_the_shared_nodes)
{
    start(NVIDIA_TYPE);
    mock_put("proc/devices", "Character devices:\n");
    mock_command("modprobe", _i ? "echo no such module >&2; exit 1"
                                : "echo \"234 $1\" >>proc/devices");
    add_gpu_with("GPU-0");
    if (_i) {
        ASSERT_HAS(REASON(mock_expect("{'state': 'broken'}")),
                   "no such module");
        return;
    }
    mock_expect("{'state': 'ready'}");
    ck_assert(file_exists("%s/dev/nvidia-uvm", mock_root));
}
END_TEST

START_TEST(persistence_is_off_for_a_removal)
{
    const int pid = mock_process();

    start(NVIDIA_TYPE);
    mock_add_gpu(GPU, 0);
    mock_hold(pid, 0, "nvidia-persiste", "dev/nvidia0", false);
    mock_command("nvidia-smi",
                 mock_text(SMI_WITH_PERSISTENCE "rm -f proc/%d/fd/3", pid));
    mock_order(EJECT);
    mock_await_file(DEVICES GPU "/remove", "1");
    ck_assert_str_eq(mock_get("smi.log"), "-i " GPU " -pm 0");
}
END_TEST

START_TEST(persistence_is_restored_when_a_removal_is_abandoned)
{
    start(NVIDIA_TYPE);
    mock_add_gpu(GPU, 0);
    mock_command("nvidia-smi", SMI_WITH_PERSISTENCE);
    if (_i)
        mock_remove(DEVICES GPU "/remove");
    else
        mock_hold(mock_process(), 0, "nvidia-persiste", "dev/nvidia0", false);
    mock_order(EJECT);
    mock_expect("{'state': '%s'}", _i ? "broken" : "held");
    ck_assert_str_eq(mock_get("smi.log"), "-i " GPU " -pm 0\n-i " GPU " -pm 1");
}
END_TEST

START_TEST(a_failing_nvidia_smi_stops_a_removal)
{
    start(NVIDIA_TYPE);
    mock_add_gpu(GPU, 0);
    mock_command("nvidia-smi", "echo No devices were found; exit 6");
    mock_order(EJECT);
    ASSERT_HAS(REASON(mock_expect("{'state': 'broken'}")), "No devices were");
    ck_assert_str_eq(mock_get(DEVICES GPU "/remove"), "");
}
END_TEST

static const char *const scrub_settings[][3] = {
    {"params", "RegistryDwords: \"a=1;rmdisablescrubonfree=0x1\"", "broken"},
    {"gpus/" GPU "/registry", "Binary: \"RMDisableScrubOnFree=1\"", "broken"},
    {"params", "RegistryDwords: \"RMDisableScrubOnFree=0\"", "ready"},
};

START_TEST(a_driver_told_not_to_scrub_breaks_its_gpus)
{
    start(NVIDIA_TYPE);
    mock_put(mock_text("proc/driver/nvidia/%s", scrub_settings[_i][0]),
             scrub_settings[_i][1]);
    add_gpu_with("GPU-0");
    mock_expect("{'state': '%s'}", scrub_settings[_i][2]);
}
END_TEST

static void add_gpu_with_cuda(const char *status)
{
    start(NVIDIA_TYPE);
    mock_put("usr/lib/libcuda.so.1", status);
    add_gpu_with("GPU-0");
    mock_expect("{'state': 'ready', 'clean': false}");
}

static void run_job(void)
{
    mock_grant("a", 7, ALICE, GPU, "GPU-0");
    mock_order("{'op': 'revoke', 'run': 'a'}");
    mock_expect("{'clean': true}");
    mock_expect("{'op': 'released'}");
}

START_TEST(a_gpu_is_overwritten_once_before_it_is_called_clean)
{
    add_gpu_with_cuda("0");
    mock_order(CLEAR);
    mock_expect("{'clean': true}");
    ck_assert_str_eq(mock_get("zeroed"), mock_text("%d", VRAM));
    mock_remove("zeroed");
    run_job();
    ck_assert_str_eq(mock_get("zeroed"), "(none)");
}
END_TEST

START_TEST(nvml_gives_a_size_that_the_name_lacks_if_it_can)
{
    add_gpu_with_cuda("0");
    mock_put("usr/lib/libnvidia-ml.so.1", _i ? "18" : "0");
    mock_put("proc/driver/nvidia/gpus/" GPU "/information",
             "Model: NVIDIA GeForce RTX 4090\nGPU UUID: GPU-0\n"
             "Device Minor: 0\n");
    mock_stop();
    mock_start();
    mock_expect("{'state': 'ready'}");
    mock_order(CLEAR);
    const json_t *size =
        json_object_get(mock_expect("{'clean': true}"), "vram_gb");
    ck_assert_int_eq(json_integer_value(size), _i ? 0 : 24);
}
END_TEST

START_TEST(a_gpu_that_cannot_be_overwritten_is_never_called_clean)
{
    add_gpu_with_cuda("0");
    mock_remove("usr/lib/libcuda.so.1");
    mock_order(CLEAR);
    ASSERT_HAS(REASON(mock_expect("{'state': 'broken', 'clean': false}")),
               "load CUDA");
}
END_TEST

START_TEST(a_gpu_whose_memory_is_in_use_is_never_called_clean)
{
    in_use = (size_t)4 << 30;
    add_gpu_with_cuda("0");
    mock_order(CLEAR);
    ASSERT_HAS(REASON(mock_expect("{'state': 'broken', 'clean': false}")),
               "4096 MiB of its memory are in use");
}
END_TEST

START_TEST(a_failing_cuda_breaks_the_gpu_until_a_clearing_works)
{
    add_gpu_with_cuda("999");
    mock_order(CLEAR);
    ASSERT_HAS(REASON(mock_expect("{'state': 'broken'}")), "error 999");
    mock_put("usr/lib/libcuda.so.1", "0");
    mock_order(CLEAR);
    mock_expect("{'state': 'ready', 'clean': true}");
}
END_TEST

START_TEST(a_node_outside_the_guard_stays_closed)
{
    start(_i ? NVIDIA_TYPE "char_drivers = drm\n" : NVIDIA_TYPE);
    mock_add_gpu(GPU, 0);
    mock_bind(GPU, "drm", "dri/renderD128", 226, 128);
    mock_make_node("dev/dri/renderD128", 226, 128);
    mock_event("add", GPU "/drm/renderD128");
    mock_grant("a", 7, ALICE, GPU, "GPU-0");
    mock_settle();
    ASSERT_HAS(mock_access("dev/nvidia0"), "u:61001");
    ck_assert_str_eq(mock_access("dev/dri/renderD128"),
                     _i ? mock_access("dev/nvidia0") : "u::rw-,g::---,o::---");
}
END_TEST

static void add_amd(const char *address, unsigned minor)
{
    const char *path = mock_text(DEVICES "%s", address);

    mock_plug(address, 0x1002740f);
    mock_bind(address, "drm", mock_text("dri/card%u", minor), 226, minor);
    mock_bind(address, "drm", mock_text("dri/renderD%u", 128 + minor), 226,
              128 + minor);
    mock_put(mock_text("%s/driver/module/drivers/pci:amdgpu", path), "");
    mock_put(mock_text("%s/unique_id", path), mock_text("a%u\n", minor));
    mock_put(mock_text("%s/mem_info_vram_total", path), mock_text("%d", VRAM));
    mock_put(mock_text("%s/mem_info_vram_used", path), "10485760");
    mock_event("add", address);
    mock_expect(
        "{'state': 'ready', 'vram_gb': 1, 'uuid': 'GPU-00000000000000a%u'}",
        minor);
}

START_TEST(an_amd_job_gets_the_render_node)
{
    start(AMD_TYPE);
    add_amd(GPU, 1);
    mock_grant("a", 7, ALICE, GPU, "GPU-00000000000000a1");
    mock_step(7, ALICE, mock_process());
    ASSERT_HAS(mock_dump(mock_expect("{'op': 'go'}")),
               "\"nodes\":[{\"major\":226,\"minor\":129}]");
    ASSERT_HAS(mock_get("var/run/cdi/hotgres-job7.json"), "/dev/kfd");
    ck_assert_str_eq(mock_access("dev/dri/card1"), "u::rw-,g::---,o::---");
}
END_TEST

START_TEST(an_amd_gpu_is_cleared_by_filling_its_memory)
{
    start(AMD_TYPE);
    add_amd(GPU, 0);
    mock_order(CLEAR);
    mock_expect("{'clean': true}");
    ck_assert_str_eq(mock_get(VRAM_USED), mock_text("%d", VRAM));
}
END_TEST

START_TEST(kfd_is_checked_after_one_of_two_gpus_leaves)
{
    start(AMD_TYPE);
    add_amd(GPU, 0);
    add_amd(GPU2, 1);
    if (_i)
        mock_remove("dev/kfd");
    mock_unplug(GPU);
    mock_event("remove", GPU);
    if (_i)
        ASSERT_HAS(REASON(mock_expect("{'op': 'fault'}")), "/dev/kfd");
    mock_expect_no("{'op': 'fault'}");
}
END_TEST

static void fill_memory(void)
{
    g_autofree char *pattern = g_strnfill(BAR_SIZE, 'x');

    mock_put(MEMORY, pattern);
}

static void assert_zeroed(void)
{
    static const char zeros[BAR_SIZE];
    g_autofree char *bytes = nullptr;

    ck_assert(g_file_get_contents(mock_path(MEMORY), &bytes, nullptr, nullptr));
    ck_assert(memcmp(bytes, zeros, BAR_SIZE) == 0);
}

static void plug_other(void)
{
    mock_plug(GPU, 0x1af41110);
    mock_bind(GPU, "uio", "uio3", UIO_MAJOR, 3);
    fill_memory();
}

START_TEST(other_memory_is_overwritten_on_request_and_after_a_job)
{
    start(OTHER_TYPE);
    plug_other();
    mock_event("add", GPU);
    mock_expect("{'state': 'ready', 'uuid': null, 'clean': false}");
    mock_settle();
    ASSERT_HAS(mock_get(MEMORY), "xxxx");
    mock_order(CLEAR);
    mock_expect("{'clean': true}");
    assert_zeroed();

    mock_grant("a", 7, ALICE, GPU, "any");
    fill_memory();
    mock_order(CLEAR);
    mock_settle();
    mock_start();
    mock_settle();
    ASSERT_HAS(mock_get(MEMORY), "xxxx");
    mock_order("{'op': 'revoke', 'run': 'a'}");
    mock_expect("{'op': 'released'}");
    assert_zeroed();
}
END_TEST

START_TEST(an_overwrite_combines_its_writes_where_the_kernel_can)
{
    start(OTHER_TYPE);
    plug_other();
    ck_assert_int_eq(rename(mock_path(MEMORY), mock_path(MEMORY "_wc")), 0);
    mock_event("add", GPU);
    mock_order(CLEAR);
    mock_expect("{'clean': true}");
    ck_assert_int_eq(rename(mock_path(MEMORY "_wc"), mock_path(MEMORY)), 0);
    assert_zeroed();
}
END_TEST

START_TEST(a_device_that_cannot_be_cleared_is_broken_unless_opted_out)
{
    start(_i ? OTHER_TYPE "clear = none\n" : OTHER_TYPE);
    plug_other();
    mock_put(DEVICES GPU "/resource", "0xfe000000 0xfe000fff 0x40200\n");
    mock_event("add", GPU);
    mock_order(CLEAR);
    if (_i)
        mock_expect("{'state': 'ready', 'clean': true}");
    else
        ASSERT_HAS(REASON(mock_expect("{'state': 'broken', 'clean': false}")),
                   "cannot be cleared");
}
END_TEST

START_TEST(a_stale_mapping_is_found_where_no_type_has_nodes)
{
    const int pid = mock_process();

    start("[type shm]\npci_id = 1af4:1110\n");
    plug_other();
    mock_event("add", GPU);
    mock_settle();
    mock_hold(pid, BOB, "old", "/sys/devices/pci0000:00/" GPU "/resource2",
              true);
    mock_unplug(GPU);
    mock_event("remove", GPU);
    mock_expect("{'op': 'gone', 'ejected': false}");
    ASSERT_HAS(REASON(mock_expect("{'op': 'stale'}")), "has resource2 mapped");
}
END_TEST

START_TEST(a_serial_number_is_an_identity)
{
    const uint32_t config[1024] = {
        [0x40] = GUINT32_TO_LE(0x14010001),
        [0x50] = GUINT32_TO_LE(0x00010003),
        [0x51] = GUINT32_TO_LE(0x89abcdef),
        [0x52] = GUINT32_TO_LE(0x01234567),
    };

    start(OTHER_TYPE);
    plug_other();
    mock_put_bytes(DEVICES GPU "/config", config, sizeof(config));
    mock_event("add", GPU);
    mock_expect("{'state': 'ready', 'uuid': 'PCI-1af41110-0123456789abcdef'}");
}
END_TEST

START_TEST(an_unguarded_device_is_refused)
{
    start("[type shm]\npci_id = 1af4:1110\n");
    plug_other();
    mock_event("add", GPU);
    ASSERT_HAS(REASON(mock_expect("{'state': 'broken'}")), "char_drivers");
}
END_TEST

START_TEST(an_unknown_character_driver_stops_the_start)
{
    mock_boot("[type shm]\npci_id = 1af4:1110\nchar_drivers = blkext\n");
    ASSERT_HAS(mock_start_failure(), "hotgres.conf:4: type shm: /proc/devices "
                                     "has no character driver 'blkext'");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_gpu_whose_memory_is_in_use_is_never_called_clean);
    tcase_add_loop_test(tests, nvml_gives_a_uuid_that_procfs_lacks, 0, 2);
    tcase_add_loop_test(tests, nvml_gives_a_size_that_the_name_lacks_if_it_can,
                        0, 2);
    tcase_add_loop_test(tests, a_missing_or_failing_nvml_is_an_error, 0, 2);
    tcase_add_loop_test(
        tests, the_first_gpu_loads_the_module_for_the_shared_nodes, 0, 2);
    tcase_add_test(tests, persistence_is_off_for_a_removal);
    tcase_add_loop_test(
        tests, persistence_is_restored_when_a_removal_is_abandoned, 0, 2);
    tcase_add_test(tests, a_failing_nvidia_smi_stops_a_removal);
    tcase_add_loop_test(tests, a_driver_told_not_to_scrub_breaks_its_gpus, 0,
                        LENGTH(scrub_settings));
    tcase_add_loop_test(tests, a_node_outside_the_guard_stays_closed, 0, 2);
    tcase_add_test(tests, a_gpu_is_overwritten_once_before_it_is_called_clean);
    tcase_add_test(tests,
                   a_gpu_that_cannot_be_overwritten_is_never_called_clean);
    tcase_add_test(tests, a_failing_cuda_breaks_the_gpu_until_a_clearing_works);
    tcase_add_test(tests, an_amd_job_gets_the_render_node);
    tcase_add_test(tests, an_amd_gpu_is_cleared_by_filling_its_memory);
    tcase_add_loop_test(tests, kfd_is_checked_after_one_of_two_gpus_leaves, 0,
                        2);
    tcase_add_test(tests,
                   other_memory_is_overwritten_on_request_and_after_a_job);
    tcase_add_test(tests,
                   an_overwrite_combines_its_writes_where_the_kernel_can);
    tcase_add_loop_test(
        tests, a_device_that_cannot_be_cleared_is_broken_unless_opted_out, 0,
        2);
    tcase_add_test(tests, a_stale_mapping_is_found_where_no_type_has_nodes);
    tcase_add_test(tests, a_serial_number_is_an_identity);
    tcase_add_test(tests, an_unguarded_device_is_refused);
    tcase_add_test(tests, an_unknown_character_driver_stops_the_start);
}
