# SPDX-License-Identifier: GPL-2.0-or-later
groups:
  - name: hotgres
    rules:
      - alert: HotgresDeviceFailed
        expr: hotgres_device_state{state="failed"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} has failed"
          description: "Run hotgres show {{ $labels.device }} for the cause."
      - alert: HotgresDeviceDegraded
        expr: hotgres_device_degraded == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} fell short in hotgres bench"
          description: "Run hotgres show {{ $labels.device }} for the figure."
      - alert: HotgresBrokerDown
        expr: max(up{job="hotgres"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No hotgres broker answers"
          description: "Running jobs go on. Jobs that need pool devices wait."
      - alert: HotgresStoreFailing
        expr: hotgres_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The broker cannot write its store"
          description: "Nothing is granted or moved. Run hotgres ping for the cause."
      - alert: HotgresControllerAway
        expr: hotgres_controller_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "slurmctld is not connected to the broker"
          description: "Jobs that need pool devices wait. See slurmctld's log."
      - alert: HotgresFabricDown
        expr: hotgres_fabric_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Fabric {{ $labels.fabric }} does not answer"
          description: "Its devices cannot move. Run hotgres ping for the cause."
      - alert: HotgresAgentAway
        expr: hotgres_agent_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent of {{ $labels.node }} is not connected"
          description: "The node gets no pool job, and its devices cannot leave."
      - alert: HotgresDeviceStuck
        expr: hotgres_device_state{state=~"attaching|detaching"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} is still {{ $labels.state }}"
          description: "Run hotgres history {{ $labels.device }}."
      - alert: HotgresJobsAborted
        expr: increase(hotgres_events_total{action="aborted"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A pool fault has requeued or failed a job"
          description: "Run hotgres history -S now-15minutes."
      - alert: HotgresSlowAttach
        expr: histogram_quantile(0.9, rate(hotgres_attach_seconds_bucket[30m])) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One attach in ten takes more than 10 seconds"
          description: "Jobs fail once their devices take longer than attach_timeout."
