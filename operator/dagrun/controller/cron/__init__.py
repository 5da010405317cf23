"""Creates the runs of CronDagRuns on schedule, and deletes old ones."""
