cel:
  - object.status.ready && object.spec.replicas + 1 == 3 || -object.spec.ratio * 2.0 / 1e3 < 1
  - object.status.conditions.exists(c, has(c.status) && c.type in ["Ready", 'Synced'])
  - object.?status.?phase.orValue("none") != "" && optional.of(1).optMap(n, n % 2).value() == 1
  - object.spec.items.filter(n, n > 1).map(n, [n, n]).all(l, l.exists_one(n, n == 2) || size(l) == 2)
  - object["data"]["password"].matches("^h.{1,9}\\d$") && object.spec.name.startsWith("s")
  - timestamp("2026-01-01T00:00:00Z") + duration("1h") > timestamp("2026-01-01T00:30:00+01:00")
  - 'int("1") + int(1u) + int(2.5) == {"a": [4]}.a[0] ? string(b"\x41") == "A" : type(null) == bool'
  - object.data.password.contains(string(double(uint(1)))) || bytes("é").size() == 2
cel_rule:
  - self.spec.replicas >= oldSelf.spec.replicas
  - self.spec.name.replace("o", "ö", 1).split("", 3).join("-").substring(1, 2).upperAscii() != ""
  - '"%d %.2f %s %x".format([1, 2.5, self.spec.items, "é"]).trim().charAt(2)'
  - self.spec.items.sort().slice(0, 2).distinct().reverse() != [[1], [2]].flatten(1)
  - strings.quote(self.spec.name).indexOf("h", 1) < self.spec.name.lastIndexOf("p", 3)
  - lists.range(3).size() == 3
readiness:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {generation: 2}
    spec: {replicas: 3, paused: false}
    status:
      observedGeneration: 2
      replicas: 4
      updatedReplicas: 3
      availableReplicas: 2
      conditions: [{type: Available, status: "True"}, {type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {generation: 1}
    spec: {replicas: 3, updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}}
    status: {observedGeneration: 1, readyReplicas: 3, updatedReplicas: 1, currentRevision: a, updateRevision: b}
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {generation: 1}
    status: {observedGeneration: 1, desiredNumberScheduled: 2, numberAvailable: 2, updatedNumberScheduled: 1}
  - {apiVersion: batch/v1, kind: Job, status: {conditions: [{type: Failed, status: "True"}]}}
  - {apiVersion: v1, kind: Pod, metadata: {deletionTimestamp: now}, status: {phase: Running}}
  - {apiVersion: v1, kind: Service, spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{ip: a}]}}}
  - apiVersion: example.org/v1
    kind: App
    metadata: {generation: 3}
    status:
      conditions:
        - {type: Ready, status: "True", observedGeneration: 2, lastTransitionTime: then}
        - {type: Synced, status: "False", reason: ReconcileError, message: why}
        - {type: UpToDate, status: "False", reason: UpdateFailed, message: "a > b: why"}
        - {type: Stalled, status: "True"}
