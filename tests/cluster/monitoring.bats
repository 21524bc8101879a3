#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Debian's Prometheus, inside the lab, with the files of contrib/monitoring.

load helpers
load jobs

MONITORING=/mnt/checkout/contrib/monitoring

metrics() {
    on ctl curl -fsS http://127.0.0.1:6831/metrics
}

# query EXPRESSION FILTER: jq on the list of series that Prometheus finds.
query() {
    local answer
    answer=$(on ctl curl -fsS --data-urlencode "query=$1" \
        http://127.0.0.1:9090/api/v1/query) &&
        jq -cr ".data.result | $2" <<<"$answer"
}

value() {
    query "$1" '.[0].value[1]'
}

firing() {
    query 'ALERTS{alertstate="firing"}' \
        '[.[].metric | "\(.alertname) \(.device)"] | join(",")'
}

pinged() {
    as alice hotgres ping --json | jq -r '[.parts[] |
        select(.part == "broker" or .part == "standby") | .name, .up] | join(" ")'
}

# start_prometheus [TARGETS]: it ends with the lab.
start_prometheus() {
    sed -e 's/_interval: .*/_interval: 1s/' \
        -e "s/127.0.0.1:6831/${1:-&}/" \
        -e "s|- alerts.yml|- $MONITORING/alerts.yml|" \
        "$CHECKOUT/contrib/monitoring/prometheus.yml" >"$HOTGRES_LAB/home/p.yml"
    on ctl setsid --fork prometheus --config.file=/home/p.yml \
        --storage.tsdb.path=/home/tsdb --web.listen-address=127.0.0.1:9090 \
        </dev/null >"$HOTGRES_LAB/log/prometheus.log" 2>&1
}

@test "Prometheus scrapes the pool, and a failed device fires its alert" {
    lab_up --nodes 1 --pool a100:2 --package prometheus
    start_prometheus
    account='a"b\c'
    job=$(hold alice --gres=gpu:1 --account="$account")
    submit bob --gres=gpu:a100:2 --wrap true
    on ctl promtool check config "$MONITORING/prometheus.yml"
    wait_started "$job"

    wait_for prints "gpu0 n1 $job $account" query hotgres_device_job \
        '.[].metric | "\(.device) \(.node) \(.slurm_job) \(.account)"'
    wait_for prints 2 value 'hotgres_waiting_devices{type="a100"}'
    wait_for prints 1 value 'hotgres_devices{state="busy"}'
    wait_for prints 1 value hotgres_attach_seconds_count
    # Only a measured device has hotgres_device_degraded.
    as carol /mnt/checkout/tests/cluster/speak sealed "$(devices '.devices[0] |
        {op: "bench", device: .name, uuid, by: "a test", afresh: true, figures:
        {gflops: 1, mem_gbs: 1, h2d_gbs: 1, d2h_gbs: 1, h2d_us: 1, d2h_us: 1}}')"
    wait_for prints 0 value hotgres_device_degraded
    metrics >"$HOTGRES_LAB/home/metrics"
    on ctl sh -c 'promtool check metrics </home/metrics'
    run -7 on n1 curl -sS http://ctl:6831/metrics
    run -22 on ctl curl -fsS http://127.0.0.1:6831/

    # The rules and the dashboard ask only for what exists.
    grep -ohE 'hotgres_[a-z_]+' "$CHECKOUT"/contrib/monitoring/* | sort -u |
        while read -r name; do
            grep -Eq "^(# TYPE )?${name}[ {]" "$HOTGRES_LAB/home/metrics"
        done
    value "$(jq -r '[.panels[].targets[].expr | "count(\(.))"] | join(" or ")' \
        "$CHECKOUT/contrib/monitoring/dashboard.json")"

    prints '' firing
    lab fault pull device=gpu1
    wait_for prints 'HotgresDeviceFailed gpu1' firing
    lab fault clear
    wait_for prints '' firing
}

@test "after a failover, metrics, alerts, ping and check follow the broker" {
    lab_up --standby --nodes 1 --pool a100:1 --package prometheus
    conf=$HOTGRES_LAB/etc/hotgres/hotgres.conf
    addresses=$(on ctl getent ahostsv4 ctl ctl2 | awk '/STREAM/ { print $1 }' | paste -sd,)
    sed -i "/^\[broker\]/a metrics_address = $addresses" "$conf"
    lab kill broker ctl2
    lab kill broker ctl
    lab start broker ctl
    wait_for on n1 curl -fsS http://ctl:6831/metrics
    lab start broker ctl2
    start_prometheus 'ctl:6831", "ctl2:6831'
    wait_for prints 2 value 'count(up)'
    wait_for prints ctl:6831 query 'up == 1' '.[].metric.instance'
    wait_for prints 'ctl true ctl2 true' pinged
    wait_for as alice hotgres ping
    fits ping ping

    lab kill broker ctl
    wait_for prints ctl2:6831 query 'up == 1' '.[].metric.instance'
    wait_for prints 'ctl2 true ctl false' pinged
    wait_for prints 0 value 'count(ALERTS{alertname="HotgresBrokerDown"}) or vector(0)'
    run on ctl2 hotgres check
    assert_contains "$output" 'it answers on ctl2'
    assert_contains "$output" 'no broker stands by on ctl'
    assert_contains "$(tr -s ' ' <<<"$output")" 'ok store /etc/hotgres/database'
    echo host=db port=1 >"$HOTGRES_LAB/etc/hotgres/database"
    run on ctl2 hotgres check
    assert_contains "$output" 'see that PostgreSQL runs'

    lab kill broker ctl2
    wait_for prints 1 value 'ALERTS{alertname="HotgresBrokerDown"}'
}
