"""Decides from a kubeconfig which server to call, by which route, and as whom. The rules are those of client-go.

The loader of the `kubernetes` package has other rules: the last file's current-context wins, `as` is ignored, and a
failed exec plugin leaves the caller anonymous. So that package only finds the API server from inside a pod.
"""
