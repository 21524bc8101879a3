/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Takes each API request through the faults that stand, to its front end. */
#include "api.h"

enum {
    HUGE_BYTES = 128 << 20
};

struct late_call {
    struct call call;
    struct fault fault;
    struct request request;
};

static bool rewires(const struct call *call)
{
    return call->kind == CALL_ATTACH || call->kind == CALL_DETACH;
}

static enum outcome carry_out(const struct call *call, const bool *abort)
{
    return world_call(call->device,
                      call->kind == CALL_ATTACH ? call->host : nullptr, abort);
}

static void *land_late(void *data)
{
    g_autofree struct late_call *late = data;
    struct world *world = late->call.fabric->world;
    const struct front_end *front_end = late->call.fabric->front_end;
    struct reply unheard = {.body = g_string_new(nullptr)};

    g_mutex_lock(&world->lock);
    world_wait(world, late->fault.ms, late->fault.id, nullptr);
    if (front_end->acts)
        front_end->answer(&late->request, &late->call, &unheard);
    else
        carry_out(&late->call, nullptr);
    request_clear(&late->request);
    reply_clear(&unheard);
    world->calls_in_flight--;
    g_mutex_unlock(&world->lock);
    return nullptr;
}

/* Returns false when a fault has ended the call before it took effect. */
static bool pass_faults(const struct request *request, const struct call *call,
                        struct reply *reply)
{
    struct fabric *fabric = call->fabric;
    struct world *world = fabric->world;
    struct fault fault;

    if (fault_on_call(world, FAULT_STALL, call, &fault)) {
        if (world_wait(world, fault.ms, fault.id, &fabric->stopping))
            fabric->front_end->refuse(reply, 500, "the call stalled");
        return false;
    }
    if (fault_on_call(world, FAULT_SLOW, call, &fault) &&
        !world_wait(world, fault.ms, fault.id, &fabric->stopping))
        return false;
    if (fault_on_call(world, FAULT_ERROR, call, &fault)) {
        fabric->front_end->refuse(reply, (unsigned)fault.status,
                                  "injected error");
        if (fault.ms != FOREVER)
            reply_header(reply, "Retry-After", "%d", fault.ms / 1000);
        return false;
    }
    if (rewires(call) && fault_on_call(world, FAULT_LATE, call, &fault)) {
        struct late_call late = {*call, fault, request_copy(request)};

        world->calls_in_flight++;
        g_thread_unref(
            g_thread_new("late", land_late, g_memdup2(&late, sizeof late)));
        reply->status = MHD_HTTP_GATEWAY_TIMEOUT;
        g_string_assign(reply->body, "<html>Gateway Timeout</html>\n");
        return false;
    }
    return true;
}

/* Leaves a record nothing but its id. */
static void strip_record(json_t *record)
{
    const char *key = nullptr;
    json_t *value = nullptr;
    void *next = nullptr;

    json_object_foreach_safe (record, next, key, value)
        if (!g_str_equal(key, "id"))
            json_object_del(record, key);
}

static void strip_fields(struct reply *reply)
{
    json_t *json = json_loads(reply->body->str, 0, nullptr);
    const char *key = nullptr;
    json_t *value = nullptr;
    void *next = nullptr;

    json_object_foreach_safe (json, next, key, value) {
        for (size_t i = 0; i < json_array_size(value); i++)
            strip_record(json_array_get(value, i));
        strip_record(value);
        if (!json_is_array(value) && !json_is_object(value))
            json_object_del(json, key);
    }
    if (json)
        reply_json(reply, reply->status, json);
}

static void garble(const struct call *call, struct reply *reply)
{
    struct world *world = call->fabric->world;
    struct fault fault;

    if (reply->status / 100 == 2 &&
        fault_on_call(world, FAULT_SLOW_REPLY, call, &fault)) {
        world_wait(world, fault.ms, fault.id, &call->fabric->stopping);
    } else if (fault_on_call(world, FAULT_NO_REPLY, call, nullptr)) {
        reply->status = 0;
    } else if (fault_on_call(world, FAULT_NONSENSE, call, nullptr)) {
        g_string_assign(reply->body, "<html>%s%n\033[2J\xff{\"devices\": [");
    } else if (fault_on_call(world, FAULT_EMPTY, call, nullptr)) {
        g_string_truncate(reply->body, 0);
    } else if (fault_on_call(world, FAULT_MISSING_FIELDS, call, nullptr)) {
        strip_fields(reply);
    } else if (fault_on_call(world, FAULT_HUGE, call, nullptr)) {
        g_autofree char *padding = g_strnfill(HUGE_BYTES, 'x');
        g_string_assign(reply->body, "{\"padding\": \"");
        g_string_append(reply->body, padding);
        g_string_append(reply->body, "\"}");
    }
}

static bool admits(struct fabric *fabric, const struct request *request)
{
    const struct front_end *front_end = fabric->front_end;
    const bool expired = fabric->expired;

    fabric->expired = false;
    return !fabric->user ||
           (front_end->admits && front_end->admits(fabric, request)) ||
           (!expired &&
            request_is_from(request, fabric->user, fabric->password));
}

static void serve(struct fabric *fabric, const struct request *request,
                  struct reply *reply)
{
    const struct front_end *front_end = fabric->front_end;
    struct call call = {.kind = CALL_OTHER, .fabric = fabric};
    enum outcome outcome = OUTCOME_DONE;

    while (fabric->paused && !fabric->stopping)
        g_cond_wait(&fabric->world->changed, &fabric->world->lock);
    if (fabric->stopping)
        return;
    if (!admits(fabric, request)) {
        front_end->refuse(reply, MHD_HTTP_UNAUTHORIZED, "bad credentials");
        return;
    }
    if (g_str_equal(request->method, "GET"))
        call.kind = CALL_READ;
    front_end->classify(request, &call);
    if (!pass_faults(request, &call, reply))
        return;
    if (rewires(&call) && !front_end->acts)
        outcome = carry_out(&call, &fabric->stopping);
    if (outcome == OUTCOME_ABORTED)
        return;
    if (outcome == OUTCOME_HOST_FULL)
        front_end->refuse(reply, MHD_HTTP_BAD_REQUEST, "the host is full");
    else
        front_end->answer(request, &call, reply);
    garble(&call, reply);
}

static void handle(void *data, const struct request *request,
                   struct reply *reply)
{
    struct fabric *fabric = data;
    struct world *world = fabric->world;

    g_mutex_lock(&world->lock);
    world->calls++;
    world->calls_in_flight++;
    serve(fabric, request, reply);
    world->calls_in_flight--;
    g_mutex_unlock(&world->lock);
    if (!g_str_equal(request->method, "GET") || reply->status / 100 != 2)
        g_message("%s: %s %s: %u", fabric->name, request->method, request->path,
                  reply->status);
}

bool api_start(struct fabric *fabric, GError **error)
{
    static struct http_service services[MAX_FABRICS];
    struct http_service *service = &services[fabric->index];

    if (!fabric->server) {
        *service = (struct http_service){handle, fabric};
        fabric->server = http_serve(
            http_listen_tcp(&fabric->tcp_port, fabric->world->loopback, error),
            service, error);
    }
    return fabric->server != nullptr;
}

void api_stop(struct fabric *fabric)
{
    struct world *world = fabric->world;
    struct MHD_Daemon *server = g_steal_pointer(&fabric->server);

    if (!server)
        return;
    fabric->stopping = true;
    g_cond_broadcast(&world->changed);
    /* This joins the handlers, which need the lock to finish. */
    g_mutex_unlock(&world->lock);
    MHD_stop_daemon(server);
    g_mutex_lock(&world->lock);
    fabric->stopping = fabric->paused = false;
}
