/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Each host has one zone, or with resource blocks one system. Collections come
 * in small pages, and a GPU is told only by its processor's type, as in DMTF's
 * mockups.
 */
#include "redfish-tree.h"

#define ZONES ROOT "/Fabrics/PCIe/Zones"
#define SYSTEMS ROOT "/Systems"
#define PROCESSORS ROOT "/Chassis/Pool/Processors/"
#define FUNCTIONS ROOT "/Chassis/Pool/PCIeDevices/1/PCIeFunctions/"

enum {
    PAGE = 5
};

static bool has_blocks(const struct fabric *fabric)
{
    return fabric->front_end == &redfish_blocks_front_end;
}

const char *redfish_homes(const struct fabric *fabric)
{
    return has_blocks(fabric) ? SYSTEMS "/" : ZONES "/";
}

const char *redfish_devices(const struct fabric *fabric)
{
    return has_blocks(fabric) ? BLOCKS "/" : ENDPOINTS "/";
}

static json_t *link_to(const char *path, const char *name)
{
    return json_pack("{ss+}", "@odata.id", path, name);
}

static json_t *members(const struct fabric *fabric, const struct host *host)
{
    json_t *links = json_array();

    if (!has_blocks(fabric))
        json_array_append_new(links, link_to(ENDPOINTS "/", host->name));
    FOR_DEVICES (device, fabric)
        if (device->host == host)
            json_array_append_new(
                links, link_to(redfish_devices(fabric), device->name));
    return links;
}

char *redfish_etag(const struct fabric *fabric, const struct host *host)
{
    g_autoptr(json_t) links = members(fabric, host);
    g_autofree char *text = json_dumps(links, 0);

    return g_strdup_printf("W/\"%x\"", g_str_hash(text));
}

static json_t *actions(const char *add, const char *remove,
                       const struct host *host)
{
    return json_pack("{s{ss+} s{ss+}}", add, "target", ADD_TARGET, host->name,
                     remove, "target", REMOVE_TARGET, host->name);
}

static json_t *home(const struct fabric *fabric, const struct host *host)
{
    if (has_blocks(fabric))
        return json_pack("{ss s{so} so}", "SystemType", "Composed", "Links",
                         "ResourceBlocks", members(fabric, host), "Actions",
                         actions("#ComputerSystem.AddResourceBlock",
                                 "#ComputerSystem.RemoveResourceBlock", host));
    if (fabric->front_end != &redfish_front_end)
        return json_pack("{s{so}}", "Links", "Endpoints",
                         members(fabric, host));
    return json_pack(
        "{ss s{so} so}", "ZoneType", "ZoneOfEndpoints", "Links", "Endpoints",
        members(fabric, host), "Actions",
        actions("#Zone.AddEndpoint", "#Zone.RemoveEndpoint", host));
}

static json_t *status(const struct device *device)
{
    return json_pack("{ss ss}", "State", device->dead ? "Absent" : "Enabled",
                     "Health", "OK");
}

static json_t *block(const struct device *device)
{
    const bool gpu = vendor_is_gpu(device);

    return json_pack(
        "{s[s] so s{sb ss} so* s{so}}", "ResourceBlockType",
        gpu ? "Processor" : "Storage", "Status", status(device),
        "CompositionStatus", "Reserved", false, "CompositionState",
        device->host ? "Composed" : "Unused", "Processors",
        gpu ? json_pack("[o]", link_to(PROCESSORS, device->name)) : nullptr,
        "Links", "ComputerSystems",
        device->host
            ? json_pack("[o]", link_to(SYSTEMS "/", device->host->name))
            : json_array());
}

/* A NULL device makes a host's. */
static json_t *endpoint(const struct device *device)
{
    const bool gpu = device && vendor_is_gpu(device);

    return json_pack("{ss so* s[{ss ss so*}]}", "EndpointProtocol", "PCIe",
                     "Status", device ? status(device) : nullptr,
                     "ConnectedEntities", "EntityType",
                     gpu || !device ? "Processor" : "Drive", "EntityRole",
                     device ? "Target" : "Initiator", "EntityLink",
                     gpu ? link_to(PROCESSORS, device->name) : nullptr);
}

static json_t *processor(const struct device *device)
{
    return json_pack("{ss ss s{so s[o]}}", "ProcessorType", "GPU", "Model",
                     device->model->type, "Links", "Chassis",
                     link_to(ROOT "/Chassis/", device->enclosure),
                     "PCIeFunctions", link_to(FUNCTIONS, device->name));
}

static json_t *function(const struct model *model)
{
    return json_pack("{so so so}", "VendorId",
                     json_sprintf("0x%04X", model->vendor_id), "DeviceId",
                     json_sprintf("0x%04X", model->device_id), "ClassCode",
                     json_sprintf("0x%06X", model->class_code));
}

static json_t *collection(const struct fabric *fabric,
                          const struct request *request, bool hosts,
                          bool devices)
{
    g_autofree char *path = g_strconcat(request->path, "/", nullptr);
    const char *skip = request_query(request, "$skip");
    const size_t first = skip ? g_ascii_strtoull(skip, nullptr, 10) : 0;
    g_autoptr(json_t) all = json_array();
    json_t *page = json_array();

    FOR_DEVICES (device, fabric)
        if (devices)
            json_array_append_new(all, link_to(path, device->name));
    FOR_HOSTS (host, fabric)
        if (hosts)
            json_array_append_new(all, link_to(path, host->name));
    for (size_t i = first; i < first + PAGE && i < json_array_size(all); i++)
        json_array_append(page, json_array_get(all, i));
    return json_pack(
        "{so si so*}", "Members", page, "Members@odata.count",
        (int)json_array_size(all), "Members@odata.nextLink",
        first + PAGE < json_array_size(all)
            ? json_sprintf("%s?$skip=%zu", request->path, first + PAGE)
            : nullptr);
}

/* Only the services with actions have the sessions in their root's Links. */
static json_t *root(const struct fabric *fabric)
{
    const bool blocks = has_blocks(fabric);

    return json_pack(
        "{so so* so* so* so*}", "SessionService",
        link_to(ROOT, "/SessionService"), "Fabrics",
        blocks ? nullptr : link_to(ROOT, "/Fabrics"), "Systems",
        blocks ? link_to(SYSTEMS, "") : nullptr, "CompositionService",
        blocks ? link_to(ROOT, "/CompositionService") : nullptr, "Links",
        blocks || fabric->front_end == &redfish_front_end
            ? json_pack("{so}", "Sessions", link_to(SESSIONS, ""))
            : nullptr);
}

static json_t *of_fabrics(const struct fabric *fabric,
                          const struct request *request)
{
    const char *path = request->path;
    const char *name = vendor_after(path, ENDPOINTS "/");

    if (g_str_equal(path, ROOT "/Fabrics"))
        return json_pack("{s[o]}", "Members", link_to(path, "/PCIe"));
    if (g_str_equal(path, ROOT "/Fabrics/PCIe"))
        return json_pack("{ss so so}", "FabricType", "PCIe", "Zones",
                         link_to(ZONES, ""), "Endpoints",
                         link_to(ENDPOINTS, ""));
    if (g_str_equal(path, ZONES) || g_str_equal(path, ENDPOINTS))
        return collection(fabric, request, true, g_str_equal(path, ENDPOINTS));
    if (vendor_device(fabric, name) || vendor_host(fabric, name))
        return endpoint(vendor_device(fabric, name));
    return nullptr;
}

static json_t *of_blocks(const struct fabric *fabric,
                         const struct request *request)
{
    const char *path = request->path;
    const struct device *device =
        vendor_device(fabric, vendor_after(path, BLOCKS "/"));
    const bool systems = g_str_equal(path, SYSTEMS);

    if (g_str_equal(path, ROOT "/CompositionService"))
        return json_pack("{so}", "ResourceBlocks", link_to(BLOCKS, ""));
    if (systems || g_str_equal(path, BLOCKS))
        return collection(fabric, request, systems, !systems);
    return device ? block(device) : nullptr;
}

json_t *redfish_resource(const struct fabric *fabric,
                         const struct request *request)
{
    const char *path = request->path;
    const struct host *host =
        vendor_host(fabric, vendor_after(path, redfish_homes(fabric)));
    const struct device *gpu =
        vendor_device(fabric, vendor_after(path, PROCESSORS));
    const struct device *card =
        vendor_device(fabric, vendor_after(path, FUNCTIONS));
    json_t *resource = nullptr;

    if (g_str_equal(path, ROOT) || g_str_equal(path, ROOT "/"))
        resource = root(fabric);
    else if (g_str_equal(path, ROOT "/SessionService"))
        resource = json_pack("{so}", "Sessions", link_to(SESSIONS, ""));
    else if (host)
        resource = home(fabric, host);
    else if (vendor_is_gpu(gpu))
        resource = processor(gpu);
    else if (card)
        resource = function(card->model);
    else
        resource = has_blocks(fabric) ? of_blocks(fabric, request)
                                      : of_fabrics(fabric, request);
    json_object_set_new(resource, "@odata.id", json_string(path));
    return resource;
}
