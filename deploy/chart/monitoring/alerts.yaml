# A Prometheus rule file. With alerts.enabled, the chart wraps it in a PrometheusRule.
groups:
  - name: crdsync
    rules:
      - alert: CrdsyncValuesHidden
        expr: max by (namespace, source) (crdsync_source_findings{code="ValuesHidden"}) > 0
        labels: {severity: critical}
        annotations:
          summary: A CRD of {{ $labels.source }} has dropped fields in which objects had values.
          description: Each object loses them for good at its next write. "crdsync status" gives the command that brings them back.
      - alert: CrdsyncCRDDeleted
        expr: max by (namespace, source) (crdsync_source_findings{code="Recreated"}) > 0
        labels: {severity: critical}
        annotations:
          summary: A CRD of {{ $labels.source }} was deleted, and its objects with it.
          description: Run "crdsync status" for its name, and apply the objects again.
      - alert: CrdsyncSourceBlocked
        expr: max by (namespace, source) (crdsync_source_state{state="Blocked"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A finding stops the CRDs of {{ $labels.source }} from being written.
          description: Run "crdsync status" for the finding and its way out.
      - alert: CrdsyncSourceFailing
        # A retry that writes is Progressing for a moment, which must not restart the clock.
        expr: max by (namespace, source) (max_over_time(crdsync_source_state{state="Failed"}[5m])) == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The source {{ $labels.source }} keeps failing to sync.
          description: Run "crdsync status" for the error.
      - alert: CrdsyncSourceStuck
        expr: max by (namespace, source) (crdsync_source_state{state=~"Progressing|Waiting"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The source {{ $labels.source }} has been Progressing or Waiting for an hour.
          description: Look for an earlier wave that is not Ready, or for a long migration in the log.
      - alert: CrdsyncRepeatedDrift
        expr: sum by (namespace, source) (increase(crdsync_repairs_total[15m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Something keeps rewriting the CRDs of {{ $labels.source }}.
          description: The log names each repaired CRD. Switch those CRDs off in the other tool.
      - alert: CrdsyncConfigBroken
        expr: min by (namespace) (crdsync_config_last_reload_successful) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config of crdsync is broken, and an earlier one is in force.
          description: A Pod that restarts now cannot start. The log gives the line.
      - alert: CrdsyncNoLeader
        expr: max by (namespace) (crdsync_leader) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica of crdsync is syncing.
          description: The log says why it cannot watch CRDs or take the Lease.
      - alert: CrdsyncDown
        expr: absent(crdsync_build_info)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Prometheus gets no metrics from crdsync.
          description: CRDs stay as they are, and are neither upgraded nor repaired. Check the Deployment.
      - alert: CrdsyncAdmissionUnreachable
        expr: max by (namespace) (crdsync_admission_reachable) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The API server cannot reach the admission webhooks of crdsync.
          description: Changes to CRDs go unchecked, and held releases wait. The Event Unreachable has the API server's error.
      - alert: CrdsyncAdmissionRefused
        expr: sum by (namespace, webhook) (increase(crdsync_admission_reviews_total{verdict="refused"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The webhook {{ $labels.webhook }} of crdsync has refused a change.
          description: The Events Refused and Held have the finding and its way out.
      - alert: CrdsyncAdmissionUnchecked
        expr: sum by (namespace) (increase(crdsync_admission_reviews_total{verdict="unchecked"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: crdsync admitted a change to a CRD whose objects it may not list.
          description: Upgrade the chart so that it finds the new API groups, or add them to rbac.readOnlyGroups.
      - alert: CrdsyncGroupUnreadable
        expr: max by (namespace) (crdsync_admission_unreadable_groups) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The cluster has CRDs whose objects crdsync may not list, so changes to them would go unchecked.
          description: The Event Unreadable and "crdsync status" name their API groups, and say how to grant them.
      - alert: CrdsyncReleaseNotHeld
        expr: max by (namespace) (crdsync_admission_unselected_releases) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The config holds a HelmRelease that the API server does not ask crdsync about.
          description: The Event NotHeld names the release, and the chart's value that selects it.
      - alert: CrdsyncCertificateExpiring
        expr: min by (namespace) (crdsync_admission_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The certificate of crdsync's admission webhooks expires within a week.
          description: The log says why it was not renewed. A certificate of your own is yours to renew.
