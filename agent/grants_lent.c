/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A grant that has been recalled serves no step again, and is kept until it is
 * revoked, so that a broker that was away learns of it. */
#include "agent/grant.h"
#include "agent/job.h"
#include "agent/recall.h"
#include "common/net.h"

/* A slurmstepd that cannot reach slurmctld may stay for long. */
static void on_recalled(void *data)
{
    struct grant *grant = data;

    g_ptr_array_set_size(grant->steps, 0);
    grant_close_devices(grant, true);
    inventory_touch(grant->grants->inventory);
}

void grant_start_recall(struct grant *grant, bool warned)
{
    g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(int));

    for (guint i = 0; i < grant->steps->len; i++)
        g_array_append_val(pids, ((struct step *)grant->steps->pdata[i])->pid);
    grant->recall = recall_new(&(const struct recall_order){
        grant->grants->inventory->root, grant->job, grant->uid, pids,
        grant->deadline, warned, on_recalled, grant});
}

void grants_recall(struct grants *grants, const char *run, const char *reason,
                   int grace)
{
    struct grant *grant = grant_find(grants, run);

    if (!grant || grant->recall || grant->stage == STAGE_CLOSED)
        return;
    grant->deadline = net_now() + grace * INT64_C(1000);
    grant_start_recall(grant, false);
    json_object_set_new(grant->message, "recalled", json_string(reason));
    g_message("job %" JSON_INTEGER_FORMAT " is signalled: %s", grant->job,
              reason);
    inventory_touch(grants->inventory);
}

bool grants_obey_recall(struct grants *grants, json_t *message, struct err *err)
{
    const char *run = nullptr;
    const char *reason = nullptr;
    int grace = 0;

    if (json_unpack(message, "{s:s, s:s, s:i}", "run", &run, "reason", &reason,
                    "grace", &grace) != 0)
        return err_set(err, "recall: run, reason or grace is missing");
    grants_recall(grants, run, reason, grace);
    return true;
}

char *grants_cgroup(const struct grants *grants, const char *run)
{
    const struct grant *grant = grant_find(grants, run);

    if (!grant || grant->steps->len == 0)
        return nullptr;
    return job_cgroup(grants->inventory->root,
                      ((const struct step *)grant->steps->pdata[0])->pid);
}
