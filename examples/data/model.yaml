# Fits a line to some points, and scores it. Edit one step and submit again: only that step runs, and those after it
# whose input has changed.
#
#   make demo-data
#   dagrun submit examples/data/model.yaml --generate-name --watch
#
# The image is named by its tag, for which `cache` gives a warning. Add its digest in a real pipeline.
apiVersion: dagrun.dev/v1alpha1
kind: DagRun
metadata:
  name: model
spec:
  params: {points: 200}
  defaults:
    image: busybox:1.36
    cache: {maxAge: 7d}
  nodes:
  - name: prepare
    inputs: {POINTS: params.points}
    script: |
      mkdir /out/data
      seq "$POINTS" | awk '{print $1, 3 * $1 + $1 % 5 > ($1 % 4 ? "/out/data/train" : "/out/data/test")}'
    produces: {data: /out/data}
  - name: train
    dependsOn: [prepare]
    consumes: {/data: nodes.prepare.artifacts.data}
    script: |
      # Least squares, through the origin.
      awk '{xy += $1 * $2; xx += $1 * $1} END {printf "%.3f\n", xy / xx}' /data/train > /out/model
    produces: {model: /out/model}
  - name: evaluate
    dependsOn: [train]
    consumes:
      /data: nodes.prepare.artifacts.data
      /model: nodes.train.artifacts.model
    script: |
      awk -v slope="$(cat /model)" '{off = $2 - slope * $1; sum += off * off} END {printf "%.2f", sum / NR}' \
        /data/test > /out/loss
    outputs: {loss: /out/loss}
  returns: nodes.evaluate.outputs.loss
