/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The OpenCL devices that a process can use, through the ICD loader.
 *
 * Work is queued in order and runs in the background. After a call has failed
 * the later ones do nothing, and accel_wait() tells the first cause. A device
 * owns all that is made for it, and has one thread. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <glib.h>

#define ACCEL_ERROR (accel_error_quark())
GQuark accel_error_quark(void);

enum {
    ACCEL_GROUP = 64 /* work-items in a group */
};

struct accel {
    char *name;    /* the platform's, and then the device's */
    char *uuid;    /* as NVIDIA prints it; NULL if the platform does not tell */
    char *address; /* the same; some platforms leave out the PCI domain */
    char *pool_uuid; /* as in HOTGRES_GPUS, after accel_of_job() */
    bool cpu;
    cl_ulong memory, largest; /* bytes in all, and in one buffer */

    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
    cl_program program;
    GPtrArray *buffers;
    GHashTable *kernels;
    cl_mem pinned;
    void *mapped;
    GError *error;
};

struct accel_argument {
    size_t size;
    const void *value;
};

#define ACCEL_ARGUMENT(variable) {sizeof(variable), &(variable)}

/* Sets the error and returns false. */
bool accel_fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Seconds of a monotonic clock. */
double accel_clock(void);

/* The devices of all platforms, which the new array owns. It may be empty. */
GPtrArray *accel_list(void);

/* The device that says that it has this UUID or, failing that, this PCI
 * address, which may be NULL. Never a CPU, and never a guess. */
struct accel *accel_find(const GPtrArray *list, const char *uuid,
                         const char *address, GError **error);

/* Those of the list that HOTGRES_GPUS names, in a new array that borrows them.
 * It is empty outside a job with pool GPUs. */
GPtrArray *accel_of_job(const GPtrArray *list, GError **error);

/* Compiles the kernels. The calls below need it. */
bool accel_open(struct accel *accel, const char *source, GError **error);

/* Memory on the device, with a copy of `initial` unless that is NULL. */
cl_mem accel_buffer(struct accel *accel, size_t size, const void *initial);
/* Host memory that the device reaches fastest. Once for a device. */
void *accel_pin(struct accel *accel, size_t size);

/* The host's memory must stay as it is until accel_wait(). */
void accel_write(struct accel *accel, cl_mem buffer, size_t offset, size_t size,
                 const void *from);
void accel_read(struct accel *accel, cl_mem buffer, size_t offset, size_t size,
                void *to);
void accel_fill(struct accel *accel, cl_mem buffer, size_t size, cl_uint word);

/* The items are rounded up to whole groups. The arguments end with {}. */
void accel_run(struct accel *accel, const char *name, size_t items,
               const struct accel_argument *arguments);

bool accel_wait(struct accel *accel, GError **error);
