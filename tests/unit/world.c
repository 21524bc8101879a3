/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The world's clock, disk, connections and slurmctld. */
#include "tests/unit/world.h"

struct world world;

void world_abort(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    ck_abort_msg("%s%s", world.context, text);
    abort();
}

json_t *json_of(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    json_t *value = json_loads(g_strdelimit(text, "'", '"'), 0, nullptr);
    REQUIRE(value, "not JSON: %s", text);
    return value;
}

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "null";
}

int number_at(const json_t *object, const char *key)
{
    return (int)json_integer_value(json_object_get(object, key));
}

static void trace(const char *what, const json_t *message)
{
    static int wanted = -1;

    if (wanted < 0)
        wanted = g_getenv("WORLD_TRACE") != nullptr;
    if (wanted) {
        g_autofree char *text = json_dumps(message, 0);

        fprintf(stderr, "%lld %s %s\n", (long long)world.now, what, text);
    }
}

static bool is_alive(void)
{
    if (world.fuse == 0)
        return false;
    world.fuse -= world.fuse > 0;
    return true;
}

static char *key_of(enum store_table table, const json_t *row)
{
    if (table == STORE_EVENT)
        return g_strdup_printf("%d", number_at(row, "serial"));
    if (table == STORE_CIRCUIT)
        return g_strdup_printf("%d", number_at(row, "number"));
    if (table == STORE_LEASE)
        return g_strdup_printf("%s %s %d", text_at(row, "run"),
                               text_at(row, "node"), number_at(row, "slot"));
    return g_strdup(text_at(row, table == STORE_DEVICE ? "id"
                                 : table == STORE_HOST ? "node"
                                                       : "name"));
}

static void note_sharing(const json_t *lease)
{
    const char *id = text_at(lease, "device");
    const char *key = nullptr;
    json_t *other = nullptr;
    bool leased = false;

    json_object_foreach (world.disk[STORE_LEASE], key, other)
        leased = leased || strcmp(text_at(other, "device"), id) == 0;
    if (*id == 'd')
        world.units[id[1] - '0'].shared = leased;
}

static bool save(void *, const struct store_change *changes, size_t count,
                 GError **error)
{
    if (world.disk_full) {
        g_set_error_literal(error, G_FILE_ERROR, 0, "disk is full");
        return false;
    }
    if (!is_alive())
        return true;
    world.saves++;
    for (const struct store_change *c = changes; c < changes + count; c++) {
        g_autofree char *key = key_of(c->table, c->row);

        trace(c->remove ? "remove" : "save", c->row);
        if (c->table == STORE_LEASE && !c->remove &&
            !json_object_get(world.disk[c->table], key))
            note_sharing(c->row);
        if (c->remove)
            json_object_del(world.disk[c->table], key);
        else
            json_object_set(world.disk[c->table], key, c->row);
    }
    return true;
}

static void make_call(void *, const struct core_call *call)
{
    if (!is_alive())
        return;
    REQUIRE(
        call->verb == CORE_LIST ||
            number_at(json_object_get(world.disk[STORE_DEVICE], call->device),
                      "doubts") > 0,
        "a call for %s came before its intent was durable", call->device);
    fabric_take_call(call);
}

static void send_message(void *data, json_t *message)
{
    struct link *link = data;

    if (is_alive())
        g_queue_push_tail(&link->from_broker, message);
    else
        json_decref(message);
}

static void drop(void *, const char *cause)
{
    world_abort("a link was dropped: %s", cause);
}

static bool permits(void *link, enum core_role)
{
    return ((struct link *)link)->root;
}

static void fence(void *, const char *node)
{
    struct machine *machine = &world.nodes[node[1] - '1'];

    machine->fencing = true;
    machine->returned = machine->link.peer;
}

static void log_nothing(const char *, GLogLevelFlags level, const char *message,
                        void *)
{
    REQUIRE(!(level & G_LOG_LEVEL_CRITICAL), "%s", message);
}

void link_close(struct link *link)
{
    if (link->peer)
        core_disconnect(world.core, g_steal_pointer(&link->peer));
    while (link->to_broker.length > 0)
        json_decref(g_queue_pop_head(&link->to_broker));
    while (link->from_broker.length > 0)
        json_decref(g_queue_pop_head(&link->from_broker));
}

void link_open(struct link *link)
{
    link_close(link);
    link->root = true;
    link->peer = core_connect(world.core, link);
}

void link_say(struct link *link, json_t *message)
{
    if (link->peer)
        g_queue_push_tail(&link->to_broker, message);
    else
        json_decref(message);
}

bool link_deliver(struct link *link)
{
    g_autoptr(json_t) message = g_queue_pop_head(&link->to_broker);
    struct err err;

    if (!message)
        return false;
    trace("to broker", message);
    REQUIRE(core_receive(world.core, link->peer, message, &err), "%s",
            err.text);
    return true;
}

static void slurm_hear(json_t *message)
{
    const char *op = wire_op(message);
    const char *run = text_at(message, "run");
    json_t *device = nullptr;
    size_t i = 0;

    if (strcmp(op, "drain_node") == 0) {
        json_object_set(world.drains, text_at(message, "node"), message);
    } else if (strcmp(op, "offer") == 0) {
        g_autofree char *job = g_strdup_printf("%d", number_at(message, "job"));

        json_object_set(world.offers, job, message);
    } else if (strcmp(op, "failed") == 0) {
        json_object_set(world.failures, run,
                        json_object_get(message, "reason"));
        if (!world.deaf)
            link_say(&world.controller,
                     json_of("{'op': 'handled', 'run': '%s'}", run));
    } else {
        const json_int_t epoch =
            json_integer_value(json_object_get(message, "epoch"));

        REQUIRE(epoch > world.epoch, "the epoch did not rise");
        world.epoch = epoch;
        if (json_object_get(message, "first"))
            json_object_clear(world.mirror);
        json_array_foreach (json_object_get(message, "devices"), i, device)
            json_object_set(world.mirror, text_at(device, "name"), device);
        if (json_object_get(message, "ack") && !world.deaf)
            link_say(&world.controller,
                     json_of("{'op': 'ack', 'epoch': %lld}", epoch));
    }
}

bool link_take(struct link *link)
{
    for (int n = 0; n < NODES; n++)
        if (link == &world.nodes[n].link && world.nodes[n].paused)
            return false;
    g_autoptr(json_t) message = g_queue_pop_head(&link->from_broker);
    if (!message)
        return false;
    trace("from broker", message);
    if (link == &world.controller) {
        slurm_hear(message);
    } else if (link == &world.client) {
        json_decref(world.reply);
        world.reply = json_incref(message);
    } else {
        for (int n = 0; n < NODES; n++)
            if (link == &world.nodes[n].link)
                machine_obey(n, message);
    }
    return true;
}

void slurm_announce(json_t *run)
{
    json_object_set_new(world.runs, text_at(run, "run"), run);
    link_say(&world.controller, json_deep_copy(run));
}

static json_t *run_of(int job, const unsigned masks[NODES])
{
    json_t *run = json_of("{'op': 'run', 'run': 'r%d', 'job': %d, 'uid': %d,"
                          " 'epoch': %lld, 'demand': []}",
                          job, job, 100 + job, world.epoch);

    for (int n = 0; n < NODES; n++)
        FOR_SLOTS (slot, masks[n])
            json_array_append_new(json_object_get(run, "demand"),
                                  json_of("{'node': 'n%d', 'type': 'a100',"
                                          " 'fabric': 'ee', 'slots': [%d]}",
                                          n + 1, slot));
    return run;
}

void slurm_start(int job, unsigned n1, unsigned n2, unsigned n3)
{
    slurm_announce(run_of(job, (unsigned[]){n1, n2, n3}));
}

static json_t *of_job(const json_t *table, int job)
{
    g_autofree char *key = g_strdup_printf("%d", job);

    return json_object_get(table, key);
}

void slurm_wish(int job, json_t *wishes, int node, int count)
{
    g_autofree char *key = g_strdup_printf("%d", job);
    json_t *message = json_of(
        "{'op': 'ask', 'job': %d, 'serial': %d, 'demand': [{'node': 'n%d',"
        " 'type': 'a100', 'fabric': 'ee', 'count': %d}]}",
        job, ++world.serial, node + 1, count);

    json_object_set_new(message, "wishes", wishes);
    json_object_set(world.asks, key, message);
    link_say(&world.controller, message);
}

void slurm_ask(int job, const char *require, int node, int count)
{
    slurm_wish(job, json_pack("{s:s}", "gpu-require", require), node, count);
}

json_t *slurm_promise(int job)
{
    const json_t *offer = of_job(world.offers, job);

    return world.controller.peer &&
                   number_at(offer, "serial") ==
                       number_at(of_job(world.asks, job), "serial")
               ? json_object_get(offer, "devices")
               : nullptr;
}

void slurm_accept(int job, int node, unsigned slots)
{
    const json_t *asked = of_job(world.asks, job);
    unsigned masks[NODES] = {};

    REQUIRE(slurm_promise(job), "job %d has no promise", job);
    masks[node] = slots;
    json_t *run = run_of(job, masks);
    json_object_set(run, "wishes", json_object_get(asked, "wishes"));
    json_object_set(run, "offer", json_object_get(asked, "serial"));
    json_object_set(run, "devices", slurm_promise(job));
    slurm_announce(run);
}

void slurm_say(const char *op, int job)
{
    json_t *message = json_of("{'op': '%s', 'run': 'r%d'}", op, job);

    if (strcmp(op, "end") == 0)
        json_object_del(world.runs, text_at(message, "run"));
    link_say(&world.controller, message);
}

void slurm_connect(void)
{
    const char *name = nullptr;
    json_t *run = nullptr;

    link_open(&world.controller);
    json_object_clear(world.offers);
    link_say(&world.controller,
             json_of("{'op': 'hello', 'role': 'controller'}"));
    json_object_foreach (world.runs, name, run)
        link_say(&world.controller, json_deep_copy(run));
    link_say(&world.controller, json_of("{'op': 'synced'}"));
}

bool slurm_sees_usable(int unit)
{
    g_autofree char *name = g_strdup_printf("gpu%d", unit);

    return json_is_true(
        json_object_get(json_object_get(world.mirror, name), "usable"));
}

json_t *ask(json_t *request)
{
    link_open(&world.client);
    g_clear_pointer(&world.reply, json_decref);
    link_say(&world.client, request);
    world_run(0);
    for (int waited = 0; !world.reply; waited += 100) {
        REQUIRE(waited <= ATTACH_TIMEOUT, "a request was not answered");
        world_run(100);
    }
    return world.reply;
}

const char *listed(int unit, const char *key)
{
    const json_t *reply = ask(json_of("{'op': 'list', 'name': 'gpu%d'}", unit));

    return text_at(json_array_get(json_object_get(reply, "devices"), 0), key);
}

void world_settle(void)
{
    world.next = core_settle(world.core);
}

static bool let_all_happen(void)
{
    struct link *const links[] = {&world.nodes[0].link, &world.nodes[1].link,
                                  &world.nodes[2].link, &world.controller,
                                  &world.client};
    bool busy = false;

    world_settle();
    for (int i = 0; i < LENGTH(links); i++)
        while (link_take(links[i]) || link_deliver(links[i]))
            busy = true;
    for (guint i = world.calls->len; i-- > 0;) {
        struct call *call = world.calls->pdata[i];

        if (!call->answered &&
            (!world.fabric_stalled || call->request.verb == CORE_LIST))
            busy = call_advance(call) || busy;
    }
    for (int u = 0; u < world.unit_count; u++)
        busy = unit_arrive(u, false) || busy;
    return busy;
}

void world_wait(int64_t duration)
{
    world.now += duration;
    core_set_time(world.core, world.now);
    for (guint i = world.calls->len; i-- > 0;) {
        const struct call *call = world.calls->pdata[i];

        if (call->answered && call->bound <= world.now)
            g_ptr_array_remove_index(world.calls, i);
    }
    for (int u = 0; u < world.unit_count; u++)
        unit_arrive(u, false);
}

void world_run(int64_t duration)
{
    const int64_t end = world.now + duration;

    for (int turns = 0;; turns++) {
        REQUIRE(turns < 5000 + duration, "the broker does not come to rest");
        if (let_all_happen())
            continue;
        if (world.now >= end)
            return;
        world_wait(MIN(world.next, end) - world.now);
    }
}

static void stop_broker(void)
{
    if (!world.core)
        return;
    for (int n = 0; n < NODES; n++) {
        link_close(&world.nodes[n].link);
        world.nodes[n].fencing = false;
    }
    link_close(&world.controller);
    link_close(&world.client);
    for (guint i = world.calls->len; i-- > 0;)
        call_abandon(world.calls->pdata[i]);
    g_clear_pointer(&world.core, core_free);
}

void world_start_broker(void)
{
    static const struct core_effects effects = {save, make_call, send_message,
                                                drop, permits,   fence};
    const char *key = nullptr;
    json_t *row = nullptr;

    stop_broker();
    world.fuse = -1;
    world.core =
        core_new(world.conf, &effects, nullptr, ++world.term, world.now);
    for (enum store_table table = 0; table < STORE_TABLES; table++)
        json_object_foreach (world.disk[table], key, row)
            core_restore(world.core, table, row);
    world_settle();
}

void world_connect_all(void)
{
    for (int n = 0; n < NODES; n++)
        if (!world.nodes[n].link.peer && !world.nodes[n].off)
            machine_connect(n);
    if (!world.controller.peer)
        slurm_connect();
}

static struct conf *configure(const char *lines)
{
    g_autofree char *text = g_strdup_printf(
        "[broker]\nhost = ctl\nattach_timeout = %d\n"
        "fence_command = /fence\nfence_after = 1\n"
        "[hosts ee]\nn1 = h0\nn2 = h1\nn3 = h2\n"
        "[type a100]\npci_id = 10de:20b0\n[type h100]\npci_id = 10de:2330\n"
        "[fabric ee]\ndriver = expether\ntimeout = %d\n%s\n",
        ATTACH_TIMEOUT / 1000, CALL_TIMEOUT / 1000, lines);
    FILE *file = fmemopen(text, strlen(text), "r");
    struct err err;
    struct conf *conf = conf_read(file, "hotgres.conf", &err);

    fclose(file);
    REQUIRE(conf, "%s", err.text);
    return conf;
}

void world_create(int units, int limit, const char *lines)
{
    g_log_set_default_handler(log_nothing, nullptr);
    world = (struct world){
        .conf = configure(lines),
        .now = 1000000,
        .unit_count = units,
        .limit = limit,
        .calls = g_ptr_array_new_with_free_func(call_free),
        .runs = json_object(),
        .failures = json_object(),
        .mirror = json_object(),
        .drains = json_object(),
        .asks = json_object(),
        .offers = json_object(),
    };
    for (int i = 0; i < STORE_TABLES; i++)
        world.disk[i] = json_object();
    for (int n = 0; n < NODES; n++) {
        world.nodes[n].grants = json_object();
        world.nodes[n].denials = json_object();
    }
    for (int u = 0; u < UNITS_MAX; u++) {
        world.units[u] = (struct unit){
            .pci_id = A100, .wired = NOWHERE, .parent = NOWHERE, .user = 1};
        snprintf(world.units[u].uuid, sizeof(world.units[u].uuid), "GPU-%d", u);
    }
}

void world_destroy(void)
{
    json_t *const values[] = {world.runs,   world.failures, world.mirror,
                              world.drains, world.asks,     world.offers,
                              world.reply};

    stop_broker();
    for (int i = 0; i < LENGTH(values); i++)
        json_decref(values[i]);
    for (int i = 0; i < STORE_TABLES; i++)
        json_decref(world.disk[i]);
    for (int n = 0; n < NODES; n++) {
        json_decref(world.nodes[n].grants);
        json_decref(world.nodes[n].denials);
    }
    g_ptr_array_unref(world.calls);
    conf_free(world.conf);
}

void world_begin(void)
{
    world_start_broker();
    world_connect_all();
    world_run(0);
}

void begin(int units, int limit)
{
    world_create(units, limit, "");
    world_begin();
}

void run_job(int job, unsigned n1, unsigned n2, unsigned n3)
{
    slurm_start(job, n1, n2, n3);
    world_run(100);
}

void end_job(int job)
{
    slurm_say("end", job);
    world_run(100);
}
