# Simulated fleets raise no alert.
groups:
  - name: fleetramp
    rules:
      - alert: FleetrampNodeFailed
        expr: fleetramp_node_status{status="fail", simulated="false"} == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node }} failed its last test"
          description: "The dashboard's page nodes/{{ $labels.node }} leads to the evidence. Repeat that run to clear this."

      - alert: FleetrampFabricFault
        expr: fleetramp_fabric_fault{simulated="false"} == 1
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.kind }} of {{ $labels.leaf }} is at fault ({{ $labels.code }})"
          description: "The dashboard's first page leads to the evidence. Repeat that run to clear this."

      - alert: FleetrampSettingLeftChanged
        expr: fleetramp_node_setting_in_doubt == 1
        labels: { severity: critical }
        annotations:
          summary: "A run may have left a setting changed on {{ $labels.node }}"
          description: "Run `fleetramp restore` there. The next run that tests the node clears this."

      - alert: FleetrampRunDidNotPass
        expr: fleetramp_last_run_status{status=~"fail|inconclusive", simulated="false"} == 1
        labels: { severity: warning }
        annotations:
          summary: "The last {{ $labels.kind }} ended as {{ $labels.status }}"

      - alert: FleetrampScalingIsLow
        expr: fleetramp_last_run_scalability_ratio{kind="ramp", simulated="false"} < 0.9
        labels: { severity: warning }
        annotations:
          summary: "The last ramp scaled to {{ $value | humanizePercentage }} of the ideal"

      - alert: FleetrampNoRecentRamp
        expr: time() - fleetramp_last_run_timestamp_seconds{kind="ramp", simulated="false"} > 8 * 86400
        labels: { severity: info }
        annotations:
          summary: "No ramp has run for over eight days"

      - alert: FleetrampWorkersAway
        expr: fleetramp_workers{state="away", simulated="false"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} workers are not connected"

      - alert: FleetrampCertificatesExpire
        expr: count without (node) (fleetramp_worker_certificate_expiring) > 0
        labels: { severity: warning }
        annotations:
          summary: "The certificates of {{ $value }} workers expire within 30 days"

      - alert: FleetrampCoordinatorDown
        expr: up{job="fleetramp"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The coordinator at {{ $labels.instance }} does not answer"
