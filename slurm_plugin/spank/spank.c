/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The gate: on a node with pool slots, a task runs only once its devices are
 * there and it is confined to them.
 *
 * The wait comes after the last task is forked, so that all of Slurm's launch
 * overlaps the attach, and the verdict reaches the tasks in shared memory. A
 * refusal is the task's, since an error in slurmstepd would drain the node.
 * The work gets a thread of slurmstepd where Slurm calls the fork hook in a
 * short-lived clone, and in the extern step, which must not wait at all. Other
 * steps have none, as each change of uid would wait for it. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <slurm/slurm.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/paths.h"
#include "slurm_plugin/grant.h"
#include "slurm_plugin/spank/confine.h"
#include "slurm_plugin/spank/requeue.h"
#include "slurm_plugin/spank/options.h"

SPANK_PLUGIN(hotgres, 1)

struct verdict {
    bool go;
    struct err cause;
    char answer[32 * 1024]; /* the agent's, as JSON */
    struct confine_task tasks[];
};

static struct gres_node *classes[DEVICE_CLASSES]; /* those with slots here */
static const struct gres_node *node; /* one of them, for the node's settings */
static struct verdict *verdict;      /* NULL on a node that needs no gate */
static struct grant_request request = {.hold = true};
static uint32_t task_count;
static sem_t forked, decided;
static bool working;

static bool is_extern(void)
{
    return request.step == SLURM_EXTERN_CONT;
}

static bool needs_thread(void)
{
    return is_extern() || node->cloned_hooks;
}

static bool let_go(struct err *err)
{
    json_t *go = nullptr;

    if (request.slots && !(go = grant_wait(node, &request, err)))
        return false;
    const size_t room = sizeof(verdict->answer) - 1;
    const bool ok = confine(verdict->tasks, task_count, go, err) &&
                    (!go || json_dumpb(go, verdict->answer, room, 0) <= room ||
                     err_set(err, "hotgres-agent's answer is too long"));
    json_decref(go);
    return ok;
}

/* Logins adopted into the extern step get no GPU until the job's are there. */
static void keep_extern(void)
{
    const struct confine_task closed = {.pid = verdict->tasks[0].pid};

    verdict->go = confine(&closed, 1, nullptr, &verdict->cause);
    sem_post(&decided);
    struct err err;
    if (verdict->go && request.slots && !let_go(&err))
        slurm_info("hotgres: job %u: %s", request.job, err.text);
}

static void wait_for(sem_t *event)
{
    while (sem_wait(event) != 0 && errno == EINTR)
        ;
}

static void *work(void *)
{
    wait_for(&forked);
    if (is_extern()) {
        keep_extern();
    } else {
        verdict->go = let_go(&verdict->cause);
        sem_post(&decided);
    }
    return nullptr;
}

static bool start_work(void)
{
    pthread_t thread;
    sigset_t all;
    sigset_t before;

    sem_init(&forked, 0, 0);
    sem_init(&decided, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool ok = pthread_create(&thread, nullptr, work, nullptr) == 0 &&
                    pthread_detach(thread) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return ok;
}

/* Whether Slurm runs its own gres/gpu in place of ours, on a pool node. */
static bool is_displaced(void)
{
    void *stock = dlopen(STOCK_DIR "/gres_gpu.so", RTLD_LAZY | RTLD_NOLOAD);

    if (stock)
        dlclose(stock);
    return stock && !grant_node(DEVICE_GPU) && access(SLOT_DIR, F_OK) == 0;
}

static void find_classes(void)
{
    FOR_CLASSES (class) {
        struct gres_node *found = grant_node(class);

        if (found && found->slots)
            node = classes[class] = found;
    }
}

static bool confined_to(uint64_t *slots)
{
    FOR_CLASSES (class) {
        uint64_t its = 0;

        if (classes[class] && !classes[class]->confined_to(&its))
            return false;
        *slots |= its;
    }
    return true;
}

int slurm_spank_init(spank_t spank, int, char **)
{
    options_register(spank);
    if (spank_context() != S_CTX_REMOTE)
        return ESPANK_SUCCESS;
    find_classes();
    if (!node && !is_displaced())
        return ESPANK_SUCCESS;
    spank_get_item(spank, S_JOB_ID, &request.job);
    spank_get_item(spank, S_JOB_STEPID, &request.step);
    spank_get_item(spank, S_JOB_UID, &request.uid);
    spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &task_count);
    if (is_extern())
        task_count = 1;
    verdict =
        mmap(nullptr, sizeof(*verdict) + task_count * sizeof(*verdict->tasks),
             PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (verdict == MAP_FAILED || (node && needs_thread() && !start_work())) {
        slurm_error("hotgres: no memory for the step's gate");
        verdict = nullptr;
        return -1;
    }
    working = node != nullptr;
    FOR_CLASSES (class)
        if (classes[class])
            classes[class]->gated = true;
    if (node)
        request.seconds = grant_patience(node);
    err_set(&verdict->cause, "%s",
            node ? "Slurm confines no devices here: see ConstrainDevices"
                 : "Slurm has not loaded " PLUGIN_DIR "/gres_gpu.so here: see "
                   "PluginDir, and slurmd's log");
    return ESPANK_SUCCESS;
}

int slurm_spank_init_post_opt(spank_t spank, int, char **)
{
    return options_submit(spank) ? ESPANK_SUCCESS : -1;
}

/* The extern step has no task but a sleeping child, in the step's cgroup. */
int slurm_spank_task_post_fork(spank_t spank, int, char **)
{
    struct confine_task task = {.pid = getpid()};
    int index = 0;

    if (!working)
        return ESPANK_SUCCESS;
    if (!is_extern()) {
        spank_get_item(spank, S_TASK_ID, &index);
        spank_get_item(spank, S_TASK_PID, &task.pid);
    }
    if (!confined_to(&task.slots))
        return ESPANK_SUCCESS;
    verdict->tasks[index] = task;
    request.slots |= task.slots;
    if ((uint32_t)index + 1 < task_count)
        return ESPANK_SUCCESS;
    if (!needs_thread()) {
        verdict->go = let_go(&verdict->cause);
        return ESPANK_SUCCESS;
    }
    sem_post(&forked);
    wait_for(&decided);
    if (verdict->go || !is_extern())
        return ESPANK_SUCCESS;
    slurm_error("hotgres: %s", verdict->cause.text);
    return -1;
}

static bool set_uuids(spank_t spank, const json_t *go, enum device_class class,
                      uint64_t slots)
{
    char *list = nullptr;
    size_t size = 0;
    FILE *stream = open_memstream(&list, &size);

    if (!stream)
        return false;
    FOR_SLOTS (slot, slots)
        fprintf(stream, ",%s", grant_uuid(go, slot));
    const bool ok =
        fclose(stream) == 0 && spank_setenv(spank, class_facts[class].variable,
                                            list + 1, 1) == ESPANK_SUCCESS;
    free(list);
    /* Slurm names a NIC after its file's number, and a slot's means nothing. */
    if (class == DEVICE_NIC)
        spank_unsetenv(spank, "OMPI_MCA_btl_openib_if_include");
    return ok;
}

static bool set_variables(spank_t spank, uint64_t slots)
{
    json_t *go = json_loads(verdict->answer, 0, nullptr);
    const char *name = nullptr;
    json_t *value = nullptr;
    bool ok = go != nullptr;

    FOR_CLASSES (class)
        if (classes[class] && (slots & classes[class]->slots))
            ok = ok &&
                 set_uuids(spank, go, class, slots & classes[class]->slots);
    json_object_foreach (json_object_get(go, "environment"), name, value)
        ok = ok && json_is_string(value) &&
             spank_setenv(spank, name, json_string_value(value), 1) ==
                 ESPANK_SUCCESS;
    json_decref(go);
    return ok;
}

int slurm_spank_task_init(spank_t spank, int, char **)
{
    int index = 0;

    /* A step inherits these from its batch script. */
    FOR_CLASSES (class)
        spank_unsetenv(spank, class_facts[class].variable);
    spank_unsetenv(spank, "HOTGRES_MAP");
    if (!verdict)
        return ESPANK_SUCCESS;
    spank_get_item(spank, S_TASK_ID, &index);
    const uint64_t slots = verdict->tasks[index].slots;
    if (verdict->go && (!slots || set_variables(spank, slots)))
        return ESPANK_SUCCESS;
    slurm_error("hotgres: %s",
                verdict->go ? "cannot set its variables" : verdict->cause.text);
    /* Slurm would run the task all the same if the plugin were `optional`. */
    _exit(1);
}

int slurm_spank_task_exit(spank_t spank, int, char **)
{
    int index = 0;

    if (!verdict || is_extern())
        return ESPANK_SUCCESS;
    spank_get_item(spank, S_TASK_ID, &index);
    if (verdict->tasks[index].slots)
        requeue_if_recalled(request.job);
    return ESPANK_SUCCESS;
}
