/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The lab's libnvidia-ml.so.1: the calls by which the agent reads video memory.
 * Each file /tmp/vram/PID holds the MiB that this process has of every GPU,
 * while it lives. While /tmp/vram/lost exists, the calls fail.
 */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define USES "/tmp/vram"

enum {
    SUCCESS = 0,
    NOT_FOUND = 6,
    GPU_IS_LOST = 15,
    VERSION_MISMATCH = 25,
    PROCESSES_MAX = 64,
};

struct memory {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

struct sizes {
    unsigned long long total, free, used;
};

struct process {
    unsigned pid;
    unsigned long long used;
    unsigned gpu_instance, compute_instance;
};

int nvmlInit_v2(void);
int nvmlShutdown(void);
const char *nvmlErrorString(int status);
int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **gpu);
int nvmlDeviceGetMemoryInfo(void *gpu, struct sizes *sizes);
int nvmlDeviceGetMemoryInfo_v2(void *gpu, struct memory *memory);
int nvmlDeviceGetComputeRunningProcesses_v2(void *gpu, unsigned *count,
                                            struct process *list);
int nvmlDeviceGetGraphicsRunningProcesses_v2(void *gpu, unsigned *count,
                                             struct process *list);

int nvmlInit_v2(void)
{
    return SUCCESS;
}

int nvmlShutdown(void)
{
    return SUCCESS;
}

const char *nvmlErrorString(int status)
{
    return status == GPU_IS_LOST ? "GPU is lost" : "Not Found";
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **gpu)
{
    char path[128];

    snprintf(path, sizeof path, "/proc/driver/nvidia/gpus/%s", address);
    *gpu = gpu;
    return access(path, F_OK) == 0 ? SUCCESS : NOT_FOUND;
}

static unsigned long long use_of(int pid)
{
    char text[64];

    snprintf(text, sizeof text, USES "/%d", pid);
    FILE *file = fopen(text, "re");
    const char *line = file ? fgets(text, sizeof text, file) : nullptr;
    if (file)
        fclose(file);
    return line ? strtoull(line, nullptr, 10) << 20 : 0;
}

int nvmlDeviceGetComputeRunningProcesses_v2(void *gpu, unsigned *count,
                                            struct process *list)
{
    DIR *uses = opendir(USES);
    const struct dirent *entry = nullptr;
    const unsigned room = *count;

    *count = 0;
    while (uses && *count < room && (entry = readdir(uses))) {
        const int pid = (int)strtol(entry->d_name, nullptr, 10);

        if (pid > 0 && kill(pid, 0) == 0)
            list[(*count)++] =
                (struct process){.pid = pid, .used = use_of(pid)};
    }
    if (uses)
        closedir(uses);
    return gpu && access(USES "/lost", F_OK) != 0 ? SUCCESS : GPU_IS_LOST;
}

/* A process may be on both lists. */
int nvmlDeviceGetGraphicsRunningProcesses_v2(void *gpu, unsigned *count,
                                             struct process *list)
{
    return nvmlDeviceGetComputeRunningProcesses_v2(gpu, count, list);
}

int nvmlDeviceGetMemoryInfo_v2(void *gpu, struct memory *memory)
{
    struct process list[PROCESSES_MAX];
    unsigned count = PROCESSES_MAX;

    if (memory->version != (sizeof *memory | 2U << 24))
        return VERSION_MISMATCH;
    const int status =
        nvmlDeviceGetComputeRunningProcesses_v2(gpu, &count, list);
    *memory = (struct memory){.version = memory->version, .total = 40ULL << 30};
    for (unsigned i = 0; i < count; i++)
        memory->used += list[i].used;
    memory->free = memory->total - memory->used;
    return status;
}

int nvmlDeviceGetMemoryInfo(void *gpu, struct sizes *sizes)
{
    struct memory memory = {.version = sizeof memory | 2U << 24};
    const int status = nvmlDeviceGetMemoryInfo_v2(gpu, &memory);

    *sizes = (struct sizes){memory.total, memory.free, memory.used};
    return status;
}
