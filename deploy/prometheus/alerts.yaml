# For scrape jobs whose names start with "zabra", one for each ensemble.
groups:
  - name: zabra
    rules:
      - alert: ZabraDown
        expr: up{job=~"zabra.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} does not answer." }
      - alert: ZabraNoLeader
        expr: max by (job) (zabra_leading or up{job=~"zabra.*"} * 0) == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.job }} has no leader. `zabra status` says why." }
      - alert: ZabraNotServing
        expr: zabra_serving == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} is not serving. /readyz says why." }
      - alert: ZabraVoterMissing
        expr: synced_followers + 1 < quorum_size and zabra_leading == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "A voter of {{ $labels.job }} is not following its leader." }
      - alert: ZabraFrequentElections
        expr: max by (job) (changes(zabra_epoch[30m])) > 5
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.job }} keeps changing its leader." }
      - alert: ZabraLearnerLags
        expr: zabra_learner_lag > 50000
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Server {{ $labels.learner }} of {{ $labels.job }} is far behind." }
      - alert: ZabraSlowDisk
        expr: rate(fsynctime_sum[5m]) / rate(fsynctime_count[5m]) > 100 and on (job, instance) zabra_serving
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "An fsync on {{ $labels.instance }} takes over 100 ms." }
      - alert: ZabraStalls
        expr: zabra_event_loop_stall > 500
        for: 3m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} keeps pausing for over 500 ms. Look for CPU limits and swap." }
      - alert: ZabraDiskNearlyFull
        expr: zabra_disk_free_bytes < 1024 ^ 3 + 2 * zabra_tree_bytes
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} will stop when its disk is full." }
      - alert: ZabraTreeNearlyFull
        expr: zabra_tree_bytes / zabra_tree_limit_bytes > 0.8
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The tree on {{ $labels.instance }} nears zabra.maxTreeBytes." }
      - alert: ZabraFewDescriptorsLeft
        expr: open_file_descriptor_count / max_file_descriptor_count > 0.7 and on (job, instance) zabra_serving
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} nears its limit of open files." }
      - alert: ZabraRefusesConnections
        expr: increase(connection_rejected[5m]) > 0 and on (job, instance) zabra_serving
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} turns clients away. Its log says at which limit." }
      - alert: ZabraTreesDiffer
        expr: increase(digest_mismatches_count[15m]) > 0 and on (job, instance) zabra_serving
        labels: { severity: critical }
        annotations:
          { summary: "A server of {{ $labels.job }} has another tree than its leader. The leader's log names it." }
      - alert: ZabraSlowWrites
        expr: updatelatency{quantile="0.99"} > 1000 and on (job, instance) zabra_serving
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "One write in a hundred through {{ $labels.instance }} takes over a second." }
      # `zabra backup --metrics-file` writes this figure, and node_exporter serves it.
      - alert: ZabraBackupIsOld
        expr: time() - zabra_backup_last_success_timestamp_seconds > 26 * 3600
        labels: { severity: warning }
        annotations: { summary: "No backup has succeeded on {{ $labels.instance }} for over a day." }
