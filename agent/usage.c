/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The cost grows with the borrowing jobs' processes, not with the node's. */
#include "agent/usage.h"

#include "agent/file.h"
#include "agent/job.h"
#include "agent/vendor.h"

static int64_t microseconds(int64_t ticks)
{
    return ticks * G_USEC_PER_SEC / sysconf(_SC_CLK_TCK);
}

/* Adds up `count` numbers. Returns -1 if there are fewer. */
static int64_t sum_of(const char *text, int count)
{
    int64_t sum = 0;

    for (char *end = nullptr; count > 0; count--, text = end) {
        sum += strtoll(text, &end, 10);
        if (end == text)
            return -1;
    }
    return sum;
}

/* Its own and its dead children's, in fields 14 to 17. The second may hold
 * spaces. */
static int64_t process_time(const char *root, int pid)
{
    g_autofree char *text = file_read("%s/proc/%d/stat", root, pid);
    const char *at = text ? strrchr(text, ')') : nullptr;

    for (int field = 2; at && field < 14; field++)
        at = strchr(at + 1, ' ');
    const int64_t ticks = at ? sum_of(at, 4) : 0;
    return microseconds(MAX(ticks, 0));
}

/* cgroup v2 counts for the job. Under v1, which as Slurm sets it up need not,
 * a step takes its time with it when it ends, so its end changes the shape. */
static void add_job(struct usage *sample, const char *root, const char *cgroup,
                    GArray *pids)
{
    g_autofree char *text = file_read("%s/cpu.stat", cgroup);
    g_autofree char *used = file_field(text, "usage_usec");
    const guint first = pids->len;
    const unsigned shape = job_processes(cgroup, pids);

    sample->shape += used ? g_str_hash(cgroup) : shape;
    if (used)
        sample->jobs += strtoll(used, nullptr, 10);
    for (guint i = first; !used && i < pids->len; i++)
        sample->jobs += process_time(root, g_array_index(pids, int, i));
}

/* User, nice and system time. Interrupts may well be the job's. */
static json_t *measure_cpu(struct usage *last, struct usage *sample,
                           const char *root)
{
    g_autofree char *text = file_read("%s/proc/stat", root);
    g_autofree char *line = file_field(text, "cpu ");
    const int64_t ticks = line ? sum_of(line, 3) : -1;
    const struct usage before = *last;
    int cpus = 0;

    for (const char *at = text; at && (at = strstr(at, "\ncpu")); at++)
        cpus++;
    *last = (struct usage){};
    if (ticks < 0 || cpus == 0)
        return json_string("/proc/stat gives no CPU times");
    sample->busy = microseconds(ticks);
    *last = *sample;
    if (!before.time || before.time >= sample->time ||
        before.shape != sample->shape || before.jobs > sample->jobs)
        return json_null();
    const int64_t others =
        (sample->busy - before.busy) - (sample->jobs - before.jobs);
    return json_real((double)MAX(others, 0) / 10 /
                     (double)(sample->time - before.time) / cpus);
}

static json_t *measure_vram(const char *root, json_t *addresses,
                            const GArray *pids)
{
    uint64_t most = 0;
    json_t *address = nullptr;
    size_t i = 0;

    json_array_foreach (addresses, i, address) {
        const char *text = json_string_value(address);
        const struct pci pci = pci_at(root, text ? text : "");
        const struct vendor *vendor = vendor_find(pci_id(&pci));
        uint64_t used = 0;
        struct err err;

        if (!(vendor->memory_used
                  ? vendor->memory_used(&pci, pids, &used, &err)
                  : err_set(&err, "it is neither NVIDIA's nor AMD's")))
            return json_sprintf("%s: %s", pci.address, err.text);
        most = MAX(most, used);
    }
    return json_integer((json_int_t)(most >> 20));
}

json_t *usage_measure(struct usage *last, const char *root, json_t *question,
                      int64_t now)
{
    g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(int));
    struct usage sample = {.time = now};
    const char *cgroup = nullptr;
    json_t *unused = nullptr;

    json_object_foreach (json_object_get(question, "jobs"), cgroup, unused)
        add_job(&sample, root, cgroup, pids);
    json_t *cpu = measure_cpu(last, &sample, root);
    return json_pack(
        "{s:o, s:o}", "cpu", cpu, "vram",
        measure_vram(root, json_object_get(question, "devices"), pids));
}
