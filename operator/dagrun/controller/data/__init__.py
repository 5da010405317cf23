"""Does the operator's work with a namespace's DagStore: the cache, the archive and their expiry."""
