/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Changes a Redfish zone or system. Each is read just before it is written, and
 * a PATCH, which replaces the whole list, carries that reading's ETag: so what
 * somebody else has changed meanwhile is kept. */
#include "broker/fabric/redfish.h"

enum {
    ATTEMPTS = 8 /* of a change whose ETag was stale */
};

static const char *const dialect_names[] = {
    [REDFISH_AUTO] = "auto",
    [REDFISH_PATCH_LINKS] = "patch-links",
    [REDFISH_PATCH_ENDPOINTS] = "patch-endpoints",
    [REDFISH_BLOCKS] = "blocks",
};

/* The standard actions, by whether they attach. */
static const struct actions {
    const char *names[2];
    const char *parameter, *etag;
} standard[] = {
    {{"#Zone.RemoveEndpoint", "#Zone.AddEndpoint"}, "Endpoint", "ZoneETag"},
    {{"#ComputerSystem.RemoveResourceBlock",
      "#ComputerSystem.AddResourceBlock"},
     "ResourceBlock",
     "ComputerSystemETag"},
};

/* The steps of one zone or system, which it borrows. */
struct edit {
    const struct redfish *redfish;
    const char *link;
    GPtrArray *steps;
    bool stale; /* the last write was refused for its ETag */
};

static char *explain(const json_t *body)
{
    const json_t *error = json_object_get(body, "error");
    const json_t *details =
        error ? json_object_get(error, "@Message.ExtendedInfo")
              : json_object_get(body, "Messages");
    const json_t *first = json_array_get(details, 0);
    const char *id = reply_text(first, "MessageId");

    return id ? g_strjoin(", ", id, reply_text(first, "Message"), nullptr)
              : g_strdup(reply_text(error, "message"));
}

static bool log_in(struct http *http, const char *user, const char *password,
                   http_call *call, GError **error)
{
    *call = (http_call){.path = "", .login = HTTP_LOGIN_AS_IS};
    if (!http_send(http, call, error))
        return false;
    g_autoptr(json_t) root = json_incref(call->reply);
    const json_t *sessions = redfish_linked(root, "Sessions");
    call->link = redfish_link(json_object_get(root, "SessionService"));
    if (!sessions && call->link) {
        if (!http_send(http, call, error))
            return false;
        sessions = json_object_get(call->reply, "Sessions");
    }
    g_autofree char *link = g_strdup(redfish_link(sessions));
    g_autoptr(json_t) body =
        json_pack("{ss ss}", "UserName", user, "Password", password);
    http_call_clear(call);
    *call = (http_call){
        .method = "POST", .link = link, .body = body, .login = HTTP_LOGIN_NONE};
    return !link || !body || http_send(http, call, error);
}

static void *open_redfish(struct fabric *fabric, GError **error)
{
    static const struct http_vendor vendor = {explain, log_in};
    const char *name = fabric->section->dialect;
    size_t dialect = 0;

    while (name && !fabric_same_id(name, dialect_names[dialect]))
        if (++dialect == G_N_ELEMENTS(dialect_names)) {
            fabric_fail(error, FABRIC_ERROR_CONFIG,
                        "dialect must be auto, patch-links, patch-endpoints or "
                        "blocks");
            return nullptr;
        }
    struct http *http =
        http_new(fabric, "url", fabric->section->url, &vendor, error);
    if (!http)
        return nullptr;
    struct redfish *redfish = g_new0(struct redfish, 1);
    redfish->fabric = fabric;
    redfish->http = http;
    redfish->dialect = (enum redfish_dialect)dialect;
    g_mutex_init(&redfish->lock);
    return redfish;
}

static void close_redfish(void *state)
{
    struct redfish *redfish = state;

    http_free(redfish->http);
    json_decref(redfish->known);
    g_mutex_clear(&redfish->lock);
    g_free(redfish);
}

static bool has_failed(const json_t *task)
{
    return reply_is(task, "TaskState", "Exception") ||
           reply_is(task, "TaskState", "Killed") ||
           reply_is(task, "TaskState", "Cancelled");
}

/* A monitor ends with the operation's own answer, but some services give the
 * task instead. A server's error may be either's, and so ends nothing. */
static bool has_ended(const http_call *poll)
{
    const long status = poll->status;

    if (status / 100 == 4)
        return status != 401 && status != 403 && status != 408 && status != 429;
    return status / 100 == 2 && status != 202 &&
           (!reply_text(poll->reply, "TaskState") || has_failed(poll->reply) ||
            reply_is(poll->reply, "TaskState", "Completed"));
}

static bool is_stale(const http_call *call)
{
    return call->status == 412 || call->status == 428;
}

/* Without a monitor, or once that has expired, the listing must tell. */
static bool submit(struct edit *edit, http_call *call, GError **error)
{
    struct http *http = edit->redfish->http;
    const bool ok = http_send(http, call, error);
    const char *monitor = call->headers.location
                              ? call->headers.location
                              : reply_text(call->reply, "TaskMonitor");
    g_auto(http_call) poll = {.link = monitor,
                              .headers.retry_after = call->headers.retry_after};

    edit->stale = is_stale(call);
    if (!ok || call->status != 202 || !monitor)
        return ok;
    if (!http_await(http, &poll, has_ended, error))
        return false;
    if (poll.status == 404 || poll.status == 410 ||
        (poll.status / 100 == 2 && !has_failed(poll.reply)))
        return true;
    edit->stale = is_stale(&poll);
    http_fail(http, poll.reply, FABRIC_ERROR_REFUSED, error);
    g_prefix_error(error, "the service's task failed: ");
    return false;
}

static const char *etag_of(const http_call *reading)
{
    const char *etag = reply_text(reading->reply, "@odata.etag");

    if (reading->headers.etag)
        return reading->headers.etag;
    return etag && fabric_is_printable(etag) ? etag : nullptr;
}

static const struct actions *actions_of(const struct edit *edit,
                                        const json_t *resource)
{
    const enum redfish_dialect dialect = edit->redfish->dialect;

    if (dialect == REDFISH_PATCH_LINKS || dialect == REDFISH_PATCH_ENDPOINTS)
        return nullptr;
    for (size_t i = 0; i < G_N_ELEMENTS(standard); i++)
        if (redfish_action(resource, standard[i].names[true]) ||
            redfish_action(resource, standard[i].names[false]))
            return &standard[i];
    return nullptr;
}

/* An action overwrites nothing, and its ETag is optional: only a service that
 * has asked for one gets it. */
static bool act(struct edit *edit, const struct actions *actions,
                const http_call *reading, GError **error)
{
    const struct fabric_step *step = edit->steps->pdata[0];
    const char *name = actions->names[step->attach];
    g_autoptr(json_t) body = json_pack(
        "{s{ss} ss*}", actions->parameter, "@odata.id", step->device->id,
        actions->etag, edit->stale ? etag_of(reading) : nullptr);
    g_auto(http_call) call = {.method = "POST",
                              .link = redfish_action(reading->reply, name),
                              .body = body};

    return call.link ? submit(edit, &call, error)
                     : fabric_fail(error, FABRIC_ERROR_REFUSED,
                                   "the service offers no %s", name + 1);
}

static void rewrite(json_t *endpoints, const struct fabric_step *step)
{
    bool present = false;

    for (size_t i = json_array_size(endpoints); i-- > 0;)
        if (redfish_same(redfish_link(json_array_get(endpoints, i)),
                         step->device->id)) {
            present = true;
            if (!step->attach)
                json_array_remove(endpoints, i);
        }
    if (step->attach && !present)
        json_array_append_new(endpoints,
                              json_pack("{ss}", "@odata.id", step->device->id));
}

/* A list that has lost its host was misread, and must not be written back. */
static bool patch(struct edit *edit, const http_call *reading, GError **error)
{
    const struct fabric_step *first = edit->steps->pdata[0];
    g_autoptr(json_t) endpoints = redfish_endpoints(reading->reply, error);
    bool has_host = false;

    if (!endpoints)
        return false;
    REPLY_EACH (link, endpoints)
        has_host =
            has_host || redfish_same(redfish_link(link), first->host->id);
    if (!has_host)
        return fabric_fail(error, FABRIC_ERROR_DOWN,
                           "the zone of %s no longer has it", first->host->id);
    for (unsigned i = 0; i < edit->steps->len; i++)
        rewrite(endpoints, edit->steps->pdata[i]);
    g_autoptr(json_t) body =
        edit->redfish->dialect == REDFISH_PATCH_ENDPOINTS
            ? json_pack("{sO}", "Endpoints", endpoints)
            : json_pack("{s{sO}}", "Links", "Endpoints", endpoints);
    g_auto(http_call) call = {.method = "PATCH",
                              .link = edit->link,
                              .body = body,
                              .if_match = etag_of(reading)};
    return submit(edit, &call, error);
}

/* Makes the first step or, by a PATCH, all. Returns how many it has tried. */
static unsigned advance(struct edit *edit, GError **error)
{
    unsigned tried = edit->steps->len;

    edit->stale = false;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        g_auto(http_call) reading = {.link = edit->link};

        g_clear_error(error);
        if (!http_send(edit->redfish->http, &reading, error))
            break;
        const struct actions *actions = actions_of(edit, reading.reply);
        tried = actions ? 1 : edit->steps->len;
        if ((actions ? act(edit, actions, &reading, error)
                     : patch(edit, &reading, error)) ||
            !edit->stale)
            return tried;
    }
    (*error)->code = FABRIC_ERROR_DOWN;
    return tried;
}

static const char *container_of(const struct fabric_step *step)
{
    return json_string_value(step->attach ? step->host->note
                                          : step->device->note);
}

/* Tries the first of the steps that are left, with all that one request can
 * take along, and takes those off the list. */
static bool send_some(const struct redfish *redfish, GPtrArray *left,
                      GError **error)
{
    g_autoptr(GPtrArray) steps = g_ptr_array_new();
    struct edit edit = {redfish, container_of(left->pdata[0]), steps, false};
    g_autoptr(GError) failure = nullptr;

    if (!edit.link)
        return fabric_fail(error, FABRIC_ERROR_DOWN, "it is in no zone");
    for (unsigned i = 0; i < left->len; i++)
        if (g_strcmp0(container_of(left->pdata[i]), edit.link) == 0)
            g_ptr_array_add(steps, left->pdata[i]);
    const unsigned tried = advance(&edit, &failure);
    const bool refused = failure && failure->code == FABRIC_ERROR_REFUSED;
    if (refused && tried > 1)
        return fabric_fail(error, FABRIC_ERROR_REFUSED, "%s", failure->message);
    for (unsigned i = 0; i < tried; i++) {
        struct fabric_step *step = steps->pdata[i];

        step->error = failure ? g_error_copy(failure) : nullptr;
        g_ptr_array_remove(left, step);
    }
    return true;
}

static bool send_steps(void *state, const GPtrArray *steps, GError **error)
{
    const struct redfish *redfish = state;
    const int64_t deadline = fabric_deadline(redfish->fabric);
    g_autoptr(GPtrArray) left = g_ptr_array_new();
    g_autoptr(GError) failure = nullptr;

    g_ptr_array_extend(left, (GPtrArray *)steps, nullptr, nullptr);
    while (left->len > 0 &&
           fabric_check_time(redfish->fabric, deadline, &failure) &&
           send_some(redfish, left, &failure))
        continue;
    if (left->len == steps->len) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    for (unsigned i = 0; i < left->len; i++) {
        struct fabric_step *step = left->pdata[i];

        fabric_fail(&step->error, FABRIC_ERROR_DOWN, "%s", failure->message);
    }
    return true;
}

const struct fabric_driver redfish_driver = {
    .name = "redfish",
    .keys = HTTP_KEYS | FABRIC_KEY_DIALECT,
    .open = open_redfish,
    .close = close_redfish,
    .list = redfish_list,
    .send = send_steps,
    .scope = FABRIC_SCOPE_HOST_AT_ONCE,
};
