/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Plays "SUBMIT DURATION NODES GPUS CPUS MIB" lines through Slurm, SPEED times
 * faster than they say, and prints "GPUS SUBMIT START END" in the trace's time.
 *
 * A job is an allocation. Its start is polled for, since slurmctld's notices
 * can lag by a second, which is many minutes of a trace. Slurm's limits are
 * whole minutes, so they are given uncompressed, and those of running jobs are
 * cut to what is left: backfill sees the future as the trace has it. */
#include <errno.h>
#include <math.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "contrib/replay/request.h"

enum {
    TICK_US = 10 * 1000,
    TRIM_US = 500 * 1000,
    STALL_SECONDS = 60, /* with jobs waiting and none running */
};

/* libslurm has it, but slurm.h of 22.05 leaves it out. */
void slurm_free_stats_response_msg(stats_info_response_msg_t *stats);

struct job {
    double submit, duration, start;
    int64_t trimmed;
    struct shape shape;
    uint32_t id;
};

static GQueue future, pending, running;
static uint32_t started;
static double speed;
static int64_t began;

static G_GNUC_NORETURN void fail(const char *what)
{
    fprintf(stderr, "%s: %s\n", what, slurm_strerror(errno));
    exit(1);
}

static double now(void)
{
    return (double)(g_get_monotonic_time() - began) / 1e6 * speed;
}

/* With a minute to spare, so that Slurm never ends a job itself. */
static uint32_t minutes_for(double seconds)
{
    return (uint32_t)ceil(seconds / 60) + 1;
}

static void start(struct job *job)
{
    job->start = now();
    job->trimmed = g_get_monotonic_time();
    g_queue_push_tail(&running, job);
    started++;
}

static void submit(struct job *job)
{
    resource_allocation_response_msg_t *answer = NULL;
    struct request request;

    request_init(&request, &job->shape, minutes_for(job->duration));
    if (slurm_allocate_resources(&request.job, &answer) != SLURM_SUCCESS)
        fail("Slurm has refused a job");
    job->id = answer->job_id;
    if (answer->node_list && *answer->node_list)
        start(job);
    else
        g_queue_push_tail(&pending, job);
    slurm_free_resource_allocation_response_msg(answer);
}

/* Slurm's count of starts says when to stop looking. */
static void find_starts(void)
{
    stats_info_request_msg_t request = {.command_id = STAT_COMMAND_GET};
    stats_info_response_msg_t *stats = NULL;

    if (slurm_get_statistics(&stats, &request) != SLURM_SUCCESS)
        fail("slurmctld does not answer");
    for (GList *i = pending.head, *next = NULL;
         i && started != stats->jobs_started; i = next) {
        resource_allocation_response_msg_t *answer = NULL;
        struct job *job = i->data;

        next = i->next;
        if (slurm_allocation_lookup(job->id, &answer) == SLURM_SUCCESS) {
            slurm_free_resource_allocation_response_msg(answer);
            g_queue_delete_link(&pending, i);
            start(job);
        } else if (errno != ESLURM_JOB_PENDING) {
            fail("a job has left the queue");
        }
    }
    slurm_free_stats_response_msg(stats);
}

static void trim_limit(struct job *job)
{
    const double held = now() - job->start;
    job_desc_msg_t change;

    job->trimmed = g_get_monotonic_time();
    slurm_init_job_desc_msg(&change);
    change.job_id = job->id;
    change.time_limit =
        minutes_for(MAX(job->duration - held, 0) + held / speed);
    if (slurm_update_job(&change) != SLURM_SUCCESS)
        fail("a time limit cannot be cut");
}

static void tend_running(void)
{
    for (GList *i = running.head, *next = NULL; i; i = next) {
        struct job *job = i->data;

        next = i->next;
        if (now() < job->start + job->duration) {
            if (pending.head && g_get_monotonic_time() > job->trimmed + TRIM_US)
                trim_limit(job);
            continue;
        }
        printf("%d\t%.1f\t%.1f\t%.1f\n", job->shape.nodes * job->shape.gpus,
               job->submit, job->start, now());
        if (slurm_complete_job(job->id, 0) != SLURM_SUCCESS)
            fail("a job has ended early");
        g_queue_delete_link(&running, i);
        g_free(job);
    }
}

static void read_jobs(void)
{
    char line[256];

    while (fgets(line, sizeof(line), stdin)) {
        struct job *job = g_new0(struct job, 1);
        char *rest = line;

        job->submit = strtod(rest, &rest);
        job->duration = strtod(rest, &rest);
        job->shape.nodes = (int)strtol(rest, &rest, 10);
        job->shape.gpus = (int)strtol(rest, &rest, 10);
        job->shape.cpus = (int)strtol(rest, &rest, 10);
        job->shape.mib = (int)strtol(rest, &rest, 10);
        g_queue_push_tail(&future, job);
    }
}

int main(int argc, char **argv)
{
    double lively = 0;

    if (argc != 2 || (speed = strtod(argv[1], NULL)) <= 0) {
        fputs("usage: play SPEED\n", stderr);
        return 2;
    }
    read_jobs();
    slurm_init(NULL);
    began = g_get_monotonic_time();
    for (; future.head || pending.head || running.head; g_usleep(TICK_US)) {
        tend_running();
        while (future.head &&
               ((struct job *)future.head->data)->submit <= now())
            submit(g_queue_pop_head(&future));
        if (pending.head)
            find_starts();
        if (running.head || !pending.head)
            lively = now();
        if (now() - lively > STALL_SECONDS * speed) {
            fputs("Slurm starts no more jobs\n", stderr);
            return 1;
        }
    }
    return 0;
}
