/* SPDX-License-Identifier: GPL-2.0-or-later */
/* prep/hotgres. Slurm stops when a PrEp plugin is stale or missing, so this one
 * vouches for the plugins that Slurm would silently replace with stock ones.
 * It also lets a site's Prolog and Epilog see the job's real GPUs. */
#include "slurm_plugin/compat/slurm.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "common/paths.h"
#include "slurm_plugin/grant.h"

const char plugin_name[] = "hotgres PrEp plugin";
const char plugin_type[] = "prep/hotgres";

int init(void);
fini_result fini(void);
void prep_p_register_callbacks(prep_callbacks_t *callbacks);
int prep_p_prolog(job_env_t *job, slurm_cred_t *credential);
int prep_p_epilog(job_env_t *job, slurm_cred_t *credential);
int prep_p_prolog_slurmctld(job_record_t *job, bool *async);
int prep_p_epilog_slurmctld(job_record_t *job, bool *async);
void prep_p_required(prep_call_type_t type, bool *required);

/* The file that Slurm will load under a plugin's name: the caller's. */
static char *first_in_plugin_dir(const char *file)
{
    char *dirs = xstrdup(slurm_conf.plugindir);
    char *path = nullptr;
    char *rest = dirs;

    for (const char *dir; !path && (dir = strsep(&rest, ":"));) {
        path = xstrdup_printf("%s/%s", dir, file);
        if (access(path, F_OK) != 0)
            xfree(path);
    }
    xfree(dirs);
    return path;
}

static void vouch_for(const char *file, const char *our_symbol)
{
    char *path = first_in_plugin_dir(file);
    void *plugin = path ? dlopen(path, RTLD_LAZY) : nullptr;
    const uint32_t *version =
        plugin ? dlsym(plugin, "plugin_version") : nullptr;

    if (!version || !dlsym(plugin, our_symbol))
        fatal("hotgres: Slurm would not load our %s: PluginDir must begin "
              "with " PLUGIN_DIR,
              file);
    if (*version != SLURM_VERSION_NUMBER)
        fatal("hotgres: %s was built for another release of Slurm", path);
    dlclose(plugin);
    xfree(path);
}

static void vouch_for_gres(const char *name)
{
    char *file = xstrdup_printf("gres_%s.so", name);

    vouch_for(file, "hotgres_gres_node");
    xfree(file);
}

int init(void)
{
    if (running_in_slurmctld()) {
        if (xstrcasecmp(slurm_conf.select_type, "select/cons_tres") != 0)
            fatal("hotgres: slurm.conf needs SelectType=select/cons_tres");
        vouch_for("select_cons_tres.so", "hotgres_select");
    }
    if (running_in_slurmd())
        FOR_CLASSES (class)
            vouch_for_gres(class_names[class]);
    return SLURM_SUCCESS;
}

fini_result fini(void)
{
    return FINI_DONE;
}

static uint64_t job_gpus(const job_env_t *job)
{
    const char *list = getenvp(job->gres_job_env, "SLURM_JOB_GPUS");
    uint64_t gpus = 0;

    for (char *end = nullptr; list && *list; list = *end ? end + 1 : end) {
        const unsigned long index = strtoul(list, &end, 10);

        if (index < SLOT_MAX)
            gpus |= SLOT_BIT(index);
    }
    return gpus;
}

/* Outside a cgroup, a slot's number would name some other job's GPU. */
static void name_devices(job_env_t *job, uint64_t gpus, uint64_t slots,
                         const json_t *go)
{
    static const char *const lists[] = {"CUDA_VISIBLE_DEVICES",
                                        "ROCR_VISIBLE_DEVICES"};
    char *visible = nullptr;
    char *pooled = nullptr;

    for (int i = 0; i < SLOT_MAX; i++) {
        if ((gpus & ~slots) >> i & 1) {
            xstrfmtcat(visible, "%s%d", visible ? "," : "", i);
        } else if (go && (gpus >> i & 1)) {
            xstrfmtcat(visible, "%s%s", visible ? "," : "", grant_uuid(go, i));
            xstrfmtcat(pooled, "%s%s", pooled ? "," : "", grant_uuid(go, i));
        }
    }
    for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++)
        if (getenvp(job->gres_job_env, lists[i]))
            env_array_overwrite(&job->gres_job_env, lists[i],
                                visible ? visible : "");
    if (pooled)
        env_array_overwrite(&job->gres_job_env, "HOTGRES_GPUS", pooled);
    xfree(visible);
    xfree(pooled);
}

/* A pool fault is not the node's, so this never fails: the step's gate does. */
static int show_devices(job_env_t *job, bool starting)
{
    const struct gres_node *node = grant_node(DEVICE_GPU);
    const uint64_t gpus = job_gpus(job);
    struct err err;

    if (!node || !(gpus & node->slots))
        return SLURM_SUCCESS;
    const struct grant_request request = {
        .job = JOB_ENV_ID(job),
        .step = NO_VAL,
        .uid = job->uid,
        .slots = gpus & node->slots,
        .seconds = starting ? grant_patience(node) : 1,
    };
    json_t *go = grant_wait(node, &request, &err);
    if (!go)
        slurm_info("hotgres: job %u's %s runs without its pool GPUs: %s",
                   request.job, starting ? "prolog" : "epilog", err.text);
    name_devices(job, gpus, node->slots, go);
    json_decref(go);
    return SLURM_SUCCESS;
}

int prep_p_prolog(job_env_t *job, slurm_cred_t *)
{
    return SITE_HAS_PROLOG ? show_devices(job, true) : SLURM_SUCCESS;
}

int prep_p_epilog(job_env_t *job, slurm_cred_t *)
{
    return SITE_HAS_EPILOG ? show_devices(job, false) : SLURM_SUCCESS;
}

void prep_p_register_callbacks(prep_callbacks_t *)
{
}

int prep_p_prolog_slurmctld(job_record_t *, bool *async)
{
    *async = false;
    return SLURM_SUCCESS;
}

int prep_p_epilog_slurmctld(job_record_t *job, bool *async)
{
    return prep_p_prolog_slurmctld(job, async);
}

void prep_p_required(prep_call_type_t, bool *required)
{
    *required = false;
}
