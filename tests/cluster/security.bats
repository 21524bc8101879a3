#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: sanitize
#
# What ordinary users cannot do or see, and what a broker cannot do to
# slurmctld. protocol.bats tries roles and replays.

load helpers
load guards

setup_file() {
    guards_up
}

jobs_seen_by() {
    as "$1" hotgres list --json | jq -c '[.devices[].jobs[]]'
}

set_private_data() {
    sed -i '/^PrivateData=/d' "$HOTGRES_LAB/etc/slurm/slurm.conf"
    [[ ! $1 ]] || echo "PrivateData=$1" >>"$HOTGRES_LAB/etc/slurm/slurm.conf"
    as root scontrol reconfigure
}

# A manager that lists 8000 GPUs, over TLS with a certificate of its own making.
start_manager() {
    mkdir -p "$1/devices"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
        -subj /CN=localhost -keyout "$1/key" -out "$1/certificate" 2>&1
    jq -cn '{devices: [range(8000) | {id: "0xd\(.)", status: "eeio",
        group_id: 4093, pcie_vendor_id: 4318, pcie_device_id: 8368}]}' \
        >"$1/devices/detail"
    echo 'open-sesame-4711' >"$1/password"
    chown -R --reference="$1" "$1"
    start_as_bob manager openssl s_server -quiet -WWW -accept 127.0.0.1:8443 \
        -cert certificate -key key
    wait_for as bob curl --silent --noproxy '*' --cacert certificate \
        --output /dev/null https://localhost:8443/certificate
}

# start_as_bob NAME COMMAND...: sets PID.
start_as_bob() {
    # shellcheck disable=SC2016 # for the inner shell
    as bob setsid --fork sh -c 'echo $$; exec "$@"' sh "${@:2}" </dev/null \
        >"$HOTGRES_LAB/log/$1.log" 2>&1
    wait_for log_has "$1" '^[0-9]+$'
    PID=$(head -n 1 "$HOTGRES_LAB/log/$1.log")
    echo "ctl $PID" >>"$BATS_TEST_TMPDIR/rogues"
}

# start_own_broker PORT HOST LINE: one of bob's, for that manager.
start_own_broker() {
    as bob mkdir "state$1"
    printf '%s\n' '[broker]' 'host = localhost' "port = $1" 'user = bob' \
        "state_dir = /home/bob/state$1" '[type a100]' 'pci_id = 10de:20b0' \
        '[fabric ee]' 'driver = expether' "url = https://$2:8443" 'user = admin' \
        'password_file = /home/bob/password' "$3" | as bob tee "$1.conf" >/dev/null
    start_as_bob "broker$1" hotgres-broker --verbose -f "$1.conf"
}

own_fabric_says() {
    assert_contains "$(as bob env HOTGRES_CONF="$1.conf" hotgres info --json |
        tee -a "$HOTGRES_LAB/log/answers.log" |
        jq -r '.fabrics[0] | "\(.up) \(.reason)"')" "$2"
}

# withstands SIGN MANNER [FILE]: slurmctld serves while a stand-in has the
# broker's account and port, and the stand-in comes to log the sign.
withstands() {
    rogue stand-in hotgres ctl listen 6830 4 "${@:2}"
    wait_for log_has stand-in '^greeted'
    COMMAND_TIMEOUT=30 as alice srun true
    wait_for log_has stand-in "^$1"
    stop_rogues
}

@test "the broker has no privilege, and users reach neither its store nor an agent" {
    run -0 on ctl cat "/proc/$(lab pid broker)/status"
    assert_contains "$output" $'Uid:\t'"$(as hotgres id -u)"
    assert_contains "$output" $'CapPrm:\t0000000000000000'
    run -0 on ctl find /var/lib/hotgres -type f -printf '%m\n'
    assert_equal "$(sort -u <<<"$output")" 600
    run -7 as alice --on n1 curl --silent --verbose \
        --unix-socket /run/hotgres/agent.sock http://localhost/
    assert_contains "$output" 'Permission denied'
}

@test "other users' jobs follow PrivateData, and are private until Slurm has said" {
    local job
    job=$(submit alice --gres=gpu:1 --wrap 'sleep 300')
    # The broker stores a lease once it has granted it.
    wait_for prints "[$job]" devices '[.devices[] | select(.state == "busy").jobs[]]'
    prints "[$job]" jobs_seen_by bob

    lab pause slurmctld
    lab kill broker
    lab start broker
    wait_for prints "[$job]" jobs_seen_by alice
    run -0 jobs_seen_by bob
    lab resume slurmctld
    assert_equal "$output" '[]'
    wait_for prints "[$job]" jobs_seen_by bob

    set_private_data jobs
    wait_for prints '[]' jobs_seen_by bob
    prints '' as bob squeue --noheader
    for user in alice carol slurm root; do
        prints "[$job]" jobs_seen_by $user
    done
    set_private_data ''
    wait_for prints "[$job]" jobs_seen_by bob
    as root scancel "$job"
}

@test "TLS is verified, the password never shows, and unread answers are limited" {
    local secret
    start_manager "$HOTGRES_LAB/home/bob"
    start_own_broker 7001 localhost ''
    start_own_broker 7002 127.0.0.1 'ca_file = /home/bob/certificate'
    start_own_broker 7003 localhost 'ca_file = /home/bob/certificate'
    wait_for own_fabric_says 7001 'self-signed certificate'
    wait_for own_fabric_says 7002 'does not match target host'
    wait_for own_fabric_says 7003 'true null'
    on ctl cat "/proc/$PID/"{cmdline,environ} >>"$HOTGRES_LAB/log/answers.log"
    for secret in open-sesame "$(printf admin:open-sesame | base64 | cut -c -20)"; do
        run -1 grep -ra "$secret" "$HOTGRES_LAB"/{log,home/bob/state*}
    done

    cap_memory bob "$PID" 256
    script list '[range(3) | {op: "list"}]'
    rogue deaf alice ctl localhost 7003 30 idle /home/list.json
    wait_for log_has broker7003 'too many answers are unread'
    wait_for own_fabric_says 7003 'true null'
}

@test "a user who takes the broker's port is believed by nobody" {
    local uid
    uid=$(as alice id -u)
    lab kill broker
    script orders '[{op: "drain_node", node: "n1", reason: "x"}, {op: "synced"}]'
    rogue impostor alice ctl listen 6830 16 once /home/orders.json
    run -3 as bob hotgres info
    assert_contains "$output" "uid $uid answered"
    wait_for log_has agent-n1 "uid $uid is neither root nor hotgres"
    wait_for log_has impostor '^dropped'
    stop_rogues
    lab start broker
    wait_for all_are_connected
    assert_no_drained_node
}

@test "an agent gives up on an impostor that says nothing" {
    [[ ${HOTGRES_TEST_ALL:-} ]] || skip 'it waits for 30 s: use --all'
    lab kill broker
    rogue impostor alice ctl listen 6830 16 mute
    wait_for log_has agent-n1 'it has not answered within 30 s'
}

@test "no broker can crash or stall slurmctld" {
    local slurmctld before
    slurmctld=$(lab pid slurmctld)
    before=$(memory "$slurmctld" VmHWM)
    # shellcheck disable=SC2016 # jq's variables
    script nonsense '[null, -1, 1e30, "", "%n", ("x" * 3000), [], {}, [{}]] as $odd |
        [("mirror", "failed", "drain_node", "ack", "what") as $op | $odd[] as $v |
         {op: $op, epoch: $v, first: $v, run: $v, node: $v, reason: $v,
          fabrics: $v, hosts: [{node: "n1", fabric: "ee", limit: $v}],
          devices: [$v, {name: $v, fabric: "ee", type: "a100", host: "n1",
                         slot: $v}]}]'
    script endless '[{op: "mirror", more: true, devices: [range(100000) | {}]}]'
    script orders '[range(10000) | {op: "failed", run: "\(.)"}]'
    lab kill broker
    lab kill agent n1
    lab kill agent n2
    withstands dropped noise
    withstands handled flood /home/nonsense.json
    withstands dropped flood /home/endless.json
    withstands greeted deaf /home/orders.json
    withstands dropped mute
    lab start broker
    lab start agent n1
    lab start agent n2
    a_gpu_job_runs
    prints "$slurmctld" lab pid slurmctld
    (($(memory "$slurmctld" VmHWM) < before + 300 * 1024))
    assert_no_drained_node
}
