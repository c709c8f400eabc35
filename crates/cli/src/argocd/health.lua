-- Argo CD's health check for composites, claims and Plumbline's other kinds.
-- A statement counts only if it is about the current spec. Argo CD gives it no string library.

local metadata = obj.metadata or {}
local status = obj.status or {}

local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type or ""] = condition
end

-- ACK says ACK.ResourceSynced in place of Synced, and its older releases have no Ready.
local synced = conditions.Synced or conditions["ACK.ResourceSynced"]
local ready = conditions.Ready or conditions["ACK.ResourceSynced"]
-- Before a takeover and after a hand-back, Crossplane's own kinds say it in other words.
for _, name in ipairs({ "Established", "Healthy", "Succeeded", "Scheduling", "Watching" }) do
  ready = ready or conditions[name]
end

-- Under Crossplane and ACK these say nothing when all is well. Under Plumbline they always name a generation.
local is_silent = obj.apiVersion == "apiextensions.crossplane.io/v1" and obj.kind == "Composition"
  or obj.apiVersion == "services.k8s.aws/v1alpha1" and obj.kind == "FieldExport"
if is_silent and not status.observedGeneration and #(status.conditions or {}) == 0 then
  return { status = "Healthy" }
end

-- What names no generation is taken at its word.
local function is_stale(statement)
  local seen = statement and statement.observedGeneration
  return type(seen) == "number" and seen ~= 0 and seen < (metadata.generation or 0)
end

local function current(condition, value)
  return condition and condition.status == value and not is_stale(condition) and condition
end

local function health(code, condition, otherwise)
  local said = condition or {}
  return { status = code, message = said.message ~= "" and said.message or said.reason or otherwise }
end

if (metadata.annotations or {})["crossplane.io/paused"] == "true" then
  return health("Suspended", nil, "Paused by the annotation crossplane.io/paused")
end
-- Only a kind that says so is paused by an empty list: a composite may merely pass it on to its children.
local policies = (obj.spec or {}).managementPolicies
local unsynced = current(conditions.Synced, "False")
if type(policies) == "table" and #policies == 0 and unsynced and unsynced.reason == "ReconcilePaused" then
  return health("Suspended", unsynced)
end
if is_stale(status) then
  return health("Progressing", nil, "Waiting for the controller to see the latest spec")
end

local failure = current(conditions["ACK.Terminal"], "True")
  or current(conditions.Stalled, "True")
  or unsynced
  or current(conditions.LastAsyncOperation, "False")
if failure and failure.reason ~= "ReconcilePaused" then
  return health("Degraded", failure)
end

local lag = current(conditions.UpToDate, "False")
local work = current(conditions["ACK.Recoverable"], "True")
  or current(conditions.Reconciling, "True")
  or current(conditions.AsyncOperation, "False")
if current(ready, "True") and (not synced or current(synced, "True")) and not work then
  return health("Healthy", lag or ready)
end
local obstacle = work or lag or current(ready, "False") or current(synced, "False")
return health("Progressing", obstacle, "Waiting for it to be Ready for the latest spec")
