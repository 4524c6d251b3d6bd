"""Why two runs of one case ended differently: aligned traces, evidence of the cause, and what forks found."""
