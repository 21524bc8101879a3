/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The job's file in RECALL_DIR exists before any signal is sent. slurmstepd is
 * spared, finds that file when a task exits, and has the job requeued before it
 * reports the exit. */
#include "agent/recall.h"

#include <signal.h>

#include "agent/file.h"
#include "agent/job.h"
#include "common/net.h"
#include "common/paths.h"

enum {
    SWEEP_MS = 50 /* cgroup v1 tells of no exit, and a job may keep forking */
};

struct recall {
    struct recall_order order;
    GArray *steps;
    char *cgroup; /* NULL if no step runs */
    guint timer;
};

static char *marker(const char *root, json_int_t job)
{
    return g_strdup_printf("%s" RECALL_DIR "/%" JSON_INTEGER_FORMAT, root, job);
}

void recall_forget(const char *root, json_int_t job)
{
    g_autofree char *path = marker(root, job);

    unlink(path);
}

/* Root's helpers, such as the extern step's sleep, would take the job's logins
 * with them before the grace is over. */
static bool is_spared(const struct recall *recall, int pid, int signal)
{
    g_autofree char *status =
        file_read("%s/proc/%d/status", recall->order.root, pid);
    g_autofree char *command = file_field(status, "Name:");
    g_autofree char *uid = file_field(status, "Uid:");

    if (!command || !uid)
        return true;
    return strtoul(uid, nullptr, 10) == 0 &&
           (strcmp(command, "slurmstepd") == 0 ||
            (signal == SIGTERM && recall->order.uid != 0));
}

/* Returns whether any process is left. Signal 0 only looks. */
static bool send_all(const struct recall *recall, int signal)
{
    g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(int));
    bool any = false;

    if (recall->cgroup)
        job_processes(recall->cgroup, pids);
    for (guint i = 0; i < pids->len; i++) {
        const int pid = g_array_index(pids, int, i);

        if (job_has(recall->steps, pid))
            continue;
        any = true;
        if (!signal || is_spared(recall, pid, signal))
            continue;
        kill(pid, signal);
        kill(pid, SIGCONT);
    }
    if (any && signal)
        job_thaw(recall->order.root, recall->cgroup);
    return any;
}

static gboolean sweep(void *data)
{
    struct recall *recall = data;

    if (send_all(recall, net_now() >= recall->order.deadline ? SIGKILL : 0))
        return G_SOURCE_CONTINUE;
    recall->timer = 0;
    recall->order.done(recall->order.data);
    return G_SOURCE_REMOVE;
}

struct recall *recall_new(const struct recall_order *order)
{
    struct recall *recall = g_new0(struct recall, 1);
    g_autofree char *path = marker(order->root, order->job);
    struct err err;

    recall->order = *order;
    recall->steps = g_array_copy((GArray *)order->steps);
    for (guint i = 0; !recall->cgroup && i < order->steps->len; i++)
        recall->cgroup =
            job_cgroup(order->root, g_array_index(order->steps, int, i));
    if (!file_replace(path, "", FILE_PUBLIC, &err))
        g_warning("job %lld may end without being requeued: %s", order->job,
                  err.text);
    if (!order->warned)
        send_all(recall, SIGTERM);
    recall->timer = g_timeout_add(SWEEP_MS, sweep, recall);
    return recall;
}

void recall_free(struct recall *recall)
{
    g_clear_handle_id(&recall->timer, g_source_remove);
    g_array_unref(recall->steps);
    g_free(recall->cgroup);
    g_free(recall);
}
