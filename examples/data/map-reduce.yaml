# Counts words in three shards. The files go through the namespace's DagStore, so the pods need no shared volume.
#
#   make demo-data
#   dagrun submit examples/data/map-reduce.yaml --generate-name --watch
#
# The image is named by its tag, for which `cache` gives a warning. Add its digest in a real pipeline.
apiVersion: dagrun.dev/v1alpha1
kind: DagRun
metadata:
  name: words
spec:
  params:
    shards:
    - the quick brown fox jumps over the lazy dog
    - the dog barks and the fox runs
    - a quick fox is a happy fox
  defaults:
    image: busybox:1.36
    cache: true
  nodes:
  - name: split
    forEach: params.shards
    inputs: {TEXT: item}
    script: echo "$TEXT" | tr ' ' '\n' > /out/words
    produces: {words: /out/words}
  - name: count
    dependsOn: [split]
    forEach: nodes.split.artifacts.words
    consumes: {/in/words: item}
    script: sort /in/words | uniq -c > /out/counts
    produces: {counts: /out/counts}
  - name: total
    dependsOn: [count]
    consumes: {/in: nodes.count.artifacts.counts}    # /in/0, /in/1 and /in/2
    script: |
      awk '{sum[$2] += $1} END {for (word in sum) print sum[word], word}' /in/* | sort -k1,1nr -k2 > /out/table
      head -n 1 /out/table
    resultFrom: stdout
    produces: {table: /out/table}
