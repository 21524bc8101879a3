/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * DMTF's Redfish, in four dialects, each of which refuses the others' writes.
 * Actions and the PATCH of Links run as tasks. A PATCH needs If-Match, and a
 * system's action its ETag. Nothing keeps a device from being given twice.
 */
#include "redfish-tree.h"

#define MONITORS ROOT "/TaskService/TaskMonitors/"

static void fail(struct reply *reply, unsigned status, const char *id,
                 const char *message)
{
    reply_json(reply, status,
               json_pack("{s{ss ss s[{ss+ ss}]}}", "error", "code",
                         "Base.1.9.GeneralError", "message",
                         "See ExtendedInfo.", "@Message.ExtendedInfo",
                         "MessageId", "Base.1.9.", id, "Message", message));
}

static void refuse(struct reply *reply, unsigned status, const char *message)
{
    fail(reply, status,
         status == MHD_HTTP_UNAUTHORIZED ? "NoValidSession" : "GeneralError",
         message);
}

static bool is_login(const struct request *request)
{
    return vendor_is(request, "POST") && g_str_equal(request->path, SESSIONS);
}

static bool admits(const struct fabric *fabric, const struct request *request)
{
    const char *token = request_header(request, "X-Auth-Token");

    return is_login(request) || g_str_equal(request->path, ROOT) ||
           g_str_equal(request->path, ROOT "/") ||
           (token && g_hash_table_contains(fabric->sessions, token));
}

static void log_in(struct fabric *fabric, const json_t *body,
                   struct reply *reply)
{
    if (!fabric->user ||
        g_strcmp0(vendor_text(body, "UserName"), fabric->user) != 0 ||
        g_strcmp0(vendor_text(body, "Password"), fabric->password) != 0) {
        refuse(reply, MHD_HTTP_UNAUTHORIZED, "bad credentials");
        return;
    }
    char *token = g_uuid_string_random();
    char *path = g_strdup_printf(SESSIONS "/%u", ++fabric->world->logins);
    g_hash_table_insert(fabric->sessions, token, path);
    reply_json(reply, MHD_HTTP_CREATED, json_pack("{ss}", "@odata.id", path));
    reply_header(reply, "X-Auth-Token", "%s", token);
    reply_header(reply, "Location", "%s", path);
}

static bool log_out(struct fabric *fabric, const struct request *request)
{
    const char *token = request_header(request, "X-Auth-Token");

    return vendor_is(request, "DELETE") && token &&
           !g_strcmp0(g_hash_table_lookup(fabric->sessions, token),
                      request->path) &&
           g_hash_table_remove(fabric->sessions, token);
}

static bool patches(const struct fabric *fabric)
{
    return fabric->front_end == &redfish_patch_links_front_end ||
           fabric->front_end == &redfish_patch_endpoints_front_end;
}

/* The host whose home the request writes, or NULL. */
static struct host *target_of(const struct fabric *fabric,
                              const struct request *request)
{
    const char *name = vendor_after(request->path, ADD_TARGET);

    if (!vendor_is(request, patches(fabric) ? "PATCH" : "POST"))
        return nullptr;
    if (patches(fabric))
        name = vendor_after(request->path, redfish_homes(fabric));
    else if (!name)
        name = vendor_after(request->path, REMOVE_TARGET);
    return vendor_host(fabric, name);
}

static const char *name_in(const struct fabric *fabric, const json_t *link)
{
    return vendor_after(vendor_text(link, "@odata.id"),
                        redfish_devices(fabric));
}

/* The list replaces the zone's, and must keep its host. */
static bool parse_patch(struct batch *batch, struct host *host,
                        const json_t *body)
{
    const struct fabric *fabric = batch->fabric;
    const json_t *list =
        json_object_get(fabric->front_end == &redfish_patch_links_front_end
                            ? json_object_get(body, "Links")
                            : body,
                        "Endpoints");
    g_autoptr(GHashTable) wanted = g_hash_table_new(nullptr, nullptr);
    bool keeps_host = false;

    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = name_in(fabric, json_array_get(list, i));

        if (vendor_host(fabric, name) == host)
            keeps_host = true;
        else if (!vendor_device(fabric, name) ||
                 !g_hash_table_add(wanted, vendor_device(fabric, name)))
            return false;
    }
    FOR_DEVICES (device, fabric)
        if (g_hash_table_contains(wanted, device) != (device->host == host))
            batch_add(batch, device, host, device->host != host);
    return keeps_host;
}

/* Returns NULL unless the request is a sound write. */
static struct batch *parse(const struct request *request, struct fabric *fabric)
{
    const bool blocks = fabric->front_end == &redfish_blocks_front_end;
    g_autoptr(json_t) body = vendor_body(request);
    g_autoptr(batch_t) batch = batch_new(fabric);
    struct host *host = target_of(fabric, request);
    struct device *device = vendor_device(
        fabric, name_in(fabric, json_object_get(body, blocks ? "ResourceBlock"
                                                             : "Endpoint")));

    if (!host || (patches(fabric) ? !parse_patch(batch, host, body) : !device))
        return nullptr;
    if (!patches(fabric))
        batch_add(batch, device, host,
                  g_str_has_prefix(request->path, ADD_TARGET));
    return g_steal_pointer(&batch);
}

static void classify(const struct request *request, struct call *call)
{
    g_autoptr(batch_t) batch = parse(request, call->fabric);

    batch_classify(batch, call);
}

static bool check_etag(const struct fabric *fabric,
                       const struct request *request, const json_t *body,
                       struct reply *reply)
{
    const bool blocks = fabric->front_end == &redfish_blocks_front_end;
    g_autofree char *etag = redfish_etag(fabric, target_of(fabric, request));
    const char *given =
        patches(fabric)
            ? request_header(request, "If-Match")
            : vendor_text(body, blocks ? "ComputerSystemETag" : "ZoneETag");

    if (given ? g_str_equal(given, etag) : !blocks && !patches(fabric))
        return true;
    if (given && patches(fabric))
        fail(reply, MHD_HTTP_PRECONDITION_FAILED, "PreconditionFailed",
             "the ETag is stale");
    else
        fail(reply, MHD_HTTP_PRECONDITION_REQUIRED, "PreconditionRequired",
             "the current ETag is needed");
    return false;
}

static void tell(const struct batch *batch, struct reply *reply)
{
    if (!batch->done) {
        reply->status = MHD_HTTP_ACCEPTED;
        reply_header(reply, "Retry-After", "%d",
                     batch->fabric->world->attach_ms / 2000);
    } else if (batch->failed) {
        fail(reply, MHD_HTTP_CONFLICT, "ResourceExhaustion",
             "the device did not respond");
    } else {
        reply->status = MHD_HTTP_NO_CONTENT;
    }
}

static void write_home(struct fabric *fabric, const struct request *request,
                       const json_t *body, struct reply *reply)
{
    g_autoptr(batch_t) batch = parse(request, fabric);

    if (!batch) {
        fail(reply, MHD_HTTP_BAD_REQUEST, "PropertyValueNotInList",
             "no such member");
    } else if (!check_etag(fabric, request, body, reply)) {
        return;
    } else if (fabric->front_end == &redfish_patch_endpoints_front_end) {
        batch_run(batch);
        tell(batch, reply);
    } else {
        tell(batch, reply);
        reply_header(reply, "Location", MONITORS "%u",
                     batch_start(g_steal_pointer(&batch)));
    }
}

static void answer(const struct request *request, const struct call *call,
                   struct reply *reply)
{
    struct fabric *fabric = call->fabric;
    const bool reads = call->kind == CALL_READ;
    const char *task = vendor_after(request->path, MONITORS);
    const struct host *host =
        vendor_host(fabric, vendor_after(request->path, redfish_homes(fabric)));
    json_t *resource = reads ? redfish_resource(fabric, request) : nullptr;
    g_autoptr(json_t) body = vendor_body(request);
    g_autofree char *etag = host ? redfish_etag(fabric, host) : nullptr;

    if (resource && etag)
        reply_header(reply, "ETag", "%s", etag);
    if (resource)
        reply_json(reply, MHD_HTTP_OK, resource);
    else if (reads && task && batch_find(fabric, task))
        tell(batch_find(fabric, task), reply);
    else if (target_of(fabric, request))
        write_home(fabric, request, body, reply);
    else if (is_login(request))
        log_in(fabric, body, reply);
    else if (log_out(fabric, request))
        reply->status = MHD_HTTP_NO_CONTENT;
    else if (host)
        fail(reply, MHD_HTTP_METHOD_NOT_ALLOWED, "OperationNotAllowed",
             "it cannot be written so");
    else
        fail(reply, MHD_HTTP_NOT_FOUND, "ResourceNotFound", "no such resource");
}

static char *host_id(const struct adapter *adapter)
{
    const struct fabric *fabric = adapter->fabric;

    return g_strconcat(fabric->front_end == &redfish_blocks_front_end
                           ? redfish_homes(fabric)
                           : ENDPOINTS "/",
                       adapter->host->name, nullptr);
}

#define FRONT_END(api, more)                                                   \
    {.name = (api),                                                            \
     .driver = "redfish",                                                      \
     .base_path = ROOT,                                                        \
     .setting = (more),                                                        \
     .acts = true,                                                             \
     .host_id = host_id,                                                       \
     .admits = admits,                                                         \
     .classify = classify,                                                     \
     .answer = answer,                                                         \
     .refuse = refuse}

const struct front_end redfish_front_end = FRONT_END("redfish", nullptr);
const struct front_end redfish_blocks_front_end =
    FRONT_END("redfish-blocks", nullptr);
const struct front_end redfish_patch_links_front_end =
    FRONT_END("redfish-patch-links", nullptr);
const struct front_end redfish_patch_endpoints_front_end =
    FRONT_END("redfish-patch-endpoints", "dialect=patch-endpoints");
