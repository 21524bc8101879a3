/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A device is taken for a GPU of the pool only on its platform's word. */
#include "opencl/accel.h"

#include <CL/cl_ext.h>
#include <time.h>

enum {
    FOUND_MAX = 256, /* platforms, and devices of each */
    TEXT_MAX = 256,
    TOPOLOGY_PCIE = 1,
};

/* cl_khr_pci_bus_info, which older headers lack. */
constexpr cl_device_info PCI_BUS_INFO = 0x410F;
struct bus_info {
    cl_uint domain, bus, device, function;
};

/* CL_DEVICE_TOPOLOGY_AMD. */
struct amd_topology {
    cl_uint type;
    cl_uchar unused[17], bus, device, function;
};

G_DEFINE_QUARK(accel_error, accel_error)

bool accel_fail(GError **error, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(ACCEL_ERROR, 0, format, args));
    va_end(args);
    return false;
}

double accel_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool ask(cl_device_id id, cl_device_info what, size_t size, void *value)
{
    return clGetDeviceInfo(id, what, size, value, nullptr) == CL_SUCCESS;
}

static char *read_uuid(cl_device_id id)
{
    cl_uchar bytes[CL_UUID_SIZE_KHR];

    if (!ask(id, CL_DEVICE_UUID_KHR, sizeof(bytes), bytes))
        return nullptr;
    GString *text = g_string_new("GPU");
    for (size_t i = 0; i < sizeof(bytes); i++) {
        const bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;

        g_string_append_printf(text, "%s%02x", dash ? "-" : "", bytes[i]);
    }
    return g_string_free(text, false);
}

static char *read_address(cl_device_id id)
{
    struct bus_info info;
    struct amd_topology amd;

    if (ask(id, PCI_BUS_INFO, sizeof(info), &info))
        return g_strdup_printf("%04x:%02x:%02x.%x", info.domain, info.bus,
                               info.device, info.function);
    if (ask(id, CL_DEVICE_TOPOLOGY_AMD, sizeof(amd), &amd) &&
        amd.type == TOPOLOGY_PCIE)
        return g_strdup_printf("%02x:%02x.%x", amd.bus, amd.device,
                               amd.function);
    return nullptr;
}

static void release_buffer(void *buffer)
{
    clReleaseMemObject(buffer);
}

static void release_kernel(void *kernel)
{
    clReleaseKernel(kernel);
}

static struct accel *accel_new(cl_platform_id platform, cl_device_id id)
{
    struct accel *accel = g_new0(struct accel, 1);
    char maker[TEXT_MAX + 1] = "", model[TEXT_MAX + 1] = "";
    cl_device_type type = CL_DEVICE_TYPE_CPU;

    clGetPlatformInfo(platform, CL_PLATFORM_NAME, TEXT_MAX, maker, nullptr);
    ask(id, CL_DEVICE_NAME, TEXT_MAX, model);
    ask(id, CL_DEVICE_TYPE, sizeof(type), &type);
    ask(id, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(cl_ulong), &accel->memory);
    ask(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(cl_ulong), &accel->largest);
    g_autofree char *name = g_strjoin(": ", maker, model, nullptr);
    accel->name = g_utf8_make_valid(name, -1);
    accel->uuid = read_uuid(id);
    accel->address = read_address(id);
    accel->cpu = type & CL_DEVICE_TYPE_CPU;
    accel->id = id;
    accel->buffers = g_ptr_array_new_with_free_func(release_buffer);
    accel->kernels =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, release_kernel);
    return accel;
}

static void accel_free(void *data)
{
    struct accel *accel = data;

    if (accel->mapped)
        clEnqueueUnmapMemObject(accel->queue, accel->pinned, accel->mapped, 0,
                                nullptr, nullptr);
    if (accel->queue)
        clFinish(accel->queue);
    g_ptr_array_unref(accel->buffers);
    g_hash_table_unref(accel->kernels);
    if (accel->pinned)
        clReleaseMemObject(accel->pinned);
    if (accel->program)
        clReleaseProgram(accel->program);
    if (accel->queue)
        clReleaseCommandQueue(accel->queue);
    if (accel->context)
        clReleaseContext(accel->context);
    g_clear_error(&accel->error);
    g_free(accel->name);
    g_free(accel->uuid);
    g_free(accel->address);
    g_free(accel->pool_uuid);
    g_free(accel);
}

GPtrArray *accel_list(void)
{
    GPtrArray *list = g_ptr_array_new_with_free_func(accel_free);
    cl_platform_id platforms[FOUND_MAX];
    cl_device_id ids[FOUND_MAX];
    cl_uint platform_count = 0, count = 0;

    if (clGetPlatformIDs(FOUND_MAX, platforms, &platform_count) != CL_SUCCESS)
        return list;
    for (cl_uint i = 0; i < MIN(platform_count, FOUND_MAX); i++) {
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, FOUND_MAX, ids,
                           &count) != CL_SUCCESS)
            continue;
        for (cl_uint j = 0; j < MIN(count, FOUND_MAX); j++)
            g_ptr_array_add(list, accel_new(platforms[i], ids[j]));
    }
    return list;
}

static struct accel *find_by_address(const GPtrArray *list, const char *address)
{
    struct accel *partial = nullptr;
    int partials = 0;

    for (guint i = 0; address && i < list->len; i++) {
        struct accel *accel = list->pdata[i];

        if (accel->cpu || !accel->address)
            continue;
        if (strcmp(address, accel->address) == 0)
            return accel;
        if (g_str_has_suffix(address, accel->address) && partials++ == 0)
            partial = accel;
    }
    return partials == 1 ? partial : nullptr;
}

struct accel *accel_find(const GPtrArray *list, const char *uuid,
                         const char *address, GError **error)
{
    g_autoptr(GString) seen = g_string_new(nullptr);

    for (guint i = 0; i < list->len; i++) {
        struct accel *accel = list->pdata[i];

        if (!accel->cpu && accel->uuid &&
            g_ascii_strcasecmp(accel->uuid, uuid) == 0)
            return accel;
        g_string_append_printf(seen, "%s%s%s", i ? "; " : "",
                               accel->cpu ? "the CPU " : "", accel->name);
    }
    struct accel *found = find_by_address(list, address);
    if (!found)
        accel_fail(error,
                   "no OpenCL device is %s at %s: install its vendor's OpenCL "
                   "driver (found: %s)",
                   uuid, address ? address : "an unknown PCI address",
                   list->len ? seen->str : "none");
    return found;
}

static bool note(struct accel *accel, const char *attempt, cl_int status)
{
    const bool full = status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                      status == CL_OUT_OF_HOST_MEMORY;

    if (status != CL_SUCCESS && !accel->error)
        accel_fail(&accel->error, "%s: cannot %s: %sOpenCL error %d",
                   accel->name, attempt, full ? "out of memory, " : "", status);
    return !accel->error;
}

static void build(struct accel *accel)
{
    size_t size = 0;

    if (clBuildProgram(accel->program, 1, &accel->id, "-w", nullptr, nullptr) ==
        CL_SUCCESS)
        return;
    clGetProgramBuildInfo(accel->program, accel->id, CL_PROGRAM_BUILD_LOG, 0,
                          nullptr, &size);
    g_autofree char *log = g_malloc0(size + 1);
    clGetProgramBuildInfo(accel->program, accel->id, CL_PROGRAM_BUILD_LOG, size,
                          log, nullptr);
    accel_fail(&accel->error, "%s: cannot compile the kernels: %s", accel->name,
               log);
}

bool accel_open(struct accel *accel, const char *source, GError **error)
{
    cl_int status = CL_SUCCESS;

    accel->context =
        clCreateContext(nullptr, 1, &accel->id, nullptr, nullptr, &status);
    if (note(accel, "open it", status))
        accel->queue =
            clCreateCommandQueue(accel->context, accel->id, 0, &status);
    if (note(accel, "make a queue", status))
        accel->program = clCreateProgramWithSource(accel->context, 1, &source,
                                                   nullptr, &status);
    if (note(accel, "load the kernels", status))
        build(accel);
    return accel_wait(accel, error);
}

static cl_mem allocate(struct accel *accel, cl_mem_flags flags, size_t size)
{
    cl_int status = CL_SUCCESS;

    if (!accel->error && size > accel->largest)
        accel_fail(&accel->error,
                   "%s: a buffer of %zu bytes is needed, and its largest has "
                   "%zu",
                   accel->name, size, (size_t)accel->largest);
    if (accel->error)
        return nullptr;
    cl_mem buffer =
        clCreateBuffer(accel->context, flags, MAX(size, 1), nullptr, &status);
    return note(accel, "allocate", status) ? buffer : nullptr;
}

cl_mem accel_buffer(struct accel *accel, size_t size, const void *initial)
{
    cl_mem buffer = allocate(accel, CL_MEM_READ_WRITE, size);

    if (buffer)
        g_ptr_array_add(accel->buffers, buffer);
    if (initial) {
        accel_write(accel, buffer, 0, size, initial);
        accel_wait(accel, nullptr);
    }
    return buffer;
}

void *accel_pin(struct accel *accel, size_t size)
{
    cl_int status = CL_SUCCESS;

    accel->pinned =
        allocate(accel, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, size);
    if (accel->pinned)
        accel->mapped = clEnqueueMapBuffer(accel->queue, accel->pinned, CL_TRUE,
                                           CL_MAP_READ | CL_MAP_WRITE, 0, size,
                                           0, nullptr, nullptr, &status);
    note(accel, "pin host memory", status);
    return accel->mapped;
}

/* Without the flush, a driver may hold work back until it is waited for, and
 * several devices would take turns. */
static void start(struct accel *accel, const char *attempt, cl_int status)
{
    if (note(accel, attempt, status))
        note(accel, attempt, clFlush(accel->queue));
}

void accel_write(struct accel *accel, cl_mem buffer, size_t offset, size_t size,
                 const void *from)
{
    if (!accel->error && size > 0)
        start(accel, "write",
              clEnqueueWriteBuffer(accel->queue, buffer, CL_FALSE, offset, size,
                                   from, 0, nullptr, nullptr));
}

void accel_read(struct accel *accel, cl_mem buffer, size_t offset, size_t size,
                void *to)
{
    if (!accel->error && size > 0)
        start(accel, "read",
              clEnqueueReadBuffer(accel->queue, buffer, CL_FALSE, offset, size,
                                  to, 0, nullptr, nullptr));
}

void accel_fill(struct accel *accel, cl_mem buffer, size_t size, cl_uint word)
{
    if (!accel->error && size > 0)
        start(accel, "fill",
              clEnqueueFillBuffer(accel->queue, buffer, &word, sizeof(word), 0,
                                  size, 0, nullptr, nullptr));
}

static cl_kernel find_kernel(struct accel *accel, const char *name)
{
    cl_kernel kernel = g_hash_table_lookup(accel->kernels, name);
    cl_int status = CL_SUCCESS;

    if (kernel)
        return kernel;
    kernel = clCreateKernel(accel->program, name, &status);
    if (note(accel, "find a kernel", status))
        g_hash_table_insert(accel->kernels, g_strdup(name), kernel);
    return kernel;
}

void accel_run(struct accel *accel, const char *name, size_t items,
               const struct accel_argument *arguments)
{
    const size_t group = ACCEL_GROUP;
    const size_t rounded = (items + group - 1) / group * group;

    if (accel->error || items == 0)
        return;
    cl_kernel kernel = find_kernel(accel, name);
    for (cl_uint i = 0; !accel->error && arguments[i].size; i++)
        note(accel, "set an argument",
             clSetKernelArg(kernel, i, arguments[i].size, arguments[i].value));
    if (!accel->error)
        start(accel, "run a kernel",
              clEnqueueNDRangeKernel(accel->queue, kernel, 1, nullptr, &rounded,
                                     &group, 0, nullptr, nullptr));
}

bool accel_wait(struct accel *accel, GError **error)
{
    if (accel->queue)
        note(accel, "finish", clFinish(accel->queue));
    return !accel->error || accel_fail(error, "%s", accel->error->message);
}
