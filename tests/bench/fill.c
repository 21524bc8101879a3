/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Asks for an allocation for each line "NODES GPUS CPUS MINUTES [NODELIST]",
 * without waiting for it, and faster than a process for each could. */
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "contrib/replay/request.h"

int main(void)
{
    char line[256];

    slurm_init(nullptr);
    while (fgets(line, sizeof(line), stdin)) {
        resource_allocation_response_msg_t *answer = nullptr;
        struct shape shape = {.mib = 1024};
        struct request request;
        char *rest = line;

        shape.nodes = (int)strtol(rest, &rest, 10);
        shape.gpus = (int)strtol(rest, &rest, 10);
        shape.cpus = (int)strtol(rest, &rest, 10);
        request_init(&request, &shape, strtoul(rest, &rest, 10));
        if (*g_strstrip(rest))
            request.job.req_nodes = rest;
        if (slurm_allocate_resources(&request.job, &answer) != SLURM_SUCCESS) {
            slurm_perror("fill");
            return 1;
        }
        slurm_free_resource_allocation_response_msg(answer);
    }
    return 0;
}
