# Prometheus rules. Each alert names its section of docs/how-to/runbooks.md.
# The label job identifies an installation.
groups:
- name: credbroker
  rules:
  - alert: CredbrokerDown
    # A job with no pods has no series, and absent() fires only when every job is missing.
    expr: |
      (max by (job) (max_over_time(credbroker_ready[1d])) unless max by (job) (credbroker_ready) == 1)
      or absent_over_time(credbroker_ready[1d])
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica of the broker is ready, or none is scraped.
      runbook: docs/how-to/runbooks.md#replicas-are-missing

  - alert: CredbrokerOneReplica
    expr: sum by (job) (credbroker_ready) == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Only one replica of the broker is ready.
      runbook: docs/how-to/runbooks.md#replicas-are-missing

  # Well before --max-staleness, 15 minutes by default, turns this into an outage.
  - alert: CredbrokerObjectsStale
    expr: max by (job) (credbroker_staleness_seconds) > 120
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: The broker has been unable to read some objects for {{ $value | humanizeDuration }}, and would miss a revocation.
      runbook: docs/how-to/runbooks.md#the-api-server-does-not-answer

  - alert: CredbrokerAuditUnavailable
    expr: sum by (job) (rate(credbroker_requests_total{reason="AUDIT_UNAVAILABLE"}[5m])) > 0
    labels: {severity: critical}
    annotations:
      summary: The broker withholds tokens because it cannot write its audit log.
      runbook: docs/how-to/runbooks.md#the-broker-fails-requests

  - alert: CredbrokerInternalErrors
    expr: sum by (job) (rate(credbroker_requests_total{reason="INTERNAL"}[15m])) > 0
    labels: {severity: warning}
    annotations:
      summary: Requests have failed with an internal error in the broker.
      runbook: docs/how-to/runbooks.md#the-broker-fails-requests

  # The chart's certificates are renewed with 10 days left. Lower both limits for shorter-lived ones.
  - alert: CredbrokerCertificateExpiring
    expr: min by (job) (credbroker_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The broker's certificate expires in less than a week.
      runbook: docs/how-to/runbooks.md#a-certificate-is-expiring

  - alert: CredbrokerCertificateExpiring
    expr: min by (job) (credbroker_certificate_expiry_timestamp_seconds) - time() < 86400
    labels: {severity: critical}
    annotations:
      summary: The broker's certificate expires in less than a day.
      runbook: docs/how-to/runbooks.md#a-certificate-is-expiring

  # Calls are rare while the cache is warm, so a ratio alone would fire on one failure.
  - alert: CredbrokerCloudUnavailable
    expr: |
      sum by (job, cloud) (increase(credbroker_cloud_calls_total{result="unavailable"}[10m])) > 5
      and
        sum by (job, cloud) (rate(credbroker_cloud_calls_total{result="unavailable"}[10m]))
      / sum by (job, cloud) (rate(credbroker_cloud_calls_total[10m])) > 0.25
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: More than a quarter of the calls to {{ $labels.cloud }} get no usable answer.
      runbook: docs/how-to/runbooks.md#a-cloud-does-not-answer

  - alert: CredbrokerRefreshFailing
    expr: sum by (job, cloud) (rate(credbroker_refresh_failures_total[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Tokens from {{ $labels.cloud }} are not being refreshed, and will run out.
      runbook: docs/how-to/runbooks.md#a-failing-tenant

  # The window is longer than a controller's longest backoff, and `for` is longer than the window.
  - alert: CredbrokerCredentialFailing
    expr: |
      sum by (job, reason) (rate(credbroker_requests_total{rpc!="Explain",
        reason=~"CLOUD_REFUSED|CREDENTIAL_INVALID|SUBSCRIPTION_MISMATCH|ACCOUNT_MISMATCH"}[20m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: A tenant's requests keep failing with {{ $labels.reason }}.
      runbook: docs/how-to/runbooks.md#a-failing-tenant

  # A refusal that is not repeated ends after an hour, and `for` is longer.
  - alert: CredbrokerCredentialsBroken
    expr: max by (job, state) (credbroker_credentials{state=~"failing|refused|invalid"}) > 0
    for: 90m
    labels: {severity: warning}
    annotations:
      summary: Some credentials have been {{ $labels.state }} for a long time.
      runbook: docs/how-to/runbooks.md#a-failing-tenant

  # By now its owner has had 16 days of warnings in status and in Events.
  - alert: CredbrokerCredentialCertificateExpiring
    expr: min by (job) (credbroker_credential_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A credential's certificate, or the date in its annotation credbroker.dev/expires, ends in less than two weeks.
      runbook: docs/how-to/runbooks.md#a-failing-tenant

  # Lower the limit if callers have short-lived certificates, as from SPIRE. Enrolled callers do not count.
  - alert: CredbrokerCallerCertificateExpiring
    expr: min by (job) (credbroker_caller_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The certificate of a connected caller expires in less than a week.
      runbook: docs/how-to/runbooks.md#a-certificate-is-expiring

  - alert: CredbrokerCallerDenied
    expr: |
      sum by (job, reason) (rate(credbroker_requests_total{rpc!="Explain",
        reason=~"UNAUTHENTICATED|CALLER_NOT_GRANTED|IDENTITY_NOT_GRANTED|NAMESPACE_NOT_ALLOWED|SOURCE_NOT_ALLOWED"}[20m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: A caller keeps being denied with {{ $labels.reason }}.
      runbook: docs/how-to/runbooks.md#a-failing-tenant

  - alert: CredbrokerRateLimited
    expr: sum by (job) (rate(credbroker_requests_total{reason="RATE_LIMITED"}[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A caller keeps exceeding a rate limit, or a certificate keeps waiting to be opened.
      runbook: docs/how-to/runbooks.md#a-failing-tenant

  - alert: CredbrokerConnectionsEvicted
    expr: sum by (job) (rate(credbroker_connections_evicted_total[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The broker is at its limit of connections, and keeps closing some.
      runbook: docs/how-to/runbooks.md#unwanted-traffic

  - alert: CredbrokerEnrollmentCAExpiring
    expr: min by (job) (credbroker_enrollment_ca_expiry_timestamp_seconds) - time() < 30 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The enrollment CA expires in less than 30 days.
      runbook: docs/how-to/runbooks.md#a-certificate-is-expiring

  # Clients renew with about 30 minutes left.
  - alert: CredbrokerTokenReviewsFailing
    expr: sum by (job) (rate(credbroker_token_reviews_total{result="unavailable"}[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The broker cannot review ServiceAccount tokens, so pods cannot enroll or renew their certificates.
      runbook: docs/how-to/runbooks.md#the-api-server-does-not-answer

  # Any pod can cause a few of these.
  - alert: CredbrokerUnauthenticatedRequests
    expr: sum by (job, listener) (rate(credbroker_unauthenticated_requests_total[5m])) > 1
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The {{ $labels.listener }} listener keeps refusing requests that no grant covers.
      runbook: docs/how-to/runbooks.md#unwanted-traffic

- name: credbroker-keyvault
  rules:
  # The reconciler is optional, so this fires only where it ran in the last day.
  - alert: CredbrokerKeyVaultReconcilerDown
    expr: |
      max by (job) (max_over_time(leader_election_master_status{name="credbroker-keyvault"}[1d]))
      unless max by (job) (leader_election_master_status{name="credbroker-keyvault"}) == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: No replica of the Key Vault reconciler is working.
      runbook: docs/how-to/runbooks.md#replicas-are-missing

  - alert: CredbrokerKeyVaultBlocked
    expr: sum by (job, reason) (credbroker_keyvault_objects{severity="Error"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "KeyVaults need manual action: {{ $value }} with {{ $labels.reason }}."
      runbook: docs/how-to/runbooks.md#a-vault-needs-attention

  - alert: CredbrokerKeyVaultRetrying
    expr: sum by (job, reason) (credbroker_keyvault_objects{severity="Warning"}) > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: "KeyVaults have been retried for an hour: {{ $value }} with {{ $labels.reason }}."
      runbook: docs/how-to/runbooks.md#a-vault-needs-attention

  - alert: CredbrokerKeyVaultRecovered
    expr: sum by (job) (rate(credbroker_keyvault_operations_total{operation="recover",result="ok"}[1h])) > 0
    labels: {severity: warning}
    annotations:
      summary: A deleted vault was recovered, without its role assignments.
      runbook: docs/how-to/runbooks.md#a-vault-needs-attention

  - alert: CredbrokerKeyVaultAbandoned
    expr: sum by (job) (rate(credbroker_keyvault_abandoned_total[1h])) > 0
    labels: {severity: warning}
    annotations:
      summary: A KeyVault was deleted, but its vault was left in Azure.
      runbook: docs/how-to/runbooks.md#a-vault-needs-attention
