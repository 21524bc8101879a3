/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Confinement by cgroup v2: one device filter on the step's cgroup, where Slurm
 * attaches none. With BPF_F_ALLOW_MULTI it runs besides Slurm's filters below,
 * which override only each other. Slurm's filter on a task's cgroup admits no
 * second one, so ours tells the tasks apart by cgroup id. */
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "slurm_plugin/spank/confine.h"

enum {
    RESULT = BPF_REG_0,
    CONTEXT = BPF_REG_1,
    SCRATCH = BPF_REG_2,
    MAJOR = BPF_REG_6,
    MINOR = BPF_REG_7,
    TASK_SLOTS = BPF_REG_8,

    FIXED_LENGTH = 16,
    TASK_LENGTH = 6,
    RULE_LENGTH = 10,
};

struct program {
    struct bpf_insn *code;
    int length;
};

static void emit(struct program *p, int code, int dst, int src, int offset,
                 uint32_t value)
{
    p->code[p->length++] = (struct bpf_insn){.code = (uint8_t)code,
                                             .dst_reg = dst,
                                             .src_reg = src,
                                             .off = (int16_t)offset,
                                             .imm = (int32_t)value};
}

static void emit_set(struct program *p, int reg, uint64_t value)
{
    emit(p, BPF_LD | BPF_DW, reg, 0, 0, (uint32_t)value); /* mode BPF_IMM */
    emit(p, 0, 0, 0, 0, (uint32_t)(value >> 32));
}

static void emit_return(struct program *p, bool allow)
{
    emit(p, BPF_ALU64 | BPF_MOV | BPF_K, RESULT, 0, 0, allow);
    emit(p, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

/* Points a jump that was emitted earlier at the next instruction. */
static void land(struct program *p, int jump)
{
    p->code[jump].off = (int16_t)(p->length - jump - 1);
}

static void emit_prologue(struct program *p)
{
    const int load = BPF_LDX | BPF_W | BPF_MEM;

    emit(p, load, MAJOR, CONTEXT, offsetof(struct bpf_cgroup_dev_ctx, major),
         0);
    emit(p, load, MINOR, CONTEXT, offsetof(struct bpf_cgroup_dev_ctx, minor),
         0);
    emit(p, load, SCRATCH, CONTEXT,
         offsetof(struct bpf_cgroup_dev_ctx, access_type), 0);
    emit(p, BPF_JMP | BPF_JSET | BPF_K, SCRATCH, 0, 2, BPF_DEVCG_DEV_CHAR);
    emit_return(p, true);
}

/* Leaves in TASK_SLOTS the slots of the task that opens the device. */
static bool emit_tasks(struct program *p, const struct confinement *c,
                       struct err *err)
{
    emit(p, BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_get_current_cgroup_id);
    const int first = p->length;
    for (size_t i = 0; i < c->task_count; i++) {
        char dir[PATH_MAX];
        struct stat status;
        bool unified = false;

        if (c->tasks[i].slots == c->slots)
            continue;
        if (!cgroup_of("", c->tasks[i].pid, dir, &unified, err))
            return false;
        if (stat(dir, &status) != 0)
            return err_set(err, "%s: %s", dir, strerror(errno));
        emit_set(p, TASK_SLOTS, c->tasks[i].slots);
        emit_set(p, SCRATCH, status.st_ino); /* a cgroup's id */
        emit(p, BPF_JMP | BPF_JNE | BPF_X, RESULT, SCRATCH, 1, 0);
        emit(p, BPF_JMP | BPF_JA, 0, 0, 0, 0);
    }
    const int last = p->length;
    emit_set(p, TASK_SLOTS, c->slots);
    for (int task = first; task < last; task += TASK_LENGTH)
        land(p, task + TASK_LENGTH - 1);
    return true;
}

static void emit_rule(struct program *p, const struct confine_rule *rule)
{
    const int first = p->length;

    emit(p, BPF_JMP | BPF_JNE | BPF_K, MAJOR, 0, 0, rule->major);
    emit(p, BPF_JMP | BPF_JLT | BPF_K, MINOR, 0, 0, rule->first);
    emit(p, BPF_JMP | BPF_JGT | BPF_K, MINOR, 0, 0, rule->last);
    if (rule->slots) {
        emit_set(p, SCRATCH, rule->slots);
        emit(p, BPF_JMP | BPF_JSET | BPF_X, SCRATCH, TASK_SLOTS, 2, 0);
        emit_return(p, false);
    }
    emit_return(p, rule->exempt || rule->slots);
    for (int jump = first; jump < first + 3; jump++)
        land(p, jump);
}

static int bpf(enum bpf_cmd command, const union bpf_attr *attributes)
{
    return (int)syscall(SYS_bpf, command, attributes, sizeof(*attributes));
}

static int attachment(enum bpf_cmd command, int cgroup, int filter)
{
    union bpf_attr attributes;

    memset(&attributes, 0, sizeof(attributes));
    attributes.target_fd = (uint32_t)cgroup;
    attributes.attach_bpf_fd = (uint32_t)filter;
    attributes.attach_type = BPF_CGROUP_DEVICE;
    attributes.attach_flags =
        command == BPF_PROG_ATTACH ? BPF_F_ALLOW_MULTI : 0;
    return bpf(command, &attributes);
}

/* The new filter is in force before the last one goes. */
static bool install(const struct program *p, const char *dir, struct err *err)
{
    static int installed = -1;
    union bpf_attr attributes;

    memset(&attributes, 0, sizeof(attributes));
    attributes.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    attributes.insns = (uintptr_t)p->code;
    attributes.insn_cnt = (uint32_t)p->length;
    attributes.license = (uintptr_t)"GPL";
    memcpy(attributes.prog_name, "hotgres", sizeof("hotgres"));
    const int filter = bpf(BPF_PROG_LOAD, &attributes);
    if (filter < 0)
        return err_set(err, "load a device filter: %s", strerror(errno));
    const int cgroup = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const bool ok =
        (cgroup >= 0 && attachment(BPF_PROG_ATTACH, cgroup, filter) == 0 &&
         (installed < 0 ||
          attachment(BPF_PROG_DETACH, cgroup, installed) == 0)) ||
        err_set(err, "attach a device filter to %s: %s", dir, strerror(errno));
    if (cgroup >= 0)
        close(cgroup);
    if (installed >= 0)
        close(installed);
    installed = filter;
    return ok;
}

bool confine_v2(const struct confinement *c, struct err *err)
{
    const size_t length = FIXED_LENGTH + TASK_LENGTH * c->task_count +
                          RULE_LENGTH * c->rule_count;

    if (length > INT16_MAX)
        return err_set(err, "%zu tasks are too many", c->task_count);
    struct program p = {.code = calloc(length, sizeof(*p.code))};
    if (!p.code)
        return err_set(err, "out of memory");
    emit_prologue(&p);
    bool ok = emit_tasks(&p, c, err);
    for (size_t i = 0; i < c->rule_count; i++)
        emit_rule(&p, &c->rules[i]);
    emit_return(&p, true);
    ok = ok && install(&p, c->step_dir, err);
    free(p.code);
    return ok;
}
