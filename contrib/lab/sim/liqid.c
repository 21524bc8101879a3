/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Liqid's Director, as its SDK uses it. Where that leaves a behaviour open,
 * this takes the hardest for the caller: one edit locks the whole fabric and
 * never lapses, predevice lists what an open edit only intends, and errors come
 * with HTTP 200. Hosts are in two groups, by turns; GPUs begin in none.
 */
#include "vendor.h"

#define BASE "/liqid/api/v2"

enum {
    FABRIC_ID = 7,
    GROUPS = 2
};

struct director {
    struct host *editing;
    struct batch *pending;  /* of that edit, until it is reprogrammed */
    GHashTable *groups;     /* of devices */
    unsigned pool_edit;     /* its group, or 0 */
    GHashTable *pool_moves; /* devices' groups after that edit */
};

/* One change. Its handler returns NULL, or why it is refused. */
struct order {
    struct fabric *fabric;
    struct director *director;
    const json_t *body;
    bool adds;
    struct reply *reply;
    const char *origin;
};

static struct director *director_of(struct fabric *fabric)
{
    if (!fabric->state) {
        const struct director fresh = {
            .groups = g_hash_table_new(nullptr, nullptr),
            .pool_moves = g_hash_table_new(nullptr, nullptr)};

        fabric->state = g_memdup2(&fresh, sizeof fresh);
    }
    return fabric->state;
}

/* Takes the data. */
static void wrap(struct reply *reply, unsigned status, json_t *data)
{
    reply_json(reply, status,
               json_pack("{s{si so s[]}}", "response", "code", 0, "data", data,
                         "errors"));
}

static void refuse(struct reply *reply, unsigned status, const char *message)
{
    reply_json(reply, status,
               json_pack("{s{si s[] s[{si ss ss}]}}", "response", "code", 1,
                         "data", "errors", "code", 1, "message", message,
                         "type", "error"));
}

static unsigned host_group(const struct host *host)
{
    return 1 + host->number % GROUPS;
}

/* A device stays in the group of the last host that had it. */
static unsigned group_of(struct device *device)
{
    GHashTable *groups = director_of(device->fabric)->groups;

    if (device->host)
        g_hash_table_insert(groups, device,
                            GUINT_TO_POINTER(host_group(device->host)));
    return GPOINTER_TO_UINT(g_hash_table_lookup(groups, device));
}

static struct host *intended_host(struct device *device)
{
    const struct batch *pending = director_of(device->fabric)->pending;
    struct host *host = device->host;

    for (unsigned i = 0; pending && batch_at(pending, i); i++)
        if (batch_at(pending, i)->device == device)
            host = batch_at(pending, i)->attach ? batch_at(pending, i)->host
                                                : nullptr;
    return host;
}

static json_t *machine_record(const struct host *host)
{
    return json_pack("{si ss si si so ss}", "mach_id", host->number,
                     "mach_name", host->name, "grp_id", host_group(host),
                     "fabr_id", FABRIC_ID, "comp_name",
                     json_sprintf("pcpu%u", host->number), "p2p", "off");
}

static json_t *group_record(unsigned group)
{
    return json_pack("{si so si si}", "grp_id", group, "group_name",
                     json_sprintf("group%u", group), "fabr_id", FABRIC_ID,
                     "pod_id", -1);
}

static json_t *status_record(const struct device *device)
{
    return json_pack("{ss so ss so so si ss}", "name", device->name, "dev_id",
                     json_sprintf("0x%08x", device->number), "device_type",
                     "gpu", "vid",
                     json_sprintf("0x%04x", device->model->vendor_id), "did",
                     json_sprintf("0x%04x", device->model->device_id),
                     "fabr_id", FABRIC_ID, "swit_gid", device->enclosure);
}

static json_t *predevice_record(struct device *device)
{
    const struct host *host = intended_host(device);

    return json_pack("{ss ss si so ss}", "name", device->name, "dev_type",
                     "gpu", "grp_id", group_of(device), "mach_id",
                     host ? json_sprintf("%u", host->number)
                          : json_string("n/a"),
                     "mname", host ? host->name : "n/a");
}

static json_t *coordinates(void)
{
    return json_pack("{si si si}", "rack", 0, "shelf", 0, "node", 1);
}

/* Returns NULL when there is no such resource. */
static json_t *read_data(struct fabric *fabric, const struct request *request,
                         const char *path)
{
    const char *group = request_query(request, "grp_id");
    const char *command = vendor_after(path, "/async/");
    const struct batch *batch = command ? batch_find(fabric, command) : nullptr;
    g_autoptr(json_t) data = json_array();

    if (g_str_equal(path, "/machine")) {
        FOR_HOSTS (host, fabric)
            json_array_append_new(data, machine_record(host));
    } else if (g_str_equal(path, "/group")) {
        for (unsigned i = 1; i <= GROUPS; i++)
            json_array_append_new(data, group_record(i));
    } else if (g_str_equal(path, "/status/gpu")) {
        FOR_DEVICES (device, fabric)
            if (vendor_is_gpu(device) && !device->dead)
                json_array_append_new(data, status_record(device));
    } else if (g_str_equal(path, "/predevice") && group) {
        FOR_DEVICES (device, fabric)
            if (vendor_is_gpu(device) &&
                group_of(device) == g_ascii_strtoull(group, nullptr, 10))
                json_array_append_new(data, predevice_record(device));
    } else if (g_str_equal(path, "/coordinates")) {
        json_array_append_new(data, coordinates());
    } else if (batch && (!batch->done || batch->failed)) {
        json_array_append_new(data,
                              json_pack("{ss}", "command_execution_state",
                                        batch->done ? "FAILURE" : "Pending"));
    } else {
        return nullptr;
    }
    return g_steal_pointer(&data);
}

/* Takes the record. Bodies must be whole objects, as they were read. */
static bool equals(const json_t *given, json_t *record)
{
    const bool equal = json_equal(given, record);

    json_decref(record);
    return equal;
}

static struct host *machine_in(const struct order *order, const json_t *given)
{
    struct host *host =
        vendor_host(order->fabric, vendor_text(given, "mach_name"));

    return host && equals(given, machine_record(host)) ? host : nullptr;
}

/* The device of a {deviceStatus, group}, if the group is that one. */
static struct device *member_in(const struct order *order, const json_t *given,
                                unsigned group)
{
    const json_t *status = json_object_get(given, "deviceStatus");
    struct device *device =
        vendor_device(order->fabric, vendor_text(status, "name"));

    return vendor_is_gpu(device) && equals(status, status_record(device)) &&
                   equals(json_object_get(given, "group"), group_record(group))
               ? device
               : nullptr;
}

static bool is_edited(const struct order *order, const json_t *machine)
{
    return order->director->editing &&
           order->director->editing == machine_in(order, machine);
}

static const char *edit(const struct order *order)
{
    const struct batch *last = batch_find(order->fabric, nullptr);
    struct host *host = machine_in(order, order->body);

    if (!host)
        return "no such machine";
    if (order->director->editing || (last && !last->done))
        return "the fabric is being edited";
    order->director->editing = host;
    order->director->pending = batch_new(order->fabric);
    return nullptr;
}

static const char *cancel_edit(const struct order *order)
{
    if (!is_edited(order, order->body))
        return "the machine is not in edit mode";
    order->director->editing = nullptr;
    g_clear_pointer(&order->director->pending, batch_free);
    return nullptr;
}

static const char *relate(const struct order *order)
{
    struct host *host = order->director->editing;

    if (!is_edited(order, json_object_get(order->body, "machine")))
        return "the machine is not in edit mode";
    struct device *device =
        member_in(order, json_object_get(order->body, "groupDeviceRelator"),
                  host_group(host));
    const struct call call = {order->adds ? CALL_ATTACH : CALL_DETACH,
                              order->fabric, device, host};
    if (!device || group_of(device) != host_group(host))
        return "the device is not in the machine's group";
    if (fault_on_call(order->fabric->world, FAULT_FAIL, &call, nullptr))
        return "the device did not respond";
    batch_add(order->director->pending, device, host, order->adds);
    return nullptr;
}

static const char *reprogram(const struct order *order)
{
    if (!is_edited(order, order->body))
        return "the machine is not in edit mode";
    order->director->editing = nullptr;
    const unsigned number =
        batch_start(g_steal_pointer(&order->director->pending));
    wrap(order->reply, MHD_HTTP_ACCEPTED,
         json_pack("[{s[{so}]}]", "links", "href",
                   json_sprintf("http://%s" BASE "/async/%u", order->origin,
                                number)));
    return nullptr;
}

/* The group that a call of the pool names, or 0. */
static unsigned pool_in(const json_t *body)
{
    const json_int_t group =
        json_integer_value(json_object_get(body, "grp_id"));

    return group >= 1 && group <= GROUPS &&
                   json_integer_value(json_object_get(body, "fabr_id")) ==
                       FABRIC_ID &&
                   equals(json_object_get(body, "coordinates"), coordinates())
               ? (unsigned)group
               : 0;
}

static const char *edit_pool(const struct order *order)
{
    if (order->director->pool_edit)
        return "a pool is being edited";
    order->director->pool_edit = pool_in(order->body);
    return order->director->pool_edit ? nullptr : "no such pool";
}

static const char *change_pool(const struct order *order)
{
    const unsigned group = order->director->pool_edit;
    struct device *device = member_in(order, order->body, group);

    if (!group || !device)
        return "no such device, or its pool is not in edit mode";
    if (device->host || group_of(device) != (order->adds ? 0 : group))
        return "the device is not free";
    g_hash_table_insert(order->director->pool_moves, device,
                        GUINT_TO_POINTER(order->adds ? group : 0));
    return nullptr;
}

static const char *cancel_pool(const struct order *order)
{
    struct director *director = order->director;

    if (!director->pool_edit || director->pool_edit != pool_in(order->body))
        return "the pool is not in edit mode";
    director->pool_edit = 0;
    g_hash_table_remove_all(director->pool_moves);
    return nullptr;
}

static void move_to_group(void *device, void *group, void *groups)
{
    g_hash_table_insert(groups, device, group);
}

static const char *finish_pool(const struct order *order)
{
    struct director *director = order->director;

    if (director->pool_edit == pool_in(order->body))
        g_hash_table_foreach(director->pool_moves, move_to_group,
                             director->groups);
    return cancel_pool(order);
}

static const struct {
    const char *path;
    const char *(*run)(const struct order *order);
    bool deletes; /* it takes DELETE besides POST */
} changes[] = {
    {BASE "/fabric/edit", edit, false},
    {BASE "/fabric/edit/cancel", cancel_edit, false},
    {BASE "/fabric/reprogram", reprogram, false},
    {BASE "/relate/gpu", relate, true},
    {BASE "/pool/edit", edit_pool, false},
    {BASE "/pool/done", finish_pool, false},
    {BASE "/pool/cancel", cancel_pool, false},
    {BASE "/predevice/gpu", change_pool, true},
};

static void classify(const struct request *request, struct call *call)
{
    if (g_str_equal(request->path, BASE "/fabric/reprogram"))
        batch_classify(director_of(call->fabric)->pending, call);
}

static void answer(const struct request *request, const struct call *call,
                   struct reply *reply)
{
    const char *path = vendor_after(request->path, BASE);
    json_t *data = path && call->kind == CALL_READ
                       ? read_data(call->fabric, request, path)
                       : nullptr;
    g_autoptr(json_t) body = vendor_body(request);
    const struct order order = {call->fabric, director_of(call->fabric),
                                body,         vendor_is(request, "POST"),
                                reply,        request_header(request, "Host")};

    if (data) {
        wrap(reply, MHD_HTTP_OK, data);
        return;
    }
    for (size_t i = 0; body && i < G_N_ELEMENTS(changes); i++) {
        if (!g_str_equal(request->path, changes[i].path) ||
            !(order.adds ||
              (changes[i].deletes && vendor_is(request, "DELETE"))))
            continue;
        const char *refusal = changes[i].run(&order);
        if (refusal)
            refuse(reply, MHD_HTTP_OK, refusal);
        else if (!reply->status)
            wrap(reply, MHD_HTTP_OK, json_pack("[O]", body));
        return;
    }
    refuse(reply, MHD_HTTP_NOT_FOUND, "no such resource");
}

const struct front_end liqid_front_end = {
    .name = "liqid",
    .base_path = BASE,
    .acts = true,
    .host_id = vendor_host_name,
    .classify = classify,
    .answer = answer,
    .refuse = refuse,
};
