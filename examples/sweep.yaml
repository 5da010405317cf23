# Tries several settings, each with its own memory, and asks before it publishes the best.
# One trial diverges, which is allowed, and one needs more memory than it asked for.
# Answer it with:  dagrun approve sweep review
apiVersion: dagrun.dev/v1alpha1
kind: DagRun
metadata:
  name: sweep
spec:
  paramSpecs:
    tag: {type: string, description: The tag of the trainer's image.}
    trials: {type: array}
  params:
    tag: "1.36"
    trials:
    - {rate: 1, memory: 48Mi, uses: 8}
    - {rate: 5, memory: 48Mi, uses: 70}
    - {rate: 50, memory: 64Mi, uses: 8}
  defaults:
    image: busybox:${{ params.tag }}
  nodes:
  - name: trial
    forEach: params.trials
    allowFailure: {max: 2}
    resources:
      limits:
        memory: ${{ item.memory }}
    retries: 2
    retryPolicy:
      condition: previous.reason == "OOMKilled"
      onOOM: {factor: 2, max: 256Mi}
    inputs:
      RATE: item.rate
      MEGABYTES: item.uses
    script: |
      dd if=/dev/zero of=/dev/null bs="${MEGABYTES}M" count=1 2>/dev/null
      [ "$RATE" -lt 10 ] || { echo "the loss diverged"; exit 1; }
      echo "{\"rate\": $RATE, \"loss\": $((100 / RATE))}" > "$DAGRUN_RESULT"

  - name: best
    dependsOn: [trial]
    inputs:
      BEST: result.filter(r, r != null).sortBy(r, r.loss)[0]
    script: echo "$BEST" > "$DAGRUN_RESULT"

  - name: review
    dependsOn: [best]
    approval:
      message: Publish the model with rate ${{ result.rate }} and loss ${{ result.loss }}?
      timeout: 24h

  - name: publish
    dependsOn: [review]
    inputs:
      RATE: nodes.best.result.rate
    script: echo "published the model with rate $RATE"
  returns: nodes.best.result
