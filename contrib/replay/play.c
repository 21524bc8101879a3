/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Plays "SUBMIT DURATION NODES GPUS CPUS MIB" lines through Slurm, at most
 * SPEED times faster than they say, and prints "GPUS SUBMIT START END" for
 * each.
 *
 * A job is an allocation. The trace's clock stands still while Slurm deals with
 * a submission or an end, so the machine's delays are not magnified with it.
 * Slurm's limits are whole minutes, so they are given uncompressed, and those
 * of running jobs are cut to what is left: backfill sees the trace's future. */
#include <errno.h>
#include <math.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "contrib/replay/request.h"

enum {
    TICK_US = 10 * 1000,
    POLL_US = 1000,
    PASS_US = 500 * 1000, /* the longest wait for the scheduler */
    TRIM_US = 500 * 1000,
    STALL_SECONDS = 60, /* of Slurm doing nothing, when it should */
};

/* libslurm has it, but slurm.h of 22.05 leaves it out. */
void slurm_free_stats_response_msg(stats_info_response_msg_t *stats);

struct job {
    double submit, duration, start;
    int64_t since, trimmed; /* by the real clock */
    struct shape shape;
    uint32_t id;
};

static GQueue future, pending, running;
static uint32_t started;
static double now; /* in the trace */

[[noreturn]] static void fail(const char *what)
{
    fprintf(stderr, "%s: %s\n", what, slurm_strerror(errno));
    exit(1);
}

static double seconds_since(int64_t time)
{
    return (double)(g_get_monotonic_time() - time) / G_USEC_PER_SEC;
}

static double end_of(const struct job *job)
{
    return job ? job->start + job->duration : INFINITY;
}

static int compare_ends(const void *a, const void *b, void *)
{
    return end_of(a) > end_of(b) ? 1 : -1;
}

/* With a minute to spare, so that Slurm never ends a job itself. */
static uint32_t minutes_for(double seconds)
{
    return (uint32_t)ceil(seconds / 60) + 1;
}

static void start(struct job *job)
{
    job->start = now;
    job->since = job->trimmed = g_get_monotonic_time();
    g_queue_insert_sorted(&running, job, compare_ends, nullptr);
    started++;
}

static void submit(struct job *job)
{
    resource_allocation_response_msg_t *answer = nullptr;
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

struct counts {
    uint32_t starts, passes;
};

static struct counts read_counts(void)
{
    stats_info_request_msg_t request = {.command_id = STAT_COMMAND_GET};
    stats_info_response_msg_t *stats = nullptr;

    if (slurm_get_statistics(&stats, &request) != SLURM_SUCCESS)
        fail("slurmctld does not answer");
    const struct counts counts = {stats->jobs_started,
                                  stats->schedule_cycle_counter};
    slurm_free_stats_response_msg(stats);
    return counts;
}

/* slurmctld's own notices can lag by a second. */
static void find_starts(void)
{
    const uint32_t starts = pending.head ? read_counts().starts : started;

    for (GList *i = pending.head, *next = nullptr; i && started != starts;
         i = next) {
        resource_allocation_response_msg_t *answer = nullptr;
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
}

static void trim_limit(void *data, void *)
{
    struct job *job = data;
    job_desc_msg_t change;

    if (g_get_monotonic_time() < job->trimmed + TRIM_US)
        return;
    job->trimmed = g_get_monotonic_time();
    slurm_init_job_desc_msg(&change);
    change.job_id = job->id;
    change.time_limit =
        minutes_for(end_of(job) - now + seconds_since(job->since));
    if (slurm_update_job(&change) != SLURM_SUCCESS)
        fail("a time limit cannot be cut");
}

static bool is_completing(const struct job *job)
{
    job_info_msg_t *info = nullptr;

    if (slurm_load_job(&info, job->id, 0) != SLURM_SUCCESS)
        fail("a job has vanished");
    const bool completing = info->job_array->job_state & JOB_COMPLETING;
    slurm_free_job_info_msg(info);
    return completing;
}

/* Returns once the job has left its nodes and the scheduler has seen that. */
static void finish(struct job *job)
{
    const uint32_t passes = pending.head ? read_counts().passes : 0;
    int64_t since = g_get_monotonic_time();

    if (slurm_complete_job(job->id, 0) != SLURM_SUCCESS)
        fail("a job has ended early");
    do {
        g_usleep(POLL_US + (g_get_monotonic_time() - since) / 4);
        errno = ETIMEDOUT;
        if (seconds_since(since) > STALL_SECONDS)
            fail("a job does not leave its nodes");
    } while (is_completing(job));
    since = g_get_monotonic_time();
    while (pending.head && read_counts().passes == passes &&
           g_get_monotonic_time() < since + PASS_US)
        g_usleep(POLL_US);
    printf("%d\t%.1f\t%.1f\t%.1f\n", job->shape.nodes * job->shape.gpus,
           job->submit, job->start, now);
    g_free(job);
}

/* Moves the clock to the next event and plays it, or else only up to `limit`.
 * False if no event is left. */
static bool advance(double limit)
{
    const struct job *next = g_queue_peek_head(&future);
    const double end = end_of(g_queue_peek_head(&running));
    const double event = next ? MIN(next->submit, end) : end;

    if (isfinite(event))
        now = MIN(event, limit);
    if (event > limit)
        g_usleep(TICK_US);
    else if (event == end)
        finish(g_queue_pop_head(&running));
    else
        submit(g_queue_pop_head(&future));
    return isfinite(event);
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
    const double speed = argc == 2 ? strtod(argv[1], nullptr) : 0;
    const int64_t began = g_get_monotonic_time();
    int64_t lively = began;

    if (speed <= 0) {
        fputs("usage: play SPEED\n", stderr);
        return 2;
    }
    read_jobs();
    slurm_init(nullptr);
    while (future.head || pending.head || running.head) {
        if (advance(seconds_since(began) * speed))
            lively = g_get_monotonic_time();
        errno = ETIMEDOUT;
        if (seconds_since(lively) > STALL_SECONDS)
            fail("Slurm starts no more jobs");
        find_starts();
        if (pending.head)
            g_queue_foreach(&running, trim_limit, nullptr);
    }
    return 0;
}
