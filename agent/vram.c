/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads the drivers' counters, and makes no context on a GPU. NVML's types are
 * those of nvml.h, where 0 is success. */
#include "agent/vram.h"

#include <stdckdint.h>

#include "agent/file.h"
#include "agent/job.h"
#include "agent/nvlibs.h"

#define KFD "%s/sys/class/kfd/kfd"

enum {
    PROCESSES_MAX = 1024
};

struct nvml_memory {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

struct nvml_process {
    unsigned pid;
    unsigned long long used; /* all ones if the driver cannot tell */
    unsigned gpu_instance, compute_instance;
};

typedef int nvml_list(void *gpu, unsigned *count, struct nvml_process *list);

static struct nvml nvml;
static struct {
    bool started;
    int (*stop)(void);
    int (*memory)(void *gpu, struct nvml_memory *memory);
    nvml_list *compute, *graphics;
} meter;

/* The second version of the memory query, unlike the first, leaves out what the
 * driver reserves. */
static bool load_meter(struct err *err)
{
    return (meter.stop = nvlibs_load(&nvml, "nvmlShutdown", err)) &&
           (meter.memory =
                nvlibs_load(&nvml, "nvmlDeviceGetMemoryInfo_v2", err)) &&
           (meter.compute = nvlibs_load(
                &nvml, "nvmlDeviceGetComputeRunningProcesses_v2", err)) &&
           (meter.graphics = nvlibs_load(
                &nvml, "nvmlDeviceGetGraphicsRunningProcesses_v2", err));
}

/* Adding up the others, rather than taking the job from the total, cannot
 * mistake what a job frees between two calls for the owner's. */
static int add_others(void *gpu, const GArray *pids, uint64_t *bytes)
{
    nvml_list *const lists[] = {meter.compute, meter.graphics};
    g_autoptr(GArray) counted = g_array_copy((GArray *)pids);
    struct nvml_process processes[PROCESSES_MAX];

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        unsigned count = PROCESSES_MAX;
        const int status = lists[i](gpu, &count, processes);

        if (status != 0)
            return status;
        for (unsigned j = 0; j < count; j++) {
            const int pid = (int)processes[j].pid;

            if (job_has(counted, pid))
                continue;
            g_array_append_val(counted, pid);
            if (ckd_add(bytes, *bytes, processes[j].used))
                *bytes = UINT64_MAX;
        }
    }
    return 0;
}

bool vram_nvidia(const struct pci *pci, const GArray *pids, uint64_t *bytes,
                 struct err *err)
{
    struct nvml_memory memory = {.version = sizeof(memory) | 2U << 24};
    void *gpu = nullptr;

    if (!meter.graphics && !load_meter(err))
        return false;
    int status = meter.started ? 0 : nvml.start();
    meter.started = status == 0;
    if (status == 0)
        status = nvml.find(pci->address, &gpu);
    *bytes = 0;
    if (status == 0 && pids->len > 0)
        status = add_others(gpu, pids, bytes);
    else if (status == 0 && (status = meter.memory(gpu, &memory)) == 0)
        *bytes = memory.used;
    if (status == 0)
        return true;
    if (meter.started)
        meter.stop();
    meter.started = false;
    return err_set(err, "ask NVML for its memory: %s", nvml.explain(status));
}

static uint64_t number_in(const char *text, const char *key)
{
    g_autofree char *value = file_field(text, key);

    return value ? strtoull(value, nullptr, 10) : 0;
}

/* KFD's name for the GPU, or 0. */
static uint64_t find_gpu_id(const struct pci *pci)
{
    g_autofree char *path = g_strdup_printf(KFD "/topology/nodes", pci->root);
    g_autoptr(DIR) nodes = opendir(path);
    const struct dirent *entry = nullptr;

    while (nodes && (entry = readdir(nodes))) {
        g_autofree char *text =
            file_read("%s/%s/properties", path, entry->d_name);
        g_autofree char *render =
            g_strdup_printf("drm/renderD%" G_GUINT64_FORMAT,
                            number_in(text, "drm_render_minor"));

        if (pci_has(pci, render)) {
            g_autofree char *id =
                file_read("%s/%s/gpu_id", path, entry->d_name);

            return id ? strtoull(id, nullptr, 10) : 0;
        }
    }
    return 0;
}

/* Of the kernel's drm-usage-stats. Descriptors may share a client. */
static uint64_t drm_memory(const struct pci *pci, int pid, GHashTable *clients)
{
    g_autofree char *path =
        g_strdup_printf("%s/proc/%d/fdinfo", pci->root, pid);
    g_autoptr(DIR) descriptors = opendir(path);
    const struct dirent *entry = nullptr;
    uint64_t bytes = 0;

    while (descriptors && (entry = readdir(descriptors))) {
        g_autofree char *text = file_read("%s/%s", path, entry->d_name);
        g_autofree char *address = file_field(text, "drm-pdev:");
        g_autofree char *client = file_field(text, "drm-client-id:");

        if (client && g_strcmp0(address, pci->address) == 0 &&
            g_hash_table_add(clients, g_steal_pointer(&client)))
            bytes += number_in(text, "drm-memory-vram:") << 10;
    }
    return bytes;
}

/* Some kernels show a process's compute memory both to KFD and to DRM. */
bool vram_amd(const struct pci *pci, const GArray *pids, uint64_t *bytes,
              struct err *err)
{
    g_autofree char *used = pci_read(pci, "mem_info_vram_used");

    if (!used || !g_ascii_isdigit(*used))
        return err_set(err, "amdgpu gives no mem_info_vram_used");
    g_autoptr(GHashTable) clients =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    const uint64_t id = pids->len > 0 ? find_gpu_id(pci) : 0;

    *bytes = strtoull(used, nullptr, 10);
    for (guint i = 0; i < pids->len; i++) {
        const int pid = g_array_index(pids, int, i);
        g_autofree char *text = file_read(
            KFD "/proc/%d/vram_%" G_GUINT64_FORMAT, pci->root, pid, id);
        const uint64_t compute = text ? strtoull(text, nullptr, 10) : 0;
        const uint64_t graphics = drm_memory(pci, pid, clients);

        *bytes -= MIN(*bytes, MAX(compute, graphics));
    }
    return true;
}
