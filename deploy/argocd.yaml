# Argo CD's health check for Tenure's objects. It is a patch, because Argo CD has one ConfigMap for all its settings:
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd.yaml
data:
  resource.customizations.health.tenure.internal_Pool: &health |
    if obj.status ~= nil and obj.status.observedGeneration == obj.metadata.generation then
      local holding = {}
      local ready = nil
      for _, condition in ipairs(obj.status.conditions or {}) do
        holding[condition.type] = condition.status == "True"
        if condition.type == "Ready" then
          ready = condition
        end
      end
      if ready ~= nil then
        local status = "Progressing"
        if holding.Ready then
          status = "Healthy"
        elseif holding.Stalled then
          status = "Degraded"
        elseif ready.reason == "Paused" then
          status = "Suspended"
        end
        return { status = status, message = ready.message }
      end
    end
    return { status = "Progressing", message = "Waiting for Tenure's controller." }
  resource.customizations.health.tenure.internal_Machine: *health
  resource.customizations.health.tenure.internal_Cluster: *health
  resource.customizations.health.tenure.internal_AddressPool: *health
