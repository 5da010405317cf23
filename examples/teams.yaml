# Two teams share two slots. Watch with `dagrun queue`, and remove it all with `kubectl delete -f examples/teams.yaml`.
apiVersion: dagrun.dev/v1alpha1
kind: DagQuota
metadata:
  name: teams
spec:
  hard: {nodes: 2}
  order: FairShare   # a free slot goes to the team that holds fewer
  shareBy: team
  maxPriority: 10
---
# It comes first and could fill the cap for long, and still finance gets its half.
apiVersion: dagrun.dev/v1alpha1
kind: DagRun
metadata:
  name: research-sweep
  labels: {team: research}
spec:
  jobMetadata:
    labels: {example.com/cost-centre: research}   # Kueue's queue-name would go here
  nodes:
  - name: trial
    image: busybox:1.36
    forEach: 8
    queueTimeout: 10m
    script: sleep 2
---
# The report and the audit both use the ledger, so the audit waits for the whole report.
apiVersion: dagrun.dev/v1alpha1
kind: DagRun
metadata:
  name: finance-report
  labels: {team: finance}
spec:
  lock: ledger
  defaults: {image: "busybox:1.36"}
  nodes:
  - name: collect
    script: echo 1284 > "$DAGRUN_RESULT"
  - name: send
    dependsOn: [collect]
    inputs: {INVOICES: result}
    script: echo "$INVOICES invoices this month"
---
apiVersion: dagrun.dev/v1alpha1
kind: DagRun
metadata:
  name: finance-audit
  labels: {team: finance}
spec:
  nodes:
  - {name: check, image: "busybox:1.36", lock: ledger, script: echo the ledger balances}
---
# It comes late, and gets the next free slot.
apiVersion: dagrun.dev/v1alpha1
kind: DagRun
metadata:
  name: finance-hotfix
  labels: {team: finance}
spec:
  priority: 10
  nodes:
  - {name: patch, image: "busybox:1.36", script: echo patched}
---
# Only the latest version is worth publishing: publish-2 cancels publish-1.
apiVersion: dagrun.dev/v1alpha1
kind: DagTemplate
metadata:
  name: publish
spec:
  lock: {name: website, policy: Replace}
  nodes:
  - {name: upload, image: "busybox:1.36", inputs: {RUN: run.name}, script: sleep 2; echo "$RUN is live"}
---
apiVersion: dagrun.dev/v1alpha1
kind: DagRun
metadata:
  name: publish-1
  labels: {team: research}
spec: {from: publish}
---
apiVersion: dagrun.dev/v1alpha1
kind: DagRun
metadata:
  name: publish-2
  labels: {team: research}
spec: {from: publish}
---
# dagrun backfill finance-nightly --from 2026-01-01 --to 2026-01-03
# dagrun submit --from cron/finance-nightly
apiVersion: dagrun.dev/v1alpha1
kind: CronDagRun
metadata:
  name: finance-nightly
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  runTemplate:
    metadata:
      labels: {team: finance}
    spec:
      lock: ledger
      nodes:
      - {name: close, image: "busybox:1.36", inputs: {DAY: params.scheduledTime}, script: echo "closing $DAY"}
