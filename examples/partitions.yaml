# Finds its partitions at run time, and takes each through a shared DagTemplate by itself.
# With `-p broken=eu`, one partition fails and the alert names the step.
apiVersion: dagrun.dev/v1alpha1
kind: DagTemplate
metadata:
  name: load-partition
spec:
  paramSpecs:
    partition: {type: string, required: true, description: The partition to load.}
    broken: {type: string, description: A partition whose first check fails.}
  params:
    broken: ""
  defaults:
    image: busybox:1.36
    inputs:
      PARTITION: params.partition
  nodes:
  - name: extract
    script: |
      echo "{\"rows\": $((${#PARTITION} * 100))}" > "$DAGRUN_RESULT"
  - name: check
    dependsOn: [extract]
    inputs:
      BROKEN: params.broken
    script: |
      if [ "$PARTITION" = "$BROKEN" ] && [ "$DAGRUN_ATTEMPT" = 1 ]; then
        echo "$PARTITION has rows without a key"
        exit 3
      fi
  - name: load
    dependsOn: [check]
    inputs:
      ROWS: nodes.extract.result.rows
    script: echo "loaded $ROWS rows of $PARTITION"
  returns: nodes.extract.result.rows
---
apiVersion: dagrun.dev/v1alpha1
kind: DagRun
metadata:
  name: partitions
spec:
  params:
    broken: ""
  defaults:
    image: busybox:1.36
  nodes:
  - name: find
    script: |
      echo '["eu", "asia"]' > "$DAGRUN_RESULT"
  - name: part
    dependsOn: [find]
    forEach: result
    from: load-partition
    with:
      partition: item
      broken: params.broken
  finally:
  - name: alert
    trigger: AnyFailed
    inputs:
      STEP: run.failures[0].node
      WHY: run.failures[0].message
    script: 'echo "$DAGRUN_RUN failed at $STEP: $WHY"'
  returns: nodes.part.result
