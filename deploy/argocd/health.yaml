# Argo CD's health checks, as a patch of its ConfigMap:
#   kubectl patch configmap argocd-cm -n argocd --patch-file deploy/argocd/health.yaml
data:
  resource.customizations.health.dagrun.dev_DagRun: &health |
    local status = obj.status or {}
    if (status.observedGeneration or -1) < obj.metadata.generation then
      return {status = "Progressing", message = "waiting for the dagrun operator"}
    end
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, stalled = conditions.Ready or {}, conditions.Stalled or {}
    if stalled.status == "True" then
      return {status = "Degraded", message = stalled.message}
    end
    if ready.reason == "Suspended" or ready.reason == "WaitingForApproval" then
      return {status = "Suspended", message = ready.message}
    end
    if ready.status == "True" then
      return {status = "Healthy", message = ready.message}
    end
    return {status = "Progressing", message = ready.message}
  resource.customizations.health.dagrun.dev_DagQuota: *health
  resource.customizations.health.dagrun.dev_DagStore: *health
  resource.customizations.health.dagrun.dev_CronDagRun: *health
