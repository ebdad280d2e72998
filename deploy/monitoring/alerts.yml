groups:
  - name: vramkeeper
    rules:
      - alert: VramkeeperNearQuota
        expr: vramkeeper_quota_used_ratio >= 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A job of {{ $labels.user }} uses {{ $value | humanizePercentage }} of its quota on {{ $labels.gpu }}"
          description: "Find it with `vramkeeper ps` on {{ $labels.instance }}. `vramkeeper set` raises a quota while the job runs."

      # increase() cannot see a series' first value, and a job that is refused as it starts has no
      # other. The second half catches those, unless the whole node is new to Prometheus.
      - alert: VramkeeperAllocationsRefused
        expr: |
          increase(vramkeeper_quota_denials_total[10m]) > 0
          or (
            vramkeeper_quota_denials_total > 0
            unless last_over_time(vramkeeper_quota_denials_total[1h] offset 10m)
            and on (job, instance) last_over_time(vramkeeper_build_info[1h] offset 10m)
          )
        labels:
          severity: warning
        annotations:
          summary: "A job of {{ $labels.user }} was refused memory on {{ $labels.gpu }}"
          description: "It reached its quota on {{ $labels.instance }} in the last 10 minutes. Its stderr names the limit."

      - alert: VramkeeperLeakWillReachQuota
        expr: vramkeeper_quota_exhaustion_seconds < 3600
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A job of {{ $labels.user }} keeps growing and reaches its quota on {{ $labels.gpu }} in {{ $value | humanizeDuration }}"
          description: "`vramkeeper top` on {{ $labels.instance }} marks the process. If it runs with --leaks, `vramkeeper leaks PID` names the line."

      # The threshold lets a display server pass, and catches any CUDA context.
      - alert: VramkeeperUnmanagedUse
        expr: sum without (pid) (vramkeeper_unmanaged_bytes) > 256 * 1024 * 1024
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanize1024 }}B of {{ $labels.gpu }} is held outside any quota"
          description: "A process on {{ $labels.instance }} runs without the preload. `vramkeeper ps` there lists it as unmanaged."

      - alert: VramkeeperExporterDown
        expr: up{job="vramkeeper"} == 0 or absent(up{job="vramkeeper"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Prometheus cannot scrape vramkeeper{{ with $labels.instance }} on {{ . }}{{ end }}"
          description: "Quotas still hold, but no other alert can fire. Check that `vramkeeper serve` runs and is a target."

      - alert: VramkeeperCollectorFailing
        expr: vramkeeper_collector_success == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.collector }} collector fails on {{ $labels.instance }}"
          description: "Some figures are missing. The service's log gives the cause."
