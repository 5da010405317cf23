"""The controller of CronDagRuns."""
