/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The lab's OpenCL driver: a layer of the ICD loader over PoCL. For each
 * simulated GPU that the caller may open it shows one of PoCL's devices, as a
 * GPU with that UUID and PCI address. The names stay PoCL's, so a figure always
 * tells that a CPU gave it. LAB_OPENCL holds faults; see hotgres-lab(8).
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <unistd.h>

#define GPUS "/proc/driver/nvidia/gpus"

enum {
    GPUS_MAX = 64,
    MEMORY = 128 << 20,
    NARROW_BYTES_PER_US = 20,
    DAMAGED_FROM = 1024, /* bytes */
};

static struct gpu {
    cl_device_id id;
    cl_uchar uuid[CL_UUID_SIZE_KHR];
    cl_device_pci_bus_info_khr address;
} gpus[GPUS_MAX];
static cl_uint gpu_count;

static const cl_icd_dispatch *below;
static cl_icd_dispatch dispatch;

static bool fault(const char *name)
{
    const char *faults = getenv("LAB_OPENCL");

    return faults && strstr(faults, name);
}

static bool may_open(long minor)
{
    g_autofree char *node = g_strdup_printf("/dev/nvidia%ld", minor);
    const int fd = open(node, O_RDWR | O_CLOEXEC);

    return fd >= 0 ? close(fd) == 0 : errno == ENXIO;
}

static void add_gpu(const char *address)
{
    g_autofree char *path = g_strdup_printf(GPUS "/%s/information", address);
    g_auto(GStrv) parts = g_strsplit_set(address, ":.", -1);
    g_autofree char *text = nullptr;

    if (!g_file_get_contents(path, &text, nullptr, nullptr))
        return;
    const char *uuid = strstr(text, "GPU-");
    const char *minor = strstr(text, "Minor:");
    if (!uuid || !minor || g_strv_length(parts) != 4 ||
        !may_open(strtol(minor + strlen("Minor:"), nullptr, 10)))
        return;
    struct gpu *gpu = &gpus[gpu_count++];
    gpu->address = (cl_device_pci_bus_info_khr){
        strtoul(parts[0], nullptr, 16), strtoul(parts[1], nullptr, 16),
        strtoul(parts[2], nullptr, 16), strtoul(parts[3], nullptr, 16)};
    for (int digit = 0; *uuid && digit < 2 * CL_UUID_SIZE_KHR; uuid++)
        if (g_ascii_isxdigit(*uuid)) {
            cl_uchar *byte = &gpu->uuid[digit++ / 2];

            *byte = *byte << 4 | g_ascii_xdigit_value(*uuid);
        }
}

static cl_int get_ids(cl_platform_id platform, cl_device_type, cl_uint room,
                      cl_device_id *ids, cl_uint *count)
{
    cl_device_id found[GPUS_MAX];
    cl_uint total = 0;

    if (gpu_count == 0 ||
        below->clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, GPUS_MAX, found,
                              &total) != CL_SUCCESS)
        return CL_DEVICE_NOT_FOUND;
    total = MIN(total, gpu_count);
    for (cl_uint i = 0; i < total; i++) {
        gpus[i].id = found[i];
        if (i < room)
            ids[i] = found[i];
    }
    if (count)
        *count = total;
    return CL_SUCCESS;
}

static cl_int answer(const void *value, size_t size, size_t room, void *to,
                     size_t *used)
{
    if (to && room < size)
        return CL_INVALID_VALUE;
    if (to)
        memcpy(to, value, size);
    if (used)
        *used = size;
    return CL_SUCCESS;
}

static cl_int get_info(cl_device_id id, cl_device_info what, size_t room,
                       void *to, size_t *used)
{
    const cl_device_type type = CL_DEVICE_TYPE_GPU;
    const cl_ulong memory = MEMORY;
    const struct gpu *gpu = gpus;

    while (gpu < gpus + GPUS_MAX - 1 && gpu->id != id)
        gpu++;
    if (what == CL_DEVICE_TYPE && !fault("cpu"))
        return answer(&type, sizeof(type), room, to, used);
    if (what == CL_DEVICE_GLOBAL_MEM_SIZE)
        return answer(&memory, sizeof(memory), room, to, used);
    if (what == CL_DEVICE_UUID_KHR && !fault("no-uuid"))
        return answer(gpu->uuid, sizeof(gpu->uuid), room, to, used);
    if (what == CL_DEVICE_PCI_BUS_INFO_KHR && !fault("no-address"))
        return answer(&gpu->address, sizeof(gpu->address), room, to, used);
    return below->clGetDeviceInfo(id, what, room, to, used);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool block,
                           size_t offset, size_t size, const void *from,
                           cl_uint waits, const cl_event *list, cl_event *event)
{
    if (fault("narrow"))
        g_usleep(size / NARROW_BYTES_PER_US);
    if (fault("short-write") && size >= DAMAGED_FROM)
        size /= 2;
    return below->clEnqueueWriteBuffer(queue, buffer, block, offset, size, from,
                                       waits, list, event);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool block,
                          size_t offset, size_t size, void *to, cl_uint waits,
                          const cl_event *list, cl_event *event)
{
    const bool damage = fault("flip-read") && size >= DAMAGED_FROM;
    const cl_int status = below->clEnqueueReadBuffer(
        queue, buffer, block || damage, offset, size, to, waits, list, event);

    if (damage)
        ((char *)to)[size / 2 + 2] ^= 0x10;
    return status;
}

static cl_int run_kernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                         const size_t *offset, const size_t *items,
                         const size_t *group, cl_uint waits,
                         const cl_event *list, cl_event *event)
{
    char name[64] = "skip-";

    below->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME,
                           sizeof(name) - strlen(name), name + strlen(name),
                           nullptr);
    return fault(name) ? CL_SUCCESS
                       : below->clEnqueueNDRangeKernel(queue, kernel, axes,
                                                       offset, items, group,
                                                       waits, list, event);
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size,
                      void *param_value, size_t *param_value_size_ret)
{
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;

    return param_name == CL_LAYER_API_VERSION
               ? answer(&version, sizeof(version), param_value_size,
                        param_value, param_value_size_ret)
               : CL_INVALID_VALUE;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                   cl_uint *num_entries_ret,
                   const cl_icd_dispatch **layer_dispatch_ret)
{
    g_autoptr(GDir) dir = g_dir_open(GPUS, 0, nullptr);
    g_autoptr(GString) drivers = g_string_new(nullptr);
    const char *address = nullptr;

    while (dir && gpu_count < GPUS_MAX && (address = g_dir_read_name(dir)))
        add_gpu(address);
    for (cl_uint i = 0; i < gpu_count; i++)
        g_string_append(drivers, "pthread ");
    /* PoCL makes its devices when it is first asked for them. */
    setenv("POCL_DEVICES", drivers->str, 1);
    below = target_dispatch;
    dispatch.clGetDeviceIDs = get_ids;
    dispatch.clGetDeviceInfo = get_info;
    dispatch.clEnqueueWriteBuffer = write_buffer;
    dispatch.clEnqueueReadBuffer = read_buffer;
    dispatch.clEnqueueNDRangeKernel = run_kernel;
    *num_entries_ret = MIN(num_entries, sizeof(dispatch) / sizeof(void *));
    *layer_dispatch_ret = &dispatch;
    return CL_SUCCESS;
}
