/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Preloaded into the slurmd of n1, this repeats its first registration under
 * the names n2 to n$NODES. slurmctld then knows each node's GPUs exactly as it
 * knows a real one's. */
#include "config.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/common/slurm_protocol_api.h"

int slurm_send_recv_controller_msg(slurm_msg_t *request, slurm_msg_t *response,
                                   slurmdb_cluster_rec_t *cluster)
{
    static atomic_bool repeated;
    typeof(&slurm_send_recv_controller_msg) send_one =
        dlsym(RTLD_NEXT, "slurm_send_recv_controller_msg");
    const char *nodes = getenv("NODES");
    const int rc = send_one(request, response, cluster);

    if (rc != SLURM_SUCCESS || !nodes ||
        request->msg_type != MESSAGE_NODE_REGISTRATION_STATUS ||
        atomic_exchange(&repeated, true))
        return rc;
    slurm_node_registration_status_msg_t status =
        *(slurm_node_registration_status_msg_t *)request->data;
    for (long node = 2; node <= strtol(nodes, nullptr, 10); node++) {
        slurm_msg_t copy;
        slurm_msg_t answer;
        char name[32];

        snprintf(name, sizeof(name), "n%ld", node);
        status.node_name = name;
        slurm_msg_t_init(&copy);
        slurm_msg_t_init(&answer);
        copy.msg_type = request->msg_type;
        copy.data = &status;
        if (send_one(&copy, &answer, cluster) == SLURM_SUCCESS)
            slurm_free_msg_data(answer.msg_type, answer.data);
    }
    return rc;
}
