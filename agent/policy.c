/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A loan begins only after all senses have been quiet for the whole settling
 * time, so input that flaps ends one loan at most. It ends at once for a login
 * or a failed sensor. Reasons are public, so they name no session or process.
 */
#include "agent/policy.h"

#include <stddef.h>

static const struct {
    const char *busy, *failed;
    int64_t patience;
} senses[POLICY_SENSES] = {
    [POLICY_LOGINS] = {"a login session is in use", "logind cannot be asked",
                       0},
    [POLICY_VRAM] = {"video memory is in use", "video memory cannot be read",
                     POLICY_PATIENCE},
    [POLICY_CPU] = {"the CPUs are in use", "CPU use cannot be read",
                    POLICY_PATIENCE},
};

static const char *objection(const struct policy *policy,
                             const struct policy_input *input)
{
    if (!input->allowed)
        return "lending is switched off";
    if (!input->in_hours)
        return "it is outside the hours of lending";
    for (int i = 0; i < POLICY_SENSES; i++) {
        if (input->readings[i] == POLICY_FAILED)
            return senses[i].failed;
        if (input->readings[i] == POLICY_BUSY &&
            (!policy->lent ||
             input->now - policy->busy_since[i] >= senses[i].patience))
            return senses[i].busy;
    }
    return nullptr;
}

void policy_decide(struct policy *policy, const struct policy_input *input)
{
    bool quiet = true;

    for (int i = 0; i < POLICY_SENSES; i++) {
        quiet = quiet && input->readings[i] == POLICY_QUIET;
        if (input->readings[i] != POLICY_BUSY)
            policy->busy_since[i] = 0;
        else if (!policy->busy_since[i])
            policy->busy_since[i] = input->now;
    }
    policy->reason = objection(policy, input);
    if (policy->reason || !quiet)
        policy->quiet_since = 0;
    else if (!policy->quiet_since)
        policy->quiet_since = input->now;
    if (!policy->reason && !policy->lent &&
        (!quiet || input->now - policy->quiet_since < input->settle))
        policy->reason = "it has not been idle for long enough";
    policy->lent = !policy->reason;
}
