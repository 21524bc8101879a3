/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Gravity between all pairs of bodies, timed on 1, 2, 4, ... and all devices.
 * A device keeps every step, so that the CPU can check afterwards the very run
 * that was timed. */
#include <float.h>
#include <math.h>

#include "contrib/workload/workload.h"

enum {
    BODIES_MAX = 1 << 24,
    STEPS_MAX = 10000,
    GIVEN = 2,              /* times of a track that no step computes */
    CHECK_PAIRS = 20000000, /* that the CPU computes for a device and run */
    CHECK_LEAST = 16,       /* bodies of each step, whatever that costs */
};

constexpr float STEP = 0.05F;
constexpr float SOFTENING = 0.1F;
constexpr double TOLERANCE = 1e-3; /* of an acceleration, which is about 1 */

static const char kernels[] = {
#embed "nbody.cl"
    , 0};

static int bodies = 32768, steps = 10;

static const GOptionEntry options[] = {
    {"bodies", 0, 0, G_OPTION_ARG_INT, &bodies, "Bodies in a system (32768)",
     "N"},
    {"steps", 0, 0, G_OPTION_ARG_INT, &steps, "Steps of each run (10)", "N"},
    {},
};

struct body {
    cl_float at[3], mass;
};

struct run {
    struct team *team;
    size_t devices; /* that take part */
    bool coupled;
    struct body *track;
    cl_mem *tracks; /* of this rank's devices */
    double seconds, error;
};

/* The bodies that a device moves. */
struct part {
    cl_uint first, count;
};

static size_t bytes(size_t times)
{
    return times * bodies * sizeof(struct body);
}

static size_t stride(const struct run *run)
{
    return (bodies + run->devices - 1) / run->devices;
}

static struct part part_of(const struct run *run, size_t index)
{
    const size_t device = run->team->first + index;

    if (!run->coupled)
        return (struct part){0, device < run->devices ? bodies : 0};
    const size_t count = team_share(bodies, stride(run), device);
    return (struct part){count ? device * stride(run) : 0, count};
}

/* A cloud in the unit cube, with a mass of about 1. */
static void scatter(struct body *track, guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);

    for (int i = 0; i < bodies; i++) {
        track[i].mass = track[bodies + i].mass =
            (float)g_rand_double_range(random, 0.5, 1.5) / (float)bodies;
        for (int axis = 0; axis < 3; axis++) {
            track[i].at[axis] = (float)g_rand_double_range(random, -0.5, 0.5);
            track[bodies + i].at[axis] =
                track[i].at[axis] +
                STEP * (float)g_rand_double_range(random, -0.5, 0.5);
        }
    }
}

static guint32 seed_of(const struct run *run, size_t index)
{
    return run->coupled ? 0 : run->team->first + index;
}

static void advance(const struct run *run, cl_uint time)
{
    const cl_float step = STEP * STEP, softening = SOFTENING * SOFTENING;
    const cl_uint n = bodies;

    TEAM_EACH (run->team, i, accel) {
        const struct part part = part_of(run, i);

        accel_run(accel, "advance", part.count,
                  (struct accel_argument[]){ACCEL_ARGUMENT(run->tracks[i]),
                                            ACCEL_ARGUMENT(n),
                                            ACCEL_ARGUMENT(time),
                                            ACCEL_ARGUMENT(part.first),
                                            ACCEL_ARGUMENT(part.count),
                                            ACCEL_ARGUMENT(step),
                                            ACCEL_ARGUMENT(softening),
                                            {}});
    }
}

/* Gives each device the bodies that the others have moved. */
static bool exchange(const struct run *run, size_t time, GError **error)
{
    const size_t size = sizeof(struct body);
    struct body *now = run->track + time * bodies;

    TEAM_EACH (run->team, i, accel) {
        const struct part part = part_of(run, i);

        accel_read(accel, run->tracks[i], bytes(time) + part.first * size,
                   part.count * size, now + part.first);
    }
    if (!team_wait(run->team, error) ||
        !team_exchange(run->team, now, bytes(1), stride(run) * size, error))
        return false;
    TEAM_EACH (run->team, i, accel) {
        const struct part part = part_of(run, i);
        const size_t end = part.first + part.count;

        if (part.count == 0)
            continue;
        accel_write(accel, run->tracks[i], bytes(time), part.first * size, now);
        accel_write(accel, run->tracks[i], bytes(time) + end * size,
                    (bodies - end) * size, now + end);
    }
    return true;
}

/* The reference: how far a body's next position is from where double precision
 * puts it, as a share of the pull on it, beyond the rounding of a float. */
static double deviation(const struct body *now, size_t i)
{
    const struct body *before = now - bodies + i, *after = now + bodies + i;
    const double step = (double)STEP * STEP;
    double pull[3] = {}, miss = fabs(after->mass / now[i].mass - 1.0);

    for (int j = 0; j < bodies; j++) {
        double way[3], squared = (double)SOFTENING * SOFTENING;

        for (int axis = 0; axis < 3; axis++) {
            way[axis] = (double)now[j].at[axis] - now[i].at[axis];
            squared += way[axis] * way[axis];
        }
        const double force = now[j].mass / (squared * sqrt(squared));
        for (int axis = 0; axis < 3; axis++)
            pull[axis] += way[axis] * force;
    }
    for (int axis = 0; axis < 3; axis++) {
        const double expected =
            2.0 * now[i].at[axis] - before->at[axis] + pull[axis] * step;
        const double rounding = 4 * FLT_EPSILON * fabs(expected);

        miss += fabs(after->at[axis] - expected) /
                (step * (1 + fabs(pull[axis])) + rounding / TOLERANCE);
    }
    return miss;
}

/* Checks every step of all the device's bodies, or of a large system's every
 * so many, which are others at each step. */
static bool check(struct run *run, size_t index, GError **error)
{
    struct accel *accel = run->team->own->pdata[index];
    const struct part part = part_of(run, index);
    const size_t most = MAX(CHECK_PAIRS / bodies / steps, CHECK_LEAST);
    const size_t gap = (part.count + most - 1) / most;

    if (part.count == 0)
        return true;
    scatter(run->track, seed_of(run, index));
    /* A coupled system is checked against what its bodies' movers sent. */
    if (!run->coupled || run->devices == 1)
        accel_read(accel, run->tracks[index], bytes(GIVEN), bytes(steps),
                   run->track + (size_t)GIVEN * bodies);
    if (!accel_wait(accel, error))
        return false;
    for (size_t time = 1; time <= (size_t)steps; time++)
        for (size_t i = time % gap; i < part.count; i += gap) {
            const double miss =
                deviation(run->track + time * bodies, part.first + i);

            if (!(miss <= TOLERANCE))
                return accel_fail(error,
                                  "device %zu disagrees with the CPU by %.2g "
                                  "on body %zu in step %zu",
                                  run->team->first + index, miss,
                                  part.first + i, time);
            run->error = MAX(run->error, miss);
        }
    return true;
}

static bool simulate(struct run *run, GError **error)
{
    /* A first launch may compile. No earlier result may pass for this run's. */
    advance(run, 1);
    TEAM_EACH (run->team, i, accel) {
        accel_fill(accel, run->tracks[i], bytes(GIVEN + steps), 0);
        scatter(run->track, seed_of(run, i));
        accel_write(accel, run->tracks[i], 0, bytes(GIVEN), run->track);
        accel_wait(accel, nullptr);
    }
    if (!team_meet(run->team, error))
        return false;
    const double began = accel_clock();
    for (int time = 1; time <= steps; time++) {
        advance(run, time);
        if (run->coupled && run->devices > 1 && !exchange(run, time + 1, error))
            return false;
    }
    if (!team_meet(run->team, error))
        return false;
    run->seconds = accel_clock() - began;
    for (size_t i = 0; i < run->team->own->len; i++)
        if (!check(run, i, error))
            return false;
    return true;
}

/* Independent systems grow with the devices, and a coupled one is divided. */
static bool scale_up(struct run *run, json_t *rows, GError **error)
{
    double alone = 0;

    for (run->devices = 1; simulate(run, error);
         run->devices = MIN(2 * run->devices, run->team->total)) {
        const double systems = run->coupled ? 1 : (double)run->devices;
        const double rate = systems * bodies * bodies * steps / run->seconds;

        alone = run->devices == 1 ? rate : alone;
        json_array_append_new(
            rows, json_pack("{ss sI sf sf sf}", "systems",
                            run->coupled ? "coupled" : "independent", "devices",
                            (json_int_t)run->devices, "seconds", run->seconds,
                            "pairs_per_s", rate, "speedup", rate / alone));
        if (run->devices >= run->team->total)
            return true;
    }
    return false;
}

static bool run_nbody(struct team *team, json_t *report, GError **error)
{
    struct run run = {.team = team,
                      .track = g_malloc0(bytes(GIVEN + steps)),
                      .tracks = g_new0(cl_mem, team->own->len)};
    json_t *rows = json_array();

    TEAM_EACH (team, i, accel)
        run.tracks[i] = accel_buffer(accel, bytes(GIVEN + steps), nullptr);
    bool ok = scale_up(&run, rows, error);
    run.coupled = true;
    ok = ok && scale_up(&run, rows, error) && team_meet(team, error);
    json_object_update_new(report, json_pack("{si si so sf}", "bodies", bodies,
                                             "steps", steps, "runs", rows,
                                             "deviation", run.error));
    g_free(run.track);
    g_free(run.tracks);
    return ok;
}

static bool plan_nbody(size_t *most, GError **error)
{
    if (bodies < 2 || bodies > BODIES_MAX || steps < 1 || steps > STEPS_MAX)
        return accel_fail(error, "--bodies takes 2 to %d, and --steps 1 to %d",
                          BODIES_MAX, STEPS_MAX);
    *most = bytes(1);
    return team_afford((double)bytes(GIVEN + steps), error);
}

const struct workload nbody_workload = {
    .name = "nbody",
    .summary = "Time gravity between bodies on 1 to all of the job's devices",
    .options = options,
    .kernels = kernels,
    .plan = plan_nbody,
    .run = run_nbody,
};
