/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A wait for devices outlasts a restart of the agent, but not its deadline. */
#include "slurm_plugin/grant.h"

#include <dlfcn.h>
#include <poll.h>
#include <string.h>

#include "common/net.h"
#include "common/paths.h"
#include "common/wire.h"

enum {
    VERDICT_SECONDS = 10,
    RETRY_MS = 50,
};

struct gres_node *grant_node(enum device_class class)
{
    char path[sizeof(PLUGIN_DIR) + 32];

    snprintf(path, sizeof(path), PLUGIN_DIR "/gres_%s.so", class_names[class]);
    void *plugin = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    typeof(&hotgres_gres_node) get =
        plugin ? dlsym(plugin, "hotgres_gres_node") : nullptr;
    struct gres_node *node = get ? get() : nullptr;

    if (plugin)
        dlclose(plugin);
    return node;
}

int grant_patience(const struct gres_node *node)
{
    return node->attach_timeout + VERDICT_SECONDS;
}

json_t *grant_device(const json_t *go, int slot)
{
    json_t *device = nullptr;
    size_t i = 0;

    json_array_foreach (json_object_get(go, "devices"), i, device)
        if (json_integer_value(json_object_get(device, "slot")) == slot)
            return device;
    return nullptr;
}

const char *grant_uuid(const json_t *go, int slot)
{
    return json_string_value(json_object_get(grant_device(go, slot), "uuid"));
}

static json_t *build_question(const struct grant_request *request)
{
    json_t *slots = json_array();

    for (int slot = 0; slot < SLOT_MAX; slot++)
        if (request->slots >> slot & 1)
            json_array_append_new(slots, json_integer(slot));
    return json_pack("{s:s, s:I, s:I, s:I, s:o, s:b}", "op", "step", "job",
                     (json_int_t)request->job, "step",
                     (json_int_t)request->step, "uid", (json_int_t)request->uid,
                     "slots", slots, "hold", request->hold);
}

static json_t *ask(const struct gres_node *node,
                   const struct grant_request *request, int64_t deadline,
                   struct err *err)
{
    const int fd = net_connect_unix(AGENT_SOCKET, err);
    struct wire *wire =
        fd < 0 ? nullptr : wire_new(fd, WIRE_CLIENT, node->munge_socket, err);

    if (!wire)
        return nullptr;
    wire_send(wire, build_question(request));
    json_t *answer = wire_wait(wire, deadline, err);
    if (answer && wire_peer(wire) != 0) {
        err_set(err, "the answer came from uid %u, not root", wire_peer(wire));
        json_decref(answer);
        answer = nullptr;
    }
    wire_free(wire);
    return answer;
}

static bool check_answer(const json_t *answer, uint64_t slots, struct err *err)
{
    const char *cause = json_string_value(json_object_get(answer, "message"));

    if (strcmp(wire_op(answer), "go") != 0)
        return err_set(err, "%s", cause ? cause : "hotgres-agent refused");
    for (int slot = 0; slot < SLOT_MAX; slot++)
        if ((slots >> slot & 1) && !grant_uuid(answer, slot))
            return err_set(err, "hotgres-agent gave slot %d no device", slot);
    return true;
}

json_t *grant_wait(const struct gres_node *node,
                   const struct grant_request *request, struct err *err)
{
    const int64_t deadline = net_now() + request->seconds * INT64_C(1000);
    json_t *answer = nullptr;

    while (!(answer = ask(node, request, deadline, err))) {
        if (net_now() + RETRY_MS >= deadline) {
            err_prefix(
                err, "no word from hotgres-agent in %d s: ", request->seconds);
            return nullptr;
        }
        poll(nullptr, 0, RETRY_MS);
    }
    if (check_answer(answer, request->slots, err))
        return answer;
    json_decref(answer);
    return nullptr;
}
