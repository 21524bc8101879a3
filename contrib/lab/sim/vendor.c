/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Small look-ups, each of which passes over what is absent. */
#include "vendor.h"

#include <string.h>

struct device *vendor_device(const struct fabric *fabric, const char *name)
{
    struct device *device = name ? world_device(fabric->world, name) : nullptr;

    return device && device->fabric == fabric ? device : nullptr;
}

struct host *vendor_host(const struct fabric *fabric, const char *name)
{
    struct host *host = name ? world_host(fabric->world, name) : nullptr;

    return fabric_adapter(fabric, host) ? host : nullptr;
}

const char *vendor_after(const char *text, const char *prefix)
{
    return text && g_str_has_prefix(text, prefix) ? text + strlen(prefix)
                                                  : nullptr;
}

const char *vendor_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

json_t *vendor_body(const struct request *request)
{
    return vendor_after(request_header(request, "Content-Type"),
                        "application/json")
               ? json_loads(request->body, 0, nullptr)
               : nullptr;
}

bool vendor_is(const struct request *request, const char *method)
{
    return g_str_equal(request->method, method);
}

bool vendor_is_gpu(const struct device *device)
{
    return device && device->model->class_code == CLASS_GPU;
}

char *vendor_host_name(const struct adapter *adapter)
{
    return g_strdup(adapter->host->name);
}
