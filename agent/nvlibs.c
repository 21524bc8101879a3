/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Signatures are those of nvml.h and cuda.h, where 0 is success. */
#include "agent/nvlibs.h"

#include <dlfcn.h>

#include "common/paths.h"

#define CUDA_LIBRARY "libcuda.so.1"

enum {
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CHUNK_MAX = 1 << 30,
    CHUNK_MIN = 2 << 20,
    /* The driver and our own context keep up to this much, which no job had. */
    KEPT_MIB = 1536,
};

struct cuda {
    int (*start)(unsigned flags);
    int (*find)(int *gpu, const char *address);
    int (*retain)(void **context, int gpu);
    int (*enter)(void *context);
    int (*allocate)(unsigned long long *memory, size_t size);
    int (*set)(unsigned long long memory, unsigned char value, size_t size);
    int (*finish)(void);
    int (*measure)(size_t *free, size_t *total);
};

void *nvlibs_load(struct nvml *nvml, const char *name, struct err *err)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    void *function = nullptr;

    if (!library || !(nvml->start = dlsym(library, "nvmlInit_v2")) ||
        !(nvml->find = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2")) ||
        !(nvml->explain = dlsym(library, "nvmlErrorString")) ||
        !(function = dlsym(library, name)))
        err_set(err, "load NVML: %s", dlerror());
    return function;
}

bool nvlibs_ask_uuid(const struct pci *pci, char *uuid, struct err *err)
{
    struct nvml nvml;
    void *gpu = nullptr;
    int (*get)(void *, char *, unsigned) =
        nvlibs_load(&nvml, "nvmlDeviceGetUUID", err);

    if (!get)
        return false;
    int status = nvml.start();
    if (status == 0)
        status = nvml.find(pci->address, &gpu);
    if (status == 0)
        status = get(gpu, uuid, VENDOR_UUID_SIZE);
    return status == 0 ||
           err_set(err, "ask NVML for its UUID: %s", nvml.explain(status));
}

unsigned nvlibs_ask_size(const struct pci *pci)
{
    struct nvml_sizes {
        unsigned long long total, free, used;
    } sizes = {};
    struct nvml nvml;
    struct err ignored;
    void *gpu = nullptr;
    int (*get)(void *, struct nvml_sizes *) =
        nvlibs_load(&nvml, "nvmlDeviceGetMemoryInfo", &ignored);

    if (!get || nvml.start() != 0 || nvml.find(pci->address, &gpu) != 0 ||
        get(gpu, &sizes) != 0)
        return 0;
    return (unsigned)((sizes.total + (1U << 30) - 1) >> 30);
}

static bool load_cuda(struct cuda *cuda)
{
    void *library = dlopen(CUDA_LIBRARY, RTLD_NOW);

    return library && (cuda->start = dlsym(library, "cuInit")) &&
           (cuda->find = dlsym(library, "cuDeviceGetByPCIBusId")) &&
           (cuda->retain = dlsym(library, "cuDevicePrimaryCtxRetain")) &&
           (cuda->enter = dlsym(library, "cuCtxSetCurrent")) &&
           (cuda->allocate = dlsym(library, "cuMemAlloc_v2")) &&
           (cuda->set = dlsym(library, "cuMemsetD8_v2")) &&
           (cuda->measure = dlsym(library, "cuMemGetInfo_v2")) &&
           (cuda->finish = dlsym(library, "cuCtxSynchronize"));
}

/* Nothing is freed, so each piece is another. */
static int fill_memory(const struct cuda *cuda)
{
    bool any = false;

    for (size_t size = CHUNK_MAX; size >= CHUNK_MIN;) {
        unsigned long long memory = 0;
        int status = cuda->allocate(&memory, size);

        if (status == CUDA_ERROR_OUT_OF_MEMORY) {
            size /= 2;
            continue;
        }
        if (status == 0)
            status = cuda->set(memory, 0, size);
        if (status != 0)
            return status;
        any = true;
    }
    return any ? cuda->finish() : CUDA_ERROR_OUT_OF_MEMORY;
}

bool nvlibs_overwrite(const struct pci *pci, struct err *err)
{
    struct cuda cuda = {};
    void *context = nullptr;
    size_t available = 0;
    size_t total = 0;
    int gpu = 0;

    unsetenv("CUDA_VISIBLE_DEVICES");
    if (!load_cuda(&cuda))
        return err_set(err, "load CUDA: %s", dlerror());
    int status = cuda.start(0);
    if (status == 0)
        status = cuda.find(&gpu, pci->address);
    if (status == 0)
        status = cuda.retain(&context, gpu);
    if (status == 0)
        status = cuda.enter(context);
    if (status == 0)
        status = cuda.measure(&available, &total);
    if (status == 0 && (total - available) >> 20 > KEPT_MIB)
        return err_set(
            err, "%zu MiB of its memory are in use, and cannot be overwritten",
            (total - available) >> 20);
    if (status == 0)
        status = fill_memory(&cuda);
    return status == 0 || err_set(err, "CUDA gives error %d", status);
}

/* Of nvmlGpuP2PCapsIndex_t and nvmlGpuP2PStatus_t. */
enum {
    P2P_READ = 0,
    P2P_NVLINK = 2,
    P2P_OK = 0,
    P2P_UNKNOWN = 6,
};

static void note_pair(const struct pci *a, const struct pci *b, int reads,
                      int nvlink, struct vendor_peers *answer)
{
    static const char *const causes[P2P_UNKNOWN] = {
        [1] = "the chipset does not support it",
        [2] = "the GPU does not support it",
        [3] = "the I/O hubs' topology does not support it",
        [4] = "a registry key has switched it off",
        [5] = "it is not supported",
    };

    answer->linked = answer->linked && nvlink == P2P_OK;
    answer->unlinked |= nvlink > P2P_OK && nvlink < P2P_UNKNOWN;
    if (reads > P2P_OK && reads < P2P_UNKNOWN && !answer->obstacle[0])
        g_snprintf(answer->obstacle, sizeof(answer->obstacle),
                   "NVML says that %s cannot read %s: %s", a->address,
                   b->address, causes[reads]);
}

bool nvlibs_ask_peers(const struct pci *devices, size_t count,
                      struct vendor_peers *answer, struct err *err)
{
    struct nvml nvml;
    void *gpus[SLOT_MAX];
    int (*ask)(void *, void *, int, int *) =
        nvlibs_load(&nvml, "nvmlDeviceGetP2PStatus", err);

    if (!ask)
        return false;
    int status = nvml.start();
    for (size_t i = 0; status == 0 && i < count; i++)
        status = nvml.find(devices[i].address, &gpus[i]);
    answer->linked = true;
    for (size_t i = 0; status == 0 && i < count * count; i++) {
        const size_t a = i / count;
        const size_t b = i % count;
        int reads = P2P_UNKNOWN;
        int nvlink = P2P_UNKNOWN;

        if (a == b)
            continue;
        status = ask(gpus[a], gpus[b], P2P_READ, &reads);
        if (status == 0)
            status = ask(gpus[a], gpus[b], P2P_NVLINK, &nvlink);
        note_pair(&devices[a], &devices[b], reads, nvlink, answer);
    }
    return status == 0 ||
           err_set(err, "ask NVML for peer status: %s", nvml.explain(status));
}
