/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Control commands. No fault and no stopped API affects them. */
#include "control.h"

#include "api.h"

enum {
    MAX_MINOR = 247
};

struct command {
    struct world *world;
    char **args;
    struct reply *reply;
    GError **error;
};

static bool unknown(const struct command *command, const char *what,
                    const char *name)
{
    g_set_error(command->error, SIM_ERROR, 0, "no such %s: %s", what, name);
    return false;
}

static bool view(const struct command *command)
{
    reply_json(command->reply, MHD_HTTP_OK,
               world_view(command->world, command->args[0] != nullptr));
    return true;
}

/* Prints the hotgres.conf that fits this world, as SECTION.KEY=VALUE. */
static bool settings(const struct command *command)
{
    const struct world *world = command->world;
    GString *out = command->reply->body;

    for (unsigned i = 0; i < world->fabrics->len; i++) {
        const struct fabric *fabric = world->fabrics->pdata[i];
        const struct front_end *front_end = fabric->front_end;

        g_string_append_printf(
            out,
            "fabric %s.driver=%s\n"
            "fabric %s.url=http://%s:%u%s\n",
            fabric->name,
            front_end->driver ? front_end->driver : front_end->name,
            fabric->name, world->loopback ? "127.0.0.1" : "fabric",
            fabric->tcp_port, front_end->base_path);
        if (front_end->acts)
            g_string_append_printf(out, "fabric %s.host_limit=%u\n",
                                   fabric->name, fabric->host_limit);
        if (front_end->setting)
            g_string_append_printf(out, "fabric %s.%s\n", fabric->name,
                                   front_end->setting);
        for (unsigned j = 0; j < fabric->adapters->len; j++) {
            const struct adapter *adapter = fabric->adapters->pdata[j];
            g_autofree char *id = front_end->host_id(adapter);
            g_string_append_printf(out, "hosts %s.%s=%s\n", fabric->name,
                                   adapter->host->name, id);
        }
    }
    for (unsigned i = 0; i < world->devices->len; i++) {
        const struct device *device = world->devices->pdata[i];
        const struct model *model = device->model;

        if (device->fabric && model_is_pooled(model))
            g_string_append_printf(out, "type %s.pci_id=%04x:%04x\n",
                                   model->type, model->vendor_id,
                                   model->device_id);
        if (device->fabric && world_vram_gb(model))
            g_string_append_printf(out, "type %s.attributes=vram_gb=%u\n",
                                   model->type, world_vram_gb(model));
    }
    return true;
}

/* api kill|start|pause|resume [FABRIC] */
static bool api(const struct command *command)
{
    struct world *world = command->world;
    const char *verb = command->args[0];
    const char *name = command->args[1];

    if (name && !world_fabric(world, name))
        return unknown(command, "fabric", name);
    for (unsigned i = 0; i < world->fabrics->len; i++) {
        struct fabric *fabric = world->fabrics->pdata[i];

        if (name && !g_str_equal(name, fabric->name))
            continue;
        if (g_str_equal(verb, "kill"))
            api_stop(fabric);
        else if (!g_str_equal(verb, "start"))
            fabric->paused = g_str_equal(verb, "pause");
        else if (!api_start(fabric, command->error))
            return false;
    }
    g_cond_broadcast(&world->changed);
    return true;
}

static bool clear(const struct command *command)
{
    return fault_clear(command->world, command->args[0], command->error);
}

/* expire: every login so far. */
static bool expire(const struct command *command)
{
    for (unsigned i = 0; i < command->world->fabrics->len; i++) {
        struct fabric *fabric = command->world->fabrics->pdata[i];

        fabric->expired = true;
        g_hash_table_remove_all(fabric->sessions);
    }
    return true;
}

/* recount: the moves from now on. Violations are never forgotten. */
static bool recount(const struct command *command)
{
    struct world *world = command->world;

    world->attaches = world->detaches = world->transactions = 0;
    return true;
}

/* move DEVICE HOST|pool */
static bool move(const struct command *command)
{
    const char *to = command->args[1];
    struct device *device = world_device(command->world, command->args[0]);
    struct host *host = world_host(command->world, to);

    if (!device || !device->fabric)
        return unknown(command, "pool device", command->args[0]);
    const struct adapter *adapter = fabric_adapter(device->fabric, host);
    if (!g_str_equal(to, "pool") && !(adapter && adapter->zone))
        return unknown(command, "host in the device's fabric", to);
    if (world_rewire(device, host) != OUTCOME_DONE)
        return unknown(command, "free port on", to);
    return true;
}

/* add TYPE [FABRIC] */
static bool add(const struct command *command)
{
    struct world *world = command->world;
    const char *name = command->args[1];
    struct fabric *fabric = name ? world_fabric(world, name) : nullptr;

    if (!name && world->fabrics->len)
        fabric = world->fabrics->pdata[0];
    if (!fabric)
        return unknown(command, "fabric", name ? name : "there is none");
    g_string_printf(
        command->reply->body, "%s\n",
        world_add_gpu(world, command->args[0], fabric, nullptr)->name);
    return true;
}

static bool parse_order(GArray *order, const char *list, unsigned max,
                        GError **error)
{
    g_auto(GStrv) items = g_strsplit(list, ",", -1);

    g_array_set_size(order, 0);
    for (char **item = items; *item; item++) {
        guint64 value = 0;

        if (!g_ascii_string_to_unsigned(*item, 10, 0, max, &value, error))
            return false;
        unsigned number = (unsigned)value;
        g_array_append_val(order, number);
    }
    return true;
}

/* ports HOST N,N,... */
static bool ports(const struct command *command)
{
    struct host *host = world_host(command->world, command->args[0]);

    return host ? parse_order(host->port_order, command->args[1], MAX_PORTS - 1,
                              command->error)
                : unknown(command, "host", command->args[0]);
}

/* minors HOST N,N,... */
static bool minors(const struct command *command)
{
    struct host *host = world_host(command->world, command->args[0]);

    return host ? parse_order(host->minor_order, command->args[1], MAX_MINOR,
                              command->error)
                : unknown(command, "host", command->args[0]);
}

/* unconfigure HOST: as if its adapters were new. */
static bool unconfigure(const struct command *command)
{
    const struct world *world = command->world;
    const struct host *host = world_host(world, command->args[0]);

    if (!host)
        return unknown(command, "host", command->args[0]);
    for (unsigned i = 0; i < world->fabrics->len; i++) {
        struct adapter *adapter =
            fabric_adapter(world->fabrics->pdata[i], host);

        if (!adapter)
            continue;
        for (unsigned port = 0; port < MAX_PORTS; port++)
            if (adapter->wired[port])
                world_rewire(adapter->wired[port], nullptr);
        adapter->zone = 0;
    }
    return true;
}

static const struct {
    const char *name;
    unsigned min_args, max_args;
    bool (*run)(const struct command *command);
} commands[] = {
    {"view", 0, 1, view},       {"settings", 0, 0, settings},
    {"api", 1, 2, api},         {"clear", 0, 1, clear},
    {"expire", 0, 0, expire},   {"move", 2, 2, move},
    {"add", 1, 2, add},         {"ports", 2, 2, ports},
    {"minors", 2, 2, minors},   {"unconfigure", 1, 1, unconfigure},
    {"recount", 0, 0, recount},
};

static bool run(struct world *world, char **words, struct reply *reply,
                GError **error)
{
    if (!words[0]) {
        g_set_error(error, SIM_ERROR, 0, "empty command");
        return false;
    }
    struct command command = {world, words + 1, reply, error};
    unsigned count = g_strv_length(command.args);

    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (!g_str_equal(commands[i].name, words[0]))
            continue;
        if (count >= commands[i].min_args && count <= commands[i].max_args)
            return commands[i].run(&command);
        g_set_error(error, SIM_ERROR, 0, "%s: wrong number of arguments",
                    words[0]);
        return false;
    }
    return fault_add(world, words, error);
}

static void handle(void *data, const struct request *request,
                   struct reply *reply)
{
    struct world *world = data;
    g_auto(GStrv) words = g_strsplit(request->body, "\n", -1);
    g_autoptr(GError) error = nullptr;

    reply->status = MHD_HTTP_OK;
    g_mutex_lock(&world->lock);
    if (!run(world, words, reply, &error)) {
        reply->status = MHD_HTTP_BAD_REQUEST;
        g_string_printf(reply->body, "%s\n", error->message);
    }
    g_mutex_unlock(&world->lock);
}

bool control_start(struct world *world, const char *path, GError **error)
{
    static struct http_service service;

    service = (struct http_service){handle, world};
    return http_serve(http_listen_unix(path, error), &service, error) !=
           nullptr;
}
