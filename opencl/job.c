/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds every pool GPU of the calling task among the OpenCL devices, or fails:
 * no other device ever stands in for one. */
#include <jansson.h>

#include "common/paths.h"
#include "opencl/accel.h"

static const char *address_of(const json_t *map, const char *uuid)
{
    const json_t *device = nullptr;
    size_t i = 0;

    json_array_foreach (json_object_get(map, "devices"), i, device)
        if (g_strcmp0(json_string_value(json_object_get(device, "uuid")),
                      uuid) == 0)
            return json_string_value(json_object_get(device, "address"));
    return nullptr;
}

GPtrArray *accel_of_job(const GPtrArray *list, GError **error)
{
    const char *text = g_getenv(GPUS_VARIABLE);
    const char *path = g_getenv("HOTGRES_MAP");
    g_auto(GStrv) uuids = g_strsplit(text ? text : "", ",", -1);
    json_t *map = path ? json_load_file(path, 0, nullptr) : nullptr;
    GPtrArray *own = g_ptr_array_new();

    for (char **uuid = uuids; own && *uuid; uuid++) {
        struct accel *accel =
            accel_find(list, *uuid, address_of(map, *uuid), error);

        if (accel) {
            g_free(accel->pool_uuid);
            accel->pool_uuid = g_strdup(*uuid);
            g_ptr_array_add(own, accel);
        } else {
            g_clear_pointer(&own, g_ptr_array_unref);
        }
    }
    json_decref(map);
    return own;
}
