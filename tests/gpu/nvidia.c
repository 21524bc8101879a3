/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The agent's NVIDIA table on a real, idle GPU, judged by nvidia-smi and CUDA.
 * It reads, and allocates all of the first GPU's memory; it changes no setting.
 * Without nvidia-smi it skips. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/holders.h"
#include "agent/nvlibs.h"
#include "tests/unit/main.h"

enum {
    MIB = 1 << 20,
    PIECE = 256 * MIB,
    SECRET = 0xA5,
};

static struct pci gpu;
static struct err err;

#define assert_ok(call) ck_assert_msg(call, "%s: %s", #call, err.text)

/* Calls a function of CUDA's driver, which must succeed. */
#define CUDA(name, parameters, ...)                                            \
    ck_assert_int_eq(                                                          \
        ((int(*) parameters)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))(   \
            __VA_ARGS__),                                                      \
        0)

static char *smi(const char *field)
{
    g_autofree char *command = g_strconcat(
        "nvidia-smi -i 0 --format=csv,noheader,nounits --query-gpu=", field,
        nullptr);
    char *output = nullptr;
    int status = 0;

    ck_assert(
        g_spawn_command_line_sync(command, &output, nullptr, &status, nullptr));
    ck_assert_int_eq(status, 0);
    return g_strchomp(output);
}

static uint64_t smi_number(const char *field)
{
    g_autofree char *text = smi(field);

    return strtoull(text, nullptr, 10);
}

static void find_gpu(void)
{
    g_autofree char *text = smi("pci.bus_id");
    g_autofree char *lower = g_ascii_strdown(text, -1);

    /* nvidia-smi gives the domain eight digits. */
    gpu = pci_at("", lower + MIN(strspn(lower, "0"), 4));
}

static void enter_gpu(void)
{
    void *context = nullptr;
    int number = 0;

    CUDA(cuInit, (unsigned), 0);
    CUDA(cuDeviceGetByPCIBusId, (int *, const char *), &number, gpu.address);
    CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, number);
    CUDA(cuCtxSetCurrent, (void *), context);
}

static uint64_t allocate(size_t size)
{
    uint64_t memory = 0;

    CUDA(cuMemAlloc_v2, (uint64_t *, size_t), &memory, size);
    return memory;
}

static size_t free_memory(void)
{
    size_t available = 0;
    size_t total = 0;

    CUDA(cuMemGetInfo_v2, (size_t *, size_t *), &available, &total);
    return available;
}

/* A process that fills so many pieces with the secret, or all if 0, and stays
 * until it is killed. */
static int start_job(size_t pieces)
{
    int ready[2];
    char byte = 0;

    ck_assert_int_eq(pipe(ready), 0);
    const int pid = check_fork();
    if (pid == 0) {
        enter_gpu();
        for (size_t i = 0; pieces ? i < pieces : free_memory() / 2 > PIECE; i++)
            CUDA(cuMemsetD8_v2, (uint64_t, unsigned char, size_t),
                 allocate(PIECE), SECRET, PIECE);
        CUDA(cuCtxSynchronize, (void));
        ck_assert_int_eq(write(ready[1], &byte, 1), 1);
        pause();
    }
    close(ready[1]);
    ck_assert_int_eq(read(ready[0], &byte, 1), 1);
    close(ready[0]);
    return pid;
}

static void kill_job(int pid)
{
    kill(pid, SIGKILL);
    ck_assert_int_eq(waitpid(pid, nullptr, 0), pid);
}

static struct facts read_facts(void)
{
    struct facts facts = {};

    assert_ok(vendor_nvidia.read(&gpu, &facts, &err));
    return facts;
}

START_TEST(sysfs_shows_its_vendor_and_bars)
{
    ck_assert_ptr_eq(vendor_find(pci_id(&gpu)), &vendor_nvidia);
    assert_ok(pci_check_bars(&gpu, &err));
    ck_assert_uint_gt(pci_memory_size(&gpu), 0);
}
END_TEST

START_TEST(procfs_and_nvml_tell_its_uuid)
{
    g_autofree char *expected = smi("uuid");
    const struct facts facts = read_facts();
    char uuid[VENDOR_UUID_SIZE];

    ck_assert_str_eq(facts.uuid, expected);
    assert_ok(nvlibs_ask_uuid(&gpu, uuid, &err));
    ck_assert_str_eq(uuid, expected);
}
END_TEST

START_TEST(its_name_and_nvml_tell_its_size)
{
    const uint64_t expected = (smi_number("memory.total") + 1023) / 1024;
    const unsigned named = read_facts().vram_gb;

    ck_assert_uint_eq(vendor_nvidia.memory_size(&gpu), expected);
    ck_assert_uint_eq(named ? named : expected, expected);
}
END_TEST

static void assert_node(const struct devnode *node)
{
    struct stat status;

    ck_assert_msg(stat(node->path, &status) == 0, "%s: %m", node->path);
    ck_assert_uint_eq(status.st_rdev, node->number);
}

START_TEST(its_nodes_have_the_numbers_that_the_table_says)
{
    enter_gpu();
    const struct facts facts = read_facts();

    assert_node(&facts.own.items[0]);
    ck_assert_uint_eq(facts.shared.count, 3);
    for (size_t i = 0; i < facts.shared.count; i++)
        assert_node(&facts.shared.items[i]);
}
END_TEST

static int holder(void)
{
    struct holders_query query = {.pci = gpu,
                                  .nodes = read_facts().own,
                                  .daemon = vendor_nvidia.daemon,
                                  .scope = HOLDERS_FOREIGN,
                                  .agent = INT_MAX};

    assert_ok(holders_find(&query, 1, &err));
    return query.pid;
}

START_TEST(a_cuda_process_holds_it)
{
    const int job = start_job(1);

    ck_assert_int_eq(holder(), job);
    kill_job(job);
    ck_assert_int_eq(holder(), 0);
}
END_TEST

static uint64_t mib_used_without(int pid)
{
    g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(int));
    uint64_t bytes = 0;

    if (pid)
        g_array_append_val(pids, pid);
    assert_ok(vendor_nvidia.memory_used(&gpu, pids, &bytes, &err));
    return bytes / MIB;
}

START_TEST(memory_use_leaves_out_the_job)
{
    const int job = start_job(16);
    const int owner = start_job(4);
    const uint64_t all = mib_used_without(0);
    const uint64_t of_job = mib_used_without(owner);
    const uint64_t of_owner = mib_used_without(job);

    ck_assert_uint_le(smi_number("memory.used") - all, 1);
    ck_assert_uint_eq(of_job - of_owner, 12 * (PIECE / MIB));
    ck_assert_uint_le(of_job + of_owner, all);
    kill_job(owner);
    ck_assert_uint_eq(mib_used_without(job), 0);
    kill_job(job);
}
END_TEST

START_TEST(the_driver_wipes_what_a_killed_job_wrote)
{
    static const char zeros[MIB];
    static char seen[PIECE];
    size_t read = 0;

    assert_ok(vendor_nvidia.scrubs(&gpu, &err));
    kill_job(start_job(0));
    enter_gpu();
    for (; free_memory() / 2 > PIECE; read += PIECE) {
        CUDA(cuMemcpyDtoH_v2, (void *, uint64_t, size_t), seen, allocate(PIECE),
             PIECE);
        for (size_t i = 0; i < PIECE; i += MIB)
            ck_assert(memcmp(seen + i, zeros, MIB) == 0);
    }
    ck_assert_uint_gt(read / MIB, smi_number("memory.total") * 3 / 4);
}
END_TEST

START_TEST(an_overwrite_reaches_all_free_memory)
{
    assert_ok(vendor_nvidia.overwrite(&gpu, &err));
    ck_assert_uint_lt(free_memory(), 8 * MIB);
}
END_TEST

START_TEST(an_overwrite_fails_while_memory_is_in_use)
{
    const int job = start_job(8);

    ck_assert(!vendor_nvidia.overwrite(&gpu, &err));
    ck_assert_msg(strstr(err.text, "are in use"), "%s", err.text);
    kill_job(job);
}
END_TEST

void add_tests(TCase *tests)
{
    g_autofree char *command = g_find_program_in_path("nvidia-smi");

    if (!command) {
        puts("SKIP nvidia: there is no nvidia-smi");
        return;
    }
    tcase_add_checked_fixture(tests, find_gpu, nullptr);
    tcase_add_test(tests, sysfs_shows_its_vendor_and_bars);
    tcase_add_test(tests, procfs_and_nvml_tell_its_uuid);
    tcase_add_test(tests, its_name_and_nvml_tell_its_size);
    tcase_add_test(tests, its_nodes_have_the_numbers_that_the_table_says);
    tcase_add_test(tests, a_cuda_process_holds_it);
    tcase_add_test(tests, memory_use_leaves_out_the_job);
    tcase_add_test(tests, the_driver_wipes_what_a_killed_job_wrote);
    tcase_add_test(tests, an_overwrite_reaches_all_free_memory);
    tcase_add_test(tests, an_overwrite_fails_while_memory_is_in_use);
}
