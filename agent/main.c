/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres-agent. The slot files come last, so a slurmd that has found them
 * finds the guard and the socket too. Stopping changes nothing on the node. */
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/circuits/programmer.h"
#include "agent/door.h"
#include "agent/uevents.h"
#include "agent/uplink.h"
#include "common/paths.h"
#include "common/topo.h"
#include "common/wire.h"
#include "daemon/daemon.h"

#define LOCK_FILE RUN_DIR "/agent.lock"

/* On a switch there is only the uplink and the programmer. */
struct parts {
    const char *name;
    struct programmer *programmer;
    struct uevents *uevents;
    struct uplink *uplink;
    struct agent *agent;
    struct door *door, *owners_door;
};

/* The lock is held until the process ends, and no child inherits it. */
static bool be_the_only_agent(struct err *err)
{
    if (geteuid() != 0)
        return err_set(err, "must run as root");
    g_mkdir_with_parents(RUN_DIR, 0755);
    const int fd = open(LOCK_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return err_set(err, "open " LOCK_FILE ": %s", strerror(errno));
    return lockf(fd, F_TLOCK, 0) == 0 ||
           err_set(err, "another agent holds " LOCK_FILE);
}

/* Each running step takes a descriptor. */
static void raise_limits(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void greet(void *data)
{
    const struct parts *parts = data;

    if (parts->agent)
        agent_greet(parts->agent, parts->name);
    else
        uplink_send(parts->uplink,
                    json_pack("{s:s, s:s, s:s}", "op", "hello", "role",
                              "switch", "node", parts->name));
}

static bool obey(void *data, json_t *message, struct err *err)
{
    const struct parts *parts = data;
    const char *op = wire_op(message);

    if (strcmp(op, "circuits") == 0)
        return programmer_obey(parts->programmer, message, err);
    if (parts->agent)
        return agent_obey(parts->agent, message, err);
    return strcmp(op, "synced") == 0 ||
           err_set(err, "a switch takes no '%s'", op);
}

static bool start_node(struct parts *parts, const struct conf *conf,
                       struct err *err)
{
    static const struct agent_handlers handlers = {uplink_send, door_answer};

    parts->uevents = uevents_new(err);
    if (!parts->uevents)
        return false;
    parts->agent =
        agent_new("", conf, parts->name, &handlers, parts->uplink, err);
    if (!parts->agent)
        return false;
    parts->door = door_new(conf, parts->agent, nullptr, err);
    if (!parts->door)
        return false;
    const struct conf_lender *lender =
        conf->nodes[conf_find_node(conf, parts->name)].lender;
    if (lender && !(parts->owners_door =
                        door_new(conf, parts->agent, lender->owner, err)))
        return false;
    uevents_deliver(parts->uevents, agent_inventory(parts->agent));
    return agent_make_slots("", err);
}

static bool start(struct parts *parts, const struct conf *conf,
                  const char *name, struct err *err)
{
    static const struct uplink_handlers handlers = {greet, obey};
    const int found = topo_find(conf->topo, name);

    if (found < 0 || found >= conf->topo->first_enclosure)
        return err_set(err,
                       "%s: no [hosts] section has the node %s; -N gives "
                       "this node's name in Slurm, or a switch's",
                       conf->path, name);
    const struct topo_vertex *vertex = &conf->topo->vertices[found];
    const struct switch_driver *driver =
        vertex->kind == TOPO_NODE
            ? &node_driver
            : switch_driver_of(&conf->bridges[vertex->index]);
    if (!driver)
        return err_set(err, "%s: [switch %s] has no driver", conf->path, name);
    if (!be_the_only_agent(err))
        return false;
    parts->name = vertex->name;
    parts->uplink = uplink_new(conf, &handlers, parts);
    parts->programmer = programmer_new(driver, uplink_send, parts->uplink);
    if (vertex->kind == TOPO_NODE && !start_node(parts, conf, err))
        return false;
    uplink_start(parts->uplink);
    return true;
}

int main(int argc, char **argv)
{
    g_autofree char *node = nullptr;
    const GOptionEntry entries[] = {
        {"node", 'N', 0, G_OPTION_ARG_STRING, &node,
         "This node's or switch's name, if not the short host name", "NODE"},
        {},
    };
    struct conf *conf = daemon_start(
        argc, argv, "Receives, guards and lets go of a node's pool devices.",
        entries);
    struct parts parts = {};
    struct err err;

    if (!node)
        node = g_strndup(g_get_host_name(), strcspn(g_get_host_name(), "."));
    umask(022);
    raise_limits();
    const bool started = start(&parts, conf, node, &err);
    if (started)
        daemon_run();
    else
        fprintf(stderr, "%s: %s\n", g_get_prgname(), err.text);
    g_clear_pointer(&parts.owners_door, door_free);
    g_clear_pointer(&parts.door, door_free);
    g_clear_pointer(&parts.agent, agent_free);
    g_clear_pointer(&parts.programmer, programmer_free);
    g_clear_pointer(&parts.uplink, uplink_free);
    g_clear_pointer(&parts.uevents, uevents_free);
    conf_free(conf);
    return service_end(started);
}
