/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Plays "SUBMIT DURATION NODES GPUS CPUS MIB" lines through Slurm, SPEED times
 * faster than they say, and prints "GPUS SUBMIT START END" in the trace's time.
 *
 * A job is an allocation that a thread waits for and holds. Slurm's limits are
 * whole minutes, so they are given uncompressed, and those of running jobs are
 * cut to what is left: backfill sees the future as the trace has it. */
#include <math.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "contrib/replay/request.h"

enum {
    TRIM_US = 500 * 1000
};

struct job {
    double submit, duration, start, end;
    struct shape shape;
    uint32_t id; /* while it runs */
    GThread *thread;
};

static GMutex lock;
static GPtrArray *running;
static int waiting;
static double speed;
static int64_t began;

static double now(void)
{
    return (double)(g_get_monotonic_time() - began) / 1e6 * speed;
}

static void sleep_until(double time)
{
    g_usleep((gulong)(MAX(time - now(), 0) / speed * 1e6));
}

/* With a minute to spare, so that Slurm never ends a job itself. */
static uint32_t minutes_for(double seconds)
{
    return (uint32_t)ceil(seconds / 60) + 1;
}

static void *play_job(void *data)
{
    struct job *job = data;
    struct request request;

    request_init(&request, &job->shape, minutes_for(job->duration));
    g_atomic_int_inc(&waiting);
    resource_allocation_response_msg_t *allocation =
        slurm_allocate_resources_blocking(&request.job, 0, NULL);
    if (!allocation) {
        slurm_perror("Slurm has refused a job");
        _Exit(1);
    }
    g_atomic_int_add(&waiting, -1);
    job->start = now();
    job->id = allocation->job_id;
    slurm_free_resource_allocation_response_msg(allocation);
    g_mutex_lock(&lock);
    g_ptr_array_add(running, job);
    g_mutex_unlock(&lock);
    sleep_until(job->start + job->duration);
    g_mutex_lock(&lock);
    g_ptr_array_remove_fast(running, job);
    g_mutex_unlock(&lock);
    job->end = now();
    if (slurm_complete_job(job->id, 0) != SLURM_SUCCESS) {
        slurm_perror("a job has ended early");
        _Exit(1);
    }
    return NULL;
}

/* A job may end meanwhile, so a refusal means nothing. */
static void trim_limit(void *data, void *unused G_GNUC_UNUSED)
{
    const struct job *job = data;
    const double held = now() - job->start;
    job_desc_msg_t change;

    slurm_init_job_desc_msg(&change);
    change.job_id = job->id;
    change.time_limit =
        minutes_for(MAX(job->duration - held, 0) + held / speed);
    slurm_update_job(&change);
}

static void *trim_limits(void *unused G_GNUC_UNUSED)
{
    for (;; g_usleep(TRIM_US)) {
        g_mutex_lock(&lock);
        g_autoptr(GPtrArray) jobs = g_ptr_array_copy(running, NULL, NULL);
        g_mutex_unlock(&lock);
        if (g_atomic_int_get(&waiting) > 0)
            g_ptr_array_foreach(jobs, trim_limit, NULL);
    }
    return NULL;
}

static GArray *read_jobs(void)
{
    GArray *jobs = g_array_new(FALSE, FALSE, sizeof(struct job));
    char line[256];

    while (fgets(line, sizeof(line), stdin)) {
        struct job job = {0};
        char *rest = line;

        job.submit = strtod(rest, &rest);
        job.duration = strtod(rest, &rest);
        job.shape.nodes = (int)strtol(rest, &rest, 10);
        job.shape.gpus = (int)strtol(rest, &rest, 10);
        job.shape.cpus = (int)strtol(rest, &rest, 10);
        job.shape.mib = (int)strtol(rest, &rest, 10);
        g_array_append_val(jobs, job);
    }
    return jobs;
}

int main(int argc, char **argv)
{
    struct rlimit files = {0};

    if (argc != 2 || (speed = strtod(argv[1], NULL)) <= 0) {
        fputs("usage: play SPEED\n", stderr);
        return 2;
    }
    const GArray *list = read_jobs();
    struct job *jobs = &g_array_index(list, struct job, 0);

    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    slurm_init(NULL);
    running = g_ptr_array_new();
    began = g_get_monotonic_time();
    g_thread_new("limits", trim_limits, NULL);
    for (struct job *job = jobs; job < jobs + list->len; job++) {
        sleep_until(job->submit);
        job->thread = g_thread_new("job", play_job, job);
    }
    for (struct job *job = jobs; job < jobs + list->len; job++) {
        g_thread_join(job->thread);
        printf("%d\t%.1f\t%.1f\t%.1f\n", job->shape.nodes * job->shape.gpus,
               job->submit, job->start, job->end);
    }
    return 0;
}
