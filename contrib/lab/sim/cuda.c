/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The lab's libcuda.so.1: the calls by which the agent overwrites a GPU. Behind
 * a guest's /dev/nvidiaN is one page of memory, and behind a container's none.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SUCCESS = 0,
    OUT_OF_MEMORY = 2,
    INVALID_DEVICE = 101,
    PAGE = 4096,
};

int cuInit(unsigned flags);
int cuDeviceGetByPCIBusId(int *gpu, const char *address);
int cuDevicePrimaryCtxRetain(void **context, int gpu);
int cuCtxSetCurrent(void *context);
int cuMemGetInfo_v2(size_t *available, size_t *total);
int cuMemAlloc_v2(unsigned long long *memory, size_t size);
int cuMemsetD8_v2(unsigned long long memory, unsigned char value, size_t size);
int cuCtxSynchronize(void);

static char node[32];
static int allocations;

int cuInit(unsigned flags)
{
    return flags != 0;
}

int cuDeviceGetByPCIBusId(int *gpu, const char *address)
{
    static const char key[] = "Device Minor:";
    char line[128];
    int status = INVALID_DEVICE;

    snprintf(line, sizeof line, "/proc/driver/nvidia/gpus/%s/information",
             address);
    FILE *file = fopen(line, "re");
    while (file && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) == 0) {
            *gpu = (int)strtol(line + strlen(key), nullptr, 10);
            status = SUCCESS;
        }
    }
    if (file)
        fclose(file);
    return status;
}

int cuDevicePrimaryCtxRetain(void **context, int gpu)
{
    snprintf(node, sizeof node, "/dev/nvidia%d", gpu);
    *context = node;
    return SUCCESS;
}

int cuCtxSetCurrent(void *context)
{
    return context != node;
}

int cuMemGetInfo_v2(size_t *available, size_t *total)
{
    *available = *total = PAGE;
    return SUCCESS;
}

/* The first allocation gets all that there is. */
int cuMemAlloc_v2(unsigned long long *memory, size_t size)
{
    *memory = size;
    return allocations++ ? OUT_OF_MEMORY : SUCCESS;
}

int cuMemsetD8_v2(unsigned long long memory, unsigned char value, size_t size)
{
    char page[PAGE];

    /* Without the stand-in driver, the node could be the machine's own GPU. */
    if (access("/sys/module/stand_in", F_OK) != 0)
        return SUCCESS;
    int fd = open(node, O_WRONLY | O_CLOEXEC);
    memset(page, value, sizeof page);
    int status = memory == size && write(fd, page, sizeof page) == sizeof page
                     ? SUCCESS
                     : INVALID_DEVICE;
    close(fd);
    return status;
}

int cuCtxSynchronize(void)
{
    return SUCCESS;
}
