/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres-agent. The slot files come last, so a slurmd that has found them
 * finds the guard and the socket too. Stopping changes nothing on the node. */
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/door.h"
#include "agent/uevents.h"
#include "agent/uplink.h"
#include "common/paths.h"
#include "daemon/daemon.h"

#define LOCK_FILE RUN_DIR "/agent.lock"

struct parts {
    struct uevents *uevents;
    struct uplink *uplink;
    struct agent *agent;
    struct door *door;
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

static bool start(struct parts *parts, const struct conf *conf,
                  const char *name, struct err *err)
{
    static const struct agent_handlers handlers = {uplink_send, door_answer};
    const int node = conf_find_node(conf, name);

    if (node < 0)
        return err_set(err,
                       "%s: no [hosts] section has the node %s; -N gives "
                       "this node's name in Slurm",
                       conf->path, name);
    if (!be_the_only_agent(err))
        return false;
    parts->uevents = uevents_new(err);
    if (!parts->uevents)
        return false;
    parts->uplink = uplink_new(conf, conf->nodes[node].name);
    parts->agent = agent_new("", conf, &handlers, parts->uplink, err);
    if (!parts->agent)
        return false;
    parts->door = door_new(conf, parts->agent, err);
    if (!parts->door)
        return false;
    uevents_deliver(parts->uevents, agent_inventory(parts->agent));
    uplink_start(parts->uplink, parts->agent);
    return agent_make_slots("", err);
}

int main(int argc, char **argv)
{
    g_autofree char *node = NULL;
    const GOptionEntry entries[] = {
        {"node", 'N', 0, G_OPTION_ARG_STRING, &node,
         "This node's name in Slurm, if not the short host name", "NODE"},
        {0},
    };
    struct conf *conf = daemon_start(
        argc, argv, "Receives, guards and lets go of a node's pool devices.",
        entries);
    struct parts parts = {0};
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
    g_clear_pointer(&parts.door, door_free);
    g_clear_pointer(&parts.agent, agent_free);
    g_clear_pointer(&parts.uplink, uplink_free);
    g_clear_pointer(&parts.uevents, uevents_free);
    conf_free(conf);
    return service_end(started);
}
