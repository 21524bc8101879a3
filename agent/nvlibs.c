/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Signatures are those of nvml.h and cuda.h, where 0 is success. */
#include "agent/nvlibs.h"

#include <dlfcn.h>

#include "agent/vendor.h"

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

bool nvlibs_ask_uuid(const struct pci *pci, char *uuid, struct err *err)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    void *gpu = NULL;

    if (!library)
        return err_set(err, "load NVML: %s", dlerror());
    int (*start)(void) = dlsym(library, "nvmlInit_v2");
    int (*find)(const char *, void **) =
        dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    int (*get)(void *, char *, unsigned) = dlsym(library, "nvmlDeviceGetUUID");
    const char *(*explain)(int) = dlsym(library, "nvmlErrorString");
    if (!start || !find || !get || !explain)
        return err_set(err, "load NVML: a function is missing");
    int status = start();
    if (status == 0)
        status = find(pci->address, &gpu);
    if (status == 0)
        status = get(gpu, uuid, VENDOR_UUID_SIZE);
    return status == 0 ||
           err_set(err, "ask NVML for its UUID: %s", explain(status));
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
    struct cuda cuda = {0};
    void *context = NULL;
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
