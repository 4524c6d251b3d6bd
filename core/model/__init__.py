"""The data that every layer shares: trials, traces, results, the rule and the summary."""
