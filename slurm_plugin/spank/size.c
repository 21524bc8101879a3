/* SPDX-License-Identifier: GPL-2.0-or-later */
/* SPANK shows a plugin none of Slurm's own options, but sbatch, srun and salloc
 * export them. Every count here is a lower bound, so a refusal that rests on
 * one is never wrong. */
#include "slurm_plugin/compat/slurm.h"

#include <dlfcn.h>
#include <string.h>

#include "src/common/slurm_opt.h"

#include "slurm_plugin/spank/size.h"

enum {
    COUNT_MAX = 1 << 15
};

struct sum {
    int count, entries;
    uint64_t classes;
    char type[64]; /* of the last entry; empty if it names none */
};

/* Takes words such as a100:2, 2 or a100. */
static void add_entry(struct sum *sum, char *words)
{
    long count = 1;

    sum->type[0] = '\0';
    for (char *word = nullptr; (word = strsep(&words, ":="));) {
        if (word[strspn(word, "0123456789")])
            snprintf(sum->type, sizeof(sum->type), "%s", word);
        else if (*word)
            count = strtol(word, nullptr, 10);
    }
    sum->count = (int)MIN(sum->count + MIN(count, COUNT_MAX), COUNT_MAX);
    sum->entries++;
}

/* An empty type stands for any. */
static bool is_pooled(const struct conf *conf, int class, const char *type)
{
    if (class < 0 || !conf)
        return class >= 0;
    if (*type)
        return conf_find_type_of(conf, class, type) >= 0;
    for (size_t i = 0; i < conf->type_count; i++)
        if ((int)conf->types[i].class == class)
            return true;
    return false;
}

/* Only entries that the pool could serve count. Those of --gres begin with
 * their class, and the others' are GPUs. */
static struct sum add_up(const struct conf *conf, const char *list, bool gres)
{
    struct sum sum = {};
    char *copy = list ? strdup(list) : nullptr;
    char *rest = copy;

    for (char *entry = nullptr; (entry = strsep(&rest, ","));) {
        struct sum more = sum;

        entry += gres && strncmp(entry, "gres", 4) == 0 && entry[4] ? 5 : 0;
        const int class = gres ? class_find(strsep(&entry, ":=")) : DEVICE_GPU;
        add_entry(&more, entry);
        if (!is_pooled(conf, class, more.type))
            continue;
        sum = more;
        sum.classes |= UINT64_C(1) << class;
    }
    free(copy);
    return sum;
}

static json_t *describe(const struct conf *conf, const slurm_opt_t *opt)
{
    const struct sum gres = add_up(conf, opt->gres, true);
    const struct sum node =
        gres.entries ? gres : add_up(conf, opt->gpus_per_node, false);
    const struct sum job = add_up(conf, opt->gpus, false);
    const struct sum task = add_up(conf, opt->gpus_per_task, false);
    const int nodes =
        opt->nodes_set ? MIN(MAX(opt->min_nodes, 1), COUNT_MAX) : 1;
    const int tasks = opt->ntasks_set ? MIN(opt->ntasks, COUNT_MAX) : 1;
    const bool fixed = opt->nodes_set
                           ? !opt->max_nodes || opt->max_nodes == opt->min_nodes
                           : tasks == 1 && !opt->nodelist && !job.entries;
    const int devices =
        MAX(MAX(node.count * nodes, job.count), task.count * tasks);
    const struct sum *only = node.entries ? &node : job.entries ? &job : &task;
    const bool single = node.entries + job.entries + task.entries == 1;
    const bool alone =
        only->entries == node.entries + job.entries + task.entries &&
        !opt->gpus_per_socket && opt->ntasks_per_gpu == (int)NO_VAL &&
        !(gres.entries && opt->gpus_per_node);

    return json_pack(
        "{s:s, s:i, s:i, s:i, s:b, s:s*}", "op", "possible", "nodes", nodes,
        "devices", devices, "node_devices",
        MAX(node.count, fixed ? (devices + nodes - 1) / nodes : task.count),
        "exact",
        alone && (devices > 0 || !only->entries) &&
            (job.entries || !only->entries ||
             (node.entries ? fixed : opt->ntasks_set)),
        "type", single && *only->type ? only->type : nullptr);
}

json_t *size_of_job(const struct conf *conf)
{
    const slurm_opt_t *opt = dlsym(RTLD_DEFAULT, "opt");

    if (opt && opt->srun_opt && opt->srun_opt->jobid != NO_VAL)
        return nullptr;
    json_t *request = opt ? describe(conf, opt) : nullptr;
    return request ? request : json_pack("{s:s}", "op", "possible");
}

const char *size_lead_class(const struct conf *conf)
{
    const slurm_opt_t *opt = dlsym(RTLD_DEFAULT, "opt");

    if (!opt)
        return nullptr;
    const bool gpus = opt->gpus || opt->gpus_per_node || opt->gpus_per_socket ||
                      opt->gpus_per_task || opt->ntasks_per_gpu != (int)NO_VAL;
    const uint64_t classes =
        add_up(conf, opt->gres, true).classes | (uint64_t)gpus << DEVICE_GPU;
    return __builtin_popcountll(classes) > 1
               ? class_names[__builtin_ctzll(classes)]
               : nullptr;
}
