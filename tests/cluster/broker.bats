#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: sanitize
#
# The broker among real daemons: its restarts, a host's limit, and a fabric that
# misbehaves.

load helpers

# small_lab [OPTION...]: it soon gives up on a call to the fabric.
small_lab() {
    lab_up --nodes 2 --pool a100:2 --hotgres-conf 'fabric ee.timeout=2' "$@"
}

# For a test that waits for a job's time to run out.
impatient_lab() {
    small_lab --hotgres-conf broker.attach_timeout=8
}

states() {
    devices '[.devices[].state] | join(" ")'
}

fabric_is() {
    as alice hotgres info --json | jq -e ".fabrics[0] | $1"
}

# gpus_of SRUN-OPTION...: how many GPUs such a job can open.
gpus_of() {
    as alice srun "$@" gpus-open | wc -l
}

# A job that lasts until the file "go" exists, and then looks at its GPUs again.
submit_lasting() {
    submit alice "$@" --wrap \
        'gpus-open >before; until [ -e go ]; do sleep 0.1; done; srun gpus-open'
}

assert_pool_is_whole() {
    lab fault clear
    assert_equal "$(gpus_of -w n1 --gres=gpu:2)" 2
    assert_no_violation
    assert_no_drained_node
}

@test "jobs and leases outlive the broker, and a restart of slurmctld without it" {
    lab_up --nodes 2 --pool a100:2
    local home=$HOTGRES_LAB/home/alice job waiting late leases
    job=$(submit_lasting -w n1 --gres=gpu:2)
    wait_for test -s "$home/before"
    waiting=$(submit bob -w n2 --gres=gpu:2 --wrap gpus-open)
    leases=$(devices '[.devices[] | [.name, .uuid, .state, .host, .slot, .jobs]]')

    lab kill broker
    restart_slurmctld
    late=$(submit bob --gres=gpu:1 --wrap gpus-open)
    as alice srun true
    assert_equal "$(job_state "$job") $(job_state "$waiting")" 'RUNNING PENDING'
    lab start broker
    wait_for prints "$leases" \
        devices '[.devices[] | [.name, .uuid, .state, .host, .slot, .jobs]]'
    assert_equal "$(fabric '[.attaches, .detaches]')" '[2,0]'

    wait_registered n1
    touch "$home/go"
    wait_job "$job" COMPLETED
    assert_equal "$(job_output alice "$job")" "$(cat "$home/before")"
    wait_job "$waiting" COMPLETED
    wait_job "$late" COMPLETED
    assert_equal "$(job_output bob "$waiting" | sort)" "$(sort "$home/before")"
    assert_no_violation
}

@test "a job that ends while the broker is down frees its GPUs for the next at once" {
    lab_up --nodes 2 --pool a100:2 --slurm-conf SchedulerType=sched/builtin \
        --slurm-conf SchedulerParameters=sched_interval=600,batch_sched_delay=0
    local job waiting
    job=$(submit_lasting -w n1 --gres=gpu:2)
    wait_for test -s "$HOTGRES_LAB/home/alice/before"
    waiting=$(submit bob -w n2 --gres=gpu:2 --wrap gpus-open)
    lab kill broker
    touch "$HOTGRES_LAB/home/alice/go"
    wait_job "$job" COMPLETED
    lab start broker
    wait_job "$waiting" COMPLETED
    assert_equal "$(job_output bob "$waiting" | wc -l)" 2
    assert_no_violation
}

@test "a broker killed in the middle of an attach finishes it" {
    lab_up --nodes 1 --pool a100:2
    local job
    lab fault slow call=attach
    job=$(submit alice --gres=gpu:2 --wrap gpus-open)
    wait_for log_has fabric 'fault slow strikes'
    lab kill broker
    lab fault clear
    lab start broker
    wait_job "$job" COMPLETED
    assert_equal "$(job_output alice "$job" | wc -l)" 2
    assert_no_violation
}

@test "a second broker is kept out of the store" {
    lab_up --nodes 1
    run -1 on ctl /usr/sbin/hotgres-broker
    assert_contains "$output" 'is in use by another broker'
}

@test "one host takes 16 devices, and is never sent a 17th" {
    lab_up --nodes 1 --slots 17 --pool a100:17,h100:1
    assert_equal "$(gpus_of --gres=gpu:a100:16)" 16
    run ! as alice srun --immediate=2 --gres=gpu:a100:17 true
    assert_equal "$(gpus_of --gres=gpu:a100:15,gpu:h100:1)" 16
    assert_equal "$(fabric '[.attaches, .detaches]')" '[17,1]'
    assert_no_violation
}

@test "a stalled attach on one of two nodes rolls both back and requeues the job (S6)" {
    impatient_lab
    local job
    lab fault stall call=attach host=n2
    job=$(submit alice -N2 --gres=gpu:1 --wrap 'touch ran')
    wait_for log_has fabric 'fault stall strikes'
    as root scontrol update PartitionName=main State=DOWN
    wait_for prints 1 job_field "$job" RestartCnt
    log_has broker "job $job: no a100 for n2 within 8 s"
    wait_for prints 'free free' states
    assert_equal "$(fabric '[.devices[].host]')" '[null,null]'
    [[ ! -e $HOTGRES_LAB/home/alice/ran ]]
    lab fault clear
    as root scontrol update PartitionName=main State=UP
    wait_job "$job" COMPLETED
    assert_pool_is_whole
}

@test "a device that the host never sees starts no job, and is rolled back (H1)" {
    impatient_lab
    lab fault unseen
    run ! as alice srun -w n1 --gres=gpu:2 touch ran
    assert_contains "$output" 'the host never saw it'
    [[ ! -e $HOTGRES_LAB/home/alice/ran ]]
    wait_for prints 'free free' states
    assert_equal "$(wired_to n1)" ''

    lab fault clear
    lab fault unseen device=gpu0
    assert_equal "$(gpus_of -w n1 --gres=gpu:1)" 1
    wait_for prints gpu1 wired_to n1
    assert_pool_is_whole
}

@test "empty replies, missing fields and a repeated detach leave the right state (H7)" {
    lab_up --nodes 2 --pool a100:2
    local kind node=n2
    assert_equal "$(gpus_of -w n1 --gres=gpu:2)" 2
    for kind in empty missing-fields nonsense no-reply; do
        lab fault "$kind" call=detach times=1
        lab fault "$kind" call=attach times=1
        assert_equal "$(gpus_of -w $node --gres=gpu:2)" 2
        log_has fabric "fault $kind strikes"
        wait_for prints "[\"warm $node\"]" \
            devices '[.devices[] | "\(.state) \(.host)"] | unique'
        [[ $node == n1 ]] && node=n2 || node=n1
    done

    lab fault slow call=detach device=gpu0
    as carol hotgres move gpu0 n2 &
    wait_for log_has fabric 'fault slow strikes'
    lab fault move gpu0 pool
    lab fault clear
    wait $!
    assert_equal "$(wired_to n2)" gpu0
    assert_pool_is_whole
}

@test "a detach that lands late is not overtaken by the next attach" {
    lab_up --nodes 2 --pool a100:2
    assert_equal "$(gpus_of -w n1 --gres=gpu:2)" 2
    lab fault late call=detach ms=1000 times=2
    assert_equal "$(gpus_of -w n2 --gres=gpu:2)" 2
    assert_equal "$(fabric '[.attaches, .detaches]')" '[4,2]'
    assert_pool_is_whole
}

@test "a fabric that is down, mute or talking nonsense is named, and costs no GPU" {
    small_lab
    local job kind
    lab kill fabric
    wait_for fabric_is '.up == false and (.reason | test("onnect"))'
    job=$(submit alice --gres=gpu:2 --wrap gpus-open)
    as alice srun true
    assert_equal "$(job_state "$job")" PENDING
    lab start fabric
    wait_job "$job" COMPLETED
    wait_for prints 'warm warm' states

    for kind in stall error nonsense empty missing-fields huge; do
        lab fault "$kind" call=read
        wait_for fabric_is '.up == false and .reason != null'
        assert_equal "$kind: $(states)" "$kind: warm warm"
        lab fault clear
        wait_for fabric_is .up
    done
    assert_pool_is_whole
}

@test "a fabric that fails every attach ends srun with its cause, and blames no device" {
    impatient_lab
    lab fault error call=attach status=400
    run ! as alice srun --gres=gpu:2 true
    assert_contains "$output" 'within 8 s'
    assert_contains "$output" 400
    wait_for prints 'free free' states
    assert_pool_is_whole
}

@test "a device moved by hand is followed, and its job requeued" {
    small_lab
    local job
    job=$(submit_lasting -w n1 --gres=gpu:1)
    wait_for test -s "$HOTGRES_LAB/home/alice/before"
    lab fault move gpu0 n2
    wait_for prints 1 job_field "$job" RestartCnt
    as alice scancel "$job"
    wait_for prints 'warm n2' devices '.devices[0] | "\(.state) \(.host)"'
    assert_pool_is_whole
}
