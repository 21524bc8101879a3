/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs fence_command for a node: with no shell, with the node's name as its one
 * argument, and in a process group that is killed at fence_timeout, or when
 * the broker stops acting: the next one would not know of it. */
#include "broker/broker.h"

#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

struct attempt {
    struct broker *broker;
    const char *node;
    GPid pid;
    guint timer; /* 0 once it has run out */
    char *failure;
};

static gboolean report(void *data)
{
    struct attempt *attempt = data;

    core_fenced(broker_event(attempt->broker), attempt->node, attempt->failure);
    g_free(attempt->failure);
    g_free(attempt);
    return G_SOURCE_REMOVE;
}

static gboolean on_deadline(void *data)
{
    struct attempt *attempt = data;

    attempt->timer = 0;
    kill(-attempt->pid, SIGKILL);
    return G_SOURCE_REMOVE;
}

static void on_end(GPid, int status, void *data)
{
    struct attempt *attempt = data;
    g_autoptr(GError) error = nullptr;

    g_queue_remove(&attempt->broker->attempts, attempt);
    if (!attempt->timer)
        attempt->failure =
            g_strdup_printf("it did not end within %d s",
                            attempt->broker->conf->broker.fence_timeout);
    else if (!g_spawn_check_exit_status(status, &error))
        attempt->failure = g_strdup(error->message);
    g_clear_handle_id(&attempt->timer, g_source_remove);
    report(attempt);
}

static void lead_group(void *)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void fencer_start(void *data, const char *node)
{
    struct broker *broker = data;
    const struct conf_broker *conf = &broker->conf->broker;
    char *arguments[] = {conf->fence_command, (char *)node, nullptr};
    struct attempt *attempt = g_new0(struct attempt, 1);
    g_autoptr(GError) error = nullptr;

    attempt->broker = broker;
    attempt->node = node;
    tenure_confirm(broker);
    if (!g_spawn_async("/", arguments, nullptr, G_SPAWN_DO_NOT_REAP_CHILD,
                       lead_group, nullptr, &attempt->pid, &error)) {
        attempt->failure = g_strdup(error->message);
        g_idle_add(report, attempt);
        return;
    }
    attempt->timer =
        g_timeout_add(conf->fence_timeout * 1000, on_deadline, attempt);
    g_child_watch_add(attempt->pid, on_end, attempt);
    g_queue_push_tail(&broker->attempts, attempt);
}

void fencer_kill_all(const struct broker *broker)
{
    for (const GList *i = broker->attempts.head; i; i = i->next)
        kill(-((struct attempt *)i->data)->pid, SIGKILL);
}
