"""The shipped `freshness` task. Building each mapping, and validating it, is timed too."""

import workload

from peaslab.lab import simulate_with_freshness

workload.time_episodes(lambda episode: len(simulate_with_freshness(workload.case(episode)).drafts))
