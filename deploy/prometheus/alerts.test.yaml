# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy leader raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="zabra",instance="a"}', values: 1x40 }
      - { series: 'zabra_leading{job="zabra",instance="a"}', values: 1x40 }
      - { series: 'zabra_serving{job="zabra",instance="a"}', values: 1x40 }
      - { series: 'zabra_epoch{job="zabra",instance="a"}', values: 3x40 }
      - { series: 'zabra_learner_lag{job="zabra",instance="a"}', values: 10x40 }
      - { series: 'fsynctime_count{job="zabra",instance="a"}', values: 0+100x40 }
      - { series: 'fsynctime_sum{job="zabra",instance="a"}', values: 0+200x40 }
      - { series: 'zabra_event_loop_stall{job="zabra",instance="a"}', values: 5x40 }
      - { series: 'zabra_disk_free_bytes{job="zabra",instance="a"}', values: 9000000000x40 }
      - { series: 'zabra_tree_bytes{job="zabra",instance="a"}', values: 100x40 }
      - { series: 'zabra_tree_limit_bytes{job="zabra",instance="a"}', values: 1000x40 }
      - { series: 'open_file_descriptor_count{job="zabra",instance="a"}', values: 30x40 }
      - { series: 'max_file_descriptor_count{job="zabra",instance="a"}', values: 1024x40 }
      - { series: 'connection_rejected{job="zabra",instance="a"}', values: 7x40 }
      - { series: 'digest_mismatches_count{job="zabra",instance="a"}', values: 1x40 }
      - { series: 'updatelatency{job="zabra",instance="a",quantile="0.99"}', values: 20x40 }
      - { series: 'zabra_backup_last_success_timestamp_seconds{job="zabra",instance="a"}', values: 0x40 }
      - { series: 'synced_followers{job="zabra",instance="a"}', values: 2x40 }
      - { series: 'quorum_size{job="zabra",instance="a"}', values: 3x40 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - name: a server with every trouble
    interval: 1m
    input_series:
      - { series: 'up{job="zabra",instance="a"}', values: 0x40 }
      - { series: 'zabra_leading{job="zabra",instance="a"}', values: 0x40 }
      - { series: 'zabra_serving{job="zabra",instance="a"}', values: 0x40 }
      - { series: 'zabra_epoch{job="zabra",instance="a"}', values: 1+1x40 }
      - { series: 'zabra_learner_lag{job="zabra",instance="a"}', values: 90000x40 }
      - { series: 'fsynctime_count{job="zabra",instance="a"}', values: 0+100x40 }
      - { series: 'fsynctime_sum{job="zabra",instance="a"}', values: 0+20000x40 }
      - { series: 'zabra_event_loop_stall{job="zabra",instance="a"}', values: 900x40 }
      - { series: 'zabra_disk_free_bytes{job="zabra",instance="a"}', values: 900000000x40 }
      - { series: 'zabra_tree_bytes{job="zabra",instance="a"}', values: 900x40 }
      - { series: 'zabra_tree_limit_bytes{job="zabra",instance="a"}', values: 1000x40 }
      - { series: 'open_file_descriptor_count{job="zabra",instance="a"}', values: 900x40 }
      - { series: 'max_file_descriptor_count{job="zabra",instance="a"}', values: 1024x40 }
      - { series: 'connection_rejected{job="zabra",instance="a"}', values: 0+5x40 }
      - { series: 'digest_mismatches_count{job="zabra",instance="a"}', values: 0+1x40 }
      - { series: 'updatelatency{job="zabra",instance="a",quantile="0.99"}', values: 2000x40 }
      - { series: 'zabra_backup_last_success_timestamp_seconds{job="zabra",instance="a"}', values: -100000x40 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="ZabraDown"}', value: 1 }
          - { labels: '{alertname="ZabraNoLeader"}', value: 1 }
          - { labels: '{alertname="ZabraNotServing"}', value: 1 }
          - { labels: '{alertname="ZabraFrequentElections"}', value: 1 }
          - { labels: '{alertname="ZabraLearnerLags"}', value: 1 }
          - { labels: '{alertname="ZabraSlowDisk"}', value: 1 }
          - { labels: '{alertname="ZabraStalls"}', value: 1 }
          - { labels: '{alertname="ZabraDiskNearlyFull"}', value: 1 }
          - { labels: '{alertname="ZabraTreeNearlyFull"}', value: 1 }
          - { labels: '{alertname="ZabraFewDescriptorsLeft"}', value: 1 }
          - { labels: '{alertname="ZabraRefusesConnections"}', value: 1 }
          - { labels: '{alertname="ZabraTreesDiffer"}', value: 1 }
          - { labels: '{alertname="ZabraSlowWrites"}', value: 1 }
          - { labels: '{alertname="ZabraBackupIsOld"}', value: 1 }
  - name: a leader that lacks a follower
    interval: 1m
    input_series:
      - { series: 'zabra_leading{job="zabra",instance="a"}', values: 1x40 }
      - { series: 'synced_followers{job="zabra",instance="a"}', values: 1x40 }
      - { series: 'quorum_size{job="zabra",instance="a"}', values: 3x40 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="ZabraVoterMissing"}', value: 1 }
  - name: an ensemble of which nothing answers
    interval: 1m
    input_series:
      - { series: 'up{job="zabra",instance="a"}', values: 0x40 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="ZabraDown"}', value: 1 }
          - { labels: '{alertname="ZabraNoLeader"}', value: 1 }
