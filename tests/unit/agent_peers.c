/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A job's map, and what the agent can tell of its peer group. */
#include <dlfcn.h>
#include <linux/pci_regs.h>

#include "tests/unit/mock_node.h"

#define NVML "usr/lib/libnvidia-ml.so.1"
#define SWITCH "0000:00:01.0/0000:01:00.0"
#define PORT "0000:02:01.0"

void *__wrap_dlopen(const char *name, int flags);
void *__real_dlopen(const char *name, int flags);
int nvmlInit_v2(void);
int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **gpu);
int nvmlDeviceGetP2PStatus(void *a, void *b, int index, int *status);
const char *nvmlErrorString(int status);

/* NVML is this program. Its file has a digit for each index of P2P status. */
void *__wrap_dlopen(const char *, int flags)
{
    const char *path = mock_path(NVML);

    return __real_dlopen(file_exists("%s", path) ? nullptr : path, flags);
}

int nvmlInit_v2(void)
{
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **gpu)
{
    *gpu = (void *)address;
    return 0;
}

int nvmlDeviceGetP2PStatus(void *a, void *b, int index, int *status)
{
    *status = mock_get(NVML)[index] - '0';
    return a == b ? 2 : 0;
}

const char *nvmlErrorString(int)
{
    return "Invalid Argument";
}

static const struct example {
    const char *kind;
    const char *above; /* the second GPU; the first is below SWITCH */
    const char *nvml;
    uint32_t acs;
    bool guest, required;
    const char *direct, *reason;
} examples[] = {
    {"switch", SWITCH "/" PORT, nullptr, PCI_ACS_SV, false, true, "true",
     "below switch 0000:01:00.0"},
    {"switch", SWITCH "/" PORT, nullptr, PCI_ACS_RR, false, false, "false",
     "ACS on bridge " PORT},
    {"switch", SWITCH "/" PORT, "005", PCI_ACS_CR, false, true, "false",
     "ACS on bridge " PORT},
    {"switch", SWITCH "/" PORT, "000", PCI_ACS_RR, false, true, "true",
     "a link between each two"},
    {"switch", SWITCH "/" PORT, "445", 0, false, true, "false",
     "NVML says that " GPU " cannot read " GPU2 ": a registry key"},
    {"switch", SWITCH "/" PORT, "666", 0, false, true, "true", "below switch"},
    {"switch", "0000:00:02.0", nullptr, 0, false, true, "false",
     "not below one"},
    {"switch", "0000:00:02.0", nullptr, 0, true, true, "null", "cannot tell"},
    {"nvlink", "0000:00:02.0", "000", 0, false, true, "true", "a link"},
    {"nvlink", "0000:00:02.0", "005", 0, false, true, "false", "no link"},
    {"nvlink", "0000:00:02.0", "006", 0, false, true, "null", "cannot tell"},
    {"nvlink", "0000:00:02.0", "005", 0, false, false, "null", "cannot tell"},
    {"ring", "0000:00:02.0", "555", 0, false, true, "null", "cannot tell"},
};

static void build(const struct example *example)
{
    uint32_t config[PCI_CFG_SPACE_EXP_SIZE / 4] = {};

    mock_boot(NVIDIA_TYPE);
    config[0x100 / 4] = GUINT32_TO_LE(0x148 << 20 | PCI_EXT_CAP_ID_ERR);
    config[0x148 / 4] = GUINT32_TO_LE(PCI_EXT_CAP_ID_ACS);
    config[0x14c / 4] = GUINT32_TO_LE(example->acs << 16 | 0x5f);
    mock_put_bytes(DEVICES PORT "/config", config, sizeof(config));
    mock_put("proc/cpuinfo",
             example->guest ? "flags: fpu hypervisor\n" : "flags: fpu\n");
    if (example->nvml)
        mock_put(NVML, example->nvml);
    mock_start();
    mock_bridges = SWITCH "/0000:02:00.0";
    mock_add_gpu(GPU, 0);
    mock_bridges = example->above;
    mock_add_gpu(GPU2, 1);
}

static void grant(const struct example *example, int step)
{
    const char *place = mock_text("{'class': 'gpu', 'peer_group': 'box', "
                                  "'peer_kind': '%s', 'path': ['box', 'leaf']}",
                                  example->kind);

    mock_order("{'op': 'grant', 'run': 'a', 'generation': 1, 'job': 7, "
               "'uid': %d, 'node': 'n1', 'peers_required': %s, 'slots': ["
               "{'slot': 2, 'address': '" GPU "', 'uuid': 'GPU-0', "
               "'name': 'gpu7', 'type': 'a100'}, "
               "{'slot': 3, 'address': '" GPU2 "', 'uuid': 'GPU-1', "
               "'name': 'gpu8', 'type': 'a100'}], 'places': [%s, %s]}",
               ALICE, example->required ? "true" : "false", place, place);
    mock_step(7, ALICE, step);
}

static const char *await_map(void)
{
    const json_t *go = mock_expect("{'op': 'go'}");

    return 1 + json_string_value(json_object_get(
                   json_object_get(go, "environment"), "HOTGRES_MAP"));
}

START_TEST(a_group_is_judged_on_evidence_and_a_required_one_must_pass)
{
    const struct example *example = &examples[_i];

    build(example);
    grant(example, mock_process());
    if (example->required && strcmp(example->direct, "false") == 0) {
        const char *refusal = mock_dump(mock_expect("{'op': 'error'}"));

        ASSERT_HAS(refusal, "peer group box have no direct path");
        ASSERT_HAS(refusal, example->reason);
        ck_assert(!strstr(mock_access("dev/nvidia0"), "61001"));
        return;
    }
    const char *map = mock_get(await_map());
    ASSERT_HAS(map, mock_text("\"direct\":%s", example->direct));
    ASSERT_HAS(map, example->reason);
}
END_TEST

START_TEST(the_map_is_its_users_alone_and_goes_with_the_grant)
{
    build(&examples[0]);
    const int step = mock_process();
    grant(&examples[0], step);
    const char *path = await_map();
    g_autoptr(json_t) map = json_loads(mock_get(path), 0, nullptr);

    ck_assert_str_eq(
        mock_dump(json_array_get(json_object_get(map, "devices"), 1)),
        "{\"slot\":3,\"address\":\"" GPU2 "\",\"uuid\":\"GPU-1\","
        "\"name\":\"gpu8\",\"type\":\"a100\",\"class\":\"gpu\","
        "\"peer_group\":\"box\",\"peer_kind\":\"switch\","
        "\"path\":[\"box\",\"leaf\"]}");
    ck_assert_uint_eq(json_array_size(json_object_get(map, "peers")), 1);
    ck_assert_str_eq(mock_access(path),
                     "u::rw-,u:61001:r--,g::---,m::r--,o::---");
    mock_kill(step);
    mock_order("{'op': 'revoke', 'run': 'a'}");
    mock_expect("{'op': 'released'}");
    ck_assert(!file_exists("%s", mock_path(path)));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(
        tests, a_group_is_judged_on_evidence_and_a_required_one_must_pass, 0,
        LENGTH(examples));
    tcase_add_test(tests, the_map_is_its_users_alone_and_goes_with_the_grant);
}
