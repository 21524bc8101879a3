/* SPDX-License-Identifier: GPL-2.0-or-later */
/* All that a restart needs is saved in /run before a step is let go, so the
 * agent may be killed at any moment. */
#include "agent/agent.h"

#include "agent/eject.h"
#include "agent/file.h"
#include "agent/grants.h"
#include "agent/lender.h"
#include "common/paths.h"
#include "daemon/channel.h"

struct waiter {
    void *step;
    json_t *message, *answer;
    int pid;
};

struct agent {
    const struct agent_handlers *handlers;
    void *data;
    char *boot, *state_path;
    char *saved; /* the text that is in the file */
    struct inventory *inventory;
    struct grants *grants;
    struct lender *lender; /* NULL on most nodes */
    GPtrArray *waiters;
    json_int_t survey; /* the serial of one that awaits its answer, or 0 */
};

static bool save(struct agent *agent, struct err *err)
{
    g_autoptr(json_t) state = json_pack(
        "{s:s, s:o, s:o, s:o}", "boot", agent->boot, "lent",
        lender_save(agent->lender), "inventory",
        inventory_save(agent->inventory), "grants", grants_save(agent->grants));
    g_autofree char *text = json_dumps(state, JSON_COMPACT);

    if (!text)
        return err_set(err, "save the state: out of memory");
    if (g_strcmp0(text, agent->saved) == 0)
        return true;
    if (!file_replace(agent->state_path, text, FILE_PRIVATE, err))
        return false;
    g_free(agent->saved);
    agent->saved = g_steal_pointer(&text);
    return true;
}

static void free_waiter(void *data)
{
    struct waiter *waiter = data;

    json_decref(waiter->message);
    g_free(waiter);
}

static void serve_steps(struct agent *agent)
{
    struct err err;

    for (guint i = 0; i < agent->waiters->len; i++) {
        struct waiter *waiter = agent->waiters->pdata[i];

        waiter->answer =
            grants_answer(agent->grants, waiter->message, waiter->pid);
    }
    const bool saved = save(agent, &err);
    if (!saved)
        g_warning("%s", err.text);
    for (guint i = agent->waiters->len; i-- > 0;) {
        struct waiter *waiter = agent->waiters->pdata[i];

        if (!waiter->answer)
            continue;
        if (!saved) {
            json_decref(waiter->answer);
            waiter->answer =
                json_pack("{s:s, s:s}", "op", "error", "message", err.text);
        }
        agent->handlers->to_step(waiter->step, waiter->answer);
        g_ptr_array_remove_index(agent->waiters, i);
    }
}

void agent_add_step(struct agent *agent, void *step, json_t *message, int pid)
{
    const struct waiter waiter = {step, json_incref(message), nullptr, pid};

    g_ptr_array_add(agent->waiters, g_memdup2(&waiter, sizeof(waiter)));
    serve_steps(agent);
}

void agent_drop_step(struct agent *agent, const void *step)
{
    for (guint i = agent->waiters->len; i-- > 0;)
        if (((struct waiter *)agent->waiters->pdata[i])->step == step)
            g_ptr_array_remove_index(agent->waiters, i);
}

static bool send_to_broker(void *data, json_t *message)
{
    const struct agent *agent = data;

    return agent->handlers->to_broker(agent->data, message);
}

/* It reads the bus itself, as the events of an arrival may still be queued. */
static void answer_survey(struct agent *agent)
{
    struct inventory *inventory = agent->inventory;

    if (!agent->survey || inventory->rescan || inventory->rescan_wanted)
        return;
    inventory_refresh(inventory);
    inventory_report_all(inventory);
    send_to_broker(agent, json_pack("{s:s, s:I}", "op", "surveyed", "serial",
                                    agent->survey));
    agent->survey = 0;
}

static void on_pass(void *data)
{
    struct agent *agent = data;

    answer_survey(agent);
    if (agent->lender)
        lender_advance(agent->lender);
    grants_advance(agent->grants);
    serve_steps(agent);
}

void agent_greet(struct agent *agent, const char *node)
{
    send_to_broker(agent,
                   json_pack("{s:s, s:s, s:s, s:s}", "op", "hello", "role",
                             "agent", "node", node, "boot", agent->boot));
    inventory_report_all(agent->inventory);
    grants_report_all(agent->grants);
    if (agent->lender)
        send_to_broker(agent, lender_describe(agent->lender));
    send_to_broker(agent, json_pack("{s:s}", "op", "synced"));
}

json_t *agent_consent(struct agent *agent, const json_t *message)
{
    if (!agent->lender)
        return json_pack("{s:s, s:b, s:b, s:s}", "op", "lending", "lent", false,
                         "asked", true, "problem",
                         "that node's hotgres.conf has no such [lender]");
    return lender_consent(agent->lender,
                          json_is_true(json_object_get(message, "allow")));
}

static bool obey_for_device(struct agent *agent, const char *op,
                            json_t *message, struct err *err)
{
    const char *address = nullptr;
    const char *name = nullptr;
    const bool claim = strcmp(op, "claim") == 0;

    if (json_unpack(message, claim ? "{s:s, s:s}" : "{s:s}", "address",
                    &address, "name", &name) != 0)
        return err_set(err, "%s: a field is missing", op);
    struct device *device = inventory_find(agent->inventory, address);
    if (!device && strcmp(op, "eject") == 0)
        send_to_broker(agent, json_pack("{s:s, s:s, s:b}", "op", "gone",
                                        "address", address, "ejected", true));
    if (!device)
        return true;
    if (claim)
        device_claim(device, name);
    else if (strcmp(op, "clear") == 0)
        device_clear(device);
    else
        eject_order(device);
    return true;
}

bool agent_obey(struct agent *agent, json_t *message, struct err *err)
{
    static const char *const for_device[] = {"claim", "clear", "eject",
                                             nullptr};
    const char *op = wire_op(message);

    /* The pass saves, and answers the steps. */
    inventory_touch(agent->inventory);
    if (g_strv_contains(for_device, op))
        return obey_for_device(agent, op, message, err);
    if (strcmp(op, "grant") == 0)
        return grants_grant(agent->grants, message, err);
    if (strcmp(op, "deny") == 0)
        return grants_deny(agent->grants, message, err);
    if (strcmp(op, "revoke") == 0)
        return grants_revoke(agent->grants, message, err);
    if (strcmp(op, "recall") == 0)
        return grants_obey_recall(agent->grants, message, err);
    if (strcmp(op, "consent") == 0)
        send_to_broker(agent, agent_consent(agent, message));
    else if (strcmp(op, "rescan") == 0)
        eject_order_rescan(agent->inventory);
    else if (strcmp(op, "survey") == 0)
        agent->survey = json_integer_value(json_object_get(message, "serial"));
    else if (strcmp(op, "synced") == 0)
        grants_synced(agent->grants);
    else
        return err_set(err, "an agent takes no '%s'", op);
    return true;
}

static bool start(struct agent *agent, const char *root,
                  const struct conf *conf, const char *node, struct err *err)
{
    static const struct inventory_handlers handlers = {send_to_broker, on_pass};
    g_autoptr(json_t) state = file_load_json(agent->state_path);

    if (!agent->boot)
        return err_set(err, "the kernel's boot id cannot be read");
    if (g_strcmp0(json_string_value(json_object_get(state, "boot")),
                  agent->boot) != 0)
        json_object_clear(state);
    agent->lender =
        lender_new(root, conf, node, json_object_get(state, "lent"));
    agent->inventory = inventory_new(root, conf, lender_home(agent->lender),
                                     json_object_get(state, "inventory"),
                                     &handlers, agent, err);
    if (!agent->inventory)
        return false;
    agent->grants =
        grants_new(agent->inventory, json_object_get(state, "grants"));
    if (agent->lender)
        lender_start(agent->lender, agent->inventory, agent->grants);
    return save(agent, err);
}

struct agent *agent_new(const char *root, const struct conf *conf,
                        const char *node, const struct agent_handlers *handlers,
                        void *data, struct err *err)
{
    struct agent *agent = g_new(struct agent, 1);

    *agent = (struct agent){
        .handlers = handlers,
        .data = data,
        .boot = file_read("%s/proc/sys/kernel/random/boot_id", root),
        .state_path = g_strconcat(root, RUN_DIR "/agent.json", nullptr),
        .waiters = g_ptr_array_new_with_free_func(free_waiter),
    };
    if (start(agent, root, conf, node, err))
        return agent;
    agent_free(agent);
    return nullptr;
}

void agent_free(struct agent *agent)
{
    g_clear_pointer(&agent->grants, grants_free);
    g_clear_pointer(&agent->inventory, inventory_free);
    g_clear_pointer(&agent->lender, lender_free);
    g_ptr_array_unref(agent->waiters);
    g_free(agent->boot);
    g_free(agent->state_path);
    g_free(agent->saved);
    g_free(agent);
}

struct inventory *agent_inventory(const struct agent *agent)
{
    return agent->inventory;
}

bool agent_make_slots(const char *root, struct err *err)
{
    for (int i = 0; i < SLOT_MAX; i++) {
        /* Slurm denies these numbers to jobs, so they must be no device's:
         * Linux keeps major 60 for local use. */
        struct devnode node = {.number = makedev(60, i)};

        g_snprintf(node.path, sizeof(node.path), SLOT_PREFIX "%d", i);
        if (!devnode_make(root, &node, 0, err))
            return false;
    }
    return true;
}
